// The endings that users run, under the same checker as DeleteNode.
import { expect } from "vitest";
import type { Cluster } from "../support/cluster.js";
import { addClaim, addMachine, finishDeletion, isDeleted, MACHINES, NODE_CLAIMS, serve } from "../support/owners.js";
import { killAfterEachWrite } from "./kills.js";
import { expectItsEnding, retire, stage, STORIES } from "./stories.js";
import { test } from "./trial.js";

async function finishIfDeleted(lane: Cluster, kind, owner) {
  if (await isDeleted(lane, kind, owner)) await finishDeletion(lane, kind, owner, "old");
}

/** Each sets up the machine's owner, and returns that owner's reaction to what lastcall has done so far. */
const ENDINGS = {
  async Karpenter(lane: Cluster) {
    const claim = await addClaim(lane, "old");
    return () => finishIfDeleted(lane, NODE_CLAIMS, claim);
  },
  async ClusterAPI(lane: Cluster) {
    const machine = await addMachine(lane, "old");
    return () => finishIfDeleted(lane, MACHINES, machine);
  },
  async External(lane: Cluster) {
    return async () => {
      if (lane.retirements()[0].status?.blockers?.[0]?.reason === "WaitingForTermination") await lane.removeNode("old");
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
      return { staged, react: await prepare(staged.lane) };
    }),
  );
  await Promise.all(lanes.map(({ staged }) => retire(staged)));
  await killAfterEachWrite(trial, async () => {
    for (const { staged, react } of lanes) if (await staged.lane.node("old")) await react();
  });

  await trial.keptItsPromises();
  for (const { staged } of lanes) expectItsEnding(staged);
  const deleted = trial.proxy.writes.filter(({ method, code = 500 }) => method === "DELETE" && code < 300);
  expect(deleted.flatMap(({ path }) => /\/(nodes|nodeclaims|machines)\//.exec(path)?.[1] ?? []).sort()).toEqual([
    "machines",
    "nodeclaims",
  ]);
});
