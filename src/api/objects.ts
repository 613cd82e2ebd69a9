import type { Condition, KubeObject, Node, OwnerReference } from "./k8s.js";
import { REMOVAL_TAINTS } from "./marks.js";

export interface Named {
  name: string;
  namespace?: string;
}

/** `namespace/name`, or the name alone for a cluster-scoped object. */
export function keyOf({ name, namespace }: Named): string {
  return namespace ? `${namespace}/${name}` : name;
}

export function controllerOf(object: KubeObject): OwnerReference | undefined {
  return object.metadata.ownerReferences?.find((owner) => owner.controller);
}

export function conditionOf(object: { status?: { conditions?: Condition[] } }, type: string): Condition | undefined {
  return object.status?.conditions?.find((condition) => condition.type === type);
}

export function isReady(object: { status?: { conditions?: Condition[] } }): boolean {
  return conditionOf(object, "Ready")?.status === "True";
}

/** The object's controller has yet to report on its latest spec. */
export function hasStaleStatus({
  metadata,
  status,
}: KubeObject & { status?: { observedGeneration?: number } }): boolean {
  return (status?.observedGeneration ?? 0) < (metadata.generation ?? 0);
}

export function createdAt(object: KubeObject): number {
  return Date.parse(object.metadata.creationTimestamp);
}

export function zoneOf(node: Node): string | undefined {
  return node.metadata.labels?.["topology.kubernetes.io/zone"];
}

/** Cordoned, or marked by something that is about to remove it. */
export function isBeingRemoved({ metadata, spec }: Node): boolean {
  const tainted = spec.taints?.some(({ key }) => REMOVAL_TAINTS.includes(key));
  return Boolean(spec.unschedulable || metadata.deletionTimestamp || tainted);
}

/** The node is Ready, and is neither cordoned nor about to be removed. */
export function isInService(node: Node): boolean {
  return isReady(node) && !isBeingRemoved(node);
}

/** Orders by code point, so that no locale changes a status. */
export function compareText(a: string, b: string): number {
  return a < b ? -1 : Number(a > b);
}

export function byName(a: KubeObject, b: KubeObject): number {
  return compareText(keyOf(a.metadata), keyOf(b.metadata));
}

export function groupBy<T>(items: Iterable<T>, key: (item: T) => string): Map<string, T[]> {
  const groups = new Map<string, T[]>();
  for (const item of items) {
    const name = key(item);
    const group = groups.get(name);
    if (group) group.push(item);
    else groups.set(name, [item]);
  }
  return groups;
}
