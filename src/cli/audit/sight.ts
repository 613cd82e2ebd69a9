// What an audit does when its account may read only part of the cluster, as a namespace's viewer may.
import type { KubeObject, Node, Pod } from "../../api/k8s.js";
import * as kinds from "../../kube/resources.js";
import type { Query, Reader } from "../../snapshot/reader.js";

/** Without these a verdict would be a guess, so the audit stops instead. */
const ESSENTIAL: kinds.Resource[] = [
  kinds.PODS,
  kinds.DEPLOYMENTS,
  kinds.REPLICA_SETS,
  kinds.STATEFUL_SETS,
  kinds.BUDGETS,
];

const CONSEQUENCES: Record<string, string> = {
  Node: "every node is taken as healthy, and whether a pod fits on another is not checked",
  DrainPolicy: "the built-in defaults are assumed, and the cluster's rules may give other verdicts",
  PersistentVolume: "a volume that is tied to its node, which blocks as LocalVolume, is not noticed",
  Namespace: "rules that select namespaces, and the pre-stop-sleep label, are not taken into account",
};

/** Kinds that bear on no verdict. */
const HARMLESS: kinds.Resource[] = [kinds.VOLUME_ATTACHMENTS, kinds.QUOTAS];

export function refuseIfBlind(forbidden: ReadonlySet<kinds.Resource>, namespace: string | undefined): void {
  const missing = ESSENTIAL.filter((resource) => forbidden.has(resource)).map(({ plural }) => plural);
  if (missing.length === 0) return;
  const scope = namespace ? `in the namespace ${namespace}` : "in all namespaces; pass -n to audit one";
  throw new Error(`this account may not list ${missing.join(", ")} ${scope}`);
}

export function blindSpots(forbidden: ReadonlySet<kinds.Resource>): string[] {
  return [...forbidden]
    .filter((resource) => !HARMLESS.includes(resource))
    .map(({ kind, plural }) => `Could not list ${plural}, so ${CONSEQUENCES[kind] ?? "they are taken as absent"}.`)
    .sort();
}

/** A healthy node for each that runs one of these pods, and one with room for them all. */
export function standInNodes(pods: Pod[]): Node[] {
  const names = new Set([...pods.flatMap(({ spec }) => spec.nodeName ?? []), "(another node)"]);
  return [...names].sort().map((name) => ({
    metadata: { name, uid: name, resourceVersion: "", creationTimestamp: "1970-01-01T00:00:00Z" },
    spec: {},
    status: { conditions: [{ type: "Ready", status: "True" }] },
  }));
}

/** Stand-in nodes have no labels, so a pod that asked for any would seem to fit nowhere. */
export function withoutPlacement(reader: Reader): Reader {
  const unplaced = ({ spec, ...pod }: Pod): Pod => ({
    ...pod,
    spec: { ...spec, nodeSelector: undefined, affinity: undefined, topologySpreadConstraints: undefined },
  });
  return {
    async find<T extends KubeObject>(resource: kinds.Resource<T>, query: Query): Promise<T[]> {
      if (resource.kind === kinds.VOLUMES.kind) return [];
      if (resource.kind !== kinds.PODS.kind) return reader.find(resource, query);
      return (await reader.find(kinds.PODS, query)).map(unplaced) as KubeObject[] as T[];
    },
  };
}
