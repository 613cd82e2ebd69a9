import { expect } from "vitest";
import { RETIREMENTS } from "../../src/kube/resources.js";
import type { Fault } from "../support/fault-proxy.js";
import { killAfterEachWrite } from "./kills.js";
import { expectItsEnding, retire, stage, STORIES } from "./stories.js";
import { test } from "./trial.js";

test("killed after each of its writes in turn, it finishes every retirement and every undo", async ({ trial }) => {
  const whole = await Promise.all(Object.values(STORIES).map(async (story) => stage(await trial.lane(), story)));
  // One lane for each write of a retirement: it is deleted right after that write.
  const undone = await Promise.all(
    Array.from({ length: 13 }, async () => stage(await trial.lane(), STORIES["a surge beside untouched siblings"])),
  );
  await Promise.all([...whole, ...undone].map(retire));

  const undoneIn = new Set<string | undefined>();
  const { lives, points } = await killAfterEachWrite(trial, async (writesOf) => {
    for (const [index, { lane }] of undone.entries()) {
      const [retirement] = lane.retirements();
      if (!retirement || retirement.metadata.deletionTimestamp || writesOf(lane) <= index) continue;
      undoneIn.add(retirement.status?.phase);
      await lane.client.delete(RETIREMENTS, retirement.metadata);
    }
  });

  await trial.keptItsPromises();
  whole.forEach(expectItsEnding);
  for (const { lane } of undone) expect(lane.retirements()).toEqual([]);
  expect([...undoneIn]).toEqual(expect.arrayContaining(["Pending", "Surging", "Draining"]));
  const cutAfter = (pattern: RegExp) =>
    points.filter(({ method, path, body }) => pattern.test(`${method} ${path} ${body}`));
  for (const write of [
    /released":"true"/,
    /released":null/,
    /deletion-cost/,
    /eviction/,
    /DELETE .*nodes/,
    /DELETE .*pods/,
  ])
    expect(cutAfter(write), String(write)).not.toEqual([]);
  console.log(`${points.length} fault points in ${lives} lives of the controller`);
  expect(points.length).toBeGreaterThanOrEqual(200);
});

const REFUSALS: Fault[] = [
  { kind: "drop-reply" },
  { kind: "reset" },
  ...[409, 410, 429, 500].map((code) => ({ kind: "answer" as const, code })),
];

test("with each of its writes failing once, in each way, it finishes every retirement", async ({ trial }) => {
  const stories = [
    STORIES["two single replicas, one under a budget"],
    STORIES["a Delete rule, an opt-out under a deadline, and downtime by consent"],
  ];
  const staged = await Promise.all(
    stories.flatMap((story) => REFUSALS.map(async () => stage(await trial.lane(), story))),
  );
  const faults = new Map(staged.map(({ lane }, index) => [lane, REFUSALS[index % REFUSALS.length]]));
  const owed = new Set<string>();
  let points = 0;
  trial.proxy.intercept((request) => {
    const lane = request.isWrite && !request.query.has("dryRun") ? trial.laneOf(request) : undefined;
    const fault = lane && faults.get(lane);
    // A write whose reply is dropped has happened, so there is no retry to let through.
    if (!fault || (fault.kind !== "drop-reply" && owed.delete(request.path))) return undefined;
    owed.add(request.path);
    points++;
    return fault;
  });
  await trial.start();
  await Promise.all(staged.map(retire));
  await trial.finishes();

  await trial.keptItsPromises();
  staged.forEach(expectItsEnding);
  console.log(`${points} fault points`);
  expect(points).toBeGreaterThanOrEqual(staged.length * 12);
});
