// What `plan` and `audit` do about the kinds that their account may not list.
import type { KubeObject } from "../../api/k8s.js";
import { SURGE_HOLDER } from "../../api/schema/holder.js";
import { hasCode } from "../../kube/errors.js";
import * as kinds from "../../kube/resources.js";
import type { Query, Reader } from "../../snapshot/reader.js";

/** Without these a verdict would be a guess, so the command stops instead. */
const ESSENTIAL: kinds.Resource[] = [
  kinds.PODS,
  kinds.DEPLOYMENTS,
  kinds.REPLICA_SETS,
  kinds.STATEFUL_SETS,
  kinds.BUDGETS,
  kinds.VOLUME_CLAIMS,
];

const CONSEQUENCES: Record<string, string> = {
  Node: "every node is taken as healthy, and whether a pod fits on another is not checked",
  DrainPolicy: "the built-in defaults are assumed, and the cluster's rules may give other verdicts",
  PersistentVolume: "a volume that is tied to its node is noticed only if its storage class says so",
  Namespace: "rules that select namespaces, and the pre-stop-sleep label, are not taken into account",
};

/** Kinds that bear on no verdict. */
const HARMLESS: kinds.Resource[] = [kinds.VOLUME_ATTACHMENTS, kinds.QUOTAS, SURGE_HOLDER];

export function blindSpots(forbidden: ReadonlySet<kinds.Resource>): string[] {
  return [...forbidden]
    .filter((resource) => !HARMLESS.includes(resource))
    .map(({ kind, plural }) => `Could not list ${plural}, so ${CONSEQUENCES[kind] ?? "they are taken as absent"}.`)
    .sort();
}

/** Reads a forbidden kind as empty, and adds it to `forbidden`. An essential one still fails. */
export function tolerating(reader: Reader, forbidden: Set<kinds.Resource>): Reader {
  return {
    async find<T extends KubeObject>(resource: kinds.Resource<T>, query: Query): Promise<T[]> {
      try {
        return await reader.find(resource, query);
      } catch (error) {
        if (!hasCode(error, 403) || ESSENTIAL.includes(resource)) throw error;
        forbidden.add(resource);
        // The snapshot notes this refusal itself, and then judges each volume by its claim.
        if (resource.kind === kinds.VOLUMES.kind) throw error;
        return [];
      }
    },
  };
}
