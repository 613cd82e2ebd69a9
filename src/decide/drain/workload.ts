// How the pods of one workload leave one node without taking its last Ready pod.
import type { Pod } from "../../api/k8s.js";
import { SAFE_TO_EVICT } from "../../api/marks.js";
import { byName, conditionOf, isReady } from "../../api/objects.js";
import { nextInstant, parseTime } from "../../api/time.js";
import type { NodeRetirement, OwnerRecord } from "../../api/types.js";
import type { Wait } from "../../api/waits.js";
import {
  type Allowances,
  allowanceOf,
  budgetWait,
  neverAllows,
  overlapOf,
  reallyAllows,
  surgeWouldSatisfy,
} from "./budgets.js";
import type { Move } from "./classify.js";
import { canGiveBack, giveBackStep, replacementsOf } from "../surge/give-back.js";
import type { DrainContext, PodStep, PodView } from "./model.js";
import type { Evidence, Workload } from "../surge/model.js";
import { describeUnready, isLive, isServing, podName, refTo, whyUnschedulable } from "./pods.js";
import { isReleased } from "../surge/release-marks.js";
import { beginSurge, continueSurge, rolloutWait, surgeWait } from "../surge/surge.js";
import { isSettling, placementConflict, whyNotSurgeable } from "../surge/surgeable.js";

export interface Mover {
  view: PodView;
  move: Move;
}

/** Serving, and in its controller's hands. */
export function servingPods(workload: Workload): Pod[] {
  return workload.pods.filter((pod) => isServing(pod) && !isReleased(pod)).sort(byName);
}

function emptiedAt(retirement: NodeRetirement): number {
  const drained = conditionOf(retirement, "Drained");
  return parseTime(drained?.status === "True" ? drained.lastTransitionTime : retirement.status?.finishedAt) ?? Infinity;
}

/** One pass over one workload. It remembers what it has already decided, so that no two pods lean on each other. */
export class WorkloadPass {
  private readonly going = new Set<Pod>();
  private readonly serving: Pod[];
  private readonly stable: Pod | undefined;
  /** The pod whose turn it is, where pods go one at a time. */
  private head?: PodStep;
  private probed = false;

  constructor(
    private readonly workload: Workload,
    private readonly allowances: Allowances,
    private readonly context: DrainContext,
  ) {
    this.serving = servingPods(workload);
    this.stable = this.serving.find((pod) => !context.isLeaving(pod));
  }

  decide({ view, move }: Mover): PodStep {
    const { pod } = view;
    const { deployment, owner } = this.workload;
    const obstacle = whyNotSurgeable(view);
    if (isReleased(pod)) {
      const abandoned = obstacle !== undefined || move.surge === "Never" || this.isCrowdedOut(view);
      if (abandoned && canGiveBack(view)) return giveBackStep(view);
      return continueSurge(view, this.going, this.allowances, this.context);
    }
    const overlap = overlapOf(view);
    const surgeable = deployment !== undefined && !obstacle && move.surge !== "Never" && isReady(pod);
    if (overlap && !(surgeable && this.context.urgent)) return { pod, route: "blocked", waits: [overlap] };

    if (!isReady(pod)) return this.evict(view, "it is not Ready", { pods: [pod] });
    if (owner.kind === "Job") return this.evict(view, "its Job has had its time", { pods: [pod] });
    if (obstacle) return this.oneAtATime(view, move, obstacle);
    const plainly = move.surge === "Never" ? move.consent : this.betterEvicted(view);
    if (plainly)
      return this.stable ? this.evictBeside(view, this.stable, plainly) : this.oneAtATime(view, move, plainly);

    const survivor = this.stable ?? this.survivorKeptByBudget(view);
    const need = this.needForSurge(view, move, survivor);
    if (!need && survivor) return this.evictBeside(view, survivor, "other pods stay Ready");
    const [budget] = view.budgets;
    if (budget && !surgeWouldSatisfy(budget) && !this.context.urgent)
      return { pod, route: "blocked", waits: [budgetWait(budget, view)] };
    return deployment && need ? beginSurge(view, deployment, need, this.context) : this.oneAtATime(view, move, "");
  }

  private needForSurge(view: PodView, move: Move, survivor: Pod | undefined): string | undefined {
    const [budget] = view.budgets;
    if (!survivor) return "no other pod would stay Ready";
    if (move.surge === "Always" || this.context.surgeOnly) return "surge: Always";
    if (budget && neverAllows(budget, view)) return "its budget allows no eviction";
    return this.context.urgent && (!this.allowances.has(view) || view.budgets.length > 1)
      ? "the deadline is near"
      : undefined;
  }

  /** Every pod is on a retiring node, but a budget of its own keeps two or more serving: none will be the last. */
  private survivorKeptByBudget({ pod, budgets: [budget] }: PodView): Pod | undefined {
    if (!budget || (budget.pdb.status?.desiredHealthy ?? 0) < 2) return undefined;
    const own = new Set(this.workload.pods.map(({ metadata }) => metadata.uid));
    if (!budget.pods.every(({ metadata }) => own.has(metadata.uid))) return undefined;
    return this.othersServing(pod).at(-1);
  }

  private betterEvicted(view: PodView): string | undefined {
    const [budget] = view.budgets;
    const alone = this.othersServing(view.pod).every((other) => this.context.isDeferred(other));
    if (alone || (budget && neverAllows(budget, view))) return undefined;
    return placementConflict(view, this.context.nodes);
  }

  /** The replacement waits for the very place that the released pod holds, and a plain eviction is safe. */
  private isCrowdedOut(view: PodView): boolean {
    const stuck = replacementsOf(view.pod, this.workload).some(whyUnschedulable);
    if (!stuck || !this.stable || !view.budgets.every(reallyAllows)) return false;
    return placementConflict(view, this.context.nodes) !== undefined;
  }

