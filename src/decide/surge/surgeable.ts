// Whether, and how, a pod can be replaced before it goes.
import type { LabelSelector, Node, Pod, TopologyTerm } from "../../api/k8s.js";
import { POD_TEMPLATE_HASH, SURGE } from "../../api/marks.js";
import { controllerOf, isReady } from "../../api/objects.js";
import { matches, meets, requirementsOf } from "../../api/selector.js";
import type { PodView } from "../drain/model.js";
import type { Workload } from "./model.js";
import { isLive } from "../drain/pods.js";
import { isReleased } from "./release-marks.js";

/** Why two of this pod must not run at once, or cannot be made to. Undefined when it can be surged. */
export function whyNotSurgeable({ pod, workload, volumeClaims }: PodView): string | undefined {
  const { deployment, owner } = workload;
  if (!deployment) return owner.kind === "Pod" ? "it has no controller" : `it belongs to a ${owner.kind}`;
  if (controllerOf(pod)?.kind === "Deployment" && !isReleased(pod)) return "no ReplicaSet controls it";
  const { type, rollingUpdate } = deployment.spec.strategy ?? {};
  if (type === "Recreate") return "its Deployment uses the Recreate strategy";
  if (Number.parseInt(String(rollingUpdate?.maxSurge), 10) === 0) return "its Deployment sets maxSurge: 0";
  if ([pod, deployment].some(({ metadata }) => metadata.annotations?.[SURGE] === "false"))
    return `it is annotated ${SURGE}: "false"`;
  for (const claim of volumeClaims) {
    if (!claim) return "one of its volume claims does not exist";
    const modes = claim.spec.accessModes ?? [];
    const shared = modes.includes("ReadWriteMany") || modes.join() === "ReadOnlyMany";
    if (!shared) return `its claim ${claim.metadata.name} is ${modes.join(", ")}`;
  }
  return undefined;
}

/** The controllers have yet to carry out a change of scale, so any of the pods may be about to go. */
export function isSettling({ deployment, replicas, replicaSets, pods }: Workload): boolean {
  if (deployment?.metadata.deletionTimestamp || replicas === 0) return true;
  if (deployment && (deployment.status?.observedGeneration ?? 0) < (deployment.metadata.generation ?? 0)) return true;
  return replicaSets.some(({ metadata, spec }) => {
    return pods.filter((pod) => isLive(pod) && controllerOf(pod)?.uid === metadata.uid).length > (spec.replicas ?? 1);
  });
}

export function isRollingOut(workload: Workload): boolean {
  if (isSettling(workload)) return true;
  const { deployment, replicaSets } = workload;
  if (replicaSets.filter(({ spec }) => spec.replicas !== 0).length > 1) return true;
  // A paused Deployment with a changed template has no updated pod, yet nothing moves.
  return !deployment?.spec.paused && (deployment?.status?.updatedReplicas ?? 0) < (deployment?.status?.replicas ?? 0);
}

/** Dropping the hash would take the pod out of a Service, a budget or a network policy. */
export function isSelectedByHash({ pod, workload, budgets, services, networkPolicies }: PodView): boolean {
  const peers = networkPolicies.flatMap(({ spec }) => [
    ...(spec.ingress ?? []).flatMap(({ from }) => from ?? []),
    ...(spec.egress ?? []).flatMap(({ to }) => to ?? []),
  ]);
  const selectors: (LabelSelector | undefined)[] = [
    workload.deployment?.spec.selector,
    ...services.map(({ spec }) => ({ matchLabels: spec.selector })),
    ...budgets.map(({ pdb }) => pdb.spec.selector),
    ...[...networkPolicies.map(({ spec }) => spec), ...peers].map(({ podSelector }) => podSelector),
  ];
  const { [POD_TEMPLATE_HASH]: _hash, ...withoutHash } = pod.metadata.labels ?? {};
  return selectors.some(
    (selector) => selector && matches(selector, pod.metadata.labels) !== matches(selector, withoutHash),
  );
}

/** Why a replacement is better placed once the old pod has gone, if it is. */
export function placementConflict(view: PodView, nodes: readonly Node[]): string | undefined {
  const { pod, workload } = view;
  // A term that tells revisions apart stops counting the pod once its hash is dropped.
  const countsOldPod = ({ labelSelector, matchLabelKeys = [] }: TopologyTerm): boolean => {
    if (!labelSelector || !matches(labelSelector, pod.metadata.labels)) return false;
    const keys = [...matchLabelKeys, ...requirementsOf(labelSelector).map(({ key }) => key)];
    return !keys.includes(POD_TEMPLATE_HASH) || isSelectedByHash(view);
  };
  const spreads = (pod.spec.topologySpreadConstraints ?? []).filter(
    (term) => term.whenUnsatisfiable === "DoNotSchedule" && countsOldPod(term),
  );
  if (spreads[0]) return `a surge would skew its spread over ${spreads[0].topologyKey}`;

  const hosts = new Set(workload.pods.filter(isLive).map(({ spec }) => spec.nodeName));
  const terms = pod.spec.affinity?.podAntiAffinity?.requiredDuringSchedulingIgnoredDuringExecution ?? [];
  const full = terms.filter(countsOldPod).find(({ topologyKey }) => {
    const domainOf = (node: Node): string | undefined => node.metadata.labels?.[topologyKey];
    const taken = new Set(nodes.filter((node) => hosts.has(node.metadata.name)).map(domainOf));
    return !nodes.some((node) => couldHost(node, pod) && (domainOf(node) === undefined || !taken.has(domainOf(node))));
  });
  return full && `its anti-affinity over ${full.topologyKey} leaves a replacement no place`;
}

function couldHost(node: Node, { spec }: Pod): boolean {
  const { labels, name } = node.metadata;
  if (node.spec.unschedulable || !isReady(node) || !matches({ matchLabels: spec.nodeSelector }, labels)) return false;
  const repelled = node.spec.taints?.some(
    (taint) =>
      taint.effect !== "PreferNoSchedule" &&
      !spec.tolerations?.some(
        ({ key, operator, value = "", effect = taint.effect }) =>
          effect === taint.effect &&
          (!key || key === taint.key) &&
          (operator === "Exists" || value === (taint.value ?? "")),
      ),
  );
  const terms = spec.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms;
  const wanted = terms?.some(
    ({ matchExpressions, matchFields = [] }) =>
      matches({ matchExpressions }, labels) && matchFields.every((field) => meets(field, { "metadata.name": name })),
  );
  return !repelled && wanted !== false;
}
