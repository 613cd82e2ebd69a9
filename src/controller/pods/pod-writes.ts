// The requests behind each action on a pod.
import type { OwnerReference, Pod } from "../../api/k8s.js";
import * as marks from "../../api/marks.js";
import type { GiveBack, PodAction } from "../../decide/surge/model.js";
import type { KubeClient } from "../../kube/client.js";
import { hasCode } from "../../kube/errors.js";
import { PODS, REPLICA_SETS } from "../../kube/resources.js";
import type { LiveReader } from "../../snapshot/live-reader.js";

const LOWEST_COST = "-2147483648";

export async function perform(client: KubeClient, live: LiveReader, pod: Pod, action: PodAction): Promise<void> {
  switch (action.kind) {
    case "release":
      live.offer(PODS, await client.patchUnchanged(PODS, pod, releasePatch(pod, action)));
      return;
    case "giveBack":
      return giveBack(client, live, pod, action);
    case "evict":
      return client.evict(pod);
    case "delete":
      if (action.giveBack) await giveBack(client, live, pod, action.giveBack);
      return client.delete(PODS, pod.metadata);
    case "nudge": {
      // Taken off again at once: a rollback copies a ReplicaSet's annotations to the Deployment, which git owns.
      const { metadata } = action.replicaSet;
      for (const value of [action.token || "true", null]) {
        const patch = { metadata: { uid: metadata.uid, annotations: { [marks.NUDGE]: value } } };
        live.offer(REPLICA_SETS, await client.patch(REPLICA_SETS, metadata, patch));
      }
    }
  }
}

/** One patch, so that the pod is never without a controller: its budget would miscount it, and it could be orphaned. */
function releasePatch(pod: Pod, { deployment, keepHash, mark }: PodAction & { kind: "release" }): { metadata: object } {
  const { name, uid } = deployment.metadata;
  const others = (pod.metadata.ownerReferences ?? []).filter((owner) => owner.uid !== uid);
  return {
    metadata: {
      labels: { [marks.RELEASED]: "true", ...(!keepHash && { [marks.POD_TEMPLATE_HASH]: null }) },
      annotations: { [marks.RELEASE]: JSON.stringify(mark), [marks.SURGE_RETRY]: null },
      ownerReferences: [
        ...others.map((owner) => (owner.controller ? { ...owner, controller: false } : owner)),
        { apiVersion: "apps/v1", kind: "Deployment", name, uid, controller: true },
      ],
    },
  };
}

async function giveBack(
  client: KubeClient,
  live: LiveReader,
  pod: Pod,
  { replicaSet, hash, surplus, retry }: GiveBack,
): Promise<void> {
  const cheapest = { [marks.DELETION_COST]: LOWEST_COST };
  const isSelf = ({ metadata }: Pod): boolean => metadata.uid === pod.metadata.uid;
  const isMarked = ({ metadata }: Pod): boolean => metadata.annotations?.[marks.DELETION_COST] === LOWEST_COST;
  // Left to itself, the ReplicaSet would most often drop an untouched sibling.
  for (const { metadata } of surplus.filter((other) => !isSelf(other) && !isMarked(other))) {
    try {
      live.offer(PODS, await client.patch(PODS, metadata, { metadata: { uid: metadata.uid, annotations: cheapest } }));
    } catch (error) {
      if (!hasCode(error, 404)) throw error;
    }
  }
  const metadata = {
    labels: { [marks.RELEASED]: null, ...(hash && { [marks.POD_TEMPLATE_HASH]: hash }) },
    annotations: {
      [marks.RELEASE]: null,
      [marks.SURGE_RETRY]: retry ? JSON.stringify(retry) : null,
      ...(surplus.some(isSelf) && cheapest),
    },
    ...(replicaSet && { ownerReferences: restoredOwners(pod, replicaSet) }),
  };
  live.offer(PODS, await client.patchUnchanged(PODS, pod, { metadata }));
}

function restoredOwners({ metadata }: Pod, replicaSet: OwnerReference): OwnerReference[] {
  const owners = metadata.ownerReferences ?? [];
  const original = owners.find(({ uid }) => uid === replicaSet.uid) ?? replicaSet;
  return [
    { ...original, controller: true },
    ...owners.filter(({ uid, controller }) => uid !== replicaSet.uid && !controller),
  ];
}
