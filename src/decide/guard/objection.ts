// Whether the guard has a reason to keep a pod for now, and what it tells the evictor.
import type { Deployment, Node, Pod, PodDisruptionBudget } from "../../api/k8s.js";
import { RETIREMENT } from "../../api/marks.js";
import { isReady, keyOf } from "../../api/objects.js";
import type { Wait } from "../../api/waits.js";
import { overlapOf } from "../drain/budgets.js";
import { classify } from "../drain/classify.js";
import type { DrainContext, PodStep, PodView } from "../drain/model.js";
import { servingPods } from "../drain/workload.js";
import { isReleased } from "../surge/release-marks.js";
import { isSettling, whyNotSurgeable } from "../surge/surgeable.js";
import type { EvictionDeferral } from "./deferrals.js";

export interface Objection {
  purpose: EvictionDeferral["purpose"];
  /** Follows the pod's name. */
  text: string;
}

/** Letting the eviction through is right only while these objects are as they were read. */
export interface Grounds {
  pods?: Pod[];
  deployments?: Deployment[];
  budgets?: PodDisruptionBudget[];
}

/** `step` is what the controller would do with the pod. */
export function objectionTo(view: PodView, step: PodStep, context: DrainContext): Objection | undefined {
  const { pod, workload } = view;
  const intent = classify(view, context);
  if (intent.kind === "stay" || intent.kind === "delete") return undefined;
  const optOut = intent.kind === "wait" && intent.wait.reason === "DoNotDisrupt" ? intent.wait : undefined;
  if (optOut && !context.nodeStays) return optedOut(optOut);

  const unwanted = workload.replicas === 0 || workload.deployment?.metadata.deletionTimestamp !== undefined;
  // With two budgets the API server refuses this eviction itself, and would refuse ours too.
  if (unwanted || !isReady(pod) || overlapOf(view)) return undefined;
  const surge = intent.kind === "move" ? intent.surge : context.policy.surge;
  const surgeable = surge !== "Never" && !whyNotSurgeable(view);
  const isLast = survivorOf(view, context) === undefined;
  // A budget's refusal is not to be counted on: the budget may allow the eviction by the time that it gets there.
  const isNeeded = step.route === "surge" || (isLast && !step.action) || isSettling(workload);
  if (!surgeable || !isNeeded) return undefined;
  // lastcall never evicts an opted-out pod, so on a node that stays it can only keep the pod, and not move it.
  return optOut ? optedOut(optOut) : { purpose: "Surge", text: surgeText(view, step, context.node) };
}

export function groundsOf(view: PodView, context: DrainContext): Grounds {
  const { pod, workload, budgets } = view;
  const deployments = workload.deployment ? [workload.deployment] : [];
  if (whyNotSurgeable(view)) return { deployments };
  const survivor = survivorOf(view, context);
  if (survivor) return { deployments, pods: [survivor] };
  const others = servingPods(workload).filter(({ metadata }) => metadata.uid !== pod.metadata.uid);
  return { deployments, pods: others.slice(-2), budgets: budgets.map(({ pdb }) => pdb) };
}

function survivorOf({ workload }: PodView, context: DrainContext): Pod | undefined {
  return servingPods(workload).find((other) => !context.isLeaving(other));
}

function optedOut({ message, remedy }: Wait): Objection {
  return { purpose: "OptedOut", text: `stays: it ${message}. Retry once that is lifted (${remedy})` };
}

function surgeText({ pod, workload: { owner } }: PodView, step: PodStep, node: Node): string {
  const { note, waits: [wait] = [], route, surging } = step;
  const needed = `is still needed by ${owner.kind} ${owner.name}${route === "surge" && note ? ` (${note})` : ""}`;
  const mover = moverOn(node);
  if (isReleased(pod))
    return sentences(`${needed}, so ${mover} is waiting for its replacement, and then evicts it`, wait);
  if (surging || !wait) return sentences(`${needed}, so ${mover} starts a replacement first, and then evicts it`);
  return `${needed}, and ${mover} cannot start a replacement now. ${obstacleText(wait)}. To move it with no outage, ${wait.remedy}`;
}

function moverOn(node: Node): string {
  const retirement = node.metadata.annotations?.[RETIREMENT];
  return retirement ? `the NodeRetirement ${retirement}` : "lastcall";
}

function sentences(first: string, wait?: Wait): string {
  return [first, ...(wait ? [obstacleText(wait)] : []), "Retry in a few seconds"].join(". ");
}

function obstacleText({ object, message }: Wait): string {
  return `${object.kind} ${keyOf(object)}: ${message}`;
}
