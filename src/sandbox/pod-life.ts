import type { Node, Pod } from "../api/k8s.js";
import { conditionOf, isReady } from "../api/objects.js";
import { SECOND, timestamp, tryParseDuration } from "../api/time.js";
import type { SimulatedNode } from "./nodes.js";

/** Pod annotations, each a duration: from binding to Ready, from deletion to gone, and from Ready to Succeeded. */
export const START_AFTER = "sandbox.lastcall.dev/start-after";
export const STOP_AFTER = "sandbox.lastcall.dev/stop-after";
export const RUN_FOR = "sandbox.lastcall.dev/run-for";
/** Pod annotation, which may change at any time: a `PodState`. */
export const STATE = "sandbox.lastcall.dev/state";
/** Node annotation: the `PodState` of each pod there that has not been Ready yet. */
export const NEW_POD_STATE = "sandbox.lastcall.dev/new-pod-state";
/**
 * A duration: the container is Ready for this long after each start, and then crashes. On a pod it may be set at any
 * time. On a node it affects the pods that start there while it is set, as a bad machine image would.
 */
export const CRASH_AFTER = "sandbox.lastcall.dev/crash-after";

const STATES = {
  Ready: { phase: "Running", container: { running: {} } },
  NotReady: { phase: "Running", container: { running: {} } },
  ContainerCreating: { phase: "Pending", container: { waiting: { reason: "ContainerCreating" } } },
  ImagePullBackOff: {
    phase: "Pending",
    container: { waiting: { reason: "ImagePullBackOff", message: "Back-off pulling image" } },
  },
  CrashLoopBackOff: {
    phase: "Running",
    container: { waiting: { reason: "CrashLoopBackOff", message: "back-off 10s restarting failed container" } },
  },
  Succeeded: { phase: "Succeeded", container: { terminated: { reason: "Completed", exitCode: 0 } } },
  Failed: { phase: "Failed", container: { terminated: { reason: "Error", exitCode: 1 } } },
};

export type PodState = keyof typeof STATES;

export interface Delays {
  startMs: number;
  stopMs: number;
  /** How often a kubelet compares each pod's status with its own, and restores a `Ready` that someone else changed. */
  statusMs: number;
  /** The wait before a crashed container restarts. It doubles with each crash, up to 30 times this. */
  backOffMs: number;
}

export const DEFAULT_DELAYS: Delays = { startMs: 2000, stopMs: 300, statusMs: 10 * SECOND, backOffMs: 10 * SECOND };

export interface SimulatedPod extends Pod {
  spec: Pod["spec"] & { containers?: { name: string; image?: string }[]; restartPolicy?: string };
}

const ENDS = { crash: { reason: "Error", exitCode: 1 }, reboot: { reason: "Unknown", exitCode: 255 } };

/** One run of a pod's containers, from a start to a crash or a reboot. */
export interface Run {
  startedAt: number;
  bootID?: string;
  /** Its node had the annotation `CRASH_AFTER` when it started. */
  onBadNode: boolean;
  end?: { at: number; cause: keyof typeof ENDS };
}

export interface Report {
  state: PodState;
  ready: boolean;
}

/** What a kubelet remembers of one pod. */
export interface PodMemory {
  boundAt: number;
  deletedAt?: number;
  hasBeenReady: boolean;
  /** The latest run is last. */
  runs: Run[];
  /** What the kubelet last reported, and since when `ready` has had that value. */
  reported?: Report & { since: number };
  /** When the kubelet saw that the pod's `Ready` differs from what it reported. */
  changedAt?: number;
}

export type Step =
  | { kind: "rest"; until?: number }
  | ({ kind: "report" } & Report)
  | { kind: "start"; run: Run }
  | { kind: "end"; run: Run; cause: keyof typeof ENDS }
  | { kind: "lose" }
  | { kind: "remove" };

interface Situation {
  pod: SimulatedPod;
  node: SimulatedNode;
  memory: PodMemory;
  delays: Delays;
  now: number;
}

/** What the pod's kubelet does next. */
export function nextStep(
  pod: SimulatedPod,
  node: SimulatedNode | undefined,
  memory: PodMemory,
  delays: Delays,
  now: number,
): Step {
  if (!node || !isReady(node)) return node && isReady(pod) ? { kind: "lose" } : { kind: "rest" };
  const { deletionGracePeriodSeconds: grace = 0, finalizers = [] } = pod.metadata;
  const ended = pod.status?.phase === "Succeeded" || pod.status?.phase === "Failed";

  if (memory.deletedAt !== undefined) {
    const stopsAt = memory.deletedAt + Math.min(duration(pod, STOP_AFTER) ?? delays.stopMs, grace * SECOND);
    if (!ended && now < stopsAt) return { kind: "rest", until: stopsAt };
    // A real kubelet reports every pod's end, but only one that a finalizer keeps is there to show it.
    if (!ended && finalizers.length > 0) return { kind: "report", state: "Failed", ready: false };
    return grace > 0 ? { kind: "remove" } : { kind: "rest" };
  }
  if (ended) return { kind: "rest" };

  const situation = { pod, node, memory, delays, now };
  const run = memory.runs.at(-1);
  if (!run) return startAt(memory.boundAt + startDelay(situation), situation);
  return run.end ? afterEnd(run.end, situation) : whileRunning(run, situation);
}

