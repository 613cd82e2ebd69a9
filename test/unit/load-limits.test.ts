// How often nodes are decided on, how much pod work is begun at once, and which writes may wait.
import { afterEach, beforeEach, describe, expect, test, vi } from "vitest";
import { Rests } from "../../src/controller/nodes/rests.js";
import { mayWaitFor } from "../../src/controller/nodes/status-writer.js";
import { Throttle } from "../../src/controller/pods/throttle.js";
import { EventRecorder } from "../../src/controller/runtime/events.js";
import { KeyedQueue } from "../../src/controller/runtime/queue.js";
import { PODS, RETIREMENTS } from "../../src/kube/resources.js";

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

describe("a node's rest", () => {
  function after(workByNode) {
    const rests = new Rests();
    for (const [node, passes] of Object.entries(workByNode)) for (const ms of passes) rests.record(node, ms, 0);
    return rests;
  }

  test("grows with its own work and with the number of busy nodes, so a small node stays quick", () => {
    expect(after({ big: [10, 10] }).restMs("big")).toBe(90);
    const crowded = after({ big: [10, 10], other: [10, 10], small: [0.5, 0.5] });
    expect([crowded.restMs("big"), crowded.restMs("small")]).toEqual([270, 13.5]);
  });

  test("ignores one slow pass, and is never longer than a second", () => {
    expect(after({ node: [1, 500] }).restMs("node")).toBe(9);
    expect(after({ node: [500, 500] }).restMs("node")).toBe(1000);
  });

  test("does not count nodes that have gone quiet", () => {
    const rests = after({ earlier: [10, 10] });
    rests.record("node", 10, 2000);
    rests.record("node", 10, 2000);
    expect([rests.restMs("node"), rests.restMs("earlier")]).toEqual([90, 0]);
  });

  test("makes many wake-ups one run, and keeps no other key waiting", async () => {
    const runs = [];
    const queue = new KeyedQueue({
      work: async (key) => void runs.push(key),
      restMs: () => 500,
      concurrency: 1,
      clock: Date,
      signal: new AbortController().signal,
    });
    queue.add("a");
    await vi.advanceTimersByTimeAsync(10);
    for (const key of ["a", "a", "b", "a"]) queue.add(key);
    await vi.advanceTimersByTimeAsync(10);
    expect(runs).toEqual(["a", "b"]);
    await vi.advanceTimersByTimeAsync(2000);
    expect(runs).toEqual(["a", "b", "a"]);
  });
});

test.for([
  ["a new phase", {}, { phase: "Draining" }, -Infinity],
  ["a blocker that stalls", {}, { blockers: [{ reason: "LeavingService", stalled: true }] }, -Infinity],
  ["another reason", {}, { blockers: [{ reason: "PodTerminating" }] }, 500],
  [
    "a stalled blocker's message",
    { blockers: [{ reason: "DoNotDisrupt", stalled: true }] },
    { blockers: [{ reason: "DoNotDisrupt", stalled: true, message: "new" }] },
    500,
  ],
  ["a count", {}, { podsRemaining: 3 }, 2000],
])("%s decides how long a status may wait", ([, before, change, expected]) => {
  const status = { startedAt: "then", phase: "Surging", blockers: [{ reason: "LeavingService" }], ...before };
  expect(mayWaitFor(status, { ...status, ...change })).toBe(expected);
});

describe("the throttle", () => {
  function full() {
    const woken = [];
    const throttle = new Throttle((node) => woken.push(node));
    let finish;
    throttle.count(new Promise((resolve) => (finish = resolve)), 40);
    expect(throttle.hasRoom("waiting", 0)).toBe(false);
    return { throttle, woken, finish };
  }

  test("wakes a node that it turned away, once work ends", async () => {
    const { throttle, woken, finish } = full();
    finish();
    await vi.advanceTimersByTimeAsync(0);
    expect([woken, throttle.hasRoom("waiting", 39)]).toEqual([["waiting"], true]);
  });

  test("stops counting work that hangs, and gives its room back only once", async () => {
    const { throttle, woken, finish } = full();
    await vi.advanceTimersByTimeAsync(2000);
    expect([woken, throttle.hasRoom("waiting", 39)]).toEqual([["waiting"], true]);
    finish();
    await vi.advanceTimersByTimeAsync(0);
    expect(throttle.hasRoom("waiting", 40)).toBe(false);
  });
});

describe("an Event", () => {
  /** The recorder's clock stands still until the test moves it. */
  function recorderAfter(acts) {
    vi.useRealTimers();
    const [written, clock] = [[], { time: 0, now: () => clock.time }];
    const client = { create: async (_resource, { reason }) => void written.push(reason) };
    const events = new EventRecorder(client, { info() {} }, clock);
    for (let act = 0; act < acts; act++) events.noteAct();
    const record = (resource, type, reason) =>
      events.record(resource, { metadata: { name: "a" } }, { type, reason, message: "" });
    return { events, record, written, clock };
  }

  test("about a pod waits for a pause in a flood of acts, and holds up no warning and no retirement's", async () => {
    const { events, record, written, clock } = recorderAfter(10);
    record(PODS, "Normal", "Evicted");
    record(PODS, "Warning", "Forced");
    record(RETIREMENTS, "Normal", "Drained");
    await vi.waitFor(() => expect(written).toEqual(["Forced", "Drained"]));
    clock.time = 500;
    await events.flushed();
    expect(written).toEqual(["Forced", "Drained", "Evicted"]);
  });

  test("is written after 15 s even if the flood goes on", async () => {
    const { events, record, written, clock } = recorderAfter(10);
    record(PODS, "Normal", "Evicted");
    while (clock.time < 15_000) {
      clock.time += 250;
      events.noteAct();
    }
    await events.flushed();
    expect(written).toEqual(["Evicted"]);
  });

  test("does not wait beside a few acts", async () => {
    const { events, record, written } = recorderAfter(9);
    record(PODS, "Normal", "Evicted");
    await events.flushed();
    expect(written).toEqual(["Evicted"]);
  });
});
