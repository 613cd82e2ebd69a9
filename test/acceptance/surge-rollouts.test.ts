// A released pod never holds up its Deployment's next version, and never outlives it.
import { once } from "node:events";
import { createServer } from "node:https";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { DELETION_COST, RELEASE } from "../../src/api/marks.js";
import { isReady } from "../../src/api/objects.js";
import { PODS, POLICIES, resource } from "../../src/kube/resources.js";
import { type Cluster, consistently, describe, eventually, expect, STOP_AFTER, test } from "../support/index.js";
import { isReleased, limitPods, midSurge, recordPods } from "../support/stories.js";
import type { Workload } from "../support/workload.js";

const on = "old";
const version2 = { metadata: { labels: { version: "2" } } };
const MUTATORS = resource(
  "admissionregistration.k8s.io/v1",
  "MutatingWebhookConfiguration",
  "mutatingwebhookconfigurations",
);

const onlyVersion2 = (app: Workload) =>
  eventually(() =>
    expect(app.pods().map((pod) => [pod.metadata.labels?.version, isReady(pod)])).toEqual([["2", true]]),
  );

/** A webhook that sets every pod's annotations to the same value on each update. */
async function overwriteAnnotations(cluster: Cluster, app: Workload) {
  const { tls } = cluster.sandbox.controlPlane;
  const patch = btoa(JSON.stringify([{ op: "add", path: "/metadata/annotations", value: { seen: "true" } }]));
  const server = createServer(tls, async (incoming, outgoing) => {
    const { request, ...review } = (await json(incoming)) as { request: { uid: string } };
    const response = { uid: request.uid, allowed: true, patchType: "JSONPatch", patch };
    outgoing.setHeader("content-type", "application/json").end(JSON.stringify({ ...review, response }));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const webhook = {
    name: "overwrite.example.test",
    clientConfig: { url: `https://127.0.0.1:${(server.address() as AddressInfo).port}/`, caBundle: btoa(tls.cert) },
    namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": cluster.namespace } },
    rules: [{ apiGroups: [""], apiVersions: ["v1"], operations: ["UPDATE"], resources: ["pods"] }],
    admissionReviewVersions: ["v1"],
    sideEffects: "None",
  };
  const { metadata } = await cluster.client.create(MUTATORS, { metadata: { name: cluster.id }, webhooks: [webhook] });
  cluster.onEnd(async () => {
    await cluster.client.delete(MUTATORS, metadata);
    server.close().closeAllConnections();
  });
  await eventually(
    async () => "seen" in ((await cluster.client.patch(PODS, app.pod().metadata, {})).metadata.annotations ?? {}),
  );
}

describe.concurrent("version 2 is deployed while a pod is released", () => {
  test("under a quota of one pod, it rolls out as it would with no retirement", async ({ cluster }) => {
    const app = await cluster.deploy({ on, spec: { strategy: { rollingUpdate: { maxUnavailable: 1 } } } });
    await limitPods(cluster, 1);
    await cluster.retire(on).waitsFor("ReplacementRejected");
    await app.patch({ spec: { template: version2 } });
    await onlyVersion2(app);
  });

  test.for([
    ["is paused", (cluster: Cluster) => cluster.retirementOf(on).patch({ spec: { paused: true } }), "Paused"],
    ["has lost its policy", ({ client, id }: Cluster) => client.delete(POLICIES, { name: id }), "PolicyNotFound"],
  ] as const)("version 1 goes although the retirement %s", async ([, stop, reason], { cluster }) => {
    const app = await cluster.deploy({ on });
    const { retirement, resume } = await midSurge(cluster, app);
    await stop(cluster);
    await retirement.waitsFor(reason);
    await app.patch({ spec: { template: version2 } });
    await resume();
    await onlyVersion2(app);
    expect(app.outageMs()).toBe(0);
  });

  test("with the Recreate strategy, version 1 is gone before version 2 exists", async ({ cluster }) => {
    const app = await cluster.deploy({ on });
    const { pod } = await midSurge(cluster, app);
    // The replacement's shutdown is the time that lastcall has, and the test must not depend on its being quick.
    await app.annotate({ [STOP_AFTER]: "30s" }, "spare");
    const [replacement] = app.pods("spare");
    await app.patch({ spec: { strategy: { type: "Recreate", rollingUpdate: null }, template: version2 } });
    await eventually(() => !app.pods().some(({ metadata }) => metadata.uid === pod.metadata.uid));
    expect(app.pods().map(({ metadata }) => metadata.labels?.version)).not.toContain("2");
    await cluster.client.delete(PODS, replacement.metadata, { gracePeriodSeconds: 0 });
    await cluster.holdNewPods("spare", null);
    await onlyVersion2(app);
  });
});

describe.concurrent("something rewrites pods", () => {
  const stripRelease = (cluster: Cluster) =>
    cluster.onEnd(
      cluster.plane.pods.onChange((pod) => {
        if (pod?.metadata.namespace === cluster.namespace && pod.metadata.annotations?.[RELEASE])
          cluster.annotate(pod, { [RELEASE]: null }).catch(() => undefined);
      }),
    );

  test.for([
    ["a webhook", overwriteAnnotations],
    ["a controller", stripRelease],
  ] as const)("%s that removes the release's annotation blocks, with backoff", async ([, interfere], { cluster }) => {
    const app = await cluster.deploy({ on });
    await cluster.holdNewPods("spare");
    await interfere(cluster, app);
    const record = recordPods(cluster);
    await cluster.retire(on).blockedBy("ReplacementRejected", /overwrites/);
    await consistently(() => record.released.length <= 2, { forMs: 3000 });
    expect(app.outageMs()).toBe(0);
  });
});

describe.concurrent("a pod that is given back", () => {
  test("leaves its replacement's deletion cost as it was, if that survives", async ({ cluster }) => {
    const app = await cluster.deploy({ on, annotations: { [DELETION_COST]: "1000" } });
    const { retirement } = await midSurge(cluster, app);
    // Deletions are refused, so the surplus survives as if the Deployment had scaled up at that instant.
    const name = cluster.id;
    const apiVersion = "admissionregistration.k8s.io/v1";
    const matchConstraints = {
      namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": cluster.namespace } },
      resourceRules: [{ apiGroups: [""], apiVersions: ["v1"], operations: ["DELETE"], resources: ["pods"] }],
    };
    await cluster.apply([
      {
        apiVersion,
        kind: "ValidatingAdmissionPolicy",
        metadata: { name },
        spec: { matchConstraints, validations: [{ expression: "false" }] },
      },
      {
        apiVersion,
        kind: "ValidatingAdmissionPolicyBinding",
        metadata: { name },
        spec: { policyName: name, validationActions: ["Deny"] },
      },
    ]);
    cluster.onEnd(() => cluster.kubectl(["delete", "validatingadmissionpolicybinding", name]));
    const tryDelete = ["delete", "pod", "-n", cluster.namespace, app.pod(on).metadata.name, "--dry-run=server"];
    await eventually(async () => (await cluster.kubectl(tryDelete)).code !== 0);

    const before = app.pod("spare").metadata;
    await retirement.delete();
    await eventually(() => app.pod("spare").metadata.resourceVersion !== before.resourceVersion);
    await eventually(() => {
      const { labels, annotations } = app.pod("spare").metadata;
      expect([labels, annotations]).toEqual([before.labels, before.annotations]);
    });
  });

  test("because its replacement came back to the node, is the one pod that stays", async ({ cluster }) => {
    await cluster.addNode(on);
    const app = await cluster.deploy({ on, podSpec: { tolerations: [{ operator: "Exists" }] } });
    const pod = app.pod();
    const retirement = cluster.retire(on);
    await retirement.blockedBy("ReturnsToNode", /was dropped/);
    await app.settles(1);
    expect([app.pod().metadata.uid, isReleased(app.pod())]).toEqual([pod.metadata.uid, false]);
    expect(app.outageMs()).toBe(0);
  });
});
