// What a pod's owner should know about its move, although nothing blocks it.
import { listSome } from "../../api/text.js";
import type { DrainContext, PodStep, PodView } from "../drain/model.js";

export interface Caution {
  kind: "DropsRequests" | "RunsTwice" | "EmptyDir";
  /** Its subject is the pod. */
  message: string;
  remedy?: string;
}

type Check = (step: PodStep, view: PodView, context: DrainContext) => Caution | undefined;

const CHECKS: Check[] = [runsTwice, losesEmptyDir];

export function cautionsOf(step: PodStep, view: PodView | undefined, context: DrainContext): Caution[] {
  if (!view || step.route === "stay" || step.route === "gone") return [];
  return CHECKS.flatMap((check) => check(step, view, context) ?? []);
}

function runsTwice({ route }: PodStep, { workload }: PodView): Caution | undefined {
  if (route !== "surge" || workload.replicas !== 1) return undefined;
  return { kind: "RunsTwice", message: "is a single replica, and would run twice while its replacement starts" };
}

function losesEmptyDir({ pod }: PodStep): Caution | undefined {
  const names = (pod.spec.volumes ?? []).filter(({ emptyDir }) => emptyDir).map(({ name }) => name);
  if (names.length === 0) return undefined;
  return { kind: "EmptyDir", message: `would leave its emptyDir data behind (${listSome(names)})` };
}
