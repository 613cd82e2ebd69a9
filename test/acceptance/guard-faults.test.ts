import { DRAINING, GUARD_LEDGER } from "../../src/api/marks.js";
import { WEBHOOK_KINDS } from "../../src/guard/webhooks.js";
import { LEASES, pathOf, PODS, resource } from "../../src/kube/resources.js";
import { CONTROLLER_ACCOUNT } from "../support/controller.js";
import { FaultProxy } from "../support/fault-proxy.js";
import {
  evict,
  guard,
  registration,
  replicasFor,
  review,
  TOLERATES_ALL,
  untilInForce,
  webhookCalls,
} from "../support/guard.js";
import { type Cluster, clusterTest, consistently, eventually, expect, lastcall, sandboxEnv } from "../support/index.js";
import { isReleased, writable } from "../support/stories.js";

// Each case has the webhooks to itself, so they run one after another.
const test = clusterTest({ controller: false });
const SECRETS = resource("v1", "Secret", "secrets");

function createPod({ client, namespace }: Cluster, spec: object, { ownerReferences = [] as object[] } = {}) {
  const body = {
    metadata: { name: "new", ownerReferences },
    spec: { containers: [{ name: "app", image: "app" }], ...spec },
  };
  const path = pathOf(PODS, { namespace });
  return client.transport.json<{ spec: { affinity?: object } }>({
    method: "POST",
    path,
    query: { dryRun: "All" },
    body,
  });
}

test("with the controller hung or down, evictions and pod creation go on", async ({ cluster }) => {
  const [{ controller }] = await replicasFor(cluster, 1);
  const apps = await Promise.all([cluster.deploy({ on: "old" }), cluster.deploy({ on: "old" })]);
  await guard(cluster, apps[0].pod());
  for (const { resource, routes } of WEBHOOK_KINDS) {
    const { webhooks } = (await cluster.client.get(resource, { name: "lastcall" }))!;
    expect(webhooks).toMatchObject(routes.map(() => ({ failurePolicy: "Ignore", timeoutSeconds: 2 })));
  }
  for (const app of apps) {
    if (app === apps[0]) controller.process.signal("SIGSTOP");
    else await controller.kill();
    const [answer, created] = await Promise.all([evict(cluster.sandbox, app.pod()), createPod(cluster, TOLERATES_ALL)]);
    expect(answer.code).toBe(201);
    expect(created.spec.affinity).toBeUndefined();
  }
});

test("killed half-way, it finishes the surges that are still deferred, and gives the others back", async ({
  cluster,
}) => {
  const [{ controller }] = await replicasFor(cluster, 1);
  const apps = await Promise.all([1, 2, 3].map(() => cluster.deploy({ on: "old" })));
  const [finished, evicted, lapsed] = apps;
  const pods = apps.map((app) => app.pod());
  await cluster.patchNode("old", { spec: { unschedulable: true } });
  await Promise.all([cluster.holdNewPods("spare"), guard(cluster, pods[0]!)]);
  for (const pod of pods) expect((await evict(cluster.sandbox, pod)).code).toBe(429);
  await cluster.waitFor(
    "the releases",
    () => cluster.pods("old").every(isReleased) && cluster.pods("spare").length === 3,
  );
  await controller.kill();

  expect((await evict(cluster.sandbox, pods[1]!)).code).toBe(201);
  // Its Lease is damaged meanwhile, so that nothing defers the third pod any more.
  const { items } = await cluster.client.list(LEASES, { labelSelector: GUARD_LEDGER });
  const { metadata } = items.find((lease) => JSON.stringify(lease).includes(pods[2]!.metadata.uid))!;
  await cluster.client.patch(LEASES, metadata, { metadata: { annotations: { [GUARD_LEDGER]: '{"claims":[7]}' } } });

  await controller.restart();
  await lapsed!.settles(1);
  expect(writable(lapsed!.pod())).toEqual(writable(pods[2]));
  await cluster.holdNewPods("spare", null);
  await Promise.all([finished!.settles(1), evicted!.settles(1)]);
  expect(apps.map((app) => app.nodes())).toEqual([["spare"], ["spare"], ["old"]]);
  expect([finished!.outageMs(), lapsed!.outageMs()]).toEqual([0, 0]);
  expect(cluster.pods().filter(isReleased)).toEqual([]);
  await eventually(async () => expect(await cluster.client.get(LEASES, metadata)).toBeUndefined());
});

test("the fence is called only for unbound pods that tolerate the cordon, and are no DaemonSet's", async ({
  cluster,
}) => {
  await replicasFor(cluster, 1);
  await cluster.policy({ termination: "External" });
  await cluster.retire("old").waitsFor("WaitingForTermination");
  const cordon = { key: "node.kubernetes.io/unschedulable" };
  const daemonSet = { apiVersion: "apps/v1", kind: "DaemonSet", name: "agent", uid: "1", controller: true };
  const before = await webhookCalls(cluster.sandbox, "fence");
  await createPod(cluster, {});
  await createPod(cluster, { tolerations: [{ key: "gpu", operator: "Exists" }] });
  await createPod(cluster, { tolerations: [{ operator: "Exists", effect: "NoExecute" }] });
  await createPod(cluster, { tolerations: [{ ...cordon, value: "other" }] });
  await createPod(cluster, { ...TOLERATES_ALL, nodeName: cluster.nodeName("old") });
  await createPod(cluster, TOLERATES_ALL, { ownerReferences: [daemonSet] });
  await createPod({ client: cluster.client, namespace: CONTROLLER_ACCOUNT.namespace } as Cluster, TOLERATES_ALL);
  expect(await webhookCalls(cluster.sandbox, "fence")).toEqual(before);

  for (const toleration of [{ operator: "Exists" }, cordon, { ...cordon, operator: "Exists", effect: "NoSchedule" }]) {
    const { spec } = await createPod(cluster, { tolerations: [toleration] });
    expect(JSON.stringify(spec.affinity)).toContain(
      `[{"matchExpressions":[{"key":"${DRAINING}","operator":"DoesNotExist"}]}]`,
    );
  }
  expect((await cluster.node("old"))?.metadata.labels).toHaveProperty([DRAINING]);
});

