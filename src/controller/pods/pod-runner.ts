import { groupBy } from "../../api/objects.js";
import { messageOf } from "../../api/text.js";
import { disruptionOf } from "../../decide/drain/disruptions.js";
import { explainRefusal, type Refusal } from "../../decide/drain/attempts.js";
import type { NodePods, PodStep } from "../../decide/drain/model.js";
import type { PodAction } from "../../decide/surge/model.js";
import { podName } from "../../decide/drain/pods.js";
import { ApiError, ConnectionError, hasCode } from "../../kube/errors.js";
import { PODS } from "../../kube/resources.js";
import type { LiveReader } from "../../snapshot/live-reader.js";
import type { ControllerContext } from "../runtime/context.js";
import { UnansweredEvictions } from "./unanswered-evictions.js";
import type { Notice } from "../runtime/events.js";
import { batchEvidence, isStillCurrent, removalEvidence } from "./evidence.js";
import type { NodeMemory } from "../nodes/node-memory.js";
import { perform } from "./pod-writes.js";

type ActingStep = PodStep & { action: PodAction };

export interface Run {
  nodeName: string;
  memory: NodeMemory;
  /** Asked before each act, because the retirement can be paused or deleted while earlier ones are under way. */
  stillWanted(): boolean;
  onDisruption(step: PodStep): void;
}

const WORKLOADS_AT_ONCE = 16;

/**
 * Carries out steps in the background, so that a hanging webhook holds up one workload and not the node. A workload
 * has one batch at a time over all nodes, and each act goes ahead only if a fresh read bears out its evidence.
 */
export class PodRunner {
  /** By workload UID: the batch under way, and the nodes to wake when it ends. */
  private readonly batches = new Map<string, { done: Promise<void>; waiting: Set<string> }>();
  private readonly doubts = new UnansweredEvictions((nodeName) => this.wake(nodeName));

  constructor(
    private readonly context: ControllerContext,
    private readonly live: LiveReader,
    private readonly wake: (nodeName: string) => void,
  ) {}

  /** The batches that could start now. The node is woken when the others can. */
  startable(
    nodeName: string,
    memory: NodeMemory,
    steps: PodStep[],
    pods: NodePods | undefined,
  ): Map<string, ActingStep[]> {
    if (pods) this.doubts.settle(nodeName, pods.pods);
    const acting = steps.filter((step): step is ActingStep => {
      const { action } = step;
      return action?.kind === "nudge"
        ? memory.nudged.get(action.replicaSet.metadata.uid) !== action.token
        : action !== undefined;
    });
    const batches = groupBy(
      acting,
      ({ pod }) => pods?.views.get(pod.metadata.uid)?.workload.owner.uid ?? pod.metadata.uid,
    );
    let room = WORKLOADS_AT_ONCE - memory.running.size;
    for (const [workload, batch] of batches) {
      const evicts = batch.some(({ action }) => action.kind === "evict");
      const other = this.batches.get(workload) ?? (evicts ? this.doubts.facing(nodeName, workload) : undefined);
      other?.waiting.add(nodeName);
      if (other || memory.outdated.has(workload) || room-- <= 0) batches.delete(workload);
    }
    return batches;
  }

  start(workload: string, steps: ActingStep[], run: Run): void {
    const { nodeName, memory } = run;
    const waiting = new Set([nodeName]);
    memory.running.add(workload);
    const done = this.runBatch(workload, steps, run).finally(() => {
      this.batches.delete(workload);
      memory.running.delete(workload);
      memory.outdated.add(workload);
      for (const name of waiting) this.wake(name);
    });
    this.batches.set(workload, { done, waiting });
  }

  async settled(): Promise<void> {
    await Promise.all([...this.batches.values()].map(({ done }) => done));
  }

  private async runBatch(workload: string, steps: ActingStep[], run: Run): Promise<void> {
    for (const [index, step] of steps.entries()) {
      try {
        // The act before may have taken as long as a webhook can hang.
        if (!(await isStillCurrent(this.live, index === 0 ? batchEvidence(steps) : [removalEvidence(step)]))) return;
      } catch (error) {
        for (const unchecked of steps.slice(index)) this.noteFailure(unchecked, error, run.memory);
        return;
      }
      if (this.context.signal.aborted || !run.stillWanted()) return;
      await this.runStep(workload, step, run);
    }
  }

