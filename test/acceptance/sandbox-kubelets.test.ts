import type { Pod } from "../../src/api/k8s.js";
import { conditionOf, isReady } from "../../src/api/objects.js";
import { PODS } from "../../src/kube/resources.js";
import { mergeStatus } from "../../src/sandbox/nodes.js";
import { type Cluster, clusterTest, consistently, describe, expect } from "../support/index.js";

const test = clusterTest({ controller: false, statusMs: 1000, backOffMs: 200 });

const setCondition = (cluster: Cluster, pod: Pod, type: string, status: string) =>
  mergeStatus(cluster.client, PODS, pod.metadata, { conditions: [{ type, status }] });
const container = (pod: Pod) => pod.status?.containerStatuses?.[0];

describe.concurrent("a simulated kubelet", () => {
  test("restores a Ready condition that someone else changed, with its first time", async ({ cluster }) => {
    const before = (await cluster.deploy({ on: "a" })).pod();
    const marked = await setCondition(cluster, before, "Ready", "False");
    expect([isReady(marked), conditionOf(marked, "ContainersReady")?.status]).toEqual([false, "True"]);
    await cluster.eventually(() => cluster.serves(before));
    const after = await cluster.client.get(PODS, before.metadata);
    expect(after && conditionOf(after, "Ready")).toEqual(conditionOf(before, "Ready"));
  });

  test("crashes only the pods that start on a bad node, again and again", async ({ cluster }) => {
    const old = await cluster.deploy({ on: "a" });
    await cluster.crashNewPods("a", "300ms");
    const app = await cluster.deploy({ on: "a", ready: false });
    await cluster.waitFor("a crash", () => container(app.pod())?.state?.waiting?.reason === "CrashLoopBackOff");
    await cluster.eventually(() =>
      expect(container(app.pod())).toMatchObject({ restartCount: 2, lastState: { terminated: { exitCode: 1 } } }),
    );
    await cluster.crashNewPods("a", null);
    await app.settles(1);
    expect(container(old.pod())).toMatchObject({ ready: true, restartCount: 0 });
  });

  test("restarts pods after a reboot, and fails those that never restart", async ({ cluster }) => {
    const app = await cluster.deploy({ on: "a" });
    const job = await cluster.job({ on: "a", spec: { backoffLimit: 0 } });
    await cluster.sandbox.nodes.reboot(cluster.nodeName("a"), { nodeInfo: { kernelVersion: "6.13.0" } });
    expect((await cluster.node("a"))?.status).toMatchObject({ nodeInfo: { kernelVersion: "6.13.0" } });
    await cluster.eventually(() => expect(container(app.pod())).toMatchObject({ ready: true, restartCount: 1 }));
    await cluster.waitFor("the Job's pod to fail", () => job.pod().status?.phase === "Failed");
  });
});

test("Ready comes back before the next tick only on a pod with a readiness gate", async ({ cluster }) => {
  const gate = "example.test/registered";
  const plain = await cluster.deploy({ on: "a" });
  const gated = await cluster.deploy({ on: "a", ready: false, podSpec: { readinessGates: [{ conditionType: gate }] } });
  await setCondition(cluster, gated.pod(), gate, "True");
  await gated.settles(1);
  cluster.setKubeletTick(Number.MAX_SAFE_INTEGER);
  for (const app of [plain, gated]) await setCondition(cluster, app.pod(), "Ready", "False");
  await cluster.eventually(() => cluster.serves(gated.pod()));
  await consistently(async () => !(await cluster.serves(plain.pod())));
});

test("an EndpointSlice that lists only a deleted pod counts as an outage", async ({ cluster }) => {
  const app = await cluster.deploy({ on: "a" });
  cluster.sandbox.stallControllerManager();
  cluster.onEnd(() => cluster.sandbox.resumeControllerManager());
  await cluster.client.delete(PODS, app.pod().metadata);
  await cluster.waitFor("the outage to show", () => app.outageMs() > 0);
  cluster.sandbox.resumeControllerManager();
  await cluster.waitFor("the Service to be back", () => cluster.sandbox.meter.readyEndpoints(app.ref) === 1);
});
