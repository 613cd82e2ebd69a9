// Promises 1 and 3: how pods leave.
import type { Pod, Replicated } from "../../../src/api/k8s.js";
import { BUDGETS, PODS } from "../../../src/kube/resources.js";
import type { Life } from "./history.js";
import { controllerOf, isReleased, type Removal, type Run, serves, titleOf } from "./run.js";
import { uidPrecondition, wasDisrupted } from "./run.js";

type Workload = { owner: Life<Replicated>; pods: Life<Pod>[] };

const SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict";
const OPT_OUTS = {
  "karpenter.sh/do-not-disrupt": "true",
  "lastcall.dev/do-not-disrupt": "true",
  [SAFE_TO_EVICT]: "false",
};

export function* noOutage(run: Run) {
  for (const workload of run.workloads) {
    const { owner, pods } = workload;
    for (const pod of pods) {
      for (const { at } of pod.versions) {
        if (!serves(pod.at(at - 1)) || pods.some((each) => serves(each.at(at)))) continue;
        const wanted = owner.at(at);
        if (!wanted || wanted.metadata.deletionTimestamp || wanted.spec.replicas === 0) continue;
        const removal = run.removalsOf(PODS).find((each) => each.life === pod && each.at === at);
        const blame = removal ? whyTaken(run, workload, removal) : whyLost(run, workload, pod, at);
        if (blame) yield `${titleOf(pod)}, the last Ready pod of ${titleOf(owner)}, ${blame} (at ${at})`;
      }
    }
  }
}

function whyTaken(run: Run, { pods }: Workload, removal: Removal<Pod>) {
  const { before, at } = removal;
  if (run.mayBeForced(removal)) return undefined;
  // No API makes "evict this pod if that one is Ready" one step. A sibling that someone else takes between the two is
  // their doing, provided that it was read for this very eviction.
  const ours = run.removalsOf(PODS).filter(({ life }) => pods.includes(life));
  const snatched = pods.some(
    (sibling) => !ours.some((each) => each.life === sibling && each.at <= at) && serves(run.readFor(removal, sibling)),
  );
  // Likewise a pod that was read as not Ready, and turned Ready in that instant.
  const asRead = run.readFor(removal, removal.life);
  if (snatched || (asRead && !serves(asRead))) return undefined;
  if (!hasConsent(run, before, at)) return "was taken without consent";
  return recordOf(run, before, at) ? undefined : "was taken before status recorded the downtime";
}

/** It went by another's hand. That is still lastcall's doing if a controller only reacted to a write of lastcall's. */
function whyLost(run: Run, { owner, pods }: Workload, pod: Life<Pod>, at: number) {
  if (pod.leftAt !== at || wasDisrupted(pod)) return undefined;
  const givenBack = run
    .changesOf(PODS)
    .findLast(
      ({ before, after }) => after.metadata.uid === pod.metadata.uid && isReleased(before) && !isReleased(after),
    );
  if (givenBack && !run.isWantedBack(givenBack.after, givenBack.at)) return "was given to a ReplicaSet that ended it";
  const respecified = owner.at(at)?.metadata.generation !== owner.first.object.metadata.generation;
  if (!respecified) return "was deleted although nobody changed its workload";
  // Its owner chose it when it scaled down, so lastcall must not have taken the other knowing that.
  const taken = run
    .removalsOf(PODS)
    .findLast((each) => pods.includes(each.life) && each.at < at && serves(each.before));
  const asRead = taken && run.lastRead(owner, -1, taken.call);
  const before = taken && owner.at(taken.at);
  const unheeded = (before?.status?.observedGeneration ?? 0) < (before?.metadata.generation ?? 0);
  const raced = asRead && asRead.metadata.generation !== before?.metadata.generation;
  return unheeded && !raced ? `was to be scaled away when ${titleOf(taken?.life ?? pod)} was taken` : undefined;
}

function hasConsent(run: Run, pod: Pod, at: number) {
  const { annotations, labels, namespace } = pod.metadata;
  const budgeted = run.history
    .all(BUDGETS, at)
    .some(
      ({ metadata, spec }) =>
        metadata.namespace === namespace &&
        Object.entries(spec.selector?.matchLabels ?? {}).every(([key, value]) => labels?.[key] === value) &&
        controllerOf(pod)?.kind === "StatefulSet",
    );
  const byPolicy = run
    .policiesOf(pod.spec.nodeName, at)
    .some(
      ({ surge, unsurgeable }) =>
        surge === "Never" || (unsurgeable === "Evict" && controllerOf(pod)?.kind === "StatefulSet"),
    );
  return budgeted || byPolicy || annotations?.[SAFE_TO_EVICT] === "true";
}

export function* noSilentOverride(run: Run) {
  for (const call of run.writes) {
    const removes = call.plural === "pods" && (call.method === "DELETE" || call.subresource === "eviction");
    if (removes && !uidPrecondition(call)) yield `${call.method} ${call.path} has no UID precondition`;
  }
  for (const removal of run.removalsOf(PODS)) {
    const { call, life, before, at } = removal;
    const optedOut = isOptedOut(before) && isOptedOut(run.readFor(removal, life) ?? before);
    if (call.method !== "DELETE" && !optedOut) continue;
    const act = `${titleOf(life)} was ${optedOut ? "removed against its opt-out" : "deleted, not evicted,"}`;
    const yields = call.method !== "DELETE" && run.deadlinesOf(removal).length > 0;
    if (!yields && !run.mayBeForced(removal)) yield `${act} with no deadline or Delete rule`;
    else if (!isRecorded(run, before, at)) yield `${act} before status recorded it`;
  }
  for (const { life, at } of run.endings) {
    const left = run.history.all(PODS, at).filter((pod) => pod.spec.nodeName === life.metadata.name && mustMove(pod));
    for (const pod of left)
      if (!isRecorded(run, pod, at)) yield `the node ${titleOf(life)} ended under ${titleOf(pod)}`;
  }
}

function isOptedOut({ metadata }: Pod) {
  return Object.entries(OPT_OUTS).some(([key, value]) => metadata.annotations?.[key] === value);
}

function mustMove(pod: Pod) {
  return controllerOf(pod)?.kind !== "DaemonSet" && !["Succeeded", "Failed"].includes(pod.status?.phase ?? "");
}

function recordOf(run: Run, pod: Pod, at: number) {
  const recorded = run.retiring(pod.spec.nodeName, at).flatMap(({ status }) => status?.disruptions ?? []);
  return recorded.find((entry) => entry.pod === titleOf(pod));
}

function isRecorded(run: Run, pod: Pod, at: number) {
  return (recordOf(run, pod, at)?.reason ?? "Downtime") !== "Downtime";
}
