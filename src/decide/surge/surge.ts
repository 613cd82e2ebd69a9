// One pod's surge: release it, wait for its replacement, then evict it or give it back.
import type { Deployment, Pod } from "../../api/k8s.js";
import { NUDGE } from "../../api/marks.js";
import { byName, conditionOf, createdAt, isReady } from "../../api/objects.js";
import { plainText } from "../../api/text.js";
import { formatDuration, MINUTE, nextInstant, SECOND, timestamp } from "../../api/time.js";
import type { Reason, Wait } from "../../api/waits.js";
import { type Allowances, budgetWait, overlapOf } from "../drain/budgets.js";
import { hasComeBack, returnsToNode } from "../drain/classify.js";
import { canGiveBack, giveBackStep, replacementsOf, replicaSetOf } from "./give-back.js";
import type { DrainContext, PodStep, PodView } from "../drain/model.js";
import type { Workload } from "./model.js";
import { availableAt, describeUnready, isServing, podName, refTo, shortUid, whyUnschedulable } from "../drain/pods.js";
import { isReleased, releaseMarkOf, surgeRetryOf } from "./release-marks.js";
import { isRollingOut, isSelectedByHash } from "./surgeable.js";

const REMEDIES: Partial<Record<Reason, string>> = {
  ReplacementUnschedulable: "add a node that fits the pod, or loosen its constraints",
  ReplacementRejected: "make room for one more pod in the quota, or satisfy the admission policy",
  ReplacementNotReady: "wait for it to start, or fix it; raise surgeTimeout if it starts slowly",
};

export function beginSurge(view: PodView, deployment: Deployment, note: string, context: DrainContext): PodStep {
  const { pod, workload } = view;
  const { now, urgent, policy } = context;
  const replicaSet = replicaSetOf(view);
  if (!replicaSet || isRollingOut(workload)) return { pod, route: "surge", note, waits: [rolloutWait(workload)] };

  const retry = surgeRetryOf(pod);
  const retryAt = Date.parse(retry?.after ?? "");
  // A time further off than any that we set is not ours.
  if (retry && !urgent && now < retryAt && retryAt <= now + retryDelay(policy.surgeTimeout) + SECOND) {
    const message = `${retry.message}. The pod was given back after ${formatDuration(policy.surgeTimeout)}; the next try is at ${retry.after}`;
    return {
      pod,
      route: "surge",
      note,
      waits: [{ ...surgeWait(workload, retry.reason, message), needsPerson: true }],
      wakeAt: retryAt,
    };
  }

  const newest = Math.max(...workload.pods.map(createdAt), createdAt(pod));
  const mark = {
    by: context.releasedBy,
    at: new Date(now).toISOString(),
    serving: workload.pods.filter(isServing).length,
    newest: timestamp(newest),
    peers: workload.pods
      .filter((other) => createdAt(other) === newest)
      .map(shortUid)
      .slice(0, 500),
    replicaSet: { name: replicaSet.metadata.name, uid: replicaSet.metadata.uid },
  };
  return {
    pod,
    route: "surge",
    note,
    surging: true,
    action: { kind: "release", deployment, keepHash: isSelectedByHash(view), mark },
    evidence: { deployments: [deployment] },
    waits: [surgeWait(workload, "ReplacementNotReady", "a replacement pod is being created")],
  };
}

/** `going` holds the workload's released pods that this pass already evicts. */
export function continueSurge(view: PodView, going: Set<Pod>, allowances: Allowances, context: DrainContext): PodStep {
  const { pod, workload, budgets } = view;
  const { now } = context;
  const minReady = workload.deployment?.spec.minReadySeconds;
  const elsewhere = workload.pods.filter(
    (other) => !isReleased(other) && (context.nodeStays || other.spec.nodeName !== pod.spec.nodeName),
  );
  const available = elsewhere.filter((other) => (availableAt(other, minReady) ?? Infinity) <= now);
  const goingUids = new Set([pod, ...going].map(({ metadata }) => metadata.uid));
  const staying = workload.pods.filter(
    (other) => isServing(other) && !goingUids.has(other.metadata.uid) && !elsewhere.includes(other),
  );
  const returned = replacementsOf(pod, workload).find(
    (other) => other.spec.nodeName === pod.spec.nodeName && hasComeBack({ ...view, pod: other }, context.owners),
  );
  const needed = Math.min(releaseMarkOf(pod).serving, workload.replicas ?? 1);
  const survivor = available.find((other) => !context.isLeaving(other)) ?? available[0];

  if (!survivor || available.length + staying.length < needed) {
    if (returned) return { pod, route: "blocked", waits: [returnsToNode(view, returned)] };
    return awaitReplacement(
      view,
      nextInstant(
        now,
        elsewhere.map((other) => availableAt(other, minReady)),
      ),
      context,
    );
  }
  const [budget] = budgets;
  const refusal = overlapOf(view) ?? (budget && !allowances.has(view) ? budgetWait(budget, view) : undefined);
  // The budget learns of the replacement a moment after we do, so its refusal is no cause for alarm yet.
  if (refusal)
    return { pod, route: "surge", waits: [refusal.needsPerson ? { ...refusal, needsPerson: false } : refusal] };
  allowances.take(view);
  going.add(pod);
  const releasedElsewhere = staying.filter((other) => other.spec.nodeName !== pod.spec.nodeName);
  return {
    pod,
    route: "surge",
    action: { kind: "evict", budgetVersion: budget?.pdb.metadata.resourceVersion },
    evidence: { pods: [survivor, ...releasedElsewhere] },
  };
}