  private async runStep(workload: string, step: ActingStep, run: Run): Promise<void> {
    const { pod, action, disruption } = step;
    const { client, events } = this.context;
    const { memory } = run;
    if (action.kind === "nudge" && memory.nudged.get(action.replicaSet.metadata.uid) === action.token) return;
    let patched = false;
    let failure: unknown;
    try {
      await perform(client, this.live, pod, action);
      patched = action.kind !== "evict" && action.kind !== "delete";
      memory.attempts.delete(pod.metadata.uid);
      if (action.kind === "nudge") memory.nudged.set(action.replicaSet.metadata.uid, action.token);
      const notice = noticeOf(step, run.nodeName);
      if (notice) events.record(PODS, pod, notice);
      if (disruption && !patched) {
        memory.happened.push(disruptionOf(pod, disruption, this.context.clock.now()));
        run.onDisruption(step);
      }
    } catch (error) {
      failure = error;
    }
    if (patched) return;
    // Whether it was evicted, refused or never answered, the next decision must see the pod as it is.
    const fresh = await this.live.refresh(PODS, pod).catch(() => pod);
    // A webhook or a proxy may answer with these codes too, and the pod then has neither changed nor gone.
    const overtaken = hasCode(failure, 404, 409) && fresh?.metadata.resourceVersion !== pod.metadata.resourceVersion;
    if (failure && !overtaken) this.noteFailure(step, failure, memory);

    if (isUnanswered(failure) && action.kind === "evict") this.doubts.raise(workload, run.nodeName, pod.metadata.uid);
  }

  private noteFailure({ pod, action }: ActingStep, error: unknown, { attempts }: NodeMemory): void {
    const wait = explainRefusal(action.kind, pod, refusalOf(error));
    const before = attempts.get(pod.metadata.uid);
    const blamesBudget = action.kind === "evict" && (action.probe === true || !wait);
    attempts.set(pod.metadata.uid, {
      kind: action.kind,
      at: this.context.clock.now(),
      failures: before?.kind === action.kind && before.wait?.reason === wait?.reason ? before.failures + 1 : 1,
      wait,
      unanswered: isUnanswered(error),
      budgetVersion: blamesBudget ? action.budgetVersion : undefined,
    });
    if (this.context.signal.aborted) return;
    this.context.log[wait ? "warn" : "debug"](
      { pod: podName(pod), action: action.kind, error: messageOf(error) },
      "a request was refused",
    );
  }
}

/** A gateway answers so when it has lost the API server's own answer. */
function isUnanswered(error: unknown): boolean {
  return error instanceof ConnectionError || hasCode(error, 502, 504);
}

function refusalOf(error: unknown): Refusal {
  if (!(error instanceof ApiError)) return { code: 0, message: messageOf(error), causes: [] };
  return {
    code: error.code,
    message: error.message,
    causes: error.status.details?.causes?.map(({ reason = "" }) => reason) ?? [],
  };
}

function noticeOf({ action, note, disruption }: ActingStep, nodeName: string): Notice | undefined {
  switch (action.kind) {
    case "release":
      return {
        type: "Normal",
        reason: "Surging",
        message: `Keeps serving until a replacement is Available off node ${nodeName}: ${note}. Until then its Deployment does not count it, and may say Available=False`,
      };
    case "giveBack": {
      if (!action.replicaSet) return undefined;
      const cause = action.retry
        ? `The surge timed out, and is tried again at ${action.retry.after}`
        : "The surge is called off";
      return {
        type: action.retry ? "Warning" : "Normal",
        reason: "GivenBack",
        message: `${cause}; the pod is back in its ReplicaSet`,
      };
    }
    case "evict": {
      const cause = disruption === "Downtime" ? ", with downtime" : disruption ? ", because the deadline is near" : "";
      return {
        type: disruption ? "Warning" : "Normal",
        reason: "Evicted",
        message: `Evicted from node ${nodeName}${cause}`,
      };
    }
    case "delete":
      return {
        type: "Warning",
        reason: "Forced",
        message: `Deleted from node ${nodeName}, past budgets and opt-outs, by ${note}`,
      };
    default:
      return undefined;
  }
}