test("a deleted configuration and a wiped Secret are made again, and the old token stops working", async ({
  cluster,
}) => {
  const [{ port }] = await replicasFor(cluster, 1);
  const api = await cluster.deploy({ on: "old" });
  const old = await registration(cluster.sandbox);
  await cluster.client.delete(WEBHOOK_KINDS[0]!.resource, { name: "lastcall" });
  await eventually(async () => expect(await registration(cluster.sandbox)).toEqual(old));

  await cluster.client.patch(SECRETS, CONTROLLER_ACCOUNT, { data: null });
  await eventually(async () => {
    const { ca } = await registration(cluster.sandbox);
    expect(await review(port, { path: old.path, ca }, api.pod())).toEqual({ code: 403 });
  });
  await untilInForce(cluster.sandbox);
});

test("at rest the guard writes nothing, and a deferral that cannot be stored fails open at the busy limit", async ({
  cluster,
}) => {
  const proxy = await FaultProxy.start(cluster.sandbox);
  const [{ controller }] = await replicasFor(cluster, 1, { server: proxy.url, args: ["--webhook-busy-limit=2s"] });
  const api = await cluster.deploy({ on: "old" });
  await guard(cluster, api.pod());
  const guardWrites = () => proxy.writes.filter(({ path }) => /secrets|webhook|leases(\/guard|$)/.test(path)).length;
  const written = guardWrites();
  await consistently(() => guardWrites() === written);

  proxy.intercept(({ method, path }) =>
    method === "POST" && path.endsWith("/leases") ? { kind: "answer", code: 500 } : undefined,
  );
  const pod = api.pod();
  const began = Date.now();
  expect((await evict(cluster.sandbox, pod)).code).toBe(429);
  await eventually(async () => (await evict(cluster.sandbox, pod)).code === 201);
  expect(Date.now() - began).toBeGreaterThanOrEqual(2000);
  await eventually(() => expect(controller.output).toMatch(/answered 500.*let an eviction through unjudged/));
});

test("certificates and tokens rotate with no failed request, on every replica", async ({ cluster }) => {
  await cluster.client.delete(SECRETS, CONTROLLER_ACCOUNT);
  const replicas = await replicasFor(cluster, 2, { args: ["--webhook-cert-lifetime=20s"] });
  const pod = (await cluster.statefulSet({ on: "old" })).pod();
  const first = await registration(cluster.sandbox);
  const before = await webhookCalls(cluster.sandbox, "eviction");
  const answers = [];
  let evictions = 0;
  await eventually(async () => {
    await evict(cluster.sandbox, pod, { query: { dryRun: "All" } });
    evictions++;
    // The API server keeps its connections, so these are what shows a bad handshake.
    const current = await registration(cluster.sandbox);
    answers.push(...(await Promise.all(replicas.map(({ port }) => review(port, current, pod).catch(String)))));
    return current.path !== first.path && !current.ca.includes(first.ca.split(/(?<=END CERTIFICATE-----)/)[0]!);
  });
  expect(answers.filter((answer) => answer.allowed !== true)).toEqual([]);
  expect(await webhookCalls(cluster.sandbox, "eviction")).toEqual({ ...before, all: before.all + evictions });
});

test.for([
  [["--webhook-url=https://127.0.0.1:1"], "need --webhook-listen"],
  [["--webhook-listen=9443"], "Write HOST:PORT"],
  [["--webhook-listen=127.0.0.1:0", "--webhook-url=http://127.0.0.1:1"], "Write https://HOST:PORT"],
  [["--webhook-listen=127.0.0.1:0", "--webhook-url=https://127.0.0.1:1/path"], "with no path"],
  [["--webhook-listen=127.0.0.1:0", "--webhook-name=A,b"], "lower-case"],
  [["--webhook-listen=127.0.0.1:0", "--webhook-cert-lifetime=1s"], "10s or more"],
  [["--webhook-listen=127.0.0.1:0", "--webhook-busy-limit=1h"], "from 1s to 10m"],
  [["--webhook-listen=127.0.0.1:0", "--observe"], "cannot be used with"],
  [["--webhook-listen=127.0.0.1:0"], "needs --namespace"],
] as const)("the flags %j are refused with the reason", async ([flags, reason], { cluster }) => {
  const refusal = { code: 1, stderr: expect.stringContaining(reason) };
  expect(await cluster.lastcall(["controller", ...flags])).toMatchObject(refusal);
});

test("the demo shows a drain with no outage under the guard, beside one without it", async () => {
  const { code, stdout, stderr } = await lastcall(["demo", "--scenario", "guard"], { env: sandboxEnv() });
  expect({ code, stderr }).toEqual({ code: 0, stderr: "" });
  expect(stdout).toMatch(/shop\/api-\S+ is still needed/);
  expect(stdout).toMatch(/shop\/reports-\S+ stays/);
  for (const service of ["api", "reports", "web"]) expect(stdout).toMatch(new RegExp(`${service} +0 ms +[1-9]\\d* ?m`));
  expect(stdout).toMatch(/checkout +0 ms +never moved/);
});
