// Small CRDs for Karpenter and Cluster API, and stand-ins for what their controllers do after a deletion.
import type { Node, Pod, StringMap } from "../../src/api/k8s.js";
import type { ClusterApiMachine, NodeClaim } from "../../src/api/owners.js";
import { timestamp } from "../../src/api/time.js";
import { NODES, resource, type Resource } from "../../src/kube/resources.js";
import type { Cluster } from "./cluster.js";
import { eventually } from "./eventually.js";

export const CRDS = resource("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions");
export const claimsAt = (version: string) => resource<NodeClaim>(`karpenter.sh/${version}`, "NodeClaim", "nodeclaims");
export const machinesAt = (version: string) =>
  resource<ClusterApiMachine>(`cluster.x-k8s.io/${version}`, "Machine", "machines");
export const NODE_CLAIMS = claimsAt("v1");
export const MACHINES = machinesAt("v1beta2");

/** Installs the kind, or changes its CRD, so that just this one of its two versions is served. */
export async function serve(cluster: Cluster, served: Resource) {
  const { kind, plural } = served;
  const [group, version] = served.apiVersion.split("/");
  const versions = ["v1beta1", kind === "Machine" ? "v1beta2" : "v1"].map((name) => ({
    name,
    served: name === version,
    storage: name === "v1beta1",
    schema: { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } },
  }));
  // The sandbox waits for a CRD's first version.
  versions.sort((a, b) => Number(b.served) - Number(a.served));
  await cluster.apply({
    apiVersion: CRDS.apiVersion,
    kind: CRDS.kind,
    metadata: { name: `${plural}.${group}` },
    spec: { group, scope: kind === "Machine" ? "Namespaced" : "Cluster", names: { kind, plural }, versions },
  });
  await eventually(() => cluster.client.list(served));
}

async function identity(cluster: Cluster, node: string) {
  const { metadata, spec } = (await cluster.node(node))!;
  return { nodeName: metadata.name, providerID: spec.providerID };
}

/** A NodeClaim for an existing node, which gets the owner reference and finalizer that Karpenter gives it. */
export async function addClaim(
  cluster: Cluster,
  node: string,
  { name = `${node}-claim`, labels = {} as StringMap, status = {}, kind = NODE_CLAIMS } = {},
) {
  const finalizers = ["karpenter.sh/termination"];
  const claim = await cluster.client.create(kind, {
    metadata: { name: `${cluster.id}-${name}`, labels, finalizers },
    status: { ...(await identity(cluster, node)), ...status },
  });
  const owner = { apiVersion: kind.apiVersion, kind: kind.kind, name: claim.metadata.name, uid: claim.metadata.uid };
  await cluster.patchNode(node, { metadata: { labels, finalizers, ownerReferences: [owner] } });
  return claim;
}

export function setClaimCondition(cluster: Cluster, claim: NodeClaim, type: string | null, reason = type) {
  const conditions = type && [{ type, status: "True", reason, lastTransitionTime: timestamp(Date.now()) }];
  return cluster.client.patch(NODE_CLAIMS, claim.metadata, { status: { conditions } });
}

/** Karpenter ignores a Pending pod whose node affinity has matchFields or names hosts. */
export function karpenterProvisionsFor({ spec }: Pod) {
  const terms = spec.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms ?? [];
  return terms.every(
    ({ matchFields = [], matchExpressions = [] }) =>
      matchFields.length === 0 && matchExpressions.every(({ key }) => key !== "kubernetes.io/hostname"),
  );
}

/** Which autoscalers would remove this node if its pods fitted elsewhere. Neither of them looks at the cordon. */
export function wouldConsolidate({ metadata: { annotations = {} } }: Node) {
  return [
    ...(annotations["karpenter.sh/do-not-disrupt"] === "true" ? [] : ["Karpenter"]),
    ...(annotations["cluster-autoscaler.kubernetes.io/scale-down-disabled"] === "true" ? [] : ["cluster autoscaler"]),
  ];
}

/** A Machine for an existing node, which gets the annotations that Cluster API gives it. */
export async function addMachine(cluster: Cluster, node: string, { metadata = {}, kind = MACHINES } = {}) {
  const { nodeName, providerID } = await identity(cluster, node);
  const machine = await cluster.client.create(kind, {
    metadata: { namespace: cluster.namespace, name: node, finalizers: ["machine.cluster.x-k8s.io"], ...metadata },
    spec: { clusterName: cluster.id, providerID },
    status: { nodeRef: { name: nodeName } },
  });
  await nameMachine(cluster, node, node);
  return machine;
}

export function nameMachine(cluster: Cluster, node: string, machine: string) {
  const annotations = { "cluster.x-k8s.io/machine": machine, "cluster.x-k8s.io/cluster-namespace": cluster.namespace };
  return cluster.patchNode(node, { metadata: { annotations } });
}

export async function isDeleted(cluster: Cluster, kind: Resource, { metadata }: NodeClaim | ClusterApiMachine) {
  const owner = await cluster.client.get(kind, metadata);
  return owner === undefined || owner.metadata.deletionTimestamp !== undefined;
}

export function release(cluster: Cluster, kind: Resource, { metadata }: NodeClaim | ClusterApiMachine) {
  return cluster.client.patch(kind, metadata, { metadata: { finalizers: null } });
}

/** As both controllers end a deletion: the Node goes once the machine has, and its owner last. */
export async function finishDeletion(
  cluster: Cluster,
  kind: Resource,
  owner: NodeClaim | ClusterApiMachine,
  node: string,
) {
  await eventually(() => isDeleted(cluster, kind, owner));
  await cluster.patchNode(node, { metadata: { finalizers: null } });
  await cluster.client.delete(NODES, { name: cluster.nodeName(node) });
  await release(cluster, kind, owner);
}
