// The next move of the one retirement that acts on a node.
import { LIMITS } from "../../api/limits.js";
import { CORDONED } from "../../api/marks.js";
import { count } from "../../api/text.js";
import { nextInstant, timestamp } from "../../api/time.js";
import type { Disruption, DisruptionReason } from "../../api/types.js";
import { needsPerson, type Wait } from "../../api/waits.js";
import { addsNodeFirst, isQueued } from "./admission.js";
import { type Case, holdsSlot } from "./retiring-node.js";
import { drainSteps, ownerRecords } from "../drain/drain.js";
import { endingOf, type MachineStep, replacementWait } from "../ending/ending.js";
import { expiredDeadline, holdsOn, nodeOptOut, observing } from "./gates.js";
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

export function advance(subject: Case, snapshot: NodeSnapshot): Advance {
  const { actor, node, policyName } = subject;
  const urgentAt = urgencyOf(subject, snapshot.pods?.pods);
  const facts: Facts = {
    ...factsOf(actor),
    target: { uid: node.metadata.uid, providerID: node.spec.providerID },
    policyName,
    cause: [actor, ...subject.mirrors].find(isInvoluntary)?.spec.reason,
    urgentAt: urgentAt === undefined ? undefined : timestamp(Math.max(0, urgentAt)),
  };
  const next = holdsSlot(actor) ? proceed(subject, snapshot, facts) : awaitTurn(subject, snapshot, facts);
  return { ...next, wakeAt: nextInstant(snapshot.now, [next.wakeAt, urgentAt, subject.deadline]) };
}

/** A step's waits, each naming the step's pod. */
export function waitsOf(steps: PodStep[]): Wait[] {
  return steps.flatMap(({ pod, waits = [] }) => waits.map((wait) => ({ ...wait, pods: [podName(pod)] })));
}

export function remainingOf(steps: PodStep[]): PodStep[] {
  return steps.filter(({ route }) => route !== "stay" && route !== "gone");
}

