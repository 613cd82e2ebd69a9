import type { Node, Pod } from "../../api/k8s.js";
import type { Machine } from "../../api/machine.js";
import { isBeingRemoved } from "../../api/objects.js";
import { parseTime } from "../../api/time.js";
import type { Disruption, NodeRetirement } from "../../api/types.js";
import type { Wait } from "../../api/waits.js";
import { type Case, holdsSlot } from "./retiring-node.js";
import { urgentAt } from "../drain/deadline.js";
import type { Attempt, Claim, DrainContext, NodePods } from "../drain/model.js";
import { governingPolicy, type Policy, resolvePolicy } from "../policy/policy.js";

/** All that the decision about one node reads. */
export interface NodeSnapshot {
  now: number;
  nodeName: string;
  node: Node | undefined;
  /** Every retirement that names this node. */
  retirements: readonly NodeRetirement[];
  fleet: { nodes: readonly Node[]; retirements: readonly NodeRetirement[]; policies: readonly Policy[] };
  /** From admission, while its retirement has not started. */
  turn: Wait[] | undefined;
  machine: Machine | undefined;
  /** Undefined when they are not needed, or could not be read. */
  pods: NodePods | undefined;
  claims: readonly Claim[];
  /** The guard has claimed this pod, on any node, or has just let someone else evict it. */
  isClaimed(podUid: string): boolean;
  memory: Memory;
  observe: boolean;
}

/** What the controller has been told by its own recent requests. None of it is needed for safety. */
export interface Memory {
  attempts: ReadonlyMap<string, Attempt>;
  /** Disruptions that took place, in case they could not be recorded beforehand. */
  happened: readonly Disruption[];
  /** The provider's last answer. */
  machine?: { step: "replace" | "terminate"; wait: Wait | undefined };
  /** A read or a node patch that keeps failing. */
  trouble?: Wait;
}

/** `alsoLeaving` names nodes that are taken as retiring, beside those that are. */
export function drainContext(
  snapshot: Pick<NodeSnapshot, "now" | "fleet" | "isClaimed"> & Partial<NodeSnapshot>,
  node: Node,
  subject: Case | undefined,
  alsoLeaving: string[] = [],
): DrainContext {
  const { now, fleet, machine } = snapshot;
  const leaving = new Set([...alsoLeaving, ...fleet.retirements.filter(holdsSlot).map(({ spec }) => spec.nodeName)]);
  if (subject) leaving.add(node.metadata.name);
  const policy = subject?.policy ?? governingPolicy(node, fleet.policies) ?? resolvePolicy();
  const status = subject?.actor.status;
  return {
    now,
    node,
    policy,
    releasedBy: subject?.actor.metadata.name ?? "eviction-guard",
    startedAt: parseTime(status?.startedAt) ?? now,
    deadline: subject?.deadline,
    urgent: subject !== undefined && now >= (urgencyOf(subject, snapshot.pods?.pods) ?? Infinity),
    machineWillEnd: machine !== undefined && (policy.termination === "Auto" || subject?.involuntary === true),
    nodes: fleet.nodes,
    retirements: fleet.retirements,
    isLeaving: (pod) => leaving.has(pod.spec.nodeName ?? "") || snapshot.isClaimed(pod.metadata.uid),
    isClaimed: (pod) => snapshot.isClaimed(pod.metadata.uid),
    nodeStays: !subject && !isBeingRemoved(node),
    owners: status?.owners ?? [],
    attempts: snapshot.memory?.attempts ?? new Map(),
    blockers: status?.blockers ?? [],
  };
}

/** When the deadline starts to override, given the pods that are still there. */
export function urgencyOf({ deadline, policy, actor }: Case, pods: Pod[] | undefined): number | undefined {
  if (deadline === undefined) return undefined;
  return pods ? urgentAt(deadline, policy, pods) : parseTime(actor.status?.urgentAt);
}
