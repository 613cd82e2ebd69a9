// The next move of the one retirement that acts on a node.
import { LIMITS } from "../../api/limits.js";
import { CORDONED } from "../../api/marks.js";
import { count } from "../../api/text.js";
import { nextInstant, timestamp } from "../../api/time.js";
import type { Disruption, DisruptionReason } from "../../api/types.js";
import { needsPerson, type Wait } from "../../api/waits.js";
import { addsNodeFirst, isQueued } from "./admission.js";
import { type RetiringNode, isActive } from "./retiring-node.js";
import { drainSteps, ownerRecords } from "../drain/drain.js";
import { endingOf, type MachineStep, replacementWait } from "../ending/ending.js";
import { expiredDeadline, closedGates, nodeOptOut, observing } from "./gates.js";
import type { DrainContext, NodePods, PodStep } from "../drain/model.js";
import type { WantedMarks } from "./node-marks.js";
import { isInvoluntary } from "../triggers/occurrence.js";
import { isLive, podName, refTo, whyItStays } from "../drain/pods.js";
import { isReleased } from "../surge/release-marks.js";
import { drainContext, type NodeSnapshot, urgencyOf } from "./snapshot.js";
import { type Facts, factsOf, type Progress } from "../status/status.js";

export interface Advance {
  facts: Facts;
  progress: Omit<Progress, "blockedAfter">;
  marks: WantedMarks;
  steps?: PodStep[];
  machine?: MachineStep;
  /** It waits for another node to appear or change. */
  watchesNodes?: boolean;
  wakeAt?: number;
}

export function advance(retiring: RetiringNode, snapshot: NodeSnapshot): Advance {
  const { primary, node, policyName } = retiring;
  const urgentAt = urgencyOf(retiring, snapshot.pods?.pods);
  const facts: Facts = {
    ...factsOf(primary),
    target: { uid: node.metadata.uid, providerID: node.spec.providerID },
    policyName,
    cause: [primary, ...retiring.followers].find(isInvoluntary)?.spec.reason,
    urgentAt: urgentAt === undefined ? undefined : timestamp(Math.max(0, urgentAt)),
  };
  const next = isActive(primary) ? proceed(retiring, snapshot, facts) : awaitTurn(retiring, snapshot, facts);
  return { ...next, wakeAt: nextInstant(snapshot.now, [next.wakeAt, urgentAt, retiring.deadline]) };
}

/** A step's waits, each naming the step's pod. */
export function waitsOf(steps: PodStep[]): Wait[] {
  return steps.flatMap(({ pod, waits = [] }) => waits.map((wait) => ({ ...wait, pods: [podName(pod)] })));
}

export function remainingOf(steps: PodStep[]): PodStep[] {
  return steps.filter(({ route }) => route !== "stay" && route !== "gone");
}

function awaitTurn(retiring: RetiringNode, snapshot: NodeSnapshot, facts: Facts): Advance {
  const { turn, observe, pods, now, memory } = snapshot;
  if (observe) {
    const steps = pods
      ? drainSteps(pods, { ...drainContext(snapshot, retiring.node, retiring), deadline: undefined }, true)
      : [];
    const foreseen = waitsOf(steps.filter(({ route }) => route === "blocked"));
    const waits = [observing(retiring), ...(turn ?? []), ...foreseen];
    const podsRemaining = remainingOf(steps).length;
    return {
      facts: { ...facts, podsRemaining },
      progress: { phase: "Pending", frozen: true, waits, activity: "" },
      marks: {},
    };
  }
  const progress = {
    phase: "Pending" as const,
    waits: [...(turn ?? []), ...(memory.trouble ? [memory.trouble] : [])],
    activity: "Cordoning the node",
  };
  // Admission judged urgency by the stored instant, which an edited deadline makes wrong until it is stored again.
  const current = facts.urgentAt === retiring.primary.status?.urgentAt;
  if (turn?.length !== 0 || !current) return { facts, progress, marks: { queued: isQueued(turn ?? []) } };
  return { facts: { ...facts, startedAt: timestamp(now) }, progress, marks: cordon(retiring) };
}

function cordon({ primary }: RetiringNode): WantedMarks {
  return {
    retirement: primary.metadata.name,
    cordonIsOurs: primary.status?.cordoned,
    excluded: primary.status?.leftLoadBalancersAt !== undefined,
  };
}

