// What the eviction guard answers when someone else evicts a pod.
import type { Node, Pod } from "../../api/k8s.js";
import { RETIREMENT } from "../../api/marks.js";
import { isBeingRemoved, isReady, keyOf } from "../../api/objects.js";
import { formatDuration, SECOND, timestamp } from "../../api/time.js";
import { Allowances, overlapOf } from "../drain/budgets.js";
import { isActive } from "../retirement/retiring-node.js";
import { deferralOn, type EvictionDeferral, type Ledger, leavingPods, withDeferral, withPass } from "./deferrals.js";
import { classify } from "../drain/classify.js";
import type { DrainContext, PodStep, PodView } from "../drain/model.js";
import { isLive, optOutOf, podName, whyItStays } from "../drain/pods.js";
import { governingPolicy, type Policy } from "../policy/policy.js";
import { isReleased, replicaSetOwner } from "../surge/release-marks.js";
import { drainContext, type NodeSnapshot } from "../retirement/snapshot.js";
import { isSettling, whyNotSurgeable } from "../surge/surgeable.js";
import { servingPods, WorkloadPass } from "../drain/workload.js";

export interface EvictionCase {
  now: number;
  /** The pod's node, whose policy has the guard. */
  node: Node;
  view: PodView;
  fleet: NodeSnapshot["fleet"];
  nodeOf(name: string): Node | undefined;
}

export interface Judgement {
  /** Undefined lets the eviction through. */
  refusal?: string;
  /** The judgement holds only once this is stored. It is the ledger that was given, when nothing changes. */
  ledger: Ledger;
  /** An Event for the pod. */
  notice?: { type: "Normal" | "Warning"; reason: string; message: string };
}

/** Why the pod should stay for now. */
interface Objection {
  purpose: EvictionDeferral["purpose"];
  /** Follows the pod's name. */
  text: string;
}

/** Long enough for a new leader to take over and give a released pod back. */
const GIVE_BACK_MS = 30 * SECOND;

export function guardingPolicy(node: Node, policies: readonly Policy[]): Policy | undefined {
  const policy = governingPolicy(node, policies);
  return policy?.spec.evictionGuard ? policy : undefined;
}

/** False when the pod alone shows that its eviction goes through, so that nothing more need be read. */
export function mayObject(pod: Pod, node: Node, now: number): boolean {
  if (!isLive(pod) || whyItStays(pod)) return false;
  return (isReady(pod) && replicaSetOwner(pod) !== undefined) || (isBeingRemoved(node) && Boolean(optOutOf(pod, now)));
}

export function judgeEviction(eviction: EvictionCase, ledger: Ledger): Judgement {
  const { now, node, view } = eviction;
  const { pod } = view;
  if (!mayObject(pod, node, now)) return { ledger };
  const context = contextOf(eviction, ledger);
  const objection = objectionTo(view, context);
  if (!objection) {
    const othersMayLeanOnIt = isReady(pod) && !whyNotSurgeable(view);
    return { ledger: othersMayLeanOnIt ? withPass(ledger, pod.metadata.uid, now) : ledger };
  }

  const claim = deferralOn(ledger, pod.metadata.uid, now);
  // A lifted hold earns a whole surge. The other way round the claim runs on, so that nobody can renew one for ever.
  if (!claim || (claim.purpose === "OptedOut" && objection.purpose === "Surge")) {
    return newClaim(pod, objection, ledger, context);
  }
  if (now < claim.expiresAt) return { ledger, refusal: refusalText(pod, objection, claim.expiresAt) };
  return afterClaim(pod, claim, ledger, now);
}

/** The setting of a retirement of this node, in which pods on any node that is being removed are leaving too. */
function contextOf(eviction: EvictionCase, ledger: Ledger): DrainContext {
  const { now, node, view, fleet } = eviction;
  const claimed = leavingPods(ledger, now);
  const retiring = new Set(fleet.retirements.filter(isActive).map(({ spec }) => spec.nodeName));
  const going: string[] = [];
  for (const { metadata, spec } of view.workload.pods) {
    const host = eviction.nodeOf(spec.nodeName ?? "");
    if (!host || isBeingRemoved(host)) going.push(spec.nodeName ?? "");
    // To the guard, it is lastcall's own evictions that come in no order.
    if (retiring.has(spec.nodeName ?? "")) claimed.add(metadata.uid);
  }
  claimed.add(view.pod.metadata.uid);
  return drainContext({ now, fleet, isDeferred: (uid) => claimed.has(uid) }, node, undefined, going);
}

