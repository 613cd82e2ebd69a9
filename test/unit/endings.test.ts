import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { conditionOf } from "../../src/api/objects.js";
import { MINUTE, timestamp } from "../../src/api/time.js";
import { describeEnding, ENDINGS } from "../../src/decide/ending/endings.js";
import { cronJobProblem, jobManifest, resultOf } from "../../src/decide/ending/job-manifest.js";
import { undoReport } from "../../src/decide/ending/undo.js";
import { retiringNodeOf } from "../../src/decide/retirement/retiring-node.js";
import { retirementBreaches } from "../support/invariants.js";
import { apply, decide, sourcesOf } from "./world/driver.js";
import { notify } from "./world/notices.js";
import { World } from "./world/world.js";

const APPROVED = "lastcall.dev/reboot-approved";
const SHIELDS = ["karpenter.sh/do-not-disrupt", "cluster-autoscaler.kubernetes.io/scale-down-disabled"];

function worldWith(policy = {}, annotations = {}) {
  const world = new World();
  const node = world.addNode("old", { annotations });
  node.status.nodeInfo = { bootID: "boot-1" };
  world.addNode("spare").status.nodeInfo = { bootID: "boot-s" };
  world.addPolicy({ termination: "Reboot", ...policy });
  return { world, node };
}

