import type { Node, StringMap } from "../../api/k8s.js";
import { FIELD_MANAGER } from "../../api/marks.js";
import { compareText } from "../../api/objects.js";
import type { NodeClaim } from "../../api/owners.js";
import { listSome } from "../../api/text.js";
import { governingPolicy, type Policy } from "./policy.js";

export interface LabelRepair {
  policy: Policy;
  /** Labels to add. No key that the node has is ever among them. */
  add: StringMap;
  /** The keys of `add` that are copied from the NodeClaim. */
  restored: string[];
}

/** These only patch, and put their own labels back right after a wipe, which would make them its latest writers. */
const BLAMELESS = [FIELD_MANAGER, "kubelet", "kube-controller-manager"];

/** What `nodeLabels` adds to this node, if anything. */
export function labelRepair(
  node: Node,
  policies: readonly Policy[],
  claim: NodeClaim | undefined,
): LabelRepair | undefined {
  if (node.metadata.deletionTimestamp) return undefined;
  // The lost label may be the very one that the policy selects on, so each policy is judged with its own put back.
  const wouldGovern = (policy: Policy): boolean => {
    const copies = copiesFor(node, policy, claim);
    if (Object.keys(copies).length === 0) return false;
    const metadata = { ...node.metadata, labels: { ...node.metadata.labels, ...copies } };
    return governingPolicy({ ...node, metadata }, policies) === policy;
  };
  const policy = policies.find(wouldGovern) ?? governingPolicy(node, policies);
  if (!policy || policy.problems.length > 0) return undefined;

  const copies = copiesFor(node, policy, claim);
  const ensured = Object.entries(policy.spec.nodeLabels?.ensure ?? {}).filter(([key]) => !hasLabel(node, key));
  const add = { ...Object.fromEntries(ensured), ...copies };
  return Object.keys(add).length > 0 ? { policy, add, restored: Object.keys(copies) } : undefined;
}

/** The keys of `nodeLabels.require` that the node lacks. */
export function missingLabels(node: Node, policy: Policy): string[] {
  return policy.spec.nodeLabels?.require?.filter((key) => !hasLabel(node, key)) ?? [];
}

/** Such as `node-a lacks team (its labels were last written by labeler at 2026-12-25T10:00:00Z)`. */
export function describeLoss(node: Node, keys: string[]): string {
  const writers = lastLabelWriters(node);
  const blame = writers
    ? ` (its labels were last written by ${listSome(writers.names, 2, " or ")} at ${writers.time})`
    : "";
  return `${node.metadata.name} lacks ${listSome(keys)}${blame}`;
}

/**
 * The API server does not record who removed a field. But a controller that writes back a stale Node does so to set a
 * label of its own, so the latest owner of any label is the likely one. Times are whole seconds, so several can tie.
 */
export function lastLabelWriters({ metadata }: Node): { names: string[]; time: string } | undefined {
  let latest: { names: string[]; time: string } | undefined;
  for (const { manager, time, fieldsV1 } of metadata.managedFields ?? []) {
    if (!manager || !time || BLAMELESS.includes(manager) || !fieldsV1?.["f:metadata"]?.["f:labels"]) continue;
    if (!latest || time > latest.time) latest = { names: [manager], time };
    else if (time === latest.time && !latest.names.includes(manager)) latest.names.push(manager);
  }
  latest?.names.sort(compareText);
  return latest;
}

function copiesFor(node: Node, policy: Policy, claim: NodeClaim | undefined): StringMap {
  if (!claim) return {};
  const missing = missingLabels(node, policy);
  return Object.fromEntries(Object.entries(claim.metadata.labels ?? {}).filter(([key]) => missing.includes(key)));
}

function hasLabel({ metadata }: Node, key: string): boolean {
  return Object.hasOwn(metadata.labels ?? {}, key);
}
