// Feeds a World to the decision core, and applies what it decides.
import { admit } from "../../../src/decide/retirement/admission.js";
import { retiringNodeOf } from "../../../src/decide/retirement/retiring-node.js";
import { decideNode } from "../../../src/decide/retirement/node.js";
import { resolvePolicy } from "../../../src/decide/policy/policy.js";
import { readNodePods } from "../../../src/snapshot/pods.js";
import { sliceOf } from "../../../src/snapshot/reader.js";
import { isUp, reference, type World } from "./world.js";

export function sourcesOf(world: World) {
  const byKind = {
    Pod: world.pods,
    PodDisruptionBudget: world.budgets,
    PersistentVolumeClaim: world.claims,
    ReplicaSet: world.apps.flatMap(({ replicaSet }) => replicaSet || []),
    Deployment: world.apps.filter(({ kind }) => kind === "Deployment").map(({ owner }) => owner),
    StatefulSet: world.apps.filter(({ kind }) => kind === "StatefulSet").map(({ owner }) => owner),
  };
  const reader = {
    find: async (kind, query) => (byKind[kind.kind] ?? []).filter((object) => sliceOf(kind, query).includes(object)),
  };
  const { now, nodes } = world;
  const fleet = {
    now,
    nodes,
    retirements: world.retirements,
    policies: world.policies.map(resolvePolicy),
    machineOf: () => undefined,
  };
  return { reader, fleet };
}

export async function decide(world: World, nodeName: string, overrides = {}) {
  const { now } = world;
  const { reader, fleet } = sourcesOf(world);
  const node = world.node(nodeName);
  const retirements = world.retirements.filter(({ spec }) => spec.nodeName === nodeName);
  const policy = retiringNodeOf(node, retirements, fleet.policies)?.policy ?? resolvePolicy();
  return decideNode({
    now,
    nodeName,
    node,
    retirements,
    fleet,
    turn: admit(fleet).turns.get(nodeName),
    machine: undefined,
    pods: await readNodePods(reader, nodeName, { policy }),
    deferrals: [],
    isDeferred: () => false,
    memory: { attempts: new Map(), happened: [] },
    observe: false,
    ...overrides,
  });
}

/** `observer.leaving` hears of each pod just before it goes; `observer.status` of each status just after it is written. */
export function apply(world: World, nodeName: string, decision, observer = {}) {
  for (const { metadata } of decision.protect) metadata.finalizers = ["lastcall.dev/undo"];
  for (const [retirement, status] of decision.statuses) {
    const previous = { ...retirement };
    retirement.status = status;
    observer.status?.(retirement, previous);
  }
  for (const { node, patch } of decision.patches) merge(node, patch);
  if (decision.patches.length > 0) return;
  for (const step of decision.steps) if (step.action) act(world, step, observer);
  if (decision.machine === "deleteNode") {
    observer.ending?.(nodeName);
    world.nodes = world.nodes.filter((node) => node !== world.node(nodeName));
  }
  for (const retirement of decision.dismiss) {
    retirement.metadata.finalizers = [];
    if (retirement.metadata.deletionTimestamp)
      world.retirements = world.retirements.filter((other) => other !== retirement);
  }
}

/** Reconciles until the node is cordoned, and returns the first decision about its pods, not yet applied. */
export async function firstMoves(world: World, nodeName: string) {
  for (let pass = 0; pass < 3 && !world.node(nodeName).spec.unschedulable; pass++)
    apply(world, nodeName, await decide(world, nodeName));
  return decide(world, nodeName);
}

export async function run(world: World, rounds: number, observer = {}) {
  for (let round = 0; round < rounds; round++) {
    for (const name of new Set(world.retirements.map(({ spec }) => spec.nodeName)))
      apply(world, name, await decide(world, name), observer);
    world.tick(1000);
  }
}

function act(world: World, step, observer) {
  const { pod, action } = step;
  const app = world.appOf(pod);
  const giveBack = action.kind === "giveBack" ? action : action.giveBack;
  if (giveBack) {
    for (const { metadata } of giveBack.surplus)
      metadata.annotations["controller.kubernetes.io/pod-deletion-cost"] = "-1";
    merge(pod.metadata, {
      labels: { "lastcall.dev/released": null, "pod-template-hash": giveBack.hash },
      annotations: {
        "lastcall.dev/release": null,
        "lastcall.dev/surge-retry": giveBack.retry ? JSON.stringify(giveBack.retry) : null,
      },
      ownerReferences: giveBack.replicaSet && [{ ...giveBack.replicaSet, controller: true }],
    });
  }
  if (action.kind === "release") {
    merge(pod.metadata, {
      labels: { "lastcall.dev/released": "true", "pod-template-hash": null },
      annotations: { "lastcall.dev/release": JSON.stringify(action.mark), "lastcall.dev/surge-retry": null },
      ownerReferences: [
        { ...reference("ReplicaSet", app.replicaSet), controller: false },
        reference("Deployment", app.owner),
      ],
    });
  }
  if (action.kind === "delete" || (action.kind === "evict" && mayEvict(world, pod))) {
    observer.leaving?.(step);
    world.terminate(pod);
  }
}

function mayEvict(world: World, pod) {
  const [budget, second] = world.budgetsOf(pod);
  if (!budget || pod.status.phase === "Pending") return true;
  const { disruptionsAllowed, currentHealthy, desiredHealthy } = budget.status;
  return !second && (disruptionsAllowed > 0 || (!isUp(pod) && desiredHealthy > 0 && currentHealthy >= desiredHealthy));
}

function merge(target, patch) {
  for (const [key, value] of Object.entries(patch)) {
    if (value === null) delete target[key];
    else if (typeof value === "object" && !Array.isArray(value)) merge((target[key] ??= {}), value);
    else if (value !== undefined) target[key] = value;
  }
}
