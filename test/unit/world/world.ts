// A cluster small enough to hold in a test: objects, and just enough of Kubernetes' own controllers to move them on.
import { matches } from "../../../src/api/selector.js";
import { timestamp } from "../../../src/api/time.js";

export const START = Date.parse("2027-03-01T12:00:00Z");
const NAMESPACE = "shop";

export const isUp = (pod) => !pod.metadata.deletionTimestamp && pod.status.conditions[0].status === "True";
export const controllerUid = (pod) => pod.metadata.ownerReferences?.find((owner) => owner.controller)?.uid;

export class World {
  now = START;
  nodes = [];
  pods = [];
  apps = [];
  budgets = [];
  claims = [];
  policies = [];
  retirements = [];
  /** Objects of any other kind, by kind, such as `Service`. */
  others = {};
  /** What a provider says of each node's machine, by the node's name. */
  machines = {};
  private serial = 0;

  metadata(name, extra = {}) {
    const uid = `${String(++this.serial).padStart(8, "0")}-uid`;
    return { name, uid, resourceVersion: "1", generation: 1, creationTimestamp: timestamp(this.now), ...extra };
  }

  addNode(name, { zone = "a", labels = {}, annotations = {} } = {}) {
    const metadata = this.metadata(name, { labels: { "topology.kubernetes.io/zone": zone, ...labels }, annotations });
    const node = {
      metadata,
      spec: { providerID: `test://${name}` },
      status: { conditions: [{ type: "Ready", status: "True" }] },
    };
    this.nodes.push(node);
    return node;
  }

  /** `on` has one node name for each replica. `kind` is Deployment, StatefulSet, Job, DaemonSet or Pod. */
  addApp({
    name,
    kind = "Deployment",
    on,
    annotations = {},
    labels = {},
    podSpec = {},
    spec = {},
    budget,
    broken = false,
  }) {
    const selector = { matchLabels: { app: name } };
    const replicas = on.length;
    const status = { observedGeneration: 1, replicas, updatedReplicas: replicas };
    const owner = {
      metadata: this.metadata(name, { namespace: NAMESPACE }),
      spec: { replicas, selector, ...spec },
      status,
    };
    const replicaSet = kind === "Deployment" && {
      metadata: this.metadata(`${name}-h`, { namespace: NAMESPACE, ownerReferences: [reference("Deployment", owner)] }),
      spec: { replicas, selector: { matchLabels: { app: name, "pod-template-hash": "h" } } },
    };
    const app = { name, kind, owner, replicaSet, annotations, labels, podSpec, broken };
    this.apps.push(app);
    for (const nodeName of on) this.addPod(app, nodeName).status.conditions[0].status = "True";
    if (budget) this.addBudget(name, name, budget);
    return app;
  }

  addBudget(name, appName, spec) {
    this.budgets.push({
      metadata: this.metadata(name, { namespace: NAMESPACE }),
      spec: { selector: { matchLabels: { app: appName } }, ...spec },
    });
    this.countBudgets();
  }

  addPolicy(spec, name = "workers") {
    this.policies.push({ metadata: this.metadata(name), spec: { termination: "DeleteNode", ...spec } });
  }

  retire(nodeName, spec = {}, name = nodeName) {
    const retirement = {
      metadata: this.metadata(name),
      spec: { nodeName, providerID: `test://${nodeName}`, ...spec },
      status: { observedGeneration: -1 },
    };
    this.retirements.push(retirement);
    return retirement;
  }

  appOf(pod) {
    return this.apps.find(({ name }) => name === pod.metadata.labels.app);
  }

  podsOf(app) {
    return this.pods.filter((pod) => this.appOf(pod) === app);
  }

  budgetsOf(pod) {
    return this.budgets.filter(({ spec }) => matches(spec.selector, pod.metadata.labels));
  }

  terminate(pod) {
    pod.metadata.deletionTimestamp ??= timestamp(this.now + (pod.spec.terminationGracePeriodSeconds ?? 30) * 1000);
    this.countBudgets();
  }

  /** Time passes: terminating pods go, new ones start, and owners make up their numbers. */
  tick(milliseconds) {
    this.now += milliseconds;
    this.pods = this.pods.filter(
      (pod) => !pod.metadata.deletionTimestamp && (!pod.spec.nodeName || this.node(pod.spec.nodeName)),
    );
    for (const pod of this.pods) {
      if (pod.spec.nodeName && !isUp(pod) && !this.appOf(pod).broken) {
        pod.status.conditions[0] = { type: "Ready", status: "True", lastTransitionTime: timestamp(this.now) };
      }
    }
    for (const app of this.apps) if (app.kind === "Deployment" || app.kind === "StatefulSet") this.makeUpNumbers(app);
    this.countBudgets();
  }

  node(name) {
    return this.nodes.find(({ metadata }) => metadata.name === name);
  }

  private makeUpNumbers(app) {
    const own = this.pods.filter((pod) => controllerUid(pod) === (app.replicaSet || app.owner).metadata.uid);
    const cost = (pod) => Number(pod.metadata.annotations["controller.kubernetes.io/pod-deletion-cost"] ?? 0);
    own.sort((a, b) => Number(isUp(b)) - Number(isUp(a)) || cost(b) - cost(a));
    for (const pod of own.slice(app.owner.spec.replicas)) this.terminate(pod);
    for (let count = own.length; count < app.owner.spec.replicas; count++) {
      const open = this.nodes.filter(({ spec }) => !spec.unschedulable || app.podSpec.tolerations);
      const untainted = open.filter(({ spec }) => !spec.taints?.length);
      const choices = untainted.length > 0 ? untainted : open;
      this.addPod(app, choices[this.serial % choices.length]?.metadata.name);
    }
  }

  private addPod(app, nodeName) {
    const owner = app.replicaSet ? reference("ReplicaSet", app.replicaSet) : reference(app.kind, app.owner);
    const pod = {
      metadata: this.metadata(`${app.name}-${this.serial}`, {
        namespace: NAMESPACE,
        labels: { app: app.name, ...app.labels, ...(app.replicaSet && { "pod-template-hash": "h" }) },
        annotations: { ...app.annotations },
        ownerReferences: app.kind === "Pod" ? undefined : [owner],
      }),
      spec: { nodeName, ...app.podSpec },
      status: {
        phase: nodeName ? "Running" : "Pending",
        startTime: timestamp(this.now),
        conditions: [{ type: "Ready", status: "False" }],
      },
    };
    if (!nodeName) pod.status.conditions.push({ type: "PodScheduled", status: "False", message: "no node fits" });
    this.pods.push(pod);
    return pod;
  }

  private countBudgets() {
    for (const budget of this.budgets) {
      const { selector, minAvailable, maxUnavailable } = budget.spec;
      const expectedPods = this.apps.find(({ name }) => name === selector.matchLabels.app).owner.spec.replicas;
      const currentHealthy = this.pods.filter((pod) => isUp(pod) && matches(selector, pod.metadata.labels)).length;
      const desiredHealthy = minAvailable ?? Math.max(0, expectedPods - maxUnavailable);
      const disruptionsAllowed = Math.max(0, currentHealthy - desiredHealthy);
      budget.status = { observedGeneration: 1, expectedPods, currentHealthy, desiredHealthy, disruptionsAllowed };
    }
  }
}

export function reference(kind, { metadata: { name, uid } }) {
  return { apiVersion: "apps/v1", kind, name, uid, controller: true };
}
