import { expect, test } from "vitest";
import { DO_NOT_DISRUPT } from "../../src/api/marks.js";
import { HOUR, MINUTE, timestamp } from "../../src/api/time.js";
import { decide, firstMoves } from "./world/driver.js";
import { World } from "./world/world.js";

/** The node `old` is in a group that can add an instance, and runs one app. */
function grouped(app: object, spec: object = {}) {
  const world = new World();
  for (const name of ["old", "spare"]) world.addNode(name);
  world.machines = { old: { provider: "AWS", replaceable: true } };
  world.addPolicy({ termination: "Auto" });
  world.addApp({ name: "app", on: ["old"], ...app });
  return { world, retirement: world.retire("old", spec) };
}

const reasonsOf = ({ statuses }: Awaited<ReturnType<typeof decide>>) =>
  [...statuses.values()].flatMap(({ blockers = [] }) => blockers.map(({ reason }) => reason));

test.for([
  ["DoNotDisrupt", { annotations: { [DO_NOT_DISRUPT]: "true" } }],
  ["UnmanagedPod", { kind: "Pod" }],
  ["DowntimeRequired", { kind: "StatefulSet" }],
  ["PodDisruptionBudget", { kind: "StatefulSet", on: ["old", "spare"], budget: { maxUnavailable: 0 } }],
] as const)("no instance is added while %s needs a person, until the deadline is near", async ([reason, app]) => {
  const { world } = grouped(app, { deadline: timestamp(new World().now + 24 * HOUR) });
  const early = await firstMoves(world, "old");
  expect(reasonsOf(early)).toEqual(expect.arrayContaining([reason, "ReplacementNodeNotReady"]));
  expect(early.machine).toBeUndefined();
  world.tick(24 * HOUR - 5 * MINUTE);
  expect((await decide(world, "old")).machine).toBe("replace");
});

test.for([
  ["a single replica", {}],
  ["a Job that will finish", { kind: "Job" }],
  ["a member of a StatefulSet", { kind: "StatefulSet", on: ["old", "spare"], budget: { maxUnavailable: 1 } }],
] as const)("an instance is added for %s, and nothing moves before it", async ([, app]) => {
  const decision = await firstMoves(grouped(app).world, "old");
  expect([decision.machine, decision.steps.flatMap(({ action }) => action ?? [])]).toEqual(["replace", []]);
});

test("an instance is added for pods that have no other node to go to", async () => {
  const { world } = grouped({ kind: "StatefulSet", on: ["old", "old"], budget: { maxUnavailable: 1 } });
  world.nodes = world.nodes.filter(({ metadata }) => metadata.name === "old");
  expect((await firstMoves(world, "old")).machine).toBe("replace");
});

test("the drain waits for every one of several replacements", async () => {
  const { world, retirement } = grouped({});
  await firstMoves(world, "old");
  retirement.status.machine = { provider: "AWS", replacementProviderID: "test://a", furtherReplacements: ["test://b"] };
  const actions = async () => (await decide(world, "old")).steps.flatMap(({ action }) => action?.kind ?? []);
  world.addNode("a");
  expect(await actions()).toEqual([]);
  const [ready] = world.addNode("b").status.conditions;
  ready.status = "False";
  expect(await actions()).toEqual([]);
  ready.status = "True";
  expect(await actions()).toHaveLength(1);
});
