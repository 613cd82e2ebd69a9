// The apps that the scenarios move, and the plain drain that each is compared with.
import { outageCell, type Outages, type Stage } from "./stage.js";

export const NAMESPACE = "shop";
export const PODS = 5;
const WORKLOADS = {
  api: "one replica",
  checkout: "one replica, and a budget of minAvailable: 1",
  reports: "one replica, opted out of disruption",
  web: "two replicas, on one node",
};

export async function openShop(stage: Stage): Promise<void> {
  const { screen } = stage;
  screen.step("Four apps run on node-a");
  await addNode(stage, "node-a");
  await stage.apply("demo/workloads.yaml");
  await stage.serving(NAMESPACE, PODS);
  for (const [name, shape] of Object.entries(WORKLOADS)) screen.note(`${name}: ${shape}`);
  await addNode(stage, "node-b");
}

export async function compareWithDrain(stage: Stage, withLastcall: Outages): Promise<void> {
  const { screen } = stage;
  const withKubectl = await drain(stage);

  screen.step("Outage: the time for which each Service had no pod to send requests to");
  screen.table(
    ["SERVICE", "LASTCALL", "KUBECTL DRAIN"],
    [...withLastcall].map(([name, outage]) => [
      { text: name },
      outageCell(outage),
      withKubectl.stuck.includes(name)
        ? { text: "never moved", tone: "bad" }
        : outageCell(withKubectl.outages.get(name)),
    ]),
  );
  screen.note("Simulated pods get no requests. With --real, the demo sends some and counts those that fail.", "quiet");
}

export async function drain(stage: Stage): Promise<{ outages: Outages; stuck: string[] }> {
  stage.screen.step("For comparison, kubectl drains node-b, where the same apps now run");
  await addNode(stage, "node-c");
  stage.narrate();
  const { code, stderr } = await stage.kubectl("drain", "node-b", "--timeout=5s");
  const refusal = /Cannot evict pod.*/.exec(stderr)?.[0];
  if (code !== 0) stage.screen.note(`kubectl gave up: ${refusal ?? stderr}`, "bad");
  await stage.serving(NAMESPACE, PODS);
  stage.narrate(false);
  const left = stage.pods.list().filter((pod) => pod.spec.nodeName === "node-b");
  await stage.sandbox.kubectl(["uncordon", "node-b"]);
  return { outages: await stage.takeOutages(NAMESPACE), stuck: left.flatMap((pod) => pod.metadata.labels?.app ?? []) };
}

async function addNode({ sandbox }: Stage, name: string): Promise<void> {
  const node = await sandbox.addNode(name, { labels: { pool: "workers" }, providerID: `sandbox:///${name}` });
  sandbox.kubelets.nodes.offer(node);
}