function proceed(retiring: RetiringNode, snapshot: NodeSnapshot, known: Facts): Advance {
  const { primary, node } = retiring;
  const { now, pods, memory, observe } = snapshot;
  const before = primary.status?.phase as Progress["phase"] | undefined;
  const facts = {
    ...known,
    cordoned: known.cordoned ?? (node.metadata.annotations?.[CORDONED] === undefined ? undefined : true),
  };
  const trouble = [...(memory.trouble ? [memory.trouble] : []), ...(snapshot.machine?.troubles ?? [])];
  if (!pods || (!node.spec.unschedulable && before === "Pending")) {
    const phase = before === "Blocked" || !before ? "Draining" : before;
    return { facts, progress: { phase, waits: trouble, activity: "Cordoning the node" }, marks: cordon(retiring) };
  }

  const base = drainContext(snapshot, node, retiring);
  const context = { ...base, owners: ownerRecords(pods, base) };
  const holds = [...closedGates(retiring, context.urgent, now), ...(observe ? [observing(retiring)] : [])];
  const drain =
    holds.length > 0 ? held(retiring, snapshot, pods, context, holds) : work(retiring, snapshot, pods, context);
  const { steps = [] } = drain;
  const remaining = remainingOf(steps).length;
  const expired = expiredDeadline(retiring);
  const overridesNode = holds.length === 0 && !retiring.involuntary && nodeOptOut(retiring, now) !== undefined;
  return {
    ...drain,
    facts: {
      ...facts,
      ...drain.facts,
      podsRemaining: remaining,
      nodeForcedAt: facts.nodeForcedAt ?? (overridesNode ? timestamp(now) : undefined),
      owners: context.owners.length > 0 ? context.owners : undefined,
      disruptions: disruptionsOf(retiring, snapshot, holds.length > 0 ? [] : steps, pods),
    },
    progress: {
      ...drain.progress,
      waits: [...trouble, ...(expired ? [expired] : []), ...drain.progress.waits],
      activity: remaining > 0 ? `Moving ${count(remaining, "pod")}` : "The node is drained, and is being removed",
    },
    wakeAt: nextInstant(now, [drain.wakeAt, ...steps.map(({ wakeAt }) => wakeAt)]),
  };
}

/** Paused, or without its policy: the cordon stays, and nothing moves or is forced. */
function held(
  retiring: RetiringNode,
  snapshot: NodeSnapshot,
  pods: NodePods,
  context: DrainContext,
  holds: Wait[],
): Advance {
  const steps = drainSteps(pods, { ...context, deadline: undefined, urgent: false }).map((step) => {
    if (step.tidies) return step;
    return { ...step, action: undefined, waits: step.action?.kind === "release" ? [] : step.waits };
  });
  const before = retiring.primary.status?.phase as Progress["phase"];
  const frozen = !holds.some(needsPerson);
  const phase = before === "Pending" || (before === "Blocked" && !frozen) ? "Draining" : before;
  const drained = remainingOf(steps).length === 0 && snapshot.pods?.attachments.length === 0;
  const waits = [...holds, ...(retiring.policyMissing ? [] : waitsOf(steps))];
  const progress = { phase, frozen, waits, activity: "", surged: !steps.some(({ pod }) => isReleased(pod)), drained };
  return { facts: {}, progress, marks: cordon(retiring), steps };
}

