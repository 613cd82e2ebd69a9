import { LEASES, NAMESPACES } from "../../src/kube/resources.js";
import { openDefinition } from "../support/argocd.js";
import { CONTROLLER_ACCOUNT } from "../support/controller.js";
import { type Cluster, clusterTest, expect } from "../support/index.js";
import { isReleased, midSurge } from "../support/stories.js";

const test = clusterTest({ controller: false });

async function doctor(cluster: Cluster, check: string) {
  const { code, stdout } = await cluster.lastcall(["doctor", "-o", "json"]);
  return { code, results: JSON.parse(stdout).checks.filter((result) => result.check === check) };
}

test("with the controller gone in the middle of a surge, doctor's command gives the pod back", async ({ cluster }) => {
  const controller = await cluster.startController({ args: ["--leader-elect"] });
  const app = await cluster.deploy({ on: "old" });
  const { pod } = await midSurge(cluster, app);
  const problems = async () => (await doctor(cluster, "Controller")).results.filter(({ level }) => level === "problem");
  expect(await problems()).toEqual([]);

  await controller.kill();
  // As it reads once it has run out.
  const lapsed = { spec: { renewTime: "2020-01-01T00:00:00.000000Z" } };
  await cluster.client.patch(LEASES, { namespace: CONTROLLER_ACCOUNT.namespace, name: "lastcall" }, lapsed);
  const [problem] = await problems();
  expect(problem.message).toContain(`pod ${cluster.namespace}/${pod.metadata.name} is released`);
  const { code, stdout } = await cluster.lastcall(["doctor"]);
  expect(code).toBe(2);
  const [, words = "", patch = ""] = /kubectl (patch pod .* -p) '(.*)'$/m.exec(stdout) ?? [];
  expect(await cluster.kubectl([...words.split(" "), patch])).toMatchObject({ code: 0 });

  await app.settles(1);
  expect([app.pod().metadata.uid, isReleased(app.pod()), app.outageMs()]).toEqual([pod.metadata.uid, false, 0]);
  expect(await problems()).toEqual([]);
  await app.scale(0);
  await app.settles(0);
});

test("doctor names pods that Karpenter would end without the guard's say", async ({ cluster }) => {
  await cluster.addNode("a", { labels: { "karpenter.sh/nodepool": "general" } });
  const tolerating = (name: string, toleration: object) =>
    cluster.deploy({ name, on: "a", podSpec: { tolerations: [toleration], terminationGracePeriodSeconds: 120 } });
  const [blanket, named] = await Promise.all([
    tolerating("blanket", { operator: "Exists" }),
    tolerating("named", { key: "karpenter.sh/disrupted", operator: "Exists" }),
    tolerating("other", { key: "gpu", operator: "Exists" }),
  ]);
  const pool = (terminationGracePeriod: string) => ({
    apiVersion: "karpenter.sh/v1",
    kind: "NodePool",
    metadata: { name: "general" },
    spec: { template: { spec: { terminationGracePeriod } } },
  });
  await cluster.apply([openDefinition("karpenter.sh/v1", "NodePool", "nodepools", "Cluster"), pool("11m")]);
  await cluster.policy({ evictionGuard: {}, surgeTimeout: "10m" });
  const messages = async () => (await doctor(cluster, "Other drainers")).results.map(({ message }) => message);
  const names = [blanket, named].map((app) => `${cluster.namespace}/${app.pod().metadata.name}`).join(", ");
  const tolerant = expect.stringMatching(`2 pods that Karpenter never evicts.*: ${names}$`);
  expect(await messages()).toEqual([
    expect.stringMatching(/of 11m, less than the surgeTimeout .*\(10m\) plus .*\(2m\)/),
    tolerant,
  ]);

  await cluster.apply(pool("12m"));
  expect(await messages()).toEqual([tolerant]);
});

test("doctor says when a namespace's preStop label has no effect", async ({ cluster }) => {
  const labels = { "lastcall.dev/pre-stop-sleep": "20" };
  await cluster.client.patch(NAMESPACES, { name: cluster.namespace }, { metadata: { labels } });
  expect((await doctor(cluster, "PreStop sleep")).results).toMatchObject([
    { level: "warning", message: expect.stringContaining("pre-stop.lastcall.dev is not registered") },
    { level: "warning", message: expect.stringContaining('is "20", so new pods get no preStop sleep') },
  ]);
});
