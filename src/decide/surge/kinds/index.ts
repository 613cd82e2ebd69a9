import type { OwnerReference } from "../../../api/k8s.js";
import { argoRolloutKind } from "./argo-rollout.js";
import { deploymentKind } from "./deployment.js";
import type { WorkloadKind } from "./kind.js";
import { replicaSetKind } from "./replica-set.js";

const KINDS: WorkloadKind[] = [deploymentKind, argoRolloutKind];

/** The owners that lastcall reads, and so needs the rights to. */
export const OWNER_RESOURCES = KINDS.flatMap(({ resource }) => resource ?? []);

/** The kind of a ReplicaSet's top owner. */
export function kindOf(top: OwnerReference | undefined): WorkloadKind {
  const known = KINDS.find(({ resource }) => resource?.kind === top?.kind && resource?.apiVersion === top?.apiVersion);
  return known ?? replicaSetKind;
}
