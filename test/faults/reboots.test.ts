// Endings that are not idempotent by themselves: a reboot, and a hand-off's Job.
import { expect } from "vitest";
import { conditionOf } from "../../src/api/objects.js";
import { JOBS, pathOf, RETIREMENTS } from "../../src/kube/resources.js";
import type { Cluster } from "../support/cluster.js";
import { FaultProxy, type SeenRequest } from "../support/fault-proxy.js";
import { bootIdOf, cronJob, leftOn, rebootAgents, WITH_HAND_OFF, watchJobs } from "../support/hand-off.js";
import { clusterTest } from "../support/index.js";
import { killAfterEachWrite } from "./kills.js";
import { isOver } from "./stories.js";
import { Trial } from "./trial.js";

const test = clusterTest({ ...WITH_HAND_OFF, controller: false, startMs: 100, stopMs: 50 });

const STORIES = {
  "an agent reboots": { termination: "Reboot", handsOff: false, outcome: "Rebooted" },
  "a Job reboots": { termination: "Reboot", handsOff: true, outcome: "Rebooted" },
  "a Job repairs": { termination: "Return", handsOff: true, outcome: "Returned" },
  "a Job ends the machine": { termination: "External", handsOff: true, outcome: "Retired" },
} as const;
type Story = (typeof STORIES)[keyof typeof STORIES];

/** The writes of a reboot by a Job, on an empty node. */
const UNDO_POINTS = 15;
const WITH_ITS_PODS = { apiVersion: "v1", kind: "DeleteOptions", propagationPolicy: "Foreground" };

/** The request that makes a Job has the Job's name only in its body. */
class HandOffTrial extends Trial {
  override laneOf(request: SeenRequest) {
    if (request.method !== "POST" || !request.path.endsWith("/jobs")) return super.laneOf(request);
    return this.lanes.find(({ id }) => JSON.parse(request.body).metadata.name.startsWith(id));
  }
}

/** Each Job does its story's work when it completes, and is then deleted at once, as by `ttlSecondsAfterFinished: 0`. */
async function stage(lane: Cluster, story: Story, withApp: boolean) {
  const { termination, handsOff } = story;
  const [node] = await lane.addNodes("old", ...(withApp ? ["spare"] : []));
  const app = withApp ? await lane.deploy({ on: "old" }) : undefined;
  const handOff = handsOff ? await cronJob(lane, { runFor: "50ms" }) : undefined;
  // Taking a pod out of its Services needs several writes in one life, and has fault tests of its own.
  await lane.policy({ termination, handOff, trafficDelay: "0s" });
  const reboots = handsOff ? [] : rebootAgents(lane);
  const jobs = await watchJobs(lane);
  const work: Promise<unknown>[] = [];
  jobs.present.onChange((job, before) => {
    if (!job || !conditionOf(job, "Complete") || (before && conditionOf(before, "Complete"))) return;
    work.push(lane.client.transport.json({ method: "DELETE", path: pathOf(JOBS, job.metadata), body: WITH_ITS_PODS }));
    if (termination === "External") work.push(lane.removeNode("old"));
    if (termination !== "Reboot") return;
    reboots.push("old");
    work.push(lane.sandbox.nodes.reboot(node.metadata.name, { downMs: 50 }));
  });
  await lane.retire("old", { policyName: lane.id, bootID: bootIdOf(node) }).created;
  await lane.waitFor("the retirement to be seen", () => lane.retirements().length === 1);
  return { lane, story, app, reboots, jobs, work };
}

test("killed after each write, it reboots once, makes one Job, and leaves no cordon", async ({ plane }) => {
  const trial = new HandOffTrial(plane, await FaultProxy.start(plane.sandbox));
  const whole = await Promise.all(Object.values(STORIES).map(async (story) => stage(await trial.lane(), story, true)));
  // One lane for each write: its retirement is deleted right after that write.
  const undone = await Promise.all(
    Array.from({ length: UNDO_POINTS }, async () => stage(await trial.lane(), STORIES["a Job reboots"], false)),
  );
  const all = [...whole, ...undone];
  const isDone = (lane: Cluster) =>
    isOver(lane) && all.every((each) => each.lane !== lane || each.jobs.present.list().length === 0);

  const stages = new Set<string>();
  const undo = async (writesOf: (lane: Cluster) => number) => {
    for (const [index, { lane, jobs }] of undone.entries()) {
      const [retirement] = lane.retirements();
      if (!retirement || retirement.metadata.deletionTimestamp || writesOf(lane) <= index) continue;
      const { job, returnedAt } = retirement.status?.ending ?? {};
      stages.add(returnedAt ? "back" : jobs.ever().length > 0 ? "handed off" : job ? "requested" : "draining");
      await lane.client.delete(RETIREMENTS, retirement.metadata);
    }
  };
  const { lives, points } = await killAfterEachWrite(trial, undo, isDone);
  await Promise.all(all.flatMap(({ work }) => work));

  await trial.keptItsPromises();
  for (const { lane, story, app, reboots, jobs } of whole) {
    expect({
      outcome: conditionOf(lane.retirements()[0], "Ready")?.reason,
      reboots: reboots.length,
      jobs: jobs.ever().length,
      outage: app?.outageMs(),
    }).toEqual({
      outcome: story.outcome,
      reboots: Number(story.termination === "Reboot"),
      jobs: Number(story.handsOff),
      outage: 0,
    });
  }
  for (const { lane, story, reboots, jobs } of all) {
    expect(Math.max(reboots.length, jobs.ever().length), lane.id).toBeLessThanOrEqual(1);
    if (story.termination !== "External") expect(await leftOn(lane, "old"), lane.id).toEqual([]);
  }
  expect([...stages].sort()).toEqual(["back", "draining", "handed off", "requested"]);
  const writes = points.map(({ method, path, body }) => `${method} ${path} ${body}`);
  for (const write of [/reboot-approved":"/, /^POST \S+\/jobs/, /^PATCH \S+\/jobs/, /returnedAt/])
    expect(writes).toContainEqual(expect.stringMatching(write));
  console.log(`${points.length} fault points in ${lives} lives of the controller`);
  await trial.end();
});
