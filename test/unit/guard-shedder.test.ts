import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { MINUTE, SECOND } from "../../src/api/time.js";
import { LoadShedder } from "../../src/guard/front/load-shedder.js";

const ALLOW = { allowed: true };
const REFUSE = { allowed: false, message: "still needed" };

const never = () => new Promise(() => undefined);
const fails = () => Promise.reject(new Error("the API server answered 500"));
const after = (ms, answer) => () => new Promise((resolve) => setTimeout(resolve, ms, answer));

let shedder: LoadShedder;
beforeEach(() => {
  vi.useFakeTimers();
  shedder = new LoadShedder(MINUTE);
});
afterEach(() => void vi.useRealTimers());

/** Sends the request, and lets the five seconds pass after which kubectl would retry. */
async function ask(key, judge, spentMs = 0) {
  const began = Date.now();
  const outcome = shedder.answer({ key, spentMs, judge }).then((each) => ({ ...each, tookMs: Date.now() - began }));
  await vi.advanceTimersByTimeAsync(5 * SECOND);
  return outcome;
}

async function secondsUntilLetThrough(attempt) {
  const began = Date.now();
  while ((await attempt()).kind === "busy" && Date.now() < began + 10 * MINUTE);
  return (Date.now() - began) / SECOND - 5;
}

test("a judgement that is in time is the answer", async () => {
  expect(await ask("a", after(900, ALLOW))).toMatchObject({ kind: "allowed", answer: ALLOW });
  expect(await ask("a", after(900, REFUSE))).toMatchObject({ kind: "deferred", answer: REFUSE });
});

test("a late one is a refusal after a second, less what the handshake took", async () => {
  const busy = { allowed: false, message: expect.stringMatching(/is busy.*Retry.*in 1m, the eviction is let through/) };
  expect(await ask("a", never)).toMatchObject({ kind: "busy", answer: busy, tookMs: 1000 });
  expect(await ask("b", never, 700)).toMatchObject({ kind: "busy", tookMs: 300 });
  expect(await ask("c", never, 1500)).toMatchObject({ kind: "busy", tookMs: 50 });
});

test("in a crowd, requests wait less", async () => {
  const outcomes = await Promise.all(
    Array.from({ length: 30 }, (_, index) => {
      const began = Date.now();
      return shedder.answer({ key: `${index}`, spentMs: 0, judge: never }).then(() => Date.now() - began);
    }).concat(vi.advanceTimersByTimeAsync(SECOND)),
  );
  expect(outcomes.slice(24, 26)).toEqual([1000, 250]);
});

test("retries share the work under way, and the next judgement is told that it is a retry", async () => {
  const judge = vi.fn(after(7 * SECOND, ALLOW));
  for (let attempt = 0; attempt < 3; attempt++) await ask("a", judge);
  expect(judge.mock.calls.map(([{ isRetry }]) => isRetry)).toEqual([false, true]);
});

test("a provisional answer is sent in place of the word busy", async () => {
  const provisionally = (answer) => (progress) => (progress.provisionally(answer), never());
  expect(await ask("a", provisionally(REFUSE))).toMatchObject({ kind: "busy", answer: REFUSE });
  expect(await ask("b", provisionally(ALLOW))).toMatchObject({ kind: "allowed", answer: ALLOW });
});

test.for([
  ["hangs", never, 60],
  ["fails", fails, 60],
] as const)(
  "an eviction whose judgement %s is let through at the limit, though others are judged",
  async ([, judge, seconds]) => {
    const attempt = () => {
      void shedder.answer({ key: "healthy", spentMs: 0, judge: async () => ALLOW });
      return ask("a", judge);
    };
    expect(await secondsUntilLetThrough(attempt)).toBe(seconds);
    expect(await ask("a", judge)).toMatchObject({
      kind: "unjudged",
      answer: { allowed: true, warning: expect.stringContaining("unjudged") },
    });
  },
);

test("when nothing has been judged for the limit, every eviction is let through, until one is judged again", async () => {
  let pods = 0;
  expect(await secondsUntilLetThrough(() => ask(`pod-${pods++}`, fails))).toBe(60);
  await ask("a", async () => ALLOW);
  expect((await ask("b", fails)).kind).toBe("busy");
});

test("the limit never lets through an eviction whose late judgements are refusals", async () => {
  expect(await secondsUntilLetThrough(() => ask("a", after(3 * SECOND, REFUSE)))).toBeGreaterThan(590);
});

test("trouble in an earlier drain does not count against a later one", async () => {
  await ask("a", fails);
  await vi.advanceTimersByTimeAsync(3 * MINUTE);
  expect((await ask("a", fails)).kind).toBe("busy");
});
