// A pool is rolled onto an image on which pods turn Ready and then crash. The roll stops after its canary.
import type { Blocker } from "../../api/types.js";
import { isFinal } from "../../decide/retirement/retiring-node.js";
import { DEPLOYMENTS, NAMESPACES, SERVICES } from "../../kube/resources.js";
import { CRASH_AFTER } from "../pod-life.js";
import { NAMESPACE } from "./shop.js";
import { outageCell, type Stage } from "./stage.js";

const APPS = ["api", "cart", "images", "mail", "search", "web"];
const BAD_NODE = "new-bad";

export async function play(stage: Stage): Promise<void> {
  const { screen, sandbox } = stage;
  stage.startController();
  screen.step("Six nodes carry the old image, and each runs one app");
  await sandbox.client.create(NAMESPACES, { metadata: { name: NAMESPACE } });
  for (const [index, name] of APPS.entries()) {
    await addNode(stage, `old-${index + 1}`, "old");
    await deploy(stage, name, `old-${index + 1}`);
  }
  await stage.serving(NAMESPACE, APPS.length);
  await stage.takeOutages(NAMESPACE);

  screen.step("The new image is bad: a pod on it turns Ready, and crashes 8 seconds later");
  await addNode(stage, BAD_NODE, "bad", { [CRASH_AFTER]: "8s" });
  stage.narrate();
  await stage.apply("demo/bad-image.yaml");
  await stage.waitFor("the first pod to crash", () => haltOf(stage) !== undefined);
  stage.narrate(false);
  await stage.waitFor("the whole queue to halt", () =>
    stage.retirements.list().every((each) => isFinal(each) || each.status?.phase === "Blocked"),
  );

  const retired = stage.retirements.list().filter(isFinal).length;
  screen.step(`The roll halts, with ${retired} of ${APPS.length} nodes retired`);
  const halt = haltOf(stage);
  if (halt) screen.blocker(halt);

  screen.step("The bad node is replaced by a good one. Once the app has recovered, the roll goes on by itself");
  await addNode(stage, "new-good", "good");
  await stage.kubectl("drain", BAD_NODE);
  await stage.waitFor("every old node to be retired", () => stage.retirements.list().every(isFinal));
  await stage.serving(NAMESPACE, APPS.length);

  screen.step("Outage: only the canary's app ever ran on the bad image");
  screen.table(
    ["SERVICE", "OUTAGE"],
    [...(await stage.takeOutages(NAMESPACE))].map(([name, outage]) => [{ text: name }, outageCell(outage)]),
  );
}

function haltOf({ retirements }: Stage): Blocker | undefined {
  const blockers = retirements.list().flatMap(({ status }) => status?.blockers ?? []);
  return blockers.find(({ reason }) => reason === "WorkloadUnhealthy");
}

async function addNode({ sandbox }: Stage, name: string, image: string, annotations = {}): Promise<void> {
  const options = { labels: { pool: "workers", image }, annotations, providerID: `sandbox:///${name}` };
  sandbox.kubelets.nodes.offer(await sandbox.nodes.add(name, options));
}

/** The pod prefers its old node while that is open, so that each node starts with one app. */
async function deploy({ sandbox: { client } }: Stage, name: string, home: string): Promise<void> {
  const [metadata, labels] = [{ name, namespace: NAMESPACE }, { app: name }];
  const preference = { matchFields: [{ key: "metadata.name", operator: "In", values: [home] }] };
  const spec = {
    containers: [{ name: "app", image: "sandbox.test/app:1" }],
    affinity: { nodeAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 100, preference }] } },
  };
  await client.create(SERVICES, { metadata, spec: { selector: labels, ports: [{ port: 80 }] } });
  await client.create(DEPLOYMENTS, {
    metadata,
    spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec } },
  });
}
