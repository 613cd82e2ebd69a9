import { PODS } from "../../src/kube/resources.js";
import { expect } from "../support/index.js";
import { ask, deployApp, failed, localVolume, meterRequests, realTest, rebootPodSpec } from "./support.js";

const test = realTest({ controller: false });

test("a real node serves requests, crashes a bad app, and keeps a local volume over a reboot", async ({ cluster }) => {
  const { bootID } = (await cluster.addNode("a")).status.nodeInfo;
  const claim = await localVolume(cluster, "a");
  const [db, bad] = await Promise.all([
    deployApp(cluster, { name: "db", claim }),
    deployApp(cluster, { name: "bad", crash: { on: /-a$/, afterMs: 500 }, ready: false }),
  ]);
  const quiet = await (await meterRequests(cluster, [db])).stop();
  expect(failed(quiet)).toEqual([]);
  await cluster.waitFor(
    "a crash",
    () => bad.pods()[0]?.status?.containerStatuses?.[0]?.lastState?.terminated?.exitCode === 1,
  );

  const meter = await meterRequests(cluster, [db]);
  await cluster.workload(PODS, { podSpec: rebootPodSpec(), ready: false });
  await cluster.eventually(async () => (await cluster.node("a")).status.nodeInfo.bootID !== bootID);
  await cluster.eventually(async () => expect(await ask(cluster, db)).toMatchObject({ starts: 2 }));
  expect(failed(await meter.stop())).not.toEqual([]);
});
