import type { NodeSelectorTerm, PodSpec } from "../api/k8s.js";
import { DRAINING } from "../api/marks.js";
import { type AdmissionRequest, ALLOW, type Answer, patched, podOf } from "./review.js";

const REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution";

// Karpenter never adds a node for a pod whose affinity has matchFields or names hosts, so the fence uses a label.
const NOT_DRAINING = { key: DRAINING, operator: "DoesNotExist" };

/**
 * While some node is being drained, adds node affinity that keeps a new pod off every such node. The webhook's match
 * conditions choose the pods. The patch only adds, so fields that this version knows nothing of survive.
 */
export function fence(request: AdmissionRequest, someNodeDrains: boolean): Answer {
  const { spec } = podOf(request);
  return someNodeDrains ? patched(exclusionPatch(spec)) : ALLOW;
}

function exclusionPatch({ affinity }: PodSpec): object[] {
  const required = { nodeSelectorTerms: [{ matchExpressions: [NOT_DRAINING] }] };
  if (!affinity) return [add("", { nodeAffinity: { [REQUIRED]: required } })];
  if (!affinity.nodeAffinity) return [add("/nodeAffinity", { [REQUIRED]: required })];
  const terms = affinity.nodeAffinity[REQUIRED]?.nodeSelectorTerms;
  if (!terms) return [add(`/nodeAffinity/${REQUIRED}`, required)];
  // Terms are alternatives, so each one needs the exclusion.
  return terms.flatMap((term, index) => {
    const path = `/nodeAffinity/${REQUIRED}/nodeSelectorTerms/${index}/matchExpressions`;
    return needsExclusion(term) ? add(path, [...(term.matchExpressions ?? []), NOT_DRAINING]) : [];
  });
}

function needsExclusion({ matchExpressions = [], matchFields = [] }: NodeSelectorTerm): boolean {
  // An empty term matches no node, and would match nearly all once it had a requirement.
  if (matchExpressions.length + matchFields.length === 0) return false;
  // A term that names the label is fenced already, or asks for a draining node on purpose.
  return !matchExpressions.some(({ key }) => key === DRAINING);
}

function add(path: string, value: object): object {
  return { op: "add", path: `/spec/affinity${path}`, value };
}
