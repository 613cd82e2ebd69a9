// Returning a released pod to its ReplicaSet.
import type { Pod, ReplicaSet } from "../../api/k8s.js";
import { POD_TEMPLATE_HASH } from "../../api/marks.js";
import { controllerOf, createdAt, isReady } from "../../api/objects.js";
import type { PodStep, PodView } from "../drain/model.js";
import type { GiveBack, Workload } from "./model.js";
import { availableAt, isLive, isServing } from "../drain/pods.js";
import { cameAfter, isMarked, isReleased, releaseMarkOf, replicaSetOwner, type SurgeRetry } from "./release-marks.js";

/** The pod's own ReplicaSet, found by UID. Nothing about it is taken from the mark. */
export function replicaSetOf({ pod, workload }: PodView): ReplicaSet | undefined {
  const owner = replicaSetOwner(pod);
  return workload.replicaSets.find(({ metadata }) => metadata.uid === owner?.uid && !metadata.deletionTimestamp);
}

/** The ReplicaSet would keep the pod if it had it back. */
export function canGiveBack(view: PodView): boolean {
  const replicaSet = replicaSetOf(view);
  return replicaSet !== undefined && replicaSet.spec.replicas !== 0;
}

export function replacementsOf(pod: Pod, workload: Workload): Pod[] {
  const mark = releaseMarkOf(pod);
  return workload.pods.filter((other) => isLive(other) && !isReleased(other) && cameAfter(mark, other));
}

export function giveBackOf(view: PodView): GiveBack {
  const { pod, workload } = view;
  const replicaSet = replicaSetOf(view);
  const controller = controllerOf(pod);
  if (!replicaSet || (controller && controller.kind !== "Deployment")) return { surplus: [] };
  const { name, uid, labels } = replicaSet.metadata;
  const isOwn = (other: Pod): boolean => isLive(other) && controllerOf(other)?.uid === uid;
  // Pods released from this node go back together, and the ReplicaSet may not have dropped the last surplus yet.
  const returning = workload.pods.filter(
    (other) => isLive(other) && isReleased(other) && other.spec.nodeName === pod.spec.nodeName,
  );
  const excess = workload.pods.filter(isOwn).length + returning.length - (replicaSet.spec.replicas ?? 1);
  const replacements = replacementsOf(pod, workload).filter(isOwn);
  // Another pod's return may have used up this one's replacement, and left its own, which is older than this mark.
  const others = workload.pods.filter((other) => isOwn(other) && !replacements.includes(other));
  const surplus = [
    ...replacements.sort((a, b) => Number(isReady(a)) - Number(isReady(b)) || createdAt(b) - createdAt(a)),
    ...(isReleased(pod) ? others.sort((a, b) => createdAt(b) - createdAt(a)) : []),
  ].slice(0, Math.max(0, excess));
  return {
    replicaSet: { apiVersion: "apps/v1", kind: "ReplicaSet", name, uid },
    hash: replicaSet.spec.selector.matchLabels?.[POD_TEMPLATE_HASH] ?? labels?.[POD_TEMPLATE_HASH],
    surplus,
  };
}

export function giveBackStep(view: PodView, retry?: SurgeRetry): PodStep {
  const replicaSet = replicaSetOf(view);
  const pods = view.workload.pods.filter((pod) => controllerOf(pod)?.uid === replicaSet?.metadata.uid);
  return {
    pod: view.pod,
    route: "surge",
    action: { kind: "giveBack", ...giveBackOf(view), retry },
    // Giving a pod to a ReplicaSet that has just gone, or gone to zero, would end it. A replacement that the cache
    // has yet to hear of would not be marked as the surplus.
    evidence: replicaSet && {
      replicaSets: [replicaSet],
      members: isReleased(view.pod) ? { replicaSet, pods } : undefined,
    },
  };
}

/** Repairs that are due whether or not anyone claims the pod. */
export function repairOf(view: PodView): PodStep | undefined {
  const { pod, workload } = view;
  if (!isMarked(pod)) return undefined;
  // The mark is forged, or the Deployment was deleted and left its pods behind.
  if (!isReleased(pod)) return { ...giveBackStep(view), tidies: true };
  const { deployment } = workload;
  if (!deployment || workload.replicas !== 0) return undefined;
  const evidence = { deployments: [deployment] };
  if (replicaSetOf(view)) return { ...giveBackStep(view), evidence, tidies: true };
  // A budget refuses to evict the pod of a Deployment at zero. The garbage collector ends one whose owner is gone.
  const { name, uid } = releaseMarkOf(pod).replicaSet;
  if (!name || !uid) return undefined;
  const replicaSet = { apiVersion: "apps/v1", kind: "ReplicaSet", name, uid };
  return { pod, route: "surge", action: { kind: "giveBack", replicaSet, surplus: [] }, evidence, tidies: true };
}

/** What becomes of a released pod that nothing claims any more. */
export function abandonedSurgeStep(view: PodView, now: number): PodStep {
  const { pod, workload } = view;
  const repair = repairOf(view);
  if (repair) return repair;
  if (canGiveBack(view)) return { ...giveBackStep(view), tidies: true };

  // A rollout has passed it by. It serves until the Deployment is Available without it.
  const { deployment } = workload;
  const others = workload.pods.filter((other) => isServing(other) && !isReleased(other));
  const times = others.map((other) => availableAt(other, deployment?.spec.minReadySeconds) ?? Infinity);
  const available = others.filter((_, index) => (times[index] ?? Infinity) <= now);
  const wakeAt = Math.min(...times.filter((time) => time > now));
  if (!deployment || available.length < Math.max(1, workload.replicas ?? 1)) return { pod, route: "surge", wakeAt };
  if (replicaSetOf(view)) return { ...giveBackStep(view), evidence: { pods: available.slice(0, 1) }, tidies: true };
  return { pod, route: "surge", action: { kind: "evict" }, evidence: { pods: available.slice(0, 1) } };
}
