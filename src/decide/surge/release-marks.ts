// The annotations that a surge leaves on a pod. Tenants can write them too, so reading never trusts their shape.
import type { OwnerReference, Pod } from "../../api/k8s.js";
import { RELEASE, RELEASED, SURGE_RETRY } from "../../api/marks.js";
import { controllerOf, createdAt } from "../../api/objects.js";
import { parseTime } from "../../api/time.js";
import type { Reason } from "../../api/waits.js";
import { shortUid } from "../drain/pods.js";

export interface ReleaseMark {
  /** The retirement's name, or `eviction-guard`. */
  by: string;
  at: string;
  /** How many of the workload's pods served then. The pod stays until as many would serve without it. */
  serving: number;
  /** The newest creation time among the workload's pods then, and the pods of that second: all others are replacements. */
  newest: string;
  peers: string[];
  replicaSet: { name: string; uid: string };
}

export interface SurgeRetry {
  after: string;
  reason: Reason;
  message: string;
}

export const SURGE_REASONS: readonly string[] = [
  "ReplacementNotReady",
  "ReplacementUnschedulable",
  "ReplacementRejected",
];

export function isMarked({ metadata }: Pod): boolean {
  return metadata.labels?.[RELEASED] !== undefined || metadata.annotations?.[RELEASE] !== undefined;
}

/** Marked, and out of its ReplicaSet's hands. A mark on a pod that a ReplicaSet still controls means nothing. */
export function isReleased(pod: Pod): boolean {
  return isMarked(pod) && controllerOf(pod)?.kind === "Deployment";
}

export function replicaSetOwner(pod: Pod): OwnerReference | undefined {
  return pod.metadata.ownerReferences?.find(
    ({ kind, apiVersion }) => kind === "ReplicaSet" && apiVersion === "apps/v1",
  );
}

/** A damaged mark reads as the most cautious one: long overdue, and needing every replica. */
export function releaseMarkOf(pod: Pod): ReleaseMark {
  const { by, at, serving, newest, peers, replicaSet } = annotationOf(pod, RELEASE);
  const { name, uid } = (replicaSet ?? {}) as Record<string, unknown>;
  const timeOr = (value: unknown): string => (isTime(value) ? value : pod.metadata.creationTimestamp);
  return {
    by: textOf(by),
    at: timeOr(at),
    serving: typeof serving === "number" ? Math.max(1, serving) : Infinity,
    newest: timeOr(newest),
    peers: Array.isArray(peers) ? peers.map(textOf) : [],
    replicaSet: { name: textOf(name), uid: textOf(uid) },
  };
}

export function surgeRetryOf(pod: Pod): SurgeRetry | undefined {
  const { after, reason, message } = annotationOf(pod, SURGE_RETRY);
  if (!isTime(after) || !SURGE_REASONS.includes(textOf(reason))) return undefined;
  return { after, reason: reason as Reason, message: textOf(message) };
}

export function cameAfter(mark: ReleaseMark, pod: Pod): boolean {
  const gap = createdAt(pod) - Date.parse(mark.newest);
  return gap > 0 || (gap === 0 && !mark.peers.includes(shortUid(pod)));
}

function annotationOf(pod: Pod, key: string): Record<string, unknown> {
  try {
    return { ...(JSON.parse(pod.metadata.annotations?.[key] ?? "{}") as object) };
  } catch {
    return {};
  }
}

function textOf(value: unknown): string {
  return typeof value === "string" ? value : "";
}

function isTime(value: unknown): value is string {
  return typeof value === "string" && /^\d{4}-/.test(value) && parseTime(value) !== undefined;
}
