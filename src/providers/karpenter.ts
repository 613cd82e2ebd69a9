import type { Node } from "../api/k8s.js";
import { conditionOf } from "../api/objects.js";
import type { NodeClaim } from "../api/owners.js";
import type { KubeClient } from "../kube/client.js";
import { OwnedMachines } from "./owned.js";
import { OwnerCache, type OwnerKind } from "./owner-cache.js";

const NODE_CLAIMS: OwnerKind<NodeClaim> = {
  group: "karpenter.sh",
  kind: "NodeClaim",
  plural: "nodeclaims",
  versions: ["v1", "v1beta1"],
  trim: ({ metadata, status }) => ({
    metadata: { ...metadata, annotations: undefined, managedFields: undefined },
    status: { providerID: status?.providerID, nodeName: status?.nodeName, conditions: status?.conditions },
  }),
  binding: ({ status }) => ({ nodeName: status?.nodeName, providerID: status?.providerID }),
};

/**
 * Deletes a node's NodeClaim. Karpenter then deletes the Node, whose finalizer holds it while Karpenter evicts what is
 * left, waits for volumes and ends the instance. So the Node goes only after its machine.
 */
export class KarpenterProvider extends OwnedMachines<NodeClaim> {
  readonly name = "Karpenter";
  protected readonly actor = "Karpenter";

  constructor(client: KubeClient) {
    super(new OwnerCache(client, NODE_CLAIMS));
  }

  protected looksOwned({ metadata }: Node): boolean {
    const owned = metadata.ownerReferences?.some(({ apiVersion }) => apiVersion.startsWith("karpenter.sh/"));
    return owned === true || metadata.labels?.["karpenter.sh/nodepool"] !== undefined;
  }

  protected progress(nodeClaim: NodeClaim): string | undefined {
    if (conditionOf(nodeClaim, "InstanceTerminating")?.status === "True") return "the instance is terminating";
    if (conditionOf(nodeClaim, "VolumesDetached")?.status === "Unknown") return "it waits for volumes to detach";
    if (conditionOf(nodeClaim, "Drained")?.status === "Unknown") return "it is draining the pods that lastcall left";
    return undefined;
  }
}
