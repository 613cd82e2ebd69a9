import { conditionOf } from "../../src/api/objects.js";
import { STATEFUL_SETS } from "../../src/kube/resources.js";
import { cutoff } from "../support/fleet.js";
import { bootIdOf, cronJob, leftOn, WITH_HAND_OFF, watchJobs } from "../support/hand-off.js";
import { eventually, expect } from "../support/index.js";
import { ask, deployApp, failed, localVolume, meterRequests, realTest, rebootPodSpec, summary } from "./support.js";

const test = realTest(WITH_HAND_OFF);
const NODES = ["a", "b", "c"];

test("one policy reboots three nodes in turn through a Job, with no failed request and no data lost", async ({
  cluster,
}) => {
  await cluster.addNodes(...NODES);
  const bootIDs = async () => (await cluster.poolNodes()).map(bootIdOf);
  const before = await bootIDs();
  const api = await deployApp(cluster, { name: "api", on: "a" });
  const web = await deployApp(cluster, { name: "web", on: ["b", "c"], pdb: { maxUnavailable: 1 } });
  const db = await deployApp(cluster, { name: "db", kind: STATEFUL_SETS, claim: await localVolume(cluster, "b") });
  expect(await ask(cluster, db)).toMatchObject({ starts: 1 });
  const jobs = await watchJobs(cluster);
  let mostCordoned = 0;
  const { nodes } = cluster.sandbox.kubelets;
  nodes.onChange(() => {
    mostCordoned = Math.max(mostCordoned, nodes.list().filter(({ spec }) => spec.unschedulable).length);
  });

  const meter = await meterRequests(cluster, [api, web]);
  await cluster.policy({
    termination: "Reboot",
    handOff: await cronJob(cluster, { podSpec: rebootPodSpec() }),
    // The database has one replica, whose volume is on one node, so its own downtime needs consent.
    rules: [{ name: "db", podSelector: { matchLabels: { app: "db" } }, action: "Evict" }],
    retire: { createdBefore: await cutoff() },
  });
  const outcomes = () => cluster.retirements().map((retirement) => conditionOf(retirement, "Ready")?.reason);
  for (let done = 1; done <= NODES.length; done++)
    await cluster.waitFor(`${done} reboots`, () => outcomes().filter((each) => each === "Rebooted").length >= done);
  const report = await meter.stop();
  console.log(summary(report));

  expect(failed(report)).toEqual([]);
  expect((await bootIDs()).filter((bootID) => before.includes(bootID))).toEqual([]);
  expect([jobs.ever().length, mostCordoned]).toEqual([3, 1]);
  for (const node of NODES) expect(await leftOn(cluster, node)).toEqual([]);
  await eventually(async () =>
    expect(await ask(cluster, db)).toMatchObject({ node: cluster.nodeName("b"), starts: 2 }),
  );
});
