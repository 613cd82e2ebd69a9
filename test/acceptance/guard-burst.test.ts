import { setTimeout as delay } from "node:timers/promises";
import type { Controller } from "../support/controller.js";
import { FaultProxy, type SeenRequest } from "../support/fault-proxy.js";
import { evict, guard, replicasFor, webhookCalls } from "../support/guard.js";
import { type Cluster, clusterTest, eventually, expect } from "../support/index.js";
import { samples } from "../support/metrics.js";

// Each case has the webhooks to itself, so they run one after another.
const test = clusterTest({ controller: false });

const CORDON = { spec: { unschedulable: true } };
const isGuardLease = ({ path, body }: SeenRequest) => path.includes("/leases") && `${path}${body}`.includes("guard-");

/** One replica, which reaches the API server through a proxy, and the guard on with its cache loaded. */
async function guardedBehindProxy(cluster: Cluster, single) {
  const proxy = await FaultProxy.start(cluster.sandbox);
  const [{ controller }] = await replicasFor(cluster, 1, { server: proxy.url, args: ["--listen=127.0.0.1:0"] });
  await guard(cluster, single.pod());
  await cluster.waitFor("the cache", () => controller.output.includes("cache is loaded"));
  return { proxy, controller };
}

async function metricsOf({ logs }: Controller) {
  const { port } = logs.find(({ msg }) => msg === "serving health and metrics")!;
  return samples(await (await fetch(`http://127.0.0.1:${port as number}/metrics`)).text());
}

test("while the API server's replies hang, a burst of evictions is refused, and then moves with no outage", async ({
  cluster,
}) => {
  const nodes = ["a", "b", "c"];
  const singles = await Promise.all(nodes.flatMap((on) => [1, 2, 3, 4].map(() => cluster.deploy({ on }))));
  const pair = await cluster.deploy({ on: ["a", "spare"] });
  const { proxy, controller } = await guardedBehindProxy(cluster, singles[0]);
  const before = await webhookCalls(cluster.sandbox, "eviction");

  let recover!: () => void;
  const recovered = new Promise<void>((resolve) => (recover = resolve));
  proxy.intercept(({ isWatch }) => (isWatch ? undefined : { kind: "delay-reply", meanwhile: () => recovered }));
  await Promise.all(nodes.map((node) => cluster.patchNode(node, CORDON)));
  const pods = [pair.pod("a"), ...singles.map((app) => app.pod())];
  const answers = await Promise.all(pods.map((pod) => evict(cluster.sandbox, pod)));
  expect(answers.map(({ code }) => code)).toEqual(pods.map(() => 429));
  expect(answers[0]!.message).toContain("lastcall is busy");

  recover();
  // Nobody asks again for the single replicas: the work went on behind the answers.
  await cluster.waitFor("the single replicas to move", () => singles.every((app) => app.nodes().join() === "spare"));
  await eventually(async () => (await evict(cluster.sandbox, pods[0]!)).code !== 429);
  expect([pair, ...singles].filter((app) => app.outageMs() > 0)).toEqual([]);
  expect((await webhookCalls(cluster.sandbox, "eviction")).failed).toBe(before.failed);

  const metrics = await metricsOf(controller);
  expect(metrics['lastcall_guard_answers_total{answer="busy"}']).toBeGreaterThanOrEqual(pods.length);
  expect(metrics['lastcall_guard_answer_seconds_count{answer="busy"}']).toBeGreaterThanOrEqual(pods.length);
  expect(metrics['lastcall_guard_answers_total{answer="unjudged"}']).toBe(0);
  expect(controller.logs).toContainEqual(
    expect.objectContaining({ level: "warn", msg: expect.stringContaining("guard is busy") }),
  );
});

test("when every reply is slower than the webhook's time-out, a retry is answered from the reads of the first try", async ({
  cluster,
}) => {
  const [single, pair] = await Promise.all([cluster.deploy({ on: "old" }), cluster.deploy({ on: ["old", "spare"] })]);
  const { proxy, controller } = await guardedBehindProxy(cluster, single);
  proxy.intercept(({ isWatch }) => (isWatch ? undefined : { kind: "delay-reply", meanwhile: () => delay(2500) }));
  const pod = pair.pod("old");
  expect((await evict(cluster.sandbox, pod)).code).toBe(429);
  await eventually(async () => (await evict(cluster.sandbox, pod)).code === 201);
  expect(controller.output).not.toContain("unjudged");
});

test("a survivor that only a silent watch still shows is not relied on", async ({ cluster }) => {
  const [single, pair] = await Promise.all([cluster.deploy({ on: "old" }), cluster.deploy({ on: ["old", "other"] })]);
  const { proxy } = await guardedBehindProxy(cluster, single);
  const [pod, twin] = [pair.pod("old"), pair.pod("other")];
  await Promise.all(["old", "other", "spare"].map((node) => cluster.holdNewPods(node)));
  proxy.intercept(({ isWatch }) => (isWatch ? { kind: "stall" } : undefined));
  proxy.silenceWatches();
  await cluster.kubectl(["delete", "pod", twin.metadata.name, "--wait=false"]);
  await eventually(async () => expect((await evict(cluster.sandbox, pod)).message).toContain("is still needed"));
  expect(await cluster.serves(pod)).toBe(true);
});

test("a repeated refusal costs no request, and a pod that no sibling counts on costs no Lease", async ({ cluster }) => {
  const [held, database] = await Promise.all([
    cluster.deploy({ on: "old", annotations: { "lastcall.dev/do-not-disrupt": "true" } }),
    cluster.statefulSet({ on: "old" }),
  ]);
  const { proxy } = await guardedBehindProxy(cluster, held);
  const about = (app) =>
    proxy.requests.filter(({ path, body }) => `${path}${body}`.includes(app.name) && !path.endsWith("/events"));
  await eventually(async () => expect((await evict(cluster.sandbox, held.pod())).message).toContain("stays"));
  await eventually(() => about(held).length >= 2 && about(held).every(({ code }) => code !== undefined));
  const first = about(held).length;
  for (let retry = 0; retry < 5; retry++) expect((await evict(cluster.sandbox, held.pod())).code).toBe(429);
  expect(about(held)).toHaveLength(first);

  const pod = database.pod();
  await eventually(async () => (await evict(cluster.sandbox, pod)).code === 201);
  expect(proxy.writes.filter((write) => isGuardLease(write) && write.body.includes(pod.metadata.uid))).toEqual([]);
});
