import type { PolicySpec } from "../../src/api/types.js";
import { policyCondition, policyShows } from "../support/fleet.js";
import { type Cluster, consistently, expect } from "../support/index.js";
import { deployApp, realTest } from "./support.js";

const test = realTest();
const OLD = ["1", "2", "3", "4", "5", "6"].map((number) => `old-${number}`);

const started = (cluster: Cluster) => cluster.retirements().filter(({ status }) => status?.startedAt);

/** One app on each old node. Each server exits `afterMs` after it starts on a node whose name has "bad" in it. */
async function stagePool(cluster: Cluster, nodes: string[], afterMs: number) {
  await cluster.addNodes(...nodes);
  return Promise.all(nodes.map((on) => deployApp(cluster, { on, crash: { on: /-bad/, afterMs } })));
}

async function roll(cluster: Cluster, nodes: string[], spec: PolicySpec) {
  await cluster.policy({ ...spec, paused: true });
  await Promise.all(nodes.map((node) => cluster.retire(node).waitsFor("Paused")));
  await cluster.policy(spec);
}

test("six nodes roll onto a bad image: a canary and a soak stop it after one, and a good image never halts", async ({
  cluster,
}) => {
  const [hurt, ...others] = await stagePool(cluster, OLD, 12_000);
  const originals = others.map((app) => app.pod().metadata.uid);
  await cluster.addNode("bad");
  await roll(cluster, OLD, { maxConcurrent: 6, rollout: { canary: 1, soak: "1h" } });

  const stalled = await policyCondition(cluster, "Stalled", /halted/);
  expect(stalled.reason).toBe("WorkloadUnhealthy");
  expect(stalled.message).toMatch(new RegExp(`${hurt?.name}: its replacement \\S+ on \\S+-bad .*container app`));
  await cluster.retirementOf("old-6").blockedBy("WorkloadUnhealthy");
  expect(started(cluster)).toHaveLength(1);
  expect(others.map((app) => app.pod().metadata.uid)).toEqual(originals);

  await cluster.addNode("good");
  await cluster.kubectl(["drain", cluster.nodeName("bad")]);
  await hurt?.settles(1);
  await cluster.policy({ maxConcurrent: 6 });
  await cluster.lastcall(["resume", cluster.id]);
  await cluster.eventually(() => cluster.plane.policies.get(cluster.id)?.status?.rollout?.unhealthy === undefined);
  const harms: unknown[] = [];
  cluster.onEnd(cluster.plane.policies.onChange((policy) => harms.push(...(policy?.status?.rollout?.unhealthy ?? []))));
  await policyShows(cluster, { stage: "Idle", done: 6 });
  expect(harms).toEqual([]);
  await Promise.all(["bad", "good"].map((node) => cluster.removeNode(node)));
});

test("with no rollout section, the roll stops at the first crash", async ({ cluster }) => {
  const nodes = OLD.slice(0, 3);
  const apps = await stagePool(cluster, nodes, 1500);
  await cluster.addNode("bad");
  await roll(cluster, nodes, {});

  await policyShows(cluster, { stage: "Halted" });
  const atTheHalt = started(cluster).length;
  expect(atTheHalt).toBeLessThan(nodes.length);
  const restarts = () => cluster.pods("bad")[0]?.status?.containerStatuses?.[0]?.restartCount ?? 0;
  await cluster.waitFor("the crashed container to be started again", () => restarts() > 0);
  await consistently(() => started(cluster).length === atTheHalt, { forMs: 3000 });
  await policyShows(cluster, { stage: "Halted" });
  expect(apps.at(-1)?.outageMs()).toBe(0);
});
