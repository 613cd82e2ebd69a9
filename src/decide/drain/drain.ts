// One bounded pass over a node's pods: what happens to each of them now.
import type { Pod } from "../../api/k8s.js";
import { LIMITS } from "../../api/limits.js";
import { SURGE_RETRY } from "../../api/marks.js";
import { byName, groupBy, isReady } from "../../api/objects.js";
import { listSome } from "../../api/text.js";
import { nextInstant } from "../../api/time.js";
import type { OwnerRecord } from "../../api/types.js";
import { needsPerson, type Wait } from "../../api/waits.js";
import { withBackoff } from "./attempts.js";
import { Allowances } from "./budgets.js";
import { classify, type Intent, orderOf, ruleFor } from "./classify.js";
import { deleteStep, terminatingStep, underDeadline } from "./deadline.js";
import { repairOf, abandonedSurgeStep } from "../surge/give-back.js";
import type { DrainContext, NodePods, PodStep, PodView } from "./model.js";
import type { EvictionDeferral } from "../guard/deferrals.js";
import { ignoresCordon, isLive, isTerminating, optOutOf, podName, refTo, shortUid, whyItStays } from "./pods.js";
import { isMarked, isReleased } from "../surge/release-marks.js";
import { placementConflict, whyNotSurgeable } from "../surge/surgeable.js";
import { type Mover, servingPods, WorkloadPass } from "./workload.js";

/** A step for every pod on the node, in name order. `ignoreOrder` shows each pod's route as if its turn had come. */
export function drainSteps({ pods, views }: NodePods, context: DrainContext, ignoreOrder = false): PodStep[] {
  const steps: PodStep[] = [];
  const pending = new Map<PodView, Intent>();
  /** The pods that hold back those of a higher order. */
  const present: PodView[] = [];
  for (const pod of pods) {
    const view = views.get(pod.metadata.uid);
    if (view && !isTerminating(pod)) {
      const intent = classify(view, context);
      pending.set(view, intent);
      if (intent.kind !== "stay") present.push(view);
    } else if (view && !whyItStays(pod) && ruleFor(view, context.policy)?.action !== "Skip") {
      const step = terminatingStep(pod, context);
      steps.push(step);
      if (step.route === "complete") present.push(view);
    } else steps.push({ pod, route: "stay", note: whyItStays(pod) });
  }

  const firstOrder = Math.min(...present.map((view) => orderOf(view, context.policy)));
  const ahead = present.filter((view) => orderOf(view, context.policy) === firstOrder).map(({ pod }) => pod);
  const movers: Mover[] = [];
  const overridden = new Set<Pod>();
  const decided = new Map<PodView, PodStep>();
  for (const [view, classified] of pending) {
    const heldBack = !ignoreOrder && orderOf(view, context.policy) > firstOrder && !isReleased(view.pod);
    const waitsItsTurn = heldBack && (classified.kind === "move" || classified.kind === "delete");
    const intent: Intent = waitsItsTurn ? { kind: "wait", wait: orderWait(ahead, context) } : classified;
    const repair = repairOf(view);
    if (repair) decided.set(view, repair);
    else if (intent.kind === "move") movers.push({ view, move: intent });
    else if (intent.kind === "wait" && surgesForDeadline(view, classified, context)) {
      movers.push({ view, move: { kind: "move", surge: "Always" } });
      if (!waitsItsTurn) overridden.add(view.pod);
    } else decided.set(view, settle(view, intent, context));
  }
  for (const [view, step] of move(movers, context)) {
    decided.set(view, overridden.has(view.pod) ? { ...step, disruption: "Deadline" } : step);
  }
  for (const [view, step] of decided) steps.push(withBackoff(underDeadline(step, view, context), view, context));
  return steps.sort((a, b) => byName(a.pod, b.pod));
}

/** On a node that no retirement drains: surges what the guard has claimed, and takes our marks off all else. */
export function idleSteps({ views }: NodePods, claims: readonly EvictionDeferral[], context: DrainContext): PodStep[] {
  const movers: Mover[] = [];
  const decided = new Map<PodView, PodStep>();
  for (const view of views.values()) {
    const { pod } = view;
    if (isTerminating(pod)) continue;
    const claimed = claims.some(({ podUid, expiresAt }) => podUid === pod.metadata.uid && context.now < expiresAt);
    const held = !context.nodeStays && optOutOf(pod, context.now) !== undefined;
    const movable = claimed && !held && isLive(pod) && !whyNotSurgeable(view);
    if (movable && !repairOf(view)) movers.push({ view, move: { kind: "move", surge: "Always" } });
    else if (isMarked(pod)) decided.set(view, abandonedSurgeStep(view, context.now));
    else if (pod.metadata.annotations?.[SURGE_RETRY] !== undefined) {
      decided.set(view, { pod, route: "stay", action: { kind: "giveBack", surplus: [] }, tidies: true });
    }
  }
  // A claim's own end gives the pod back, so the surge needs no time-out of its own.
  const patient = { ...context, policy: { ...context.policy, surgeTimeout: Infinity } };
  const wakeAt = nextInstant(
    context.now,
    claims.map(({ expiresAt }) => expiresAt),
  );
  return [...decided, ...move(movers, patient)].map(([view, step]) => {
    return withBackoff({ ...step, wakeAt: nextInstant(context.now, [step.wakeAt, wakeAt]) }, view, context);
  });
}