function duration({ metadata }: Pod | Node, annotation: string): number | undefined {
  return tryParseDuration(metadata.annotations?.[annotation] ?? "");
}

function startDelay({ pod, delays }: Situation): number {
  return duration(pod, START_AFTER) ?? delays.startMs;
}

function startAt(startedAt: number, { node, now }: Situation): Step {
  if (now < startedAt) return { kind: "rest", until: startedAt };
  const onBadNode = duration(node, CRASH_AFTER) !== undefined;
  return { kind: "start", run: { startedAt, bootID: node.status?.nodeInfo?.bootID, onBadNode } };
}

function afterEnd(end: NonNullable<Run["end"]>, situation: Situation): Step {
  const { pod, memory, delays } = situation;
  if (pod.spec.restartPolicy === "Never") return { kind: "report", state: "Failed", ready: false };
  const state = end.cause === "crash" ? "CrashLoopBackOff" : "NotReady";
  if (memory.reported?.state !== state) return { kind: "report", state, ready: false };
  const crashes = memory.runs.filter((run) => run.end?.cause === "crash").length;
  const backOffMs = end.cause === "crash" ? delays.backOffMs * Math.min(30, 2 ** (crashes - 1)) : 0;
  return startAt(end.at + backOffMs + startDelay(situation), situation);
}

function whileRunning(run: Run, { pod, node, memory, delays, now }: Situation): Step {
  if (run.bootID !== node.status?.nodeInfo?.bootID) return { kind: "end", run, cause: "reboot" };
  const crashAfter = duration(pod, CRASH_AFTER) ?? (run.onBadNode ? duration(node, CRASH_AFTER) : undefined);
  const crashesAt = run.startedAt + (crashAfter ?? Infinity);
  const endsAt = run.startedAt + (duration(pod, RUN_FOR) ?? Infinity);

  const ofNode = memory.hasBeenReady ? undefined : node.metadata.annotations?.[NEW_POD_STATE];
  const asked = pod.metadata.annotations?.[STATE] ?? ofNode;
  const state = asked && Object.hasOwn(STATES, asked) ? (asked as PodState) : now < endsAt ? "Ready" : "Succeeded";
  const gates = pod.spec.readinessGates ?? [];
  const ready = state === "Ready" && gates.every((gate) => conditionOf(pod, gate.conditionType)?.status === "True");
  if (memory.reported?.state !== state || memory.reported.ready !== ready) return { kind: "report", state, ready };
  if (now >= crashesAt) return { kind: "end", run, cause: "crash" };

  // A real kubelet recomputes Ready on every change to a pod with a readiness gate. Other pods wait for its next tick.
  const nextTick = (Math.floor((memory.changedAt ?? Infinity) / delays.statusMs) + 1) * delays.statusMs;
  if (memory.changedAt !== undefined && (gates.length > 0 || now >= nextTick)) return { kind: "report", state, ready };
  const until = Math.min(crashesAt, nextTick, now < endsAt ? endsAt : Infinity);
  return { kind: "rest", until: until < Infinity ? until : undefined };
}

/** The status that a kubelet writes. `report.since` is when `Ready` last changed, as far as the kubelet knows. */
export function statusFor(
  pod: SimulatedPod,
  report: Report & { since: number },
  runs: Run[],
  podIP: string,
  now: number,
): object {
  const { state, ready } = report;
  const condition = (type: string, isTrue: boolean, reason?: string): object => {
    const status = isTrue ? "True" : "False";
    const before = conditionOf(pod, type);
    const lastTransitionTime = before?.status === status ? before.lastTransitionTime : timestamp(now);
    return { type, status, reason: isTrue ? null : reason, message: null, lastTransitionTime };
  };
  const whyNotReady = state === "Ready" ? "ReadinessGatesNotReady" : "ContainersNotReady";
  return {
    phase: STATES[state].phase,
    podIP,
    podIPs: [{ ip: podIP }],
    startTime: pod.status?.startTime ?? timestamp(now),
    conditions: [
      condition("Initialized", true),
      condition("ContainersReady", state === "Ready", "ContainersNotReady"),
      { ...condition("Ready", ready, whyNotReady), lastTransitionTime: timestamp(report.since) },
    ],
    containerStatuses: pod.spec.containers?.map(({ name, image }) => ({
      name,
      image,
      imageID: "",
      ready: state === "Ready",
      ...containerHistory(state, runs),
    })),
  };
}

function containerHistory(state: PodState, runs: Run[]): object {
  const terminated = ({ startedAt, end }: Run): object | undefined =>
    end && { terminated: { ...ENDS[end.cause], startedAt: timestamp(startedAt), finishedAt: timestamp(end.at) } };
  const run = runs.at(-1);
  const restartCount = Math.max(0, runs.length - 1);
  if (state === "Failed" && run?.end) return { restartCount, state: terminated(run) };
  const { container } = STATES[state];
  const lastEnded = run?.end ? run : runs.at(-2);
  return {
    restartCount,
    state: run && "running" in container ? { running: { startedAt: timestamp(run.startedAt) } } : container,
    lastState: lastEnded && terminated(lastEnded),
  };
}
