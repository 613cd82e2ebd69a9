// The whole decision about one node: (snapshot) -> statuses and actions.
import type { Node } from "../../api/k8s.js";
import { UNDO_FINALIZER } from "../../api/marks.js";
import { conditionOf, isBeingRemoved } from "../../api/objects.js";
import { count, listSome } from "../../api/text.js";
import { nextInstant } from "../../api/time.js";
import type { NodeRetirement, RetirementStatus } from "../../api/types.js";
import type { Wait } from "../../api/waits.js";
import { advance } from "./advance.js";
import { waitsOf } from "./progress.js";
import {
  type RetiringNode,
  retiringNodeOf,
  isActive,
  isFinal,
  isOpen,
  isTarget,
  nodeNotFound,
  whyAbsent,
} from "./retiring-node.js";
import { idleSteps } from "../drain/drain.js";
import type { MachineStep } from "../ending/ending.js";
import { replacementNodeOf } from "../ending/replacement.js";
import type { PodStep } from "../drain/model.js";
import { guardReplacement, markNode, type NodePatch, type WantedMarks } from "./node-marks.js";
import { isMadeByPolicy, isWithdrawn, withDeclined } from "../triggers/occurrence.js";
import { drainContext, type NodeSnapshot } from "./snapshot.js";
import { factsOf, finalStatus, followerStatus, restamped, unfinishedStatus } from "../status/status.js";

/** To be carried out in this order, so that each intent is stored before its act. */
export interface NodeDecision {
  retiring: RetiringNode | undefined;
  /** These get the undo finalizer. */
  protect: NodeRetirement[];
  statuses: Map<NodeRetirement, RetirementStatus>;
  patches: NodePatch[];
  steps: PodStep[];
  machine: MachineStep | undefined;
  /** Nothing of theirs is left, so these lose the finalizer. */
  dismiss: NodeRetirement[];
  watchesNodes: boolean;
  wakeAt: number | undefined;
}

export function decideNode(snapshot: NodeSnapshot): NodeDecision {
  const { now, node, nodeName, retirements, fleet, pods, observe } = snapshot;
  const retiring = retiringNodeOf(node, retirements, fleet.policies, now);
  const next = retiring && advance(retiring, snapshot);
  const statuses = new Map<NodeRetirement, RetirementStatus>();
  let wakeAt = next?.wakeAt;
  if (retiring && next) {
    const { primary, followers, policy } = retiring;
    const report = unfinishedStatus(primary, next.facts, { ...next.progress, blockedAfter: policy.blockedAfter }, now);
    statuses.set(primary, report.status);
    for (const follower of followers)
      statuses.set(follower, followerStatus(follower, primary.metadata.name, report.status, now));
    wakeAt = nextInstant(now, [wakeAt, report.wakeAt]);
  }
  const strays = retirements.filter((retirement) => isOpen(retirement) && !statuses.has(retirement));
  for (const stray of strays) statuses.set(stray, withoutNode(stray, snapshot));
  for (const finished of retirements.filter(isFinal)) statuses.set(finished, restamped(finished));

  const active = next?.marks.retirement !== undefined;
  const idle =
    node && pods && !active ? idleSteps(pods, snapshot.deferrals, drainContext(snapshot, node, undefined)) : [];
  const undoing = retirements.filter((retirement) => !isFinal(retirement) && !isOpen(retirement));
  const replacement = retiring && active ? replacementNodeOf(retiring, fleet.nodes) : undefined;
  const drainedByOthers = node !== undefined && snapshot.deferrals.length > 0 && isBeingRemoved(node);
  const own = node && markNode(node, withUndo({ ...next?.marks, drainedByOthers }, undoing, node));
  const patches = [...(own ? [own] : []), ...guardReplacement(nodeName, replacement, fleet.nodes)];

  const tidying = idle.filter(({ tidies }) => tidies);
  const unread = node !== undefined && !pods && undoing.some(isActive);
  const clean = patches.length === 0 && tidying.length === 0 && !unread;
  const obstacles = [...(snapshot.memory.trouble ? [snapshot.memory.trouble] : []), ...waitsOf(tidying)];
  if (!clean && obstacles.length > 0) for (const stuck of undoing) statuses.set(stuck, blocked(stuck, obstacles, now));

  const finalized = ({ metadata }: NodeRetirement): boolean => metadata.finalizers?.includes(UNDO_FINALIZER) ?? false;
  const decision: NodeDecision = {
    retiring,
    protect: retiring ? [retiring.primary, ...retiring.followers].filter((retirement) => !finalized(retirement)) : [],
    statuses,
    patches,
    steps: next?.steps ?? idle,
    machine: next?.machine,
    dismiss: clean ? retirements.filter((retirement) => !isOpen(retirement) && finalized(retirement)) : [],
    watchesNodes: next?.watchesNodes === true || strays.length > 0,
    wakeAt: nextInstant(now, [wakeAt, ...idle.map((step) => step.wakeAt)]),
  };
  return observe ? { ...decision, protect: [], patches: [], steps: [], machine: undefined, dismiss: [] } : decision;
}

