// Reads what decisions about pods need, for the controller, the guard and `plan` alike.
import type { Pod, VolumeAttachment } from "../api/k8s.js";
import { byName, controllerOf } from "../api/objects.js";
import { matches } from "../api/selector.js";
import { ruleFor } from "../decide/drain/classify.js";
import type { NodePods, PodView } from "../decide/drain/model.js";
import type { Workload } from "../decide/surge/model.js";
import { isLive, whyItStays } from "../decide/drain/pods.js";
import type { Policy } from "../decide/policy/policy.js";
import { isMarked, replicaSetOwner } from "../decide/surge/release-marks.js";
import { failureOf } from "../decide/surge/surge.js";
import * as kinds from "../kube/resources.js";
import type { Reader } from "./reader.js";
import { alone, readWorkload } from "./workloads.js";

export interface ReadOptions {
  /** Its rules say whether namespaces are needed, and which pods stay. */
  policy: Policy;
  /** Which pods get a view. By default, all that may have to move; volume attachments are read only then. */
  only?: (pod: Pod) => boolean;
  /** Skips Services, network policies and quotas, which only the act of releasing needs. */
  judgeOnly?: boolean;
}

export async function readNodePods(reader: Reader, nodeName: string, options: ReadOptions): Promise<NodePods> {
  const pods = (await reader.find(kinds.PODS, { nodeName })).sort(byName);
  const wanted = pods.filter(options.only ?? ((pod) => !whyItStays(pod) || isMarked(pod)));
  const workloads = new Map<string, Promise<Workload>>();
  const list = await Promise.all(wanted.map((pod) => readView(reader, pod, options, workloads)));
  const views = new Map(list.map((view) => [view.pod.metadata.uid, view]));

  const stays = (pod: Pod): boolean => {
    const view = views.get(pod.metadata.uid);
    return !view || whyItStays(pod) !== undefined || ruleFor(view, options.policy)?.action === "Skip";
  };
  const emptying = !options.only && pods.every((pod) => stays(pod) || !isLive(pod));
  return { pods, views, attachments: emptying ? await readAttachments(reader, nodeName, pods.filter(stays)) : [] };
}

/** One pod, with its workload, budgets and claims. */
export function readWorkloadOf(reader: Reader, pod: Pod, options: ReadOptions): Promise<PodView> {
  return readView(reader, pod, options, new Map());
}

async function readView(
  reader: Reader,
  pod: Pod,
  options: ReadOptions,
  workloads: Map<string, Promise<Workload>>,
): Promise<PodView> {
  const { namespace, labels } = pod.metadata;
  const needsNamespace = options.policy.rules.some(({ namespaceSelector }) => namespaceSelector);
  const namespaceLabels = needsNamespace
    ? reader.find(kinds.NAMESPACES, { name: namespace }).then(([found]) => found?.metadata.labels ?? {})
    : Promise.resolve({});
  const empty = { pod, budgets: [], volumeClaims: [], services: [], networkPolicies: [], quotas: [] };
  if (pod.metadata.deletionTimestamp) return { ...empty, workload: alone(pod), namespaceLabels: await namespaceLabels };

  const ownerId = `${controllerOf(pod)?.uid ?? pod.metadata.uid} ${replicaSetOwner(pod)?.uid}`;
  if (!workloads.has(ownerId)) workloads.set(ownerId, readWorkload(reader, pod));
  const releasable = !options.judgeOnly && replicaSetOwner(pod) !== undefined;
  const [workload = alone(pod), budgets, volumeClaims, services, networkPolicies, ownLabels] = await Promise.all([
    workloads.get(ownerId),
    reader.find(kinds.BUDGETS, { namespace }).then((pdbs) => {
      const covering = pdbs.filter(({ spec }) => spec.selector && matches(spec.selector, labels)).sort(byName);
      return Promise.all(
        covering.map(async (pdb) => ({
          pdb,
          pods: await reader.find(kinds.PODS, { namespace, labels: pdb.spec.selector }),
        })),
      );
    }),
    Promise.all(
      claimNames(pod, false).map(async (name) => (await reader.find(kinds.VOLUME_CLAIMS, { namespace, name }))[0]),
    ),
    releasable ? reader.find(kinds.SERVICES, { namespace }) : [],
    releasable ? reader.find(kinds.NETWORK_POLICIES, { namespace }) : [],
    namespaceLabels,
  ]);
  const quotas =
    releasable && workload.replicaSets.some(failureOf) ? await reader.find(kinds.QUOTAS, { namespace }) : [];
  // The node's list and the workload's are separate reads; each decision must see one version of the pod.
  const pods = [pod, ...workload.pods.filter(({ metadata }) => metadata.uid !== pod.metadata.uid)];
  return {
    pod,
    workload: { ...workload, pods },
    budgets,
    volumeClaims,
    services,
    networkPolicies,
    quotas,
    namespaceLabels: ownLabels,
  };
}

async function readAttachments(reader: Reader, nodeName: string, staying: Pod[]): Promise<VolumeAttachment[]> {
  const attachments = await reader.find(kinds.VOLUME_ATTACHMENTS, { nodeName });
  if (attachments.length === 0) return [];
  const claims = await Promise.all(
    staying.flatMap((pod) =>
      claimNames(pod, true).map((name) =>
        reader.find(kinds.VOLUME_CLAIMS, { namespace: pod.metadata.namespace, name }),
      ),
    ),
  );
  const kept = new Set(claims.flat().map(({ spec }) => spec.volumeName));
  return attachments
    .filter(({ spec: { source } }) => !source.persistentVolumeName || !kept.has(source.persistentVolumeName))
    .sort(byName);
}

/** An ephemeral volume's claim is the pod's own, so it never stands in a replacement's way. */
function claimNames({ metadata, spec }: Pod, withEphemeral: boolean): string[] {
  return (spec.volumes ?? []).flatMap(({ name, persistentVolumeClaim, ephemeral }) => {
    return persistentVolumeClaim?.claimName ?? (ephemeral && withEphemeral ? `${metadata.name}-${name}` : []);
  });
}
