import type { KubeObject } from "../../src/api/k8s.js";
import { PODS, REPLICA_SETS, resource, SERVICES } from "../../src/kube/resources.js";
import { type Cluster, consistently, describe, eventually, expect } from "../support/index.js";
import { Workload } from "../support/workload.js";
import { peerTest } from "./support/index.js";

const CRDS = ["rollout", "experiment", "analysis-run", "analysis-template", "cluster-analysis-template"].map(
  (name) => `${name}-crd.yaml`,
);
const ROLLOUTS = resource<KubeObject>("argoproj.io/v1alpha1", "Rollout", "rollouts");

const test = peerTest(["rollouts-controller", ...CRDS], async (peers, { sandbox }) => {
  await peers.applyCrds(CRDS);
  await peers.start("rollouts-controller", [`--kubeconfig=${sandbox.kubeconfig}`, "--leader-elect=false"]);
});

const STRATEGIES = {
  canary: { canary: { steps: [{ setWeight: 50 }, { pause: {} }] } },
  "canary with Services of its own": {
    canary: { stableService: "app", canaryService: "preview", steps: [{ setWeight: 50 }, { pause: {} }] },
  },
  "blue-green": { blueGreen: { activeService: "app", previewService: "preview", autoPromotionEnabled: false } },
};

/** A Healthy Rollout of one replica on the node `old`, under a budget that allows no eviction. */
async function rollout(cluster: Cluster, strategy: object) {
  await cluster.addNode("old");
  const preview = { namespace: cluster.namespace, name: "preview" };
  await cluster.client.create(SERVICES, {
    metadata: preview,
    spec: { selector: { app: "app" }, ports: [{ port: 80 }] },
  });
  const app = await new Workload(cluster, ROLLOUTS, "app").create({ spec: { strategy } });
  await reaches(app, "Healthy");
  await app.budget({ maxUnavailable: 0 });
  await cluster.addNode("spare");
  return app;
}

const reaches = (app: Workload, phase: string) =>
  eventually(async () => {
    const { metadata, status } = await app.read();
    expect(status).toMatchObject({ phase, observedGeneration: String(metadata.generation) });
  });

/** Everything by which Argo Rollouts records a new version or a step. */
async function progressOf(cluster: Cluster, app: Workload) {
  const { metadata, status } = await app.read();
  const { items } = await cluster.client.list(REPLICA_SETS, { namespace: cluster.namespace });
  return {
    generation: metadata.generation,
    revision: metadata.annotations?.["rollout.argoproj.io/revision"],
    step: status.currentStepIndex,
    stable: status.stableRS,
    aborted: status.abort,
    replicaSets: items.map(({ metadata, spec }) => [metadata.name, metadata.generation, spec.replicas]),
  };
}

describe.concurrent.for(Object.entries(STRATEGIES))("a Rollout with the strategy %s", ([, strategy]) => {
  test("is surged with no outage, and its controller neither fights that nor counts a step", async ({ cluster }) => {
    const app = await rollout(cluster, strategy);
    const [pod, before] = [app.pod(), await progressOf(cluster, app)];
    await cluster.holdNewPods("spare");
    const retirement = cluster.retire("old");
    await retirement.waitsFor("ReplacementNotReady");
    await eventually(async () => (await app.read()).status.availableReplicas === undefined);
    expect([await cluster.serves(pod), app.nodes()]).toEqual([true, ["old", "spare"]]);

    await cluster.holdNewPods("spare", null);
    await retirement.reaches("Terminated");
    await reaches(app, "Healthy");
    expect([retirement.outcome, app.outageMs(), app.nodes()]).toEqual(["Retired", 0, ["spare"]]);
    expect(await progressOf(cluster, app)).toEqual(before);
  });

  test("is left alone while an update waits for promotion, and is surged once that is reverted", async ({
    cluster,
  }) => {
    const app = await rollout(cluster, strategy);
    const pod = app.pod();
    await app.patch({ spec: { template: { metadata: { annotations: { version: "2" } } } } });
    await reaches(app, "Paused");
    const retirement = cluster.retire("old");
    await retirement.waitsFor("RolloutInProgress");
    expect((await cluster.client.get(PODS, pod.metadata))?.metadata.labels).toEqual(pod.metadata.labels);

    await app.patch({ spec: { template: { metadata: { annotations: null } } } });
    await retirement.reaches("Terminated");
    expect([retirement.outcome, app.outageMs()]).toEqual(["Retired", 0]);
  });
});

test("a surge that outlasts the Rollout's progress deadline aborts nothing, and keeps its pod", async ({ cluster }) => {
  const app = await rollout(cluster, STRATEGIES["canary with Services of its own"]);
  await app.patch({ spec: { progressDeadlineSeconds: 3, progressDeadlineAbort: true } });
  await reaches(app, "Healthy");
  const [pod, before] = [app.pod(), await progressOf(cluster, app)];
  await cluster.holdNewPods("spare");
  const retirement = cluster.retire("old");
  await retirement.waitsFor("ReplacementNotReady");
  await consistently(() => cluster.serves(pod), { forMs: 12_000 });
  await cluster.holdNewPods("spare", null);
  await retirement.reaches("Terminated");
  await reaches(app, "Healthy");
  expect([retirement.outcome, app.outageMs(), await progressOf(cluster, app)]).toEqual(["Retired", 0, before]);
});
