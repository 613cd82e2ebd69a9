// Reads a pod's owners, and the pods that stand in for it.
import type { Deployment, KubeObject, OwnerReference, Pod, ReplicaSet } from "../api/k8s.js";
import { controllerOf } from "../api/objects.js";
import { matches } from "../api/selector.js";
import type { Workload } from "../decide/surge/model.js";
import { replicaSetOwner } from "../decide/surge/release-marks.js";
import * as kinds from "../kube/resources.js";
import type { Reader } from "./reader.js";

export async function readWorkload(reader: Reader, pod: Pod): Promise<Workload> {
  const namespace = pod.metadata.namespace ?? "";
  const controller = controllerOf(pod);
  const replicaSet = await readOwner(reader, kinds.REPLICA_SETS, namespace, replicaSetOwner(pod));
  const replicaSets = replicaSet ? [replicaSet] : [];
  if (!controller) return { ...alone(pod), replicaSets };

  const viaReplicaSet = replicaSet?.metadata.uid === controller.uid;
  const deployment = await readOwner(
    reader,
    kinds.DEPLOYMENTS,
    namespace,
    viaReplicaSet ? controllerOf(replicaSet) : controller,
  );
  if (deployment && matches(deployment.spec.selector, pod.metadata.labels))
    return readDeployment(reader, deployment, replicaSets);

  const owner = { kind: controller.kind, namespace, name: controller.name, uid: controller.uid };
  if (controller.kind === "Job") return { owner, replicaSets, pods: [pod] };
  const known = viaReplicaSet ? replicaSet : await readOwner(reader, kinds.STATEFUL_SETS, namespace, controller);
  const found = await reader.find(
    kinds.PODS,
    known ? { namespace, labels: known.spec.selector } : { namespace, ownerUid: owner.uid },
  );
  const pods = found.filter((other) => controllerOf(other)?.uid === owner.uid);
  return { owner, replicas: known && (known.spec.replicas ?? 1), replicaSets, pods };
}

async function readDeployment(reader: Reader, deployment: Deployment, known: ReplicaSet[]): Promise<Workload> {
  const { name, namespace = "", uid } = deployment.metadata;
  const selected = await reader.find(kinds.PODS, { namespace, labels: deployment.spec.selector });
  const references = new Map(selected.map(replicaSetOwner).map((reference) => [reference?.uid, reference]));
  for (const { metadata } of known) references.delete(metadata.uid);
  const others = await Promise.all(
    [...references.values()].map((reference) => readOwner(reader, kinds.REPLICA_SETS, namespace, reference)),
  );
  // Selectors can overlap, so a pod belongs by its owners and not by its labels.
  const replicaSets = [...known, ...others].filter(
    (found): found is ReplicaSet => found !== undefined && controllerOf(found)?.uid === uid,
  );
  const owners = new Set<string | undefined>([uid, ...replicaSets.map(({ metadata }) => metadata.uid)]);
  const pods = selected.filter((pod) => owners.has(controllerOf(pod)?.uid));
  return {
    owner: { kind: "Deployment", namespace, name, uid },
    deployment,
    replicas: deployment.spec.replicas ?? 1,
    replicaSets,
    pods,
  };
}

async function readOwner<T extends KubeObject>(
  reader: Reader,
  resource: kinds.Resource<T>,
  namespace: string,
  reference: OwnerReference | undefined,
): Promise<T | undefined> {
  if (reference?.kind !== resource.kind || reference.apiVersion !== resource.apiVersion) return undefined;
  const [found] = await reader.find(resource, { namespace, name: reference.name });
  return found?.metadata.uid === reference.uid ? found : undefined;
}

export function alone(pod: Pod): Workload {
  const { name, namespace = "", uid } = pod.metadata;
  return { owner: { kind: "Pod", namespace, name, uid }, replicaSets: [], pods: [pod] };
}