function awaitTurn(subject: Case, snapshot: NodeSnapshot, facts: Facts): Advance {
  const { turn, observe, pods, now, memory } = snapshot;
  if (observe) {
    const steps = pods
      ? drainSteps(pods, { ...drainContext(snapshot, subject.node, subject), deadline: undefined }, true)
      : [];
    const foreseen = waitsOf(steps.filter(({ route }) => route === "blocked"));
    const waits = [observing(subject), ...(turn ?? []), ...foreseen];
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
  const current = facts.urgentAt === subject.actor.status?.urgentAt;
  if (turn?.length !== 0 || !current) return { facts, progress, marks: { queued: isQueued(turn ?? []) } };
  return { facts: { ...facts, startedAt: timestamp(now) }, progress, marks: cordon(subject) };
}

function cordon({ actor }: Case): WantedMarks {
  return {
    retirement: actor.metadata.name,
    cordonIsOurs: actor.status?.cordoned,
    excluded: actor.status?.leftLoadBalancersAt !== undefined,
  };
}

function proceed(subject: Case, snapshot: NodeSnapshot, known: Facts): Advance {
  const { actor, node } = subject;
  const { now, pods, memory, observe } = snapshot;
  const before = actor.status?.phase as Progress["phase"] | undefined;
  const facts = {
    ...known,
    cordoned: known.cordoned ?? (node.metadata.annotations?.[CORDONED] === undefined ? undefined : true),
  };
  const trouble = [...(memory.trouble ? [memory.trouble] : []), ...(snapshot.machine?.troubles ?? [])];
  if (!pods || (!node.spec.unschedulable && before === "Pending")) {
    const phase = before === "Blocked" || !before ? "Draining" : before;
    return { facts, progress: { phase, waits: trouble, activity: "Cordoning the node" }, marks: cordon(subject) };
  }

  const base = drainContext(snapshot, node, subject);
  const context = { ...base, owners: ownerRecords(pods, base) };
  const holds = [...holdsOn(subject, context.urgent, now), ...(observe ? [observing(subject)] : [])];
  const drain =
    holds.length > 0 ? held(subject, snapshot, pods, context, holds) : work(subject, snapshot, pods, context);
  const { steps = [] } = drain;
  const remaining = remainingOf(steps).length;
  const expired = expiredDeadline(subject);
  const overridesNode = holds.length === 0 && !subject.involuntary && nodeOptOut(subject, now) !== undefined;
  return {
    ...drain,
    facts: {
      ...facts,
      ...drain.facts,
      podsRemaining: remaining,
      nodeForcedAt: facts.nodeForcedAt ?? (overridesNode ? timestamp(now) : undefined),
      owners: context.owners.length > 0 ? context.owners : undefined,
      disruptions: disruptionsOf(subject, snapshot, holds.length > 0 ? [] : steps, pods),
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
function held(subject: Case, snapshot: NodeSnapshot, pods: NodePods, context: DrainContext, holds: Wait[]): Advance {
  const steps = drainSteps(pods, { ...context, deadline: undefined, urgent: false }).map((step) => {
    if (step.tidies) return step;
    return { ...step, action: undefined, waits: step.action?.kind === "release" ? [] : step.waits };
  });
  const before = subject.actor.status?.phase as Progress["phase"];
  const frozen = !holds.some(needsPerson);
  const phase = before === "Pending" || (before === "Blocked" && !frozen) ? "Draining" : before;
  const drained = remainingOf(steps).length === 0 && snapshot.pods?.attachments.length === 0;
  const waits = [...holds, ...(subject.policyMissing ? [] : waitsOf(steps))];
  const progress = { phase, frozen, waits, activity: "", surged: !steps.some(({ pod }) => isReleased(pod)), drained };
  return { facts: {}, progress, marks: cordon(subject), steps };
}

function work(subject: Case, snapshot: NodeSnapshot, pods: NodePods, context: DrainContext): Advance {
  const { actor, policy } = subject;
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
      marks: cordon(subject),
      steps,
      machine: "deleteNode",
    };
  }

  const { replacedAt, terminationRequestedAt } = actor.status ?? {};
  const due =
    addsNodeFirst(subject, machine) && !replacedAt && !terminationRequestedAt && now < (subject.deadline ?? Infinity);
  const noReplacement = due ? replacementWait(subject, snapshot) : undefined;
  if (noReplacement) return awaitReplacementNode(subject, pods, context, noReplacement);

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
    return { facts, progress: { ...progress, drained: false }, marks: cordon(subject), steps };

  const { waits, drained, leftLoadBalancersAt, step, wakeAt } = endingOf(subject, snapshot, context);
  const marks = { ...cordon(subject), excluded: true };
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
function awaitReplacementNode(subject: Case, pods: NodePods, context: DrainContext, wait: Wait): Advance {
  const planned = drainSteps(pods, { ...context, surgeOnly: true });
  const optedOut = planned.some(({ waits }) => waits?.some(({ reason }) => reason === "DoNotDisrupt"));
  const putOff = optedOut && !context.urgent && !subject.actor.status?.machine;
  const steps = planned.map((step) => {
    const surges = step.route === "surge" && (putOff || context.urgent || isReleased(step.pod));
    if (surges || step.tidies || (step.disruption === "Deadline" && step.route === "delete")) return step;
    return { ...step, action: undefined, surging: false, waits: step.waits?.filter(needsPerson) };
  });
  const deferred: Wait = {
    reason: "ReplacementNodeNotReady",
    object: refTo("Node", subject.node.metadata),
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
    marks: cordon(subject),
    steps,
    machine: putOff ? undefined : "replace",
    watchesNodes: true,
  };
}

/** A disruption is written before each try of its act, and taken back if the pod turns out to be still there. */
function disruptionsOf(
  { actor }: Case,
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
  const recorded = (actor.status?.disruptions ?? []).filter(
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
