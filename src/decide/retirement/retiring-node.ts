// Which machine a retirement means, and what all the retirements of one node add up to.
import type { Node } from "../../api/k8s.js";
import { PAUSED } from "../../api/marks.js";
import { byName, createdAt } from "../../api/objects.js";
import { nearest } from "../../api/text.js";
import { parseTime } from "../../api/time.js";
import type { NodeRetirement } from "../../api/types.js";
import type { Wait } from "../../api/waits.js";
import { isInvoluntary } from "../triggers/occurrence.js";
import { governingPolicy, pausedBy, type Policy, resolvePolicy } from "../policy/policy.js";

/** The retirements that mean one live node. One acts, and the others follower it. */
export interface RetiringNode {
  node: Node;
  primary: NodeRetirement;
  followers: NodeRetirement[];
  policyName: string | undefined;
  /** The defaults stand in when the named policy is missing; nothing may then be done under them. */
  policy: Policy;
  policyMissing: boolean;
  /** The earliest that may force anything. */
  deadline: number | undefined;
  involuntary: boolean;
  /** The retirement that is paused, if one is. */
  paused: NodeRetirement | undefined;
}

export function isFinal(retirement: NodeRetirement): boolean {
  return retirement.status?.phase === "Terminated";
}

/** Neither finished nor being undone. */
export function isOpen(retirement: NodeRetirement): boolean {
  return !isFinal(retirement) && !retirement.metadata.deletionTimestamp;
}

export function isActive(retirement: NodeRetirement): boolean {
  return !isFinal(retirement) && retirement.status?.startedAt !== undefined;
}

export function isTarget({ spec, status }: NodeRetirement, node: Node | undefined): node is Node {
  if (node?.metadata.name !== spec.nodeName) return false;
  const pinned = status?.target;
  if (pinned && (pinned.uid !== node.metadata.uid || (pinned.providerID && pinned.providerID !== node.spec.providerID)))
    return false;
  return mismatchOf(spec, node) === undefined;
}

/** The wait for a retirement whose providerID belongs to a node of another name. */
export function nodeNotFound({ spec, status }: NodeRetirement, nodes: readonly Node[]): Wait | undefined {
  if (status?.target || !spec.providerID) return undefined;
  const other = nodes.find((node) => node.metadata.name !== spec.nodeName && mismatchOf(spec, node) === undefined);
  return (
    other && {
      reason: "NodeNotFound",
      object: { kind: "Node", name: other.metadata.name },
      message: `has the providerID ${spec.providerID}, but the retirement names the node ${spec.nodeName}`,
      remedy: `if ${other.metadata.name} is meant, replace the retirement with one that names it`,
    }
  );
}

/** Why nothing was found to retire, with a near match in case of a typo. */
export function whyAbsent({ spec }: NodeRetirement, node: Node | undefined, nodes: readonly Node[]): string {
  if (node) return `The node ${spec.nodeName} is another machine, and was left alone: ${mismatchOf(spec, node)}`;
  const names = nodes.map(({ metadata }) => metadata.name);
  const near = names.find((name) => name.startsWith(`${spec.nodeName}.`)) ?? nearest(spec.nodeName, names);
  return `There is no node ${spec.nodeName}${near ? `; did you mean ${near}?` : ""}`;
}

export function retiringNodeOf(
  node: Node | undefined,
  retirements: readonly NodeRetirement[],
  policies: readonly Policy[],
): RetiringNode | undefined {
  const group = retirements
    .filter((retirement) => isOpen(retirement) && isTarget(retirement, node))
    .sort((a, b) => Number(isActive(b)) - Number(isActive(a)) || createdAt(a) - createdAt(b) || byName(a, b));
  const [primary, ...followers] = group;
  if (!primary || !node) return undefined;
  const policyName = isActive(primary)
    ? primary.status?.policyName
    : (primary.spec.policyName ?? governingPolicy(node, policies)?.name);
  const named = policies.find(({ name }) => name === policyName);
  const deadlines = group.map(forcingDeadline).filter((deadline) => deadline !== undefined);
  // The emergency annotation stops the node's retirement on whichever of them it is put.
  const stopped = followers.find((follower) => pausedBy(follower)?.includes(PAUSED));
  return {
    node,
    primary,
    followers,
    policyName,
    policy: named ?? resolvePolicy(),
    policyMissing: policyName !== undefined && !named,
    deadline: deadlines.length > 0 ? Math.min(...deadlines) : undefined,
    involuntary: group.some(isInvoluntary),
    paused: pausedBy(primary) ? primary : stopped,
  };
}

/** A manifest that is applied long after it was written must not force every pod at once. */
function forcingDeadline(retirement: NodeRetirement): number | undefined {
  const deadline = parseTime(retirement.spec.deadline);
  const setByAws = retirement.spec.trigger?.type.startsWith("AWS") === true;
  return deadline !== undefined && (setByAws || deadline > createdAt(retirement)) ? deadline : undefined;
}

function mismatchOf({ providerID, createdBefore }: NodeRetirement["spec"], node: Node): string | undefined {
  if (providerID !== undefined && providerID !== node.spec.providerID) {
    return `its providerID is ${node.spec.providerID ?? "not set"}, not ${providerID}`;
  }
  if (createdBefore !== undefined && !(createdAt(node) < Date.parse(createdBefore))) {
    return `it was created at ${node.metadata.creationTimestamp}, which is not before ${createdBefore}`;
  }
  return undefined;
}
