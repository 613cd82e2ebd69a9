import { BUDGETS, REPLICA_SETS } from "../../src/kube/resources.js";
import { completeRollout, installRolloutDefinition, rolloutManifests } from "../support/idle-rollout.js";
import { expect } from "../support/index.js";
import { Workload } from "../support/workload.js";
import { appPodSpec, failed, meterRequests, realTest, summary } from "./support.js";

const test = realTest();

test("a Rollout's single replica under maxUnavailable: 0 moves, and no request fails", async ({ cluster }) => {
  await Promise.all([installRolloutDefinition(cluster), cluster.addNode("old")]);
  await cluster.apply(rolloutManifests("api", appPodSpec()));
  await completeRollout(cluster, "api");
  const api = new Workload(cluster, REPLICA_SETS, "api");
  await api.settles(1);
  await cluster.eventually(async () => (await cluster.client.get(BUDGETS, api.ref))?.status?.currentHealthy === 1);
  await cluster.addNode("new");

  const meter = await meterRequests(cluster, [api]);
  const retirement = cluster.retire("old");
  await retirement.reaches("Terminated");
  await api.settles(1);
  const report = await meter.stop();
  console.log(`Rollout: ${summary(report)}`);
  expect(failed(report)).toEqual([]);
  expect([retirement.outcome, api.nodes()]).toEqual(["Retired", ["new"]]);
});