function work(retiring: RetiringNode, snapshot: NodeSnapshot, pods: NodePods, context: DrainContext): Advance {
  const { primary, policy } = retiring;
  const { now, machine } = snapshot;
  if (machine?.ended && policy.termination !== "External") {
    const steps = pods.pods.map(
      (pod): PodStep => (whyItStays(pod) ? { pod, route: "stay" } : { pod, route: "gone", disruption: "NotDrained" }),
    );
    const waits = snapshot.memory.machine?.wait?.reason === "Forbidden" ? [snapshot.memory.machine.wait] : [];
    const drained = steps.every(({ route }) => route === "stay");
    return {
      facts: {},
      progress: { phase: "Draining", waits, activity: "", drained },
      marks: cordon(retiring),
      steps,
      machine: "deleteNode",
    };
  }

  const { replacedAt, terminationRequestedAt } = primary.status ?? {};
  const due =
    addsNodeFirst(retiring, machine) && !replacedAt && !terminationRequestedAt && now < (retiring.deadline ?? Infinity);
  const noReplacement = due ? replacementWait(retiring, snapshot) : undefined;
  if (noReplacement) return awaitReplacementNode(retiring, pods, context, noReplacement);

  const steps = drainSteps(pods, context);
  const facts: Facts = due ? { replacedAt: timestamp(now) } : {};
  const surging = steps.some((step) => step.surging);
  const progress = {
    phase: surging ? ("Surging" as const) : ("Draining" as const),
    waits: waitsOf(steps),
    activity: "",
    surged: !surging,
  };
  if (remainingOf(steps).length > 0)
    return { facts, progress: { ...progress, drained: false }, marks: cordon(retiring), steps };

  const { waits, drained, leftLoadBalancersAt, step, wakeAt } = endingOf(retiring, snapshot, context);
  const marks = { ...cordon(retiring), excluded: true };
  return {
    facts: { ...facts, leftLoadBalancersAt },
    progress: { ...progress, waits, drained },
    marks,
    steps,
    machine: step,
    wakeAt,
  };
}

/** Until the new node is there, pods stay. If it is put off, or time is short, those that can be surged go ahead. */
function awaitReplacementNode(retiring: RetiringNode, pods: NodePods, context: DrainContext, wait: Wait): Advance {
  const planned = drainSteps(pods, { ...context, surgeOnly: true });
  const optedOut = planned.some(({ waits }) => waits?.some(({ reason }) => reason === "DoNotDisrupt"));
  const putOff = optedOut && !context.urgent && !retiring.primary.status?.machine;
  const steps = planned.map((step) => {
    const surges = step.route === "surge" && (putOff || context.urgent || isReleased(step.pod));
    if (surges || step.tidies || (step.disruption === "Deadline" && step.route === "delete")) return step;
    return { ...step, action: undefined, surging: false, waits: step.waits?.filter(needsPerson) };
  });
  const deferred: Wait = {
    reason: "ReplacementNodeNotReady",
    object: refTo("Node", retiring.node.metadata),
    message: "gets no replacement while a pod is opted out, because the new node would sit idle",
    remedy: "lift the opt-out, or set a deadline",
  };
  const progress = {
    phase: "Surging" as const,
    waits: [putOff ? deferred : wait, ...waitsOf(steps)],
    activity: "",
    surged: false,
    drained: false,
  };
  return {
    facts: {},
    progress,
    marks: cordon(retiring),
    steps,
    machine: putOff ? undefined : "replace",
    watchesNodes: true,
  };
}

/** A disruption is written before each try of its act, and taken back if the pod turns out to be still there. */
function disruptionsOf(
  { primary }: RetiringNode,
  { now, memory }: NodeSnapshot,
  steps: PodStep[],
  { pods }: NodePods,
): Disruption[] {
  const imminent = steps.flatMap(({ pod, action, route, disruption }): Disruption[] => {
    const acts = action?.kind === "delete" || (action?.kind === "evict" && !action.probe);
    return disruption && (route === "gone" || acts) ? [disruptionOf(pod, disruption, now)] : [];
  });
  const idOf = ({ uid, pod }: Disruption): string => uid ?? pod;
  const uids = pods.filter(isLive).map(({ metadata }) => metadata.uid);
  const intact = new Set(uids.filter((uid) => !memory.attempts.get(uid)?.unanswered));
  const announced = new Set(imminent.map((entry) => `${idOf(entry)} ${entry.reason}`));
  const recorded = (primary.status?.disruptions ?? []).filter(
    (entry) => !intact.has(idOf(entry)) || announced.has(`${idOf(entry)} ${entry.reason}`),
  );
  const all = new Map<string, Disruption>();
  for (const entry of [...recorded, ...memory.happened, ...imminent]) {
    // Having been forced says more than having had downtime.
    const earlier = all.get(idOf(entry));
    if (!earlier || (earlier.reason === "Downtime" && entry.reason !== "Downtime")) all.set(idOf(entry), entry);
  }
  return [...all.values()].slice(0, LIMITS.disruptions);
}

export function disruptionOf(pod: PodStep["pod"], reason: DisruptionReason, now: number): Disruption {
  return { pod: podName(pod), uid: pod.metadata.uid, reason, time: timestamp(now) };
}