function objectionTo(view: PodView, context: DrainContext): Objection | undefined {
  const { pod, workload } = view;
  const intent = classify(view, context);
  const optOut = intent.kind === "wait" && intent.wait.reason === "DoNotDisrupt" ? intent.wait : undefined;
  if (optOut && !context.nodeStays) {
    return { purpose: "OptedOut", text: `stays: it ${optOut.message}. Retry once that is lifted (${optOut.remedy})` };
  }
  if (intent.kind === "stay" || intent.kind === "delete") return undefined;
  // Any other hold only says when a retirement would move the pod, and the evictor has settled that.
  const move = intent.kind === "move" ? intent : { kind: "move" as const, surge: context.policy.surge };
  const unwanted = workload.replicas === 0 || workload.deployment?.metadata.deletionTimestamp !== undefined;
  if (move.surge === "Never" || unwanted || !isReady(pod) || whyNotSurgeable(view)) return undefined;
  // The API server refuses this eviction itself, and would refuse ours too.
  if (overlapOf(view)) return undefined;

  const step = new WorkloadPass(workload, new Allowances(), context).decide({ view, move });
  const isLast = servingPods(workload).every((other) => context.isLeaving(other));
  // A budget's refusal is not to be counted on: it may change its mind before the eviction reaches it.
  const exposed = isLast && step.route === "blocked" && step.action === undefined;
  if (step.route !== "surge" && !exposed && !isSettling(workload)) return undefined;
  return { purpose: "Surge", text: surgeText(view, step, context.node) };
}

function surgeText(
  { pod, workload }: PodView,
  { note, waits: [wait] = [], action, route }: PodStep,
  node: Node,
): string {
  const retirement = node.metadata.annotations?.[RETIREMENT];
  const mover = retirement ? `the NodeRetirement ${retirement}` : "lastcall";
  const why = route === "surge" && note ? ` (${note})` : "";
  const obstacle =
    wait && action?.kind !== "release" ? `${wait.object.kind} ${keyOf(wait.object)}: ${wait.message}` : "";
  const doing = isReleased(pod) ? "is waiting for its replacement" : "starts a replacement first";
  return [
    `is still needed by ${workload.owner.kind} ${workload.owner.name}${why}, so ${mover} ${doing}, and then evicts it`,
    obstacle,
    "Retry in a few seconds",
  ]
    .filter(Boolean)
    .join(". ");
}

function newClaim(pod: Pod, objection: Objection, ledger: Ledger, { now, node, policy }: DrainContext): Judgement {
  const { namespace = "", name, uid } = pod.metadata;
  const { purpose } = objection;
  const expiresAt = now + policy.surgeTimeout;
  const refusal = refusalText(pod, objection, expiresAt);
  const claim = { namespace, podName: name, podUid: uid, nodeName: node.metadata.name, purpose, expiresAt };
  const type = purpose === "OptedOut" ? "Warning" : "Normal";
  return {
    refusal,
    ledger: withDeferral(ledger, claim),
    notice: { type, reason: "EvictionDeferred", message: refusal },
  };
}

function afterClaim(pod: Pod, { podUid, expiresAt }: EvictionDeferral, ledger: Ledger, now: number): Judgement {
  // Evicted while released, it would leave its ReplicaSet in a back-off, and so be replaced late.
  if (isReleased(pod) && now < expiresAt + GIVE_BACK_MS) {
    const text = "got no replacement in time, and is being given back to its ReplicaSet. Retry in a second";
    return { ledger, refusal: refusalText(pod, { purpose: "Surge", text }, expiresAt + GIVE_BACK_MS) };
  }
  const message = `The guard's claim ended ${formatDuration(now - expiresAt)} ago, so an eviction was let through`;
  const isRetry = now < (ledger.passes[podUid] ?? 0);
  return {
    ledger: withPass(ledger, podUid, now),
    notice: isRetry ? undefined : { type: "Warning", reason: "EvictionLetThrough", message },
  };
}

function refusalText(pod: Pod, { text }: Objection, until: number): string {
  return `${podName(pod)} ${text}; from ${timestamp(until + SECOND - 1)} the eviction is let through`;
}
