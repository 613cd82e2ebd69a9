import { expect, test } from "vitest";
import { parseAddress } from "../../src/cli/shared/address.js";
import { serveHealth } from "../../src/controller/runtime/health.js";
import { Metrics } from "../../src/controller/runtime/metrics.js";
import { samples } from "../support/metrics.js";

const NOW = Date.parse("2027-01-01T12:00:00Z");
const ago = (seconds) => new Date(NOW - seconds * 1000).toISOString();
const retirement = (name, status, spec = {}) => ({
  metadata: { name, uid: name },
  spec: { nodeName: `node-${name}`, ...spec },
  status,
});

function following(retirements) {
  const metrics = new Metrics();
  let change;
  metrics.follow({
    retirements: { list: () => retirements, onChange: (listener) => (change = listener) },
    queueDepth: () => 3,
  });
  return { metrics, change, read: async () => samples(await metrics.render(NOW)) };
}

test("gauges count phases and blockers, and forget a retirement that has gone", async () => {
  const blocked = {
    phase: "Blocked",
    blockers: [90, 600].map((age) => ({ reason: "DoNotDisrupt", object: { kind: "Node" }, since: ago(age) })),
    conditions: [{ type: "Stalled", reason: "DoNotDisrupt", lastTransitionTime: ago(60) }],
  };
  const retirements = [retirement("new", { observedGeneration: -1 }), retirement("a", blocked, { deadline: ago(-5) })];
  const { read } = following(retirements);
  expect(await read()).toMatchObject({
    lastcall_leader: 1,
    lastcall_queue_depth: 3,
    'lastcall_retirements{phase="Pending"}': 1,
    'lastcall_retirements{phase="Blocked"}': 1,
    'lastcall_retirements{phase="Draining"}': 0,
    'lastcall_blockers{reason="DoNotDisrupt"}': 2,
    'lastcall_blocker_age_seconds{reason="DoNotDisrupt"}': 600,
    'lastcall_retirement_blocked_seconds{retirement="a",node="node-a",reason="DoNotDisrupt"}': 60,
    'lastcall_retirement_deadline_timestamp_seconds{retirement="a",node="node-a"}': NOW / 1000 + 5,
  });
  retirements.pop();
  const after = await read();
  expect(after['lastcall_blockers{reason="DoNotDisrupt"}']).toBe(0);
  expect(Object.keys(after).join()).not.toContain('retirement="a"');
});

test("a thousand finished retirements add no series", async () => {
  const done = (_, index) => retirement(`r${index}`, { phase: "Terminated" }, { deadline: ago(5) });
  const many = await following(Array.from({ length: 1000 }, done)).read();
  expect(many['lastcall_retirements{phase="Terminated"}']).toBe(1000);
  expect(Object.keys(many)).toEqual(Object.keys(await following([]).read()));
});

test("a forced pod and a duration are counted once, and not again by the next leader", async () => {
  const { change, read } = following([]);
  const started = { phase: "Draining", startedAt: ago(100) };
  const forced = { ...started, disruptions: [{ pod: "a/b", reason: "Deadline" }] };
  const finished = { ...forced, finishedAt: ago(10), conditions: [{ type: "Ready", reason: "Forced" }] };
  expect((await read())['lastcall_pod_disruptions_total{reason="Deadline"}']).toBe(0);
  const versions = [started, forced, finished, finished].map((status) => retirement("a", status));
  versions.forEach((version, index) => change(version, versions[index - 1]));
  change(retirement("listed-at-start", finished), undefined);
  expect(await read()).toMatchObject({
    'lastcall_pod_disruptions_total{reason="Deadline"}': 1,
    'lastcall_retirement_duration_seconds_count{outcome="Forced"}': 1,
    'lastcall_retirement_duration_seconds_sum{outcome="Forced"}': 90,
  });
});

test("a disruption counts when its act succeeds: not for each try, and not for each retirement of the node", async () => {
  const { metrics, change, read } = following([]);
  const entry = { pod: "a/db-0", uid: "1", reason: "Downtime" };
  const [calm, trying] = [[], [entry]].map((disruptions) => ({ phase: "Draining", disruptions }));
  for (let tries = 0; tries < 7; tries++) change(retirement("a", trying), retirement("a", calm));
  expect((await read())['lastcall_pod_disruptions_total{reason="Downtime"}']).toBe(0);

  metrics.countDisruption(entry);
  const givenUp = { pod: "a/web", uid: "2", reason: "NotDrained" };
  const both = { phase: "Draining", disruptions: [entry, givenUp] };
  for (const name of ["a", "follower"]) {
    change(retirement(name, both), retirement(name, trying));
    change(retirement(name, { ...both, finishedAt: ago(0) }), retirement(name, both));
  }
  expect(await read()).toMatchObject({
    'lastcall_pod_disruptions_total{reason="Downtime"}': 1,
    'lastcall_pod_disruptions_total{reason="NotDrained"}': 1,
  });
});

