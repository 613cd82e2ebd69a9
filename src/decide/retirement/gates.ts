// What stops a whole retirement, whether or not it has started.
import { PAUSED, SAFE_TO_EVICT } from "../../api/marks.js";
import { parseTime } from "../../api/time.js";
import type { Wait } from "../../api/waits.js";
import type { RetiringNode } from "./retiring-node.js";
import { optOutOf, refTo } from "../drain/pods.js";
import { pausedBy } from "../policy/policy.js";

const CONTROL_PLANE_LABELS = ["node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"];

export function policyRef({ policyName }: RetiringNode): Wait["object"] {
  return { kind: "DrainPolicy", name: policyName ?? "(built-in defaults)" };
}

/** `urgent` says that a deadline is near, to which a node's own opt-out gives way. */
export function closedGates(retiring: RetiringNode, urgent: boolean, now: number): Wait[] {
  const { involuntary } = retiring;
  return [
    ...pauses(retiring),
    policyTrouble(retiring, urgent),
    involuntary ? undefined : controlPlane(retiring),
    involuntary || urgent ? undefined : nodeOptOut(retiring, now),
  ].filter((wait) => wait !== undefined);
}

export function expiredDeadline({ primary, deadline }: RetiringNode): Wait | undefined {
  if (deadline !== undefined || !primary.spec.deadline) return undefined;
  return {
    reason: "DeadlineExpired",
    object: refTo("NodeRetirement", primary.metadata),
    message: `has the deadline ${primary.spec.deadline}, which had passed before it was created, so it forces nothing`,
    remedy: "remove spec.deadline, or set a later one",
  };
}

export function observing({ primary }: RetiringNode): Wait {
  return {
    reason: "Paused",
    object: refTo("NodeRetirement", primary.metadata),
    message: "is only observed: the controller runs with --observe, and changes nothing",
    remedy: "run the controller without --observe",
  };
}

function pauses(retiring: RetiringNode): Wait[] {
  const { paused, policy } = retiring;
  const sources = [
    { object: paused && refTo("NodeRetirement", paused.metadata), by: paused && pausedBy(paused) },
    { object: policyRef(retiring), by: policy.pausedBy },
  ];
  return sources.flatMap(({ object, by }): Wait[] => {
    if (!object || !by) return [];
    const remedy = by.includes(PAUSED)
      ? `kubectl annotate ${object.kind.toLowerCase()} ${object.name} ${PAUSED}-`
      : "set spec.paused to false";
    return [{ reason: "Paused", object, message: `is paused by ${by}`, remedy }];
  });
}

function policyTrouble(retiring: RetiringNode, urgent: boolean): Wait | undefined {
  const object = policyRef(retiring);
  if (retiring.policyMissing) {
    const remedy = "create the policy, or delete this retirement";
    return {
      reason: "PolicyNotFound",
      object,
      message: "does not exist, and the defaults never stand in for a named policy",
      remedy,
    };
  }
  // Windows gate only the start, so a bad one is no reason to stop half-way or to miss a deadline.
  const pastWindows = urgent || retiring.involuntary || retiring.primary.status?.startedAt !== undefined;
  const problem = retiring.policy.problems.find(({ field }) => !(pastWindows && field.startsWith("spec.windows")));
  return (
    problem && {
      reason: "PolicyInvalid",
      object,
      message: `${problem.field}: ${problem.message}`,
      remedy: `correct ${problem.field}`,
    }
  );
}

function controlPlane({ node, policy }: RetiringNode): Wait | undefined {
  const label = CONTROL_PLANE_LABELS.find((key) => node.metadata.labels?.[key] !== undefined);
  if (!label || policy.spec.allowControlPlane) return undefined;
  return {
    reason: "ControlPlaneNode",
    object: refTo("Node", node.metadata),
    message: `is part of the control plane (${label})`,
    remedy: "set allowControlPlane: true in its DrainPolicy, if the cluster can spare it",
  };
}

export function nodeOptOut({ node, primary }: RetiringNode, now: number): Wait | undefined {
  const optOut = optOutOf(node, now);
  if (!optOut || optOut.annotation === SAFE_TO_EVICT) return undefined;
  return {
    reason: "DoNotDisrupt",
    object: refTo("Node", node.metadata),
    message: `has the annotation ${optOut.annotation}: ${JSON.stringify(optOut.value)}`,
    remedy: `when the node may go: kubectl annotate node ${node.metadata.name} ${optOut.annotation}-`,
    forcedAt: parseTime(primary.status?.urgentAt),
  };
}