/** Reconciles, and stores each request as the controller would. A requested Job is made at once. */
async function settle(world: World, rounds = 12) {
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

const reasons = ({ status }) => status.blockers.map(({ reason }) => reason);
const outcome = (retirement) => retirement.status.phase === "Terminated" && conditionOf(retirement, "Ready").reason;
const setReady = (node, status) => (node.status.conditions = [{ type: "Ready", status }]);
const boot = (node, bootID = "boot-2") => {
  node.status.nodeInfo = { bootID };
  setReady(node, "True");
};
const undo = (world, retirement) => (retirement.metadata.deletionTimestamp = timestamp(world.now));

describe("the marks that keep autoscalers away", () => {
  test("are on a retiring node, stop nothing of lastcall's, and come off in an undo", async () => {
    const { world, node } = worldWith();
    const retirement = world.retire("old");
    await settle(world);
    expect(node.metadata.annotations).toMatchObject({
      [SHIELDS[0]]: "true",
      [SHIELDS[1]]: "true",
      [APPROVED]: "boot-1",
    });
    expect(node.metadata.labels["lastcall.dev/draining"]).toBe("true");
    undo(world, retirement);
    await settle(world);
    expect([node.metadata.annotations, Object.keys(node.metadata.labels)]).toEqual([
      {},
      ["topology.kubernetes.io/zone"],
    ]);
  });

  test("that someone else set, or has changed since, are left as they are", async () => {
    const { world, node } = worldWith({}, { [SHIELDS[1]]: "true" });
    const retirement = world.retire("old");
    await settle(world);
    expect(node.metadata.annotations["lastcall.dev/shielded"]).toBe(SHIELDS[0]);
    node.metadata.annotations[SHIELDS[0]] = "false";
    undo(world, retirement);
    await settle(world);
    expect(node.metadata.annotations).toEqual({ [SHIELDS[0]]: "false", [SHIELDS[1]]: "true" });
  });

  test.for(["External", "Auto"])(
    "come off a drained node that waits for someone else, under %s",
    async (termination) => {
      const { world, node } = worldWith({ termination });
      world.retire("old");
      await settle(world);
      expect([node.spec.unschedulable, SHIELDS.filter((key) => key in node.metadata.annotations)]).toEqual([true, []]);
    },
  );
});

describe("a reboot", () => {
  test("is not over while the node has its old boot ID, or is not Ready under the new one", async () => {
    const { world, node } = worldWith();
    const retirement = world.retire("old");
    await settle(world);
    node.status.nodeInfo = { bootID: "boot-2" };
    setReady(node, "False");
    await settle(world);
    expect([reasons(retirement), node.spec.unschedulable]).toEqual([["WaitingForReboot"], true]);
    expect(node.metadata.annotations).not.toHaveProperty([APPROVED]);
    world.tick(30 * MINUTE);
    await settle(world, 1);
    expect([retirement.status.phase, reasons(retirement)]).toEqual(["Blocked", ["NodeNotReturned"]]);
  });

  test("loses its approval in a pause, and keeps its cordon if the node comes back meanwhile", async () => {
    const { world, node } = worldWith();
    const retirement = world.retire("old");
    await settle(world);
    retirement.spec.paused = true;
    await settle(world);
    expect(node.metadata.annotations).not.toHaveProperty([APPROVED]);
    boot(node);
    await settle(world);
    expect(node.spec.unschedulable).toBe(true);
    retirement.spec.paused = false;
    await settle(world);
    expect([outcome(retirement), node.spec.unschedulable]).toEqual(["Rebooted", undefined]);
  });

  test("that has begun is not turned into a termination by an edit of the policy", async () => {
    const { world, node } = worldWith();
    const retirement = world.retire("old");
    await settle(world);
    world.policies[0].spec.termination = "DeleteNode";
    await settle(world);
    boot(node);
    await settle(world);
    expect([outcome(retirement), world.node("old")]).toEqual(["Rebooted", node]);
  });

  test("leaves someone else's cordon, before and after", async () => {
    const { world, node } = worldWith();
    node.spec.unschedulable = true;
    const retirement = world.retire("old");
    await settle(world);
    boot(node);
    await settle(world);
    expect([outcome(retirement), node.spec.unschedulable]).toEqual(["Rebooted", true]);
  });

  test("by someone else, before the drain has ended, ends a retirement that names the boot", async () => {
    const { world, node } = worldWith();
    world.addApp({ name: "pet", kind: "Pod", on: ["old"] });
    const retirement = world.retire("old", { bootID: "boot-1" });
    await settle(world);
    boot(node);
    await settle(world);
    expect([outcome(retirement), node.spec.unschedulable]).toEqual(["TerminatedExternally", undefined]);
  });

  test("from which the Node never returns, because it was deleted, is no success", async () => {
    const { world } = worldWith();
    const retirement = world.retire("old");
    await settle(world);
    world.nodes.shift();
    await settle(world);
    expect(outcome(retirement)).toBe("TerminatedExternally");
  });

  test("fulfils another request for it, but not a retirement that wants the node gone", async () => {
    const { world, node } = worldWith();
    const first = world.retire("old", {}, "a");
    await settle(world);
    const [same, final] = [
      world.retire("old", { bootID: "boot-1" }, "b"),
      world.retire("old", { termination: "External" }, "c"),
    ];
    await settle(world);
    boot(node);
    await settle(world);
    expect([first, same, final].map(outcome)).toEqual(["Rebooted", "Rebooted", false]);
    expect([reasons(final), node.spec.unschedulable]).toEqual([["WaitingForTermination"], true]);
  });

  test("gives way to a Spot notice", async () => {
    const { world } = worldWith();
    world.machines.old = { provider: "AWS" };
    world.retire("old");
    await settle(world);
    notify(world, "old", {}, "AWSSpotInterruption");
    await settle(world);
    expect(world.node("old")).toBeUndefined();
  });

  test("does not start on a node that reports no boot ID", async () => {
    const { world, node } = worldWith();
    node.status.nodeInfo = {};
    const retirement = world.retire("old");
    await settle(world);
    expect([reasons(retirement), node.spec.unschedulable]).toEqual([["NoProvider"], undefined]);
  });

  test("waits for a pod that can run only on that node, and not for ever if its owner has gone", async () => {
    const { world, node } = worldWith({ unsurgeable: "Evict" });
    node.metadata.labels["kubernetes.io/hostname"] = "old";
    world.addApp({
      name: "db",
      kind: "StatefulSet",
      on: ["old"],
      podSpec: { nodeSelector: { "kubernetes.io/hostname": "old" } },
    });
    const retirement = world.retire("old");
    await settle(world, 20);
    expect(retirement.status.ending.tied).toMatchObject([{ kind: "StatefulSet", name: "db", pods: 1 }]);
    Object.assign(world, { apps: [], pods: [] });
    boot(node);
    await settle(world);
    expect([reasons(retirement), node.spec.unschedulable]).toEqual([["WaitingForPods"], undefined]);
    world.tick(2 * MINUTE);
    await settle(world);
    expect(outcome(retirement)).toBe("Rebooted");
  });

  test("is approved for one boot only, and ends uncordoned, whatever happens meanwhile", async () => {
    const mishaps = {
      down: ({ node }) => setReady(node, "Unknown"),
      up: ({ node }) => setReady(node, "True"),
      boot: ({ node, world }) => boot(node, `boot-${world.now}`),
      uncordon: ({ node }) => delete node.spec.unschedulable,
      wipe: ({ node }) => (node.metadata.annotations = {}),
      pause: ({ retirement }) => (retirement.spec.paused = !retirement.spec.paused),
      late: ({ world }) => world.tick(31 * MINUTE),
      nothing: () => undefined,
    };
    const story = fc.array(fc.tuple(fc.constantFrom(...Object.keys(mishaps)), fc.nat(3)), { maxLength: 10 });
    const holds = async (events) => {
      const { world, node } = worldWith();
      const retirement = world.retire("old");
      const approvals = new Set();
      await settle(world, 2);
      for (const [mishap, rounds] of events) {
        mishaps[mishap]({ world, node, retirement });
        await settle(world, rounds);
        approvals.add(node.metadata.annotations[APPROVED]);
      }
      retirement.spec.paused = false;
      await settle(world, 6);
      approvals.add(node.metadata.annotations[APPROVED]);
      boot(node, "last");
      await settle(world, 6);
      expect([...approvals].filter(Boolean).length).toBeLessThanOrEqual(1);
      expect([outcome(retirement), node.spec.unschedulable]).toEqual(["Rebooted", undefined]);
    };
    await fc.assert(fc.asyncProperty(story, holds), { seed: 1, numRuns: 100 });
  });
});

describe("a hand-off", () => {
  const handOff = { cronJob: "work" };

  test("that deletes machines is never run for a retirement that only wants a reboot", async () => {
    const { world, node } = worldWith({ termination: "External", handOff });
    const retirement = world.retire("old", { termination: "Reboot" });
    await settle(world);
    expect([retirement.status.ending.job, node.metadata.annotations[APPROVED]]).toEqual([undefined, "boot-1"]);
  });

  test("whose pod the reboot killed has not failed", async () => {
    const { world, node } = worldWith({ handOff });
    const retirement = world.retire("old");
    await settle(world);
    Object.assign(retirement.status.ending.job, { result: "Failed", message: "BackoffLimitExceeded" });
    setReady(node, "False");
    await settle(world);
    expect(reasons(retirement)).toEqual(["WaitingForReboot"]);
    retirement.metadata.annotations = { "lastcall.dev/retry-hand-off": "2" };
    boot(node);
    await settle(world);
    expect([outcome(retirement), retirement.status.ending.job.attempt]).toEqual(["Rebooted", 1]);
  });

  test("that has not acted when something else reboots the node keeps the cordon until it has ended", async () => {
    const { world, node } = worldWith({ handOff });
    const retirement = world.retire("old");
    await settle(world);
    boot(node);
    await settle(world);
    expect([reasons(retirement), node.spec.unschedulable]).toEqual([["WaitingForHandOff"], true]);
    Object.assign(retirement.status.ending.job, { result: "Failed", message: "DeadlineExceeded" });
    await settle(world);
    expect([outcome(retirement), node.spec.unschedulable]).toEqual(["Rebooted", undefined]);
  });

  test.for(["reboots", "never goes down"])(
    "that has just succeeded delays an undo, for a node that %s",
    async (fate) => {
      const { world, node } = worldWith({ handOff });
      const retirement = world.retire("old");
      await settle(world);
      Object.assign(retirement.status.ending.job, { result: "Succeeded", succeededAt: timestamp(world.now) });
      undo(world, retirement);
      await settle(world);
      expect([reasons(retirement), node.spec.unschedulable]).toEqual([["WaitingForReboot"], true]);
      if (fate === "reboots") boot(node);
      else world.tick(2 * MINUTE);
      await settle(world);
      expect([world.retirements, node.spec.unschedulable]).toEqual([[], undefined]);
    },
  );

  test("is tried again once for each new value of the annotation", async () => {
    const { world } = worldWith({ termination: "Return", handOff });
    const retirement = world.retire("old");
    const attemptAfterFailure = async (retry) => {
      await settle(world);
      Object.assign(retirement.status.ending.job, { result: "Failed", message: "no" });
      retirement.metadata.annotations = retry && { "lastcall.dev/retry-hand-off": retry };
      await settle(world);
      return retirement.status.ending.job.attempt;
    };
    const attempts = [];
    for (const retry of [undefined, "x", "x", "y"]) attempts.push(await attemptAfterFailure(retry));
    expect(attempts).toEqual([1, 2, 2, 3]);
  });

  test("is needed for Return, which does not start without one", async () => {
    const { world, node } = worldWith({ termination: "Return" });
    const retirement = world.retire("old");
    await settle(world);
    expect([reasons(retirement), node.spec.unschedulable]).toEqual([["PolicyInvalid"], undefined]);
  });

  test.for([
    ["External", "Succeeded", true, /end of its machine cannot be taken back/],
    ["External", "Failed", undefined, /What the Job lastcall\/work-\S+ did cannot be taken back/],
    ["Reboot", "Succeeded", undefined, /a reboot that has begun cannot be taken back/],
  ])("under %s, undone after its Job has %s", async ([termination, result, cordoned, message]) => {
    const { world, node } = worldWith({ termination, handOff });
    const retirement = world.retire("old");
    await settle(world);
    undo(world, retirement);
    await settle(world);
    expect([world.retirements.length, node.spec.unschedulable]).toEqual([1, true]);
    Object.assign(retirement.status.ending.job, { result, message: "no" });
    await settle(world);
    expect([world.retirements, node.spec.unschedulable]).toEqual([[], cordoned]);
    expect(undoReport(retirement)).toEqual({ complete: false, message: expect.stringMatching(message) });
  });
});

describe("a hand-off's Job", () => {
  const container = {
    command: ["reboot"],
    env: [
      { name: "NODE_NAME", value: "forged" },
      { name: "OWN", value: "$(NODE_ZONE)" },
    ],
  };
  const spec = { backoffLimit: 6, template: { spec: { restartPolicy: "OnFailure", containers: [container] } } };
  const cronJob = (annotations = {}, suspend = true) => ({
    metadata: { name: "work", namespace: "lastcall", labels: { "lastcall.dev/hand-off": "true" }, annotations },
    spec: { suspend, jobTemplate: { spec } },
  });
  const made = (annotations, termination) => {
    const record = { termination, bootID: "$(TOKEN)", job: { name: "work-1", namespace: "lastcall" } };
    return jobManifest(cronJob(annotations), { retirementName: "r", node: worldWith().node, record }).spec;
  };

  test("gets the node's facts as variables alone, which the kubelet cannot expand", () => {
    const [{ command, env }] = made({}, "Return").template.spec.containers;
    expect(command).toEqual(["reboot"]);
    expect(env.filter(({ name }) => name === "NODE_NAME")).toEqual([{ name: "NODE_NAME", value: "old" }]);
    expect(env).toContainEqual({ name: "NODE_BOOT_ID", value: "$$(TOKEN)" });
    expect(env.at(-1)).toEqual(container.env[1]);
  });

  test("that reboots its own node is never run again by Kubernetes; any other keeps its template's retries", () => {
    const onNode = { "lastcall.dev/run-on-node": "true" };
    expect(made(onNode, "Reboot")).toMatchObject({
      backoffLimit: 0,
      template: { spec: { restartPolicy: "Never", nodeName: "old" } },
    });
    expect(made(onNode, "Return")).toMatchObject({
      backoffLimit: 6,
      template: { spec: { restartPolicy: "OnFailure" } },
    });
    expect(made({}, "Reboot").template.spec.nodeName).toBeUndefined();
  });

  test("is not made from a CronJob that also runs by itself", () => {
    expect([cronJobProblem(cronJob()), cronJobProblem(cronJob({}, false))?.message]).toEqual([
      undefined,
      expect.stringContaining("not suspended"),
    ]);
  });

  test("that is deleted has failed, unless it had succeeded", () => {
    const metadata = { deletionTimestamp: "2027-01-01T00:00:00Z" };
    const jobs = [
      undefined,
      { metadata },
      { metadata, status: { conditions: [{ type: "Complete", status: "True" }] } },
      { metadata: {} },
    ];
    expect(jobs.map((job) => resultOf(job).result)).toEqual(["Failed", "Failed", "Succeeded", undefined]);
  });
});

test("a machine that survives its lifecycle hook ends the hook's retirement, and no other", async () => {
  const { world, node } = worldWith({ termination: "External" });
  world.addApp({ name: "pet", kind: "Pod", on: ["old"] });
  notify(world, "old", {}, "AWSLifecycleHook");
  const later = world.retire("old", { paused: true }, "later");
  await settle(world);
  expect(node.spec.unschedulable).toBe(true);
  world.machines.old = { provider: "AWS", returned: true };
  await settle(world);
  expect([world.retirements.map(outcome), later.status.phase, node.spec.unschedulable]).toEqual([
    ["Rebooted", false],
    "Pending",
    undefined,
  ]);
});

test("plan has other words for each ending, and names the hand-off", () => {
  const words = Object.keys(ENDINGS).map((termination) => {
    const { world, node } = worldWith({ termination, handOff: { cronJob: "work" } });
    const retiring = retiringNodeOf(node, [world.retire("old")], sourcesOf(world).fleet.policies, world.now);
    return describeEnding(retiring, undefined);
  });
  expect(new Set(words).size).toBe(5);
  expect(words.map((text) => text.includes("CronJob work"))).toEqual([false, false, true, true, true]);
});