test("a blocker counts for the namespaces of its cause and of its pods", async () => {
  const blockers = [
    { reason: "PodDisruptionBudget", object: { namespace: "pay" }, pods: ["pay/a"], since: ago(90), stalled: true },
    { reason: "PodDisruptionBudget", object: { namespace: "pay" }, since: ago(30), stalled: true },
    { reason: "WaitingForOrder", object: { kind: "Node" }, pods: ["etl/b", "pay/c"], since: ago(5) },
  ];
  const series = await following([retirement("a", { phase: "Blocked", blockers })]).read();
  expect(Object.entries(series).filter(([name]) => name.includes("namespace="))).toEqual([
    ['lastcall_blockers_by_namespace{namespace="pay",reason="PodDisruptionBudget"}', 2],
    ['lastcall_blockers_by_namespace{namespace="etl",reason="WaitingForOrder"}', 1],
    ['lastcall_blockers_by_namespace{namespace="pay",reason="WaitingForOrder"}', 1],
    ['lastcall_blocker_stalled_seconds{namespace="pay",reason="PodDisruptionBudget"}', 90],
  ]);
  expect(series['lastcall_blockers{reason="PodDisruptionBudget"}']).toBe(2);
});

test("each policy has its counts, its stage and its halt, and loses them when it is deleted", async () => {
  const rollout = { unhealthy: [{ kind: "Deployment", namespace: "pay", name: "api" }] };
  const policies = [
    { metadata: { name: "a" }, spec: {}, status: { stage: "Halted", nodes: 9, blocked: 5, rollout } },
    { metadata: { name: "tolerant" }, spec: { rollout: { maxUnhealthyWorkloads: 1 } }, status: { rollout } },
  ];
  const { metrics, read } = following([retirement("alone", { phase: "Terminated", rollout })]);
  metrics.followPolicies({ list: () => policies });
  expect(await read()).toMatchObject({
    'lastcall_policy_nodes{policy="a"}': 9,
    'lastcall_policy_retirements{policy="a",state="blocked"}': 5,
    'lastcall_policy_stage{policy="a",stage="Halted"}': 1,
    'lastcall_policy_halted{policy="a",reason="WorkloadUnhealthy"}': 1,
    'lastcall_policy_halted{policy="tolerant",reason="WorkloadUnhealthy"}': 0,
    'lastcall_policy_halted{policy="(none)",reason="WorkloadUnhealthy"}': 1,
    'lastcall_workload_unhealthy{policy="tolerant",namespace="pay",kind="Deployment",workload="api"}': 1,
    lastcall_paused_all: 0,
  });
  policies.shift();
  expect(Object.keys(await read()).join()).not.toContain('policy="a"');
});

test("a conflict or a budget's refusal is no API error, and silence is", async () => {
  const metrics = new Metrics();
  for (const code of [200, 404, 409, 429, 0, 403, 503]) metrics.countResponse("PATCH", code);
  expect(samples(await metrics.render())).toMatchObject({
    lastcall_api_errors_total: 3,
    'lastcall_api_requests_total{method="PATCH",code="409"}': 1,
  });
});

test("the server answers its three paths, says why it is not ready, and names a port that is taken", async () => {
  let why: string | undefined = "starting";
  const options = { metrics: new Metrics(), notReady: () => why };
  const server = await serveHealth({ ...options, address: { host: "127.0.0.1", port: 0 } });
  const ask = async (path, method = "GET") => {
    const response = await fetch(`http://127.0.0.1:${server.port}${path}`, { method });
    return `${response.status} ${await response.text()}`;
  };
  try {
    expect([await ask("/healthz"), await ask("/readyz")]).toEqual(["200 ok\n", "503 starting\n"]);
    why = undefined;
    expect(await ask("/readyz?verbose")).toBe("200 ok\n");
    expect(await ask("/metrics")).toMatch(/^200 [^]*^lastcall_leader 0$/m);
    expect(await ask("/")).toMatch(/^404 .*\/metrics/);
    expect(await ask("/metrics", "POST")).toMatch(/^405/);
    const taken = serveHealth({ ...options, address: { host: "127.0.0.1", port: server.port } });
    await expect(taken).rejects.toThrow(/--listen 127.0.0.1:\d+: .*EADDRINUSE/);
  } finally {
    server.close();
  }
});

test.each([
  ["127.0.0.1:8080", { host: "127.0.0.1", port: 8080 }],
  [":8080", { host: undefined, port: 8080 }],
  ["[::1]:0", { host: "::1", port: 0 }],
])("%s is an address", (text, address) => {
  expect(parseAddress(text)).toEqual(address);
});

test.each(["", "8080", "host", "host:", ":65536", "::1:80", "http://host:80"])("%j is no address", (text) => {
  expect(() => parseAddress(text)).toThrow("HOST:PORT");
});
