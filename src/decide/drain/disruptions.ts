// The record of pods that did not leave freely.
import { LIMITS } from "../../api/limits.js";
import { timestamp } from "../../api/time.js";
import type { Disruption, DisruptionReason } from "../../api/types.js";
import type { RetiringNode } from "../retirement/retiring-node.js";
import type { NodeSnapshot } from "../retirement/snapshot.js";
import type { NodePods, PodStep } from "./model.js";
import { isLive, podName } from "./pods.js";

/** A disruption is written before each try of its act, and taken back if the pod turns out to be still there. */
export function disruptionsOf(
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
