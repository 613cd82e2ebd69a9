// What commit 5403994 left in a cluster. The shapes were recorded from a run of it, and must never be updated.
import { createHash } from "node:crypto";
import { conditionOf, controllerOf } from "../../src/api/objects.js";
import { MINUTE, timestamp } from "../../src/api/time.js";
import { LEASES, PODS, RETIREMENTS } from "../../src/kube/resources.js";
import { CONTROLLER_ACCOUNT } from "../support/controller.js";
import { startReplicas } from "../support/guard.js";
import { type Cluster, clusterTest, eventually, expect } from "../support/index.js";
import { isReleased } from "../support/stories.js";

const test = clusterTest({ controller: false });

async function release(cluster: Cluster, app, by: string) {
  const pod = app.pod();
  const replicaSet = controllerOf(pod);
  const deployment = (await app.read()).metadata;
  const mark = {
    by,
    at: new Date().toISOString(),
    serving: 1,
    newest: pod.metadata.creationTimestamp,
    peers: [pod.metadata.uid.slice(0, 8)],
    replicaSet: { name: replicaSet.name, uid: replicaSet.uid },
  };
  const metadata = {
    labels: { "lastcall.dev/released": "true", "pod-template-hash": null },
    annotations: { "lastcall.dev/release": JSON.stringify(mark) },
    ownerReferences: [
      { ...replicaSet, controller: false },
      { apiVersion: "apps/v1", kind: "Deployment", name: deployment.name, uid: deployment.uid, controller: true },
    ],
  };
  return cluster.client.patch(PODS, pod.metadata, { metadata });
}

async function store(cluster: Cluster, node: string, phase: string, blocker: object, more: object = {}) {
  const { metadata, spec } = await cluster.node(node);
  const since = timestamp(Date.now());
  const common = { lastTransitionTime: since, observedGeneration: 1 };
  const message = `${blocker.reason}: ${blocker.object.kind} ${blocker.object.name}: ${blocker.message}`;
  const created = await cluster.client.create(RETIREMENTS, {
    metadata: { name: metadata.name, finalizers: ["lastcall.dev/undo"] },
    spec: { nodeName: metadata.name, providerID: spec.providerID },
  });
  return cluster.client.replaceStatus(RETIREMENTS, created, {
    phase,
    observedGeneration: 1,
    policyName: cluster.id,
    target: { uid: metadata.uid, providerID: spec.providerID },
    disruptions: [],
    blockers: [{ ...blocker, since }],
    conditions: [
      { ...common, type: "Ready", status: "False", reason: phase, message },
      { ...common, type: "Reconciling", status: "True", reason: phase, message },
      { ...common, type: "Surged", status: "False", reason: "ReplacementAwaited", message: "" },
      { ...common, type: "Drained", status: "False", reason: "NotDrained", message: "" },
    ],
    ...more,
  });
}

test("a retirement in flight, a queued one, released pods, a guard's Lease and node marks all carry on", async ({
  cluster,
  plane,
}) => {
  await cluster.addNodes("old", "queued", "drained", "undone", "spare");
  await cluster.policy({ evictionGuard: {} });
  const [api, db, guarded, returned] = await Promise.all([
    cluster.deploy({ on: "old", pdb: { maxUnavailable: 0 } }),
    cluster.statefulSet({ on: ["old", "queued"] }),
    cluster.deploy({ on: "drained" }),
    cluster.deploy({ on: "undone" }),
  ]);
  await cluster.holdNewPods("spare");
  await cluster.holdNewPods("queued");
  for (const node of ["old", "undone"]) {
    const annotations = { "lastcall.dev/cordoned": "true", "lastcall.dev/retirement": cluster.nodeName(node) };
    await cluster.patchNode(node, { metadata: { annotations }, spec: { unschedulable: true } });
  }
  await cluster.patchNode("drained", { spec: { unschedulable: true } });
  await cluster.patchNode("queued", {
    spec: { taints: [{ key: "lastcall.dev/retiring", effect: "PreferNoSchedule" }] },
  });
  await cluster.patchNode("spare", { metadata: { annotations: { "lastcall.dev/declined": "MaxAge/age" } } });

  const surging = await release(cluster, api, cluster.nodeName("old"));
  const deferred = await release(cluster, guarded, "eviction-guard");
  const givenBack = await release(cluster, returned, cluster.nodeName("undone"));
  const starting = {
    reason: "ReplacementNotReady",
    object: { kind: "Deployment", namespace: cluster.namespace, name: api.name },
    pods: [`${cluster.namespace}/${surging.metadata.name}`],
    podCount: 1,
    message: "a replacement pod is being created",
    remedy: "wait for it to start, or fix it; raise surgeTimeout if it starts slowly",
  };
  const started = { startedAt: timestamp(Date.now()), cordoned: true, podsRemaining: 2 };
  const owners = [{ uid: (await db.read()).metadata.uid, ready: 2, pods: [db.pod("old").metadata.uid.slice(0, 8)] }];
  await store(cluster, "old", "Surging", starting, { ...started, owners });
  await store(cluster, "queued", "Pending", {
    reason: "ConcurrencyLimit",
    object: { kind: "DrainPolicy", name: cluster.id },
    message: "allows 1 node at a time, and no slot is free",
    remedy: "wait for the retirements under way (kubectl get noderetirements), or raise maxConcurrent",
  });
  await cluster.client.delete(RETIREMENTS, (await store(cluster, "undone", "Surging", starting, started)).metadata);

  await plane.controllerKubeconfig();
  const expiresAt = Date.now() + 10 * MINUTE;
  const { namespace, name: podName, uid: podUid } = deferred.metadata;
  const claim = {
    namespace,
    podName,
    podUid,
    nodeName: deferred.spec.nodeName,
    purpose: "Surge",
    expiresAt,
    forgetAt: expiresAt + 10 * MINUTE,
  };
  const digest = createHash("sha256")
    .update((await guarded.read()).metadata.uid)
    .digest("hex");
  await cluster.client.create(LEASES, {
    metadata: {
      namespace: CONTROLLER_ACCOUNT.namespace,
      name: `guard-${digest.slice(0, 32)}`,
      labels: { "lastcall.dev/guard": "true" },
      annotations: { "lastcall.dev/guard": JSON.stringify({ claims: [claim], passes: {} }) },
    },
  });

  await startReplicas(plane, 1);
  await cluster.waitFor("the undo", () => cluster.retirements("undone").length === 0);
  expect(await cluster.serves(givenBack)).toBe(true);
  expect((await cluster.node("undone")).spec.unschedulable).toBeUndefined();
  expect([await cluster.serves(surging), await cluster.serves(deferred)]).toEqual([true, true]);

  await cluster.holdNewPods("spare", null);
  await cluster.holdNewPods("queued", null);
  for (const node of ["old", "queued"]) await cluster.retirementOf(node).reaches("Terminated");
  expect(cluster.retirements().map((retirement) => conditionOf(retirement, "Ready").reason)).toEqual([
    "Retired",
    "Retired",
  ]);
  await eventually(() => expect([...cluster.pods("drained"), ...cluster.pods().filter(isReleased)]).toEqual([]));
  expect([api, db, guarded, returned].map((app) => app.outageMs())).toEqual([0, 0, 0, 0]);
  expect((await cluster.node("spare")).metadata.annotations["lastcall.dev/declined"]).toBe("MaxAge/age");
});
