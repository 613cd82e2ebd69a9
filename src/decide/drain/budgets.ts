import type { Pod } from "../../api/k8s.js";
import { byName, conditionOf, controllerOf, isReady, keyOf } from "../../api/objects.js";
import { count, listSome } from "../../api/text.js";
import type { Wait } from "../../api/waits.js";
import type { Budget, PodView } from "./model.js";
import { describeUnready, isFinished, isLive, isServing, podName, refTo } from "./pods.js";
import { isReleased } from "../surge/release-marks.js";

/** Shares each budget's allowance out among the evictions of one pass. */
export class Allowances {
  private readonly used = new Map<string, number>();

  /** Released pods come first: their replacements are what raised the allowance. */
  has({ pod, budgets: [budget] }: PodView): boolean {
    if (!budget || passesFreely(pod, budget)) return true;
    const reserved = isReleased(pod) ? 0 : budget.pods.filter((other) => isReleased(other) && isServing(other)).length;
    return allowanceOf(budget) - (this.used.get(budget.pdb.metadata.uid) ?? 0) - reserved > 0;
  }

  take({ pod, budgets: [budget] }: PodView): void {
    if (budget && !passesFreely(pod, budget))
      this.used.set(budget.pdb.metadata.uid, (this.used.get(budget.pdb.metadata.uid) ?? 0) + 1);
  }
}

export function allowanceOf(budget: Budget): number {
  return isStale(budget) ? 0 : (budget.pdb.status?.disruptionsAllowed ?? 0);
}

/** The budget allows an eviction, and not merely because its status still counts a pod that has gone. */
export function reallyAllows(budget: Budget): boolean {
  return (
    allowanceOf(budget) > 0 && budget.pods.filter(isServing).length > (budget.pdb.status?.desiredHealthy ?? Infinity)
  );
}

/** One more healthy pod would make the budget allow an eviction. */
export function surgeWouldSatisfy(budget: Budget): boolean {
  const { status } = budget.pdb;
  return (
    status !== undefined && !isStale(budget) && !failureOf(budget) && status.currentHealthy >= status.desiredHealthy
  );
}

/** The budget allows nothing although all is well, so waiting cannot help. */
export function neverAllows(budget: Budget, { workload }: PodView): boolean {
  const { status } = budget.pdb;
  if (!status || isStale(budget) || failureOf(budget) || status.disruptionsAllowed > 0) return false;
  if (Object.keys(status.disruptedPods ?? {}).length > 0) return false;
  const own = new Set(workload.pods.map(({ metadata }) => metadata.uid));
  // The workload's own terminating pods are judged by its replica count instead.
  const counted = budget.pods.filter((pod) => (own.has(pod.metadata.uid) ? isLive(pod) : !isFinished(pod)));
  const atFullStrength =
    workload.pods.filter((pod) => isServing(pod) && !isReleased(pod)).length >= (workload.replicas ?? 0);
  return atFullStrength && counted.every(isServing) && status.currentHealthy >= counted.length;
}

/** The API server refuses any eviction of a running pod under more than one budget. */
export function overlapOf({ pod, budgets }: PodView): Wait | undefined {
  const [first, second] = budgets;
  if (!first || !second || pod.status?.phase === "Pending") return undefined;
  const names = budgets.map(({ pdb }) => keyOf(pdb.metadata));
  return {
    reason: "MultiplePodDisruptionBudgets",
    object: refTo("PodDisruptionBudget", first.pdb.metadata),
    message: `${listSome(names, 10, " and ")} select the same pod, and Kubernetes evicts no pod that has more than one budget`,
    remedy: "delete one of the budgets, or narrow its selector",
  };
}

export function budgetWait(budget: Budget, view: PodView): Wait {
  return {
    reason: "PodDisruptionBudget",
    object: refTo("PodDisruptionBudget", budget.pdb.metadata),
    ...explain(budget, view),
  };
}

function explain(budget: Budget, view: PodView): Pick<Wait, "message" | "remedy" | "needsPerson"> {
  const { metadata, status } = budget.pdb;
  const failure = failureOf(budget);
  if (failure) {
    return {
      message: `cannot be worked out, so it allows no eviction: ${failure}`,
      remedy: "fix what the condition names; pods whose owner has no scale need a whole-number minAvailable",
    };
  }
  if (!status || isStale(budget)) {
    return {
      message: `has a stale status: it describes generation ${status?.observedGeneration ?? 0}, not ${metadata.generation}`,
      remedy: "check that kube-controller-manager's disruption controller runs",
    };
  }
  const numbers = `needs ${count(status.desiredHealthy, "healthy pod")} and has ${status.currentHealthy}`;
  if (neverAllows(budget, view)) {
    const { kind, name } = controllerOf(budget.pdb) ?? view.workload.owner;
    return {
      message: `${numbers}, which is all of them`,
      remedy: `waiting cannot help: have ${kind} ${metadata.namespace}/${name} move the pod or add a replica, or relax the budget`,
      needsPerson: true,
    };
  }
  const sick = budget.pods.filter((pod) => isLive(pod) && !isReady(pod)).sort(byName);
  if (sick.length === 0) return { message: `${numbers}; pods leave as it allows`, remedy: "wait, or relax the budget" };
  const alternative = isReady(view.pod)
    ? "relax the budget"
    : "set the budget's unhealthyPodEvictionPolicy to AlwaysAllow";
  return {
    message: `${numbers}; ${listSome(sick.map(describeUnready), 3, "; ")}`,
    remedy: `fix ${listSome(sick.map(podName))}, or ${alternative}`,
  };
}

/** The API server's own exemptions, for pods that are not healthy anyway. */
function passesFreely(pod: Pod, { pdb: { spec, status } }: Budget): boolean {
  if (pod.status?.phase === "Pending") return true;
  if (isReady(pod)) return false;
  if (spec.unhealthyPodEvictionPolicy === "AlwaysAllow") return true;
  return status !== undefined && status.desiredHealthy > 0 && status.currentHealthy >= status.desiredHealthy;
}

function isStale({ pdb }: Budget): boolean {
  return (pdb.status?.observedGeneration ?? 0) < (pdb.metadata.generation ?? 0);
}

function failureOf({ pdb }: Budget): string | undefined {
  const condition = conditionOf(pdb, "DisruptionAllowed");
  return condition?.reason === "SyncFailed" ? `${condition.reason}: ${condition.message}` : undefined;
}
