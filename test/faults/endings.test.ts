// The endings that users run, under the same checker as DeleteNode.
import { expect } from "vitest";
import { conditionOf } from "../../src/api/objects.js";
import type { Cluster } from "../support/cluster.js";
import { addClaim, addMachine, finishDeletion, MACHINES, NODE_CLAIMS, serve } from "../support/owners.js";
import { killAfterEachWrite } from "./kills.js";
import { expectItsEnding, retire, stage, STORIES } from "./stories.js";
import { test } from "./trial.js";

/** Each sets up the machine's owner, and returns what that owner does once lastcall has done its part. */
const ENDINGS = {
  async Karpenter(lane: Cluster) {
    const claim = await addClaim(lane, "old");
    return () => finishDeletion(lane, NODE_CLAIMS, claim, "old");
  },
  async ClusterAPI(lane: Cluster) {
    const machine = await addMachine(lane, "old");
    return () => finishDeletion(lane, MACHINES, machine, "old");
  },
  async External(lane: Cluster) {
    return async () => {
      await lane
        .retirementOf("old")
        .until("the drain", (it) => conditionOf(it, "Drained")?.status === "True" || undefined);
      await lane.removeNode("old");
    };
  },
};

test("killed after each of its writes, it ends each machine once, through its owner, and only when drained", async ({
  trial,
}) => {
  const first = await trial.lane();
  await Promise.all([serve(first, NODE_CLAIMS), serve(first, MACHINES)]);
  const lanes = await Promise.all(
    Object.entries(ENDINGS).map(async ([name, prepare]) => {
      const policy = { termination: name === "External" ? "External" : "Auto" };
      const staged = await stage(await trial.lane(), { ...STORIES["two single replicas, one under a budget"], policy });
      return { staged, finish: await prepare(staged.lane) };
    }),
  );
  await Promise.all(lanes.map(({ staged }) => retire(staged)));
  await Promise.all([killAfterEachWrite(trial), ...lanes.map(({ finish }) => finish())]);

  await trial.keptItsPromises();
  for (const { staged } of lanes) expectItsEnding(staged);
  const deleted = trial.proxy.writes.filter(({ method, code = 500 }) => method === "DELETE" && code < 300);
  expect(deleted.flatMap(({ path }) => /\/(nodes|nodeclaims|machines)\//.exec(path)?.[1] ?? []).sort()).toEqual([
    "machines",
    "nodeclaims",
  ]);
});
