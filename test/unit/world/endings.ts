import { expect } from "vitest";
import { conditionOf } from "../../../src/api/objects.js";
import { timestamp } from "../../../src/api/time.js";
import { retirementBreaches } from "../../support/invariants.js";
import { apply, decide } from "./driver.js";
import { World } from "./world.js";

export const APPROVED = "lastcall.dev/reboot-approved";

export function worldWith(policy = {}, annotations = {}) {
  const world = new World();
  const node = world.addNode("old", { annotations });
  node.status.nodeInfo = { bootID: "boot-1" };
  world.addNode("spare").status.nodeInfo = { bootID: "boot-s" };
  world.addPolicy({ termination: "Reboot", ...policy });
  return { world, node };
}

/** Reconciles, and stores each request as the controller would. A requested Job is made at once. */
export async function settle(world: World, rounds = 12) {
  const status = (retirement, previous) => expect(retirementBreaches(retirement, previous)).toEqual([]);
  for (let round = 0; round < rounds; round++) {
    const decision = await decide(world, "old");
    apply(world, "old", decision, { status });
    if (decision.request && decision.patches.length === 0) {
      const { job } = decision.request;
      const ending = { ...decision.request, job: job && { ...job, namespace: "lastcall", uid: `uid-${job.name}` } };
      const { primary } = decision.retiring;
      primary.status = { terminationRequestedAt: timestamp(world.now), ...primary.status, ending };
    }
    world.tick(1000);
  }
}

export const reasons = ({ status }) => status.blockers.map(({ reason }) => reason);
export const outcome = (retirement) =>
  retirement.status.phase === "Terminated" && conditionOf(retirement, "Ready").reason;
export const setReady = (node, status) => (node.status.conditions = [{ type: "Ready", status }]);
export const boot = (node, bootID = "boot-2") => {
  node.status.nodeInfo = { bootID };
  setReady(node, "True");
};
export const undo = (world, retirement) => (retirement.metadata.deletionTimestamp = timestamp(world.now));