/** What the retirements that are being deleted leave on the node. */
function withUndo(marks: WantedMarks, undoing: NodeRetirement[], node: Node): WantedMarks {
  const own = undoing.filter((retirement) => isTarget(retirement, node));
  const declined = own.flatMap((retirement) => {
    const { trigger } = retirement.spec;
    return trigger && isMadeByPolicy(retirement) && !isWithdrawn(retirement) ? [trigger] : [];
  });
  const refused = ["Forbidden", "ProviderError", "GroupAtLimit"];
  const accepted = ({ status }: NodeRetirement): boolean =>
    status?.terminationRequestedAt !== undefined && !status.blockers?.some(({ reason }) => refused.includes(reason));
  // Deleting only the Node takes effect at once, so a Node that is still whole was never deleted.
  const ending = own.some(
    (retirement) => accepted(retirement) && retirement.status?.machine?.provider !== "DeleteNode",
  );
  return {
    ...marks,
    cordonIsOurs: marks.cordonIsOurs === true || own.some(({ status }) => status?.cordoned),
    ending: ending || node.metadata.deletionTimestamp !== undefined,
    declined: declined.length > 0 ? withDeclined(node, declined) : undefined,
  };
}

function withoutNode(retirement: NodeRetirement, { now, node, fleet }: NodeSnapshot): RetirementStatus {
  const { spec, status } = retirement;
  const facts = factsOf(retirement);
  const misnamed = nodeNotFound(retirement, fleet.nodes);
  if (misnamed) return blocked(retirement, [misnamed], now);
  if (!status?.target)
    return finalStatus(retirement, facts, "AlreadyGone", whyAbsent(retirement, node, fleet.nodes), now);

  if (!status.terminationRequestedAt && conditionOf(retirement, "Drained")?.status !== "True") {
    const message = `The node ${spec.nodeName} was ${node ? "replaced" : "removed"} by someone else before it was drained`;
    return finalStatus(retirement, facts, "TerminatedExternally", message, now);
  }
  const forced = (status.disruptions ?? []).filter(({ reason }) => reason !== "Downtime").map(({ pod }) => pod);
  if (forced.length === 0 && status.nodeForcedAt) {
    const message = `The node ${spec.nodeName} is gone; the deadline overrode its do-not-disrupt annotation`;
    return finalStatus(retirement, facts, "Forced", message, now);
  }
  if (forced.length === 0)
    return finalStatus(retirement, facts, "Retired", `The node ${spec.nodeName} was drained, and is gone`, now);
  const message = `The node ${spec.nodeName} is gone; ${count(forced.length, "pod")} did not leave freely: ${listSome(forced)}`;
  return finalStatus(retirement, facts, "Forced", message, now);
}

function blocked(retirement: NodeRetirement, waits: Wait[], now: number): RetirementStatus {
  const progress = { phase: "Blocked" as const, waits, activity: "", blockedAfter: 0 };
  return unfinishedStatus(retirement, factsOf(retirement), progress, now).status;
}