/** The stored records, plus one for each owner whose pods could come back, or must go one at a time. */
export function ownerRecords(
  { views }: NodePods,
  context: Pick<DrainContext, "owners" | "policy" | "nodes">,
): OwnerRecord[] {
  const records = [...context.owners];
  const live = [...views.values()].filter(({ pod, workload }) => isLive(pod) && workload.owner.kind !== "Pod");
  for (const [uid, group] of groupBy(live, ({ workload }) => workload.owner.uid)) {
    const [first] = group;
    if (!first || records.length >= LIMITS.owners || records.some((record) => record.uid === uid)) continue;
    const ready = servingPods(first.workload).length;
    const goesPlainly = (view: PodView): boolean =>
      Boolean(whyNotSurgeable(view) ?? placementConflict(view, context.nodes)) ||
      context.policy.surge === "Never" ||
      ruleFor(view, context.policy)?.action === "Evict";
    if (!group.some((view) => ignoresCordon(view.pod) || (ready > 1 && goesPlainly(view)))) continue;
    records.push({
      uid,
      ready,
      pods: group
        .map(({ pod }) => shortUid(pod))
        .sort()
        .slice(0, 512),
    });
  }
  return records;
}

function move(movers: Mover[], context: DrainContext): Map<PodView, PodStep> {
  const allowances = new Allowances();
  const steps = new Map<PodView, PodStep>();
  // Released pods first, for the budget's sake; then those that are not Ready, which cost nothing.
  const rank = ({ view: { pod } }: Mover): number => (isReleased(pod) ? 0 : 1 + Number(isReady(pod)));
  const sorted = movers.toSorted((a, b) => rank(a) - rank(b) || byName(a.view.pod, b.view.pod));
  for (const group of groupBy(sorted, ({ view }) => view.workload.owner.uid).values()) {
    let pass: WorkloadPass | undefined;
    for (const mover of group) {
      pass ??= new WorkloadPass(mover.view.workload, allowances, context);
      steps.set(mover.view, pass.decide(mover));
    }
  }
  return steps;
}

/** For a pod that is held, by its own intent or by its order. */
function surgesForDeadline(view: PodView, own: Intent, { urgent, policy, nodes }: DrainContext): boolean {
  const willing =
    own.kind === "wait"
      ? own.wait.reason !== "ReturnsToNode" && policy.surge !== "Never"
      : own.kind === "move" && own.surge !== "Never";
  if (!urgent || !willing || whyNotSurgeable(view) || !isReady(view.pod)) return false;
  // With siblings and no place for a replacement it would be evicted plainly, and that can wait for the last moment.
  return isReleased(view.pod) || servingPods(view.workload).length < 2 || !placementConflict(view, nodes);
}

function settle(view: PodView, intent: Exclude<Intent, { kind: "move" }>, { now }: DrainContext): PodStep {
  const { pod } = view;
  if (intent.kind === "delete") return deleteStep(view, intent.note, "DeleteRule");
  // It was opted out, or a rule was added, in the middle of its surge.
  const undo = isReleased(pod) ? abandonedSurgeStep(view, now) : undefined;
  const tidy = undo?.tidies ? { action: undo.action, evidence: undo.evidence } : {};
  if (intent.kind === "stay") return { pod, route: "stay", note: intent.note, ...tidy };
  const route = needsPerson(intent.wait) ? "blocked" : "complete";
  return { pod, route, waits: [intent.wait], wakeAt: intent.until, ...tidy };
}

function orderWait(ahead: Pod[], { node }: DrainContext): Wait {
  return {
    reason: "WaitingForOrder",
    object: refTo("Node", node.metadata),
    message: `has pods of a lower order, which leave first: ${listSome(ahead.map(podName).sort())}`,
    remedy: "wait for those pods, or lift what holds them",
  };
}
