// The objects through which Karpenter and Cluster API own a node's machine, cut down to what lastcall reads.
import type { Condition, KubeObject, Node } from "./k8s.js";

export interface NodeClaim extends KubeObject {
  status?: { providerID?: string; nodeName?: string; conditions?: Condition[] };
}

export interface ClusterApiMachine extends KubeObject {
  spec?: { clusterName?: string; providerID?: string };
  status?: {
    nodeRef?: { name?: string };
    conditions?: Condition[];
    /** Where version v1beta1 keeps the conditions of v1beta2. */
    v1beta2?: { conditions?: Condition[] };
  };
}

export type NodeClaimLookup = (node: Node) => NodeClaim | undefined;
