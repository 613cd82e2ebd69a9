// Under a budget, each pod waits for the replacement of the one before. A pod that is out of its Services but not yet
// evicted has no replacement on the way, so it is released, and the delays overlap the starts.
import { classify } from "../drain/classify.js";
import type { DrainContext, PodStep, PodView } from "../drain/model.js";
import { ignoresCordon, isServing } from "../drain/pods.js";
import { ownerEvidence } from "../surge/evidence.js";
import type { Release } from "../surge/model.js";
import { placementConflict } from "../surge/placement.js";
import { isReleased, surgeRetryOf } from "../surge/release-marks.js";
import { creationFailureOf } from "../surge/surge-waits.js";
import { releaseOf } from "../surge/surge.js";
import { whyNotSurgeable } from "../surge/surgeable.js";
import { isMarkedUnready } from "./leaving-marks.js";

/** Nothing forbids a second copy of this pod. */
export function maySurge(view: PodView, context: DrainContext): boolean {
  const intent = classify(view, context);
  return intent.kind === "move" && intent.surge !== "Never" && whyNotSurgeable(view) === undefined;
}

/** For a pod that is about to be marked, if other pods will wait for the allowance that it uses. */
export function headStartOf(view: PodView, context: DrainContext): Release | undefined {
  const { pod, budgets } = view;
  if (isReleased(pod)) return undefined;
  const waiting = budgets[0]?.pods.filter((other) => isServing(other) && context.isLeaving(other)).length ?? 0;
  return waiting > (budgets[0]?.pdb.status?.disruptionsAllowed ?? 0) ? earlyRelease(view, context) : undefined;
}

/**
 * `queue` holds the pods that wait for one budget, in order. While a pod of that budget is marked, the first is
 * released, and goes on serving. Its replacement lets the one after it go that much sooner.
 */
export function releaseNextInLine(queue: PodView[], context: DrainContext): PodStep | undefined {
  const [view, after] = queue;
  const pods = view?.budgets[0]?.pods ?? [];
  if (!view || !after || !pods.some(isMarkedUnready) || pods.some((pod) => isReleased(pod) && isServing(pod)))
    return undefined;
  const release = earlyRelease(view, context);
  return (
    release && {
      pod: view.pod,
      route: "surge",
      note: "it is next in line under its budget",
      action: { kind: "release", ...release },
      evidence: ownerEvidence(view.workload),
    }
  );
}

function earlyRelease(view: PodView, context: DrainContext): Release | undefined {
  const { pod, workload } = view;
  if (!maySurge(view, context) || ignoresCordon(pod) || surgeRetryOf(pod) || creationFailureOf(workload))
    return undefined;
  const release = placementConflict(view, context.nodes) ? undefined : releaseOf(view, context);
  return release && { ...release, mark: { ...release.mark, serving: 1, early: true } };
}
