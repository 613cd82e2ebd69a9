// Surges of pods whose ReplicaSet no Deployment controls.
import { controllerOf } from "../../src/api/objects.js";
import { SURGE_HOLDER } from "../../src/api/schema/holder.js";
import { REPLICA_SETS, resource } from "../../src/kube/resources.js";
import { installRolloutDefinition } from "../support/idle-rollout.js";
import { type Cluster, consistently, describe, eventually, expect, test } from "../support/index.js";
import { isReleased, midSurge, recordPods, writable } from "../support/stories.js";
import { type Budget, Workload } from "../support/workload.js";

const ROLLOUTS = resource("argoproj.io/v1alpha1", "Rollout", "rollouts");

const holders = async ({ client, namespace }: Cluster) => (await client.list(SURGE_HOLDER, { namespace })).items;

async function bareReplicaSet(cluster: Cluster, replicas = 1, pdb?: Budget) {
  await Promise.all([cluster.addNodes("old", "spare"), cluster.policy()]);
  return new Workload(cluster, REPLICA_SETS, "web").create({ on: "old", replicas, pdb });
}

/** No Rollouts controller runs, so the test writes the Rollout's status. */
async function rollout(cluster: Cluster, replicas = 1, pdb?: Budget) {
  await installRolloutDefinition(cluster);
  const app = await bareReplicaSet(cluster, replicas);
  const { metadata } = await cluster.client.create(ROLLOUTS, {
    metadata: { namespace: cluster.namespace, name: "shop" },
    spec: { replicas },
  });
  const setCurrent = (currentPodHash: string) =>
    cluster.client.patch(ROLLOUTS, metadata, { status: { stableRS: "h", currentPodHash } }, { subresource: "status" });
  await setCurrent("h");
  const owner = { apiVersion: ROLLOUTS.apiVersion, kind: "Rollout", name: "shop", uid: metadata.uid, controller: true };
  await app.patch({ metadata: { ownerReferences: [owner] } });
  if (pdb) await app.budget(pdb);
  return { app, setCurrent };
}

describe.concurrent("a pod of a ReplicaSet with another owner, or none", () => {
  test.for([
    [1, { maxUnavailable: 0 }],
    [1, { minAvailable: 1 }],
    [2, { minAvailable: "100%" }],
    [3, { maxUnavailable: 1 }],
  ] as const)("a Rollout of %i moves under %j, and no holder is left", async ([replicas, pdb], { cluster }) => {
    const { app } = await rollout(cluster, replicas, pdb);
    const record = recordPods(cluster);
    await cluster.retire("old").reaches("Terminated");
    await app.settles(replicas);
    expect(record.fewestReady).toBeGreaterThanOrEqual(Math.min(replicas, 2));
    expect(app.outageMs()).toBe(0);
    await eventually(async () => expect(await holders(cluster)).toEqual([]));
  });

  test("a bare ReplicaSet's single replica moves under maxUnavailable: 0", async ({ cluster }) => {
    const app = await bareReplicaSet(cluster, 1, { maxUnavailable: 0 });
    await cluster.retire("old").reaches("Terminated");
    expect(app.outageMs()).toBe(0);
    expect((await app.read()).metadata.generation).toBe(app.generation);
  });

  test("is not released in the middle of a rollout, and status names the Rollout", async ({ cluster }) => {
    const { app, setCurrent } = await rollout(cluster);
    await setCurrent("next");
    const retirement = cluster.retire("old");
    expect((await retirement.waitsFor("RolloutInProgress")).object).toMatchObject({ kind: "Rollout", name: "shop" });
    await consistently(() => !isReleased(app.pod()));
    await setCurrent("h");
    await retirement.reaches("Terminated");
    expect(app.outageMs()).toBe(0);
  });

  test("is as it was after an undo, and its holder is gone", async ({ cluster }) => {
    const { app } = await rollout(cluster, 1, { maxUnavailable: 0 });
    const before = writable(app.pod());
    const { retirement } = await midSurge(cluster, app);
    expect(controllerOf(app.pod("old"))?.kind).toBe("SurgeHolder");
    await retirement.delete();
    await app.settles(1);
    expect(writable(app.pod())).toEqual(before);
    await eventually(async () => expect(await holders(cluster)).toEqual([]));
  });

  test("outlives its holder", async ({ cluster }) => {
    const app = await bareReplicaSet(cluster);
    const { pod, retirement, resume } = await midSurge(cluster, app);
    await cluster.client.delete(SURGE_HOLDER, (await holders(cluster))[0].metadata);
    await consistently(() => cluster.serves(pod));
    await resume();
    await retirement.reaches("Terminated");
    expect(app.outageMs()).toBe(0);
  });

  test.for([
    ["scaled to zero", (_: Cluster, app: Workload) => app.scale(0)],
    ["deleted", ({ client }: Cluster, app: Workload) => client.delete(REPLICA_SETS, app.ref)],
  ] as const)("ends when its ReplicaSet is %s", async ([, change], { cluster }) => {
    const app = await bareReplicaSet(cluster, 1, { minAvailable: 1 });
    await midSurge(cluster, app);
    await change(cluster, app);
    await app.settles(0);
    await eventually(async () => expect(await holders(cluster)).toEqual([]));
  });
});
