// Which moved workloads are unhealthy. An entry stays until its workload has been well for a while, or a person resumes.
import type { Node, Pod } from "../../api/k8s.js";
import { LIMITS } from "../../api/limits.js";
import { RESUMED_AT } from "../../api/marks.js";
import { compareText, conditionOf, createdAt, groupBy, isBeingRemoved, isReady, keyOf } from "../../api/objects.js";
import type { MovedWorkload, RolloutStatus, UnhealthyWorkload } from "../../api/schema/rollout.js";
import { plainText } from "../../api/text.js";
import { MINUTE, nextInstant, parseTime, SECOND, timestamp } from "../../api/time.js";
import type { DrainPolicy, NodeRetirement } from "../../api/types.js";
import { isActive } from "../retirement/retiring-node.js";
import { examine, type MovedState, unwellUntil } from "./health.js";
import type { RolloutSettings } from "./settings.js";

/** The retirements that share one halt: a policy's, or a single one that has no policy. */
export interface HaltScope {
  /** The halt is stored in its status. */
  holder: DrainPolicy | NodeRetirement;
  settings: RolloutSettings;
  retirements: readonly NodeRetirement[];
}

export interface Observations {
  now: number;
  /** By the workload's UID. One that could not be read is absent, and stays as it was judged last. */
  states: ReadonlyMap<string, MovedState>;
  nodeNamed(name: string): Node | undefined;
  retirementsOf(nodeName: string): readonly NodeRetirement[];
  wasReady(pod: Pod): boolean;
}

export interface HaltDecision {
  rollout: RolloutStatus;
  /** The moves that need no more watching. */
  over: MovedWorkload[];
  wakeAt: number | undefined;
}

/** One record for each workload that was healthy and may still be harmed, spanning all its moves in this scope. */
export function watchedMoves({ holder, settings, retirements }: HaltScope, now: number): MovedWorkload[] {
  const resumedAt = parseTime(holder.status?.rollout?.resumedAt) ?? 0;
  // A replacement may be made as late as watchFor after the move, and then has watchFor to start.
  const oldest = now - 2 * settings.watchFor - MINUTE;
  const records = retirements.flatMap((retirement) => {
    const { moved = [], finishedAt } = retirement.status ?? {};
    if (settings.watchFor === 0 || (parseTime(finishedAt) ?? now) < oldest) return [];
    const from = Math.max(resumedAt, isActive(retirement) ? 0 : oldest);
    return moved.filter(({ healthy, at }) => healthy && Date.parse(at) >= from);
  });
  return [...groupBy(records, ({ uid }) => uid).values()].flatMap((moves) => {
    const [latest] = moves.sort((a, b) => compareText(b.at, a.at));
    if (!latest) return [];
    const [first = latest] = moves
      .filter(({ revision, replicaSet }) => revision === latest.revision && replicaSet === latest.replicaSet)
      .sort((a, b) => compareText(a.since, b.since));
    return { ...latest, since: first.since, existing: first.existing };
  });
}

export function decideHalt(scope: HaltScope, moves: MovedWorkload[], seen: Observations): HaltDecision {
  const { now, states, wasReady } = seen;
  const { watchFor, recoverAfter } = scope.settings;
  const stored = scope.holder.status?.rollout ?? {};
  const resumeSeen = scope.holder.metadata.annotations?.[RESUMED_AT]?.slice(0, 64);
  if (resumeSeen !== undefined && resumeSeen !== stored.resumeSeen) {
    const resumedAt = stored.unhealthy ? timestamp(now) : stored.resumedAt;
    return { rollout: { ...stored, unhealthy: undefined, resumedAt, resumeSeen }, over: [], wakeAt: now };
  }

  const instants: (number | undefined)[] = [];
  const unhealthy = new Map<string, UnhealthyWorkload>();
  for (const entry of stored.unhealthy ?? []) {
    const { remaining, liftsAt } = recover(entry, states.get(entry.uid), recoverAfter, now);
    if (remaining) unhealthy.set(entry.uid, remaining);
    instants.push(liftsAt);
  }

  const resumedAt = parseTime(stored.resumedAt) ?? 0;
  const isExcused = (pod: Pod): boolean => createdAt(pod) < resumedAt || isDisturbed(pod, seen);
  const over: MovedWorkload[] = [];
  for (const move of moves) {
    const state = states.get(move.uid);
    if (!state) continue;
    const { harm, isOver, wakeAt } = examine(move, state, { now, watchFor, recoverAfter, isExcused, wasReady });
    if (isOver) over.push(move);
    instants.push(wakeAt);
    // The first message stands, because every waiting retirement quotes it.
    const known = unhealthy.get(move.uid);
    if (harm && (!known || (known.neverRan && !harm.neverRan)))
      unhealthy.set(move.uid, { ...move, ...harm, message: plainText(harm.message, LIMITS.message) });
  }
  const entries = [...unhealthy.values()].sort((a, b) => compareText(keyOf(a), keyOf(b)));
  return {
    rollout: { ...stored, unhealthy: entries.length > 0 ? entries.slice(0, LIMITS.movedWorkloads) : undefined },
    over,
    wakeAt: nextInstant(now, instants),
  };
}

/** The workloads that halt the roll: all the unhealthy ones, once they are more than the policy tolerates. */
export function halting(rollout: RolloutStatus | undefined, settings: RolloutSettings): UnhealthyWorkload[] {
  const { unhealthy = [] } = rollout ?? {};
  return unhealthy.length > settings.maxUnhealthyWorkloads ? unhealthy : [];
}

function recover(
  entry: UnhealthyWorkload,
  state: MovedState | undefined,
  recoverAfter: number,
  now: number,
): { remaining?: UnhealthyWorkload; liftsAt?: number } {
  if (!state) return { remaining: entry };
  const unwell = unwellUntil(entry, state);
  if (unwell === Infinity) return { remaining: { ...entry, wellSince: undefined } };
  if (entry.neverRan && unwell < Date.parse(entry.since)) return {};
  const wellSince = entry.wellSince ?? timestamp(now);
  // Both times are rounded down.
  const liftsAt = Math.max(Date.parse(wellSince), unwell) + SECOND + recoverAfter;
  return now >= liftsAt ? {} : { remaining: { ...entry, wellSince }, liftsAt };
}

/** A drain or a reboot of its node, by lastcall or by someone else, explains whatever happens to this pod. */
function isDisturbed(pod: Pod, { nodeNamed, retirementsOf }: Observations): boolean {
  if (!pod.spec.nodeName) return false;
  const node = nodeNamed(pod.spec.nodeName);
  if (!node || isBeingRemoved(node) || isMarkedUnready(pod, node)) return true;
  return retirementsOf(pod.spec.nodeName).some(({ status }) => createdAt(pod) <= (parseTime(status?.startedAt) ?? 0));
}

/** Nothing that the kubelet checks is wrong, so someone has set its Ready condition to take it out of its Services. */
function isMarkedUnready(pod: Pod, node: Node): boolean {
  const conditions = ["ContainersReady", ...(pod.spec.readinessGates ?? []).map(({ conditionType }) => conditionType)];
  return !isReady(pod) && isReady(node) && conditions.every((type) => conditionOf(pod, type)?.status === "True");
}
