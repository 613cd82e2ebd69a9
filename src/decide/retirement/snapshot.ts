import type { Node, Pod } from "../../api/k8s.js";
import type { Machine } from "../../api/machine.js";
import { isBeingRemoved } from "../../api/objects.js";
import { parseTime } from "../../api/time.js";
import type { Disruption, NodeRetirement } from "../../api/types.js";
import type { Wait } from "../../api/waits.js";
import { type RetiringNode, isActive } from "./retiring-node.js";
import { urgentAt } from "../drain/deadline.js";
import type { Attempt, DrainContext, NodePods } from "../drain/model.js";
import type { EvictionDeferral } from "../guard/deferrals.js";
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
  deferrals: readonly EvictionDeferral[];
  /** The guard has claimed this pod, on any node, or has just let someone else evict it. */
  isDeferred(podUid: string): boolean;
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
  snapshot: Pick<NodeSnapshot, "now" | "fleet" | "isDeferred"> & Partial<NodeSnapshot>,
  node: Node,
  retiring: RetiringNode | undefined,
  alsoLeaving: string[] = [],
): DrainContext {
  const { now, fleet, machine } = snapshot;
  const leaving = new Set([...alsoLeaving, ...fleet.retirements.filter(isActive).map(({ spec }) => spec.nodeName)]);
  if (retiring) leaving.add(node.metadata.name);
  const policy = retiring?.policy ?? governingPolicy(node, fleet.policies) ?? resolvePolicy();
  const status = retiring?.primary.status;
  return {
    now,
    node,
    policy,
    releasedBy: retiring?.primary.metadata.name ?? "eviction-guard",
    startedAt: parseTime(status?.startedAt) ?? now,
    deadline: retiring?.deadline,
    urgent: retiring !== undefined && now >= (urgencyOf(retiring, snapshot.pods?.pods) ?? Infinity),
    machineWillEnd: machine !== undefined && (policy.termination === "Auto" || retiring?.involuntary === true),
    nodes: fleet.nodes,
    retirements: fleet.retirements,
    isLeaving: (pod) => leaving.has(pod.spec.nodeName ?? "") || snapshot.isDeferred(pod.metadata.uid),
    isDeferred: (pod) => snapshot.isDeferred(pod.metadata.uid),
    nodeStays: !retiring && !isBeingRemoved(node),
    owners: status?.owners ?? [],
    attempts: snapshot.memory?.attempts ?? new Map(),
    blockers: status?.blockers ?? [],
  };
}

/** When the deadline starts to override, given the pods that are still there. */
export function urgencyOf({ deadline, policy, primary }: RetiringNode, pods: Pod[] | undefined): number | undefined {
  if (deadline === undefined) return undefined;
  return pods ? urgentAt(deadline, policy, pods) : parseTime(primary.status?.urgentAt);
}