export function rolloutWait({ owner, deployment }: Workload): Wait {
  const progress = deployment && conditionOf(deployment, "Progressing");
  return {
    reason: "RolloutInProgress",
    object: refTo(owner.kind, owner),
    message: `is rolling out or scaling down${progress?.status === "False" ? `, and is stuck: ${progress.message}` : ""}`,
    remedy: "let the rollout finish, or roll it back",
  };
}

/** `ripensAt` is when a Ready replacement will have been so for minReadySeconds. */
function awaitReplacement(view: PodView, ripensAt: number | undefined, context: DrainContext): PodStep {
  const { pod, workload, quotas } = view;
  const { now, urgent, policy } = context;
  const wait = explainDelay(view, ripensAt);
  const timesOutAt = Date.parse(releaseMarkOf(pod).at) + policy.surgeTimeout;
  if (now >= timesOutAt && !urgent && ripensAt === undefined && canGiveBack(view)) {
    const after = timestamp(now + retryDelay(policy.surgeTimeout));
    const retry = { after, reason: wait.reason, message: plainText(wait.message, 700) };
    return { ...giveBackStep(view, retry), waits: [{ ...wait, needsPerson: true }] };
  }
  const step: PodStep = {
    pod,
    route: "surge",
    surging: true,
    waits: [wait],
    wakeAt: nextInstant(now, [ripensAt, timesOutAt]),
  };

  // A ReplicaSet that hit a quota backs off for minutes, and does not watch the quota. We do.
  const replicaSet = workload.replicaSets.find(
    (candidate) => failureOf(candidate) ?? candidate.metadata.annotations?.[NUDGE],
  );
  const token = quotas.map(({ metadata }) => metadata.resourceVersion).join();
  return replicaSet ? { ...step, action: { kind: "nudge", replicaSet, token } } : step;
}

function explainDelay({ pod, workload }: PodView, ripensAt: number | undefined): Wait {
  const unready = replacementsOf(pod, workload)
    .filter((other) => !isReady(other))
    .sort(byName);
  const unschedulable = unready.find(whyUnschedulable);
  if (unschedulable)
    return surgeWait(workload, "ReplacementUnschedulable", `the replacement ${describeUnready(unschedulable)}`);
  if (unready[0]) return surgeWait(workload, "ReplacementNotReady", `the replacement ${describeUnready(unready[0])}`);
  const failure = [...workload.replicaSets, workload.deployment]
    .map((owner) => owner && failureOf(owner))
    .find(Boolean);
  if (failure) return surgeWait(workload, "ReplacementRejected", `cannot create a replacement: ${failure}`);
  if (ripensAt !== undefined) {
    return surgeWait(
      workload,
      "ReplacementNotReady",
      `the replacement is Ready, and Available at ${timestamp(ripensAt)} (minReadySeconds)`,
    );
  }
  const sibling = workload.pods
    .filter((other) => !isReady(other) && !isReleased(other) && !other.metadata.deletionTimestamp)
    .sort(byName)[0];
  const message = sibling
    ? `${describeUnready(sibling)}, so ${podName(pod)} is still needed`
    : "a replacement pod is being created";
  return surgeWait(workload, "ReplacementNotReady", message);
}

export function surgeWait({ owner }: Workload, reason: Reason, message: string): Wait {
  return { reason, object: refTo(owner.kind, owner), message, remedy: REMEDIES[reason] ?? "" };
}

export function failureOf(owner: Deployment): string | undefined {
  const condition = conditionOf(owner, "ReplicaFailure");
  return condition?.status === "True" ? (condition.message ?? condition.reason) : undefined;
}

function retryDelay(surgeTimeout: number): number {
  return Math.min(Math.max(surgeTimeout, 5 * SECOND), 5 * MINUTE);
}