  private evictBeside(view: PodView, survivor: Pod, note: string): PodStep {
    if (isSettling(this.workload)) return { pod: view.pod, route: "evict", note, waits: [rolloutWait(this.workload)] };
    return this.evict(view, note, { pods: [survivor] });
  }

  private oneAtATime(view: PodView, move: Move, note: string): PodStep {
    const { pod } = view;
    if (this.head) {
      const { route, waits = [this.turnWait()] } = this.head;
      return { pod, route, note, waits };
    }
    this.head = this.firstInLine(view, move, note);
    return this.head;
  }

  private firstInLine(view: PodView, move: Move, note: string): PodStep {
    const { pod, budgets } = view;
    const unreplaced = this.unreplaced();
    if (unreplaced) return { pod, route: "evict", note, ...unreplaced };
    if (isSettling(this.workload)) return { pod, route: "evict", note, waits: [rolloutWait(this.workload)] };

    // Another retirement may be about to take one of the pods that are leaving, so each is read afresh.
    const others = this.othersServing(pod);
    const witnesses = others.filter((other) => other === this.stable || this.context.isLeaving(other));
    if (others.length > 0) return this.evict(view, note, { pods: [pod, ...witnesses] });

    const [budget] = budgets;
    if (!budget && !move.consent) return { pod, route: "blocked", note, waits: [this.downtimeWait(pod, note)] };
    // Its status lags behind the pods, and an eviction now would slip through on a count that is no longer true.
    if (budget && allowanceOf(budget) > 0 && !reallyAllows(budget))
      return { pod, route: "evict", note, waits: [budgetWait(budget, view)] };
    const step = this.evict(view, note, { pods: [pod], budgets: budgets.map(({ pdb }) => pdb) });
    return { ...step, disruption: "Downtime" };
  }

  /** Evicts if the budget allows. If not, one pod of the workload is tried anyway: some operators wait for that. */
  private evict(view: PodView, note: string, relied: Evidence): PodStep {
    const { pod, budgets } = view;
    const { deployment } = this.workload;
    // A Deployment that was just scaled down may be about to end the very pod that this one leans on.
    const evidence = { ...relied, deployments: deployment && isReady(pod) ? [deployment] : [] };
    const [budget] = budgets;
    const budgetVersion = budget?.pdb.metadata.resourceVersion;
    if (!budget || this.allowances.has(view)) {
      this.allowances.take(view);
      this.going.add(pod);
      return { pod, route: "evict", note, action: { kind: "evict", budgetVersion }, evidence };
    }
    const spent = allowanceOf(budget) === 0;
    const step: PodStep = { pod, route: spent ? "blocked" : "evict", note, waits: [budgetWait(budget, view)] };
    if (!spent || this.probed || this.going.size > 0) return step;
    this.probed = true;
    const budgetsToo = { ...evidence, budgets: [budget.pdb] };
    return { ...step, action: { kind: "evict", budgetVersion, probe: true }, evidence: budgetsToo };
  }

  private othersServing(pod: Pod): Pod[] {
    const gone = new Set([pod, ...this.going].map(({ metadata }) => metadata.uid));
    return this.serving.filter(({ metadata }) => !gone.has(metadata.uid));
  }

  /** Fewer pods serve than before this retirement, or a recent one, began to move them. */
  private unreplaced(): Pick<PodStep, "waits" | "wakeAt"> | undefined {
    const { owner, replicas = Infinity, pods } = this.workload;
    const { now, policy, owners, retirements } = this.context;
    const readyIn = (records: readonly OwnerRecord[] = []): number =>
      records.find(({ uid }) => uid === owner.uid)?.ready ?? 0;
    // The owner may be scaled down later, so another retirement's count lapses once its node has been empty a while.
    const others = retirements
      .filter(({ status }) => readyIn(status?.owners) > 0)
      .map((other) => ({ ready: readyIn(other.status?.owners), lapsesAt: emptiedAt(other) + policy.surgeTimeout }))
      .filter(({ lapsesAt }) => now < lapsesAt);
    const before = Math.min(replicas, Math.max(readyIn(owners), ...others.map(({ ready }) => ready)));
    if (this.serving.length >= before) return undefined;

    const [unready] = pods.filter((pod) => isLive(pod) && !isReady(pod)).sort(byName);
    const numbers = `has ${this.serving.length} of ${before} pods Ready, and its pods leave one at a time`;
    const reason = unready && whyUnschedulable(unready) ? "ReplacementUnschedulable" : "ReplacementNotReady";
    const wait = surgeWait(this.workload, reason, unready ? `${numbers}; ${describeUnready(unready)}` : numbers);
    const remedy = unready
      ? "wait for the replacement to start, or fix it"
      : "wait for the owner to make a replacement; if it was scaled down instead, move the next pod yourself";
    const wakeAt = nextInstant(
      now,
      others.map(({ lapsesAt }) => lapsesAt),
    );
    return { waits: [reason === "ReplacementNotReady" ? { ...wait, remedy } : wait], wakeAt };
  }

  private turnWait(): Wait {
    const { owner } = this.workload;
    return {
      reason: "WaitingForOrder",
      object: refTo(owner.kind, owner),
      message: "its pods leave one at a time",
      remedy: "wait",
    };
  }

  private downtimeWait(pod: Pod, obstacle: string): Wait {
    const { owner } = this.workload;
    return {
      reason: "DowntimeRequired",
      object: refTo(owner.kind, owner),
      message: `${podName(pod)} is its last Ready pod, and cannot be surged: ${obstacle}`,
      remedy: `add a replica; or accept the downtime with ${SAFE_TO_EVICT}=true on the pod, an Evict rule, or unsurgeable: Evict`,
    };
  }
}
