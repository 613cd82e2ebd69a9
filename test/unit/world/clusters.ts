// Random clusters for property tests.
import fc from "fast-check";
import { timestamp } from "../../../src/api/time.js";
import { START, World } from "./world.js";

export const RUNS = {
  seed: Number(process.env.LASTCALL_SEED ?? 20_270_301),
  numRuns: Number(process.env.LASTCALL_RUNS ?? 120),
};
export const NODES = ["n0", "n1", "n2", "n3", "n4"];
export const OPT_OUT = "karpenter.sh/do-not-disrupt";
export const SAFE = "cluster-autoscaler.kubernetes.io/safe-to-evict";

export const rarely = (value, otherwise?) => fc.oneof({ weight: 4, arbitrary: fc.constant(otherwise) }, value);
const budget = fc.option(fc.oneof(fc.record({ minAvailable: fc.nat(3) }), fc.record({ maxUnavailable: fc.nat(2) })), {
  nil: undefined,
  freq: 2,
});

const anyApp = fc.record({
  kind: fc.constantFrom("Deployment", "Deployment", "Deployment", "StatefulSet", "Job", "DaemonSet", "Pod"),
  on: fc.array(fc.constantFrom(...NODES), { minLength: 1, maxLength: 4 }),
  annotations: rarely(fc.constantFrom({ [OPT_OUT]: "true" }, { [SAFE]: "true" }, { "lastcall.dev/surge": "false" })),
  spec: rarely(fc.constantFrom({ strategy: { type: "Recreate" } }, { minReadySeconds: 2 })),
  podSpec: rarely(
    fc.constantFrom({ tolerations: [{ operator: "Exists" }] }, { priority: 2e9 }, { terminationGracePeriodSeconds: 2 }),
  ),
  labels: fc.record({ tier: fc.constantFrom("x", "y") }),
  broken: rarely(fc.constant(true), false),
  budget,
});

export const anyCluster = fc.record({
  apps: fc.array(anyApp, { minLength: 1, maxLength: 5 }),
  spare: fc.boolean(),
  policy: fc.record({
    maxConcurrent: fc.constantFrom(1, 2, 5, "30%"),
    maxConcurrentPerZone: rarely(fc.constantFrom(1, "50%")),
    surge: fc.constantFrom("WhenNeeded", "WhenNeeded", "Always", "Never"),
    unsurgeable: fc.constantFrom("Block", "Block", "Evict"),
    rules: rarely(
      fc
        .record({
          action: fc.constantFrom("Surge", "Evict", "Wait", "Skip", "Delete", undefined),
          order: fc.integer({ min: -1, max: 1 }),
        })
        .map((rule) => [{ name: "x", podSelector: { matchLabels: { tier: "x" } }, ...rule }]),
    ),
  }),
  retirements: fc.array(
    fc.record({ node: fc.constantFrom(...NODES), deadlineIn: rarely(fc.integer({ min: 1, max: 70 })) }),
    { minLength: 1, maxLength: 5 },
  ),
  // Which node is reconciled next, or that time passes instead.
  schedule: fc.array(fc.nat(NODES.length + 1), { minLength: 60, maxLength: 120 }),
});

export function build({ apps, spare, policy, retirements }) {
  const world = new World();
  for (const [index, name] of [...NODES, ...(spare ? ["spare"] : [])].entries())
    world.addNode(name, { zone: "ab"[index % 2] });
  for (const [index, app] of apps.entries())
    world.addApp({ ...app, name: `app${index}`, on: app.kind === "Pod" ? app.on.slice(0, 1) : app.on });
  world.addPolicy({ surgeTimeout: "10s", waitForJobs: "5s", blockedAfter: "8s", deadlineLeadTime: "10s", ...policy });
  for (const [index, { node, deadlineIn }] of retirements.entries()) {
    world.retire(node, { deadline: deadlineIn && timestamp(START + deadlineIn * 1000) }, `r${index}`);
  }
  return world;
}
