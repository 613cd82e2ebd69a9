import type { Pod } from "../../api/k8s.js";
import { CLUSTER_API_DRAIN, SAFE_TO_EVICT } from "../../api/marks.js";
import { controllerOf } from "../../api/objects.js";
import { matches } from "../../api/selector.js";
import { timestamp } from "../../api/time.js";
import type { Rule } from "../../api/types.js";
import type { Reason, Wait } from "../../api/waits.js";
import type { DrainContext, PodView } from "./model.js";
import {
  clusterApiDrain,
  ignoresCordon,
  isSystemCritical,
  optOutOf,
  podName,
  refTo,
  shortUid,
  whyItStays,
} from "./pods.js";
import type { Policy } from "../policy/policy.js";

/** What should become of a pod, before its workload and budgets have their say. */
export type Intent =
  | { kind: "stay"; note: string }
  | { kind: "wait"; wait: Wait; until?: number }
  | { kind: "delete"; note: string }
  | Move;

export interface Move {
  kind: "move";
  surge: Policy["surge"];
  /** Who accepts downtime for it, if anyone. */
  consent?: string;
}

type Setting = Pick<DrainContext, "now" | "policy" | "startedAt" | "owners">;
type Classifier = (view: PodView, rule: Rule | undefined, setting: Setting) => Intent | undefined;

/** The first with an opinion decides, so the order is the precedence. */
const classifiers: Classifier[] = [
  staysWithNode,
  cameBack,
  deleteRule,
  optedOut,
  runsToCompletion,
  policyRule,
  unmanaged,
  job,
];

export function classify(view: PodView, setting: Setting): Intent {
  const rule = ruleFor(view, setting.policy);
  for (const classifier of classifiers) {
    const intent = classifier(view, rule, setting);
    if (intent) return intent;
  }
  const { policy } = setting;
  return {
    kind: "move",
    surge: rule?.action === "Surge" ? "Always" : policy.surge,
    consent: consentFor(view.pod, policy),
  };
}

export function ruleFor(
  { pod, namespaceLabels }: Pick<PodView, "pod" | "namespaceLabels">,
  policy: Policy,
): Rule | undefined {
  return policy.rules.find(
    ({ namespaceSelector = {}, podSelector = {} }) =>
      matches(namespaceSelector, namespaceLabels) && matches(podSelector, pod.metadata.labels),
  );
}

/** Lower leaves first. A system-critical pod goes last, unless a rule gives it an order. */
export function orderOf(view: PodView, policy: Policy): number {
  return ruleFor(view, policy)?.order || (isSystemCritical(view.pod) ? Number.MAX_SAFE_INTEGER : 0);
}

export function hasComeBack({ pod, workload }: PodView, owners: Setting["owners"]): boolean {
  const record = owners.find(({ uid }) => uid === workload.owner.uid);
  return record !== undefined && ignoresCordon(pod) && !record.pods.includes(shortUid(pod));
}

export function returnsToNode({ workload: { owner } }: PodView, returned: Pod): Wait {
  return {
    reason: "ReturnsToNode",
    object: refTo(owner.kind, owner),
    message: `its pod ${podName(returned)} came back to the node, because it tolerates the cordon or names the node`,
    remedy: "narrow its tolerations, or turn on the eviction guard's fence, and delete that pod; or add a Skip rule",
  };
}

function staysWithNode({ pod }: PodView): Intent | undefined {
  const note = whyItStays(pod);
  return note ? { kind: "stay", note } : undefined;
}

function cameBack(view: PodView, rule: Rule | undefined, { owners }: Setting): Intent | undefined {
  if (rule?.action === "Skip" || !hasComeBack(view, owners)) return undefined;
  return { kind: "wait", wait: returnsToNode(view, view.pod) };
}

function deleteRule(_view: PodView, rule: Rule | undefined): Intent | undefined {
  return rule?.action === "Delete" ? { kind: "delete", note: `rule ${rule.name}` } : undefined;
}

function optedOut({ pod }: PodView, _rule: Rule | undefined, { now }: Setting): Intent | undefined {
  const optOut = optOutOf(pod, now);
  if (!optOut) return undefined;
  const { annotation, value, until } = optOut;
  const message = `has the annotation ${annotation}: ${JSON.stringify(value)}${until ? `, which holds until ${timestamp(until)}` : ""}`;
  const remedy = `when the pod may go: kubectl annotate pod -n ${pod.metadata.namespace} ${pod.metadata.name} ${annotation}-`;
  return { ...waitOn(pod, "DoNotDisrupt", message, remedy), until };
}

function runsToCompletion({ pod }: PodView): Intent | undefined {
  if (pod.metadata.annotations?.[SAFE_TO_EVICT] === "on-completion")
    return awaited(pod, `${SAFE_TO_EVICT}: on-completion`);
  return clusterApiDrain(pod) === "wait-completed" ? awaited(pod, `${CLUSTER_API_DRAIN}: wait-completed`) : undefined;
}

function policyRule({ pod }: PodView, rule: Rule | undefined): Intent | undefined {
  if (rule?.action === "Skip") return { kind: "stay", note: `rule ${rule.name}` };
  if (rule?.action === "Wait") return awaited(pod, `rule ${rule.name}`);
  return rule?.action === "Evict" ? { kind: "move", surge: "Never", consent: `rule ${rule.name}` } : undefined;
}

function unmanaged({ pod }: PodView): Intent | undefined {
  if (controllerOf(pod) || isSafeToEvict(pod)) return undefined;
  const remedy = `delete the pod, annotate it ${SAFE_TO_EVICT}=true, or add an Evict or Skip rule`;
  return waitOn(pod, "UnmanagedPod", "has no controller, so nothing would replace it", remedy);
}

function job({ pod }: PodView, _rule: Rule | undefined, { now, startedAt, policy }: Setting): Intent | undefined {
  const owner = controllerOf(pod);
  const until = startedAt + policy.waitForJobs;
  if (owner?.kind !== "Job" || now >= until) return undefined;
  const wait: Wait = {
    reason: "WaitingForCompletion",
    object: refTo("Job", { name: owner.name, namespace: pod.metadata.namespace }),
    message: `still runs; its pods are evicted at ${timestamp(until)}`,
    remedy: "let it finish, or lower the policy's waitForJobs",
  };
  return { kind: "wait", wait, until };
}

function awaited(pod: Pod, cause: string): Intent {
  return waitOn(pod, "WaitingForCompletion", `must run to completion (${cause})`, "let it finish, or delete it");
}

function waitOn(pod: Pod, reason: Reason, message: string, remedy: string): Intent & { kind: "wait" } {
  return { kind: "wait", wait: { reason, object: refTo("Pod", pod.metadata), message, remedy } };
}

function isSafeToEvict(pod: Pod): boolean {
  return pod.metadata.annotations?.[SAFE_TO_EVICT] === "true";
}

function consentFor(pod: Pod, policy: Policy): string | undefined {
  if (isSafeToEvict(pod)) return 'safe-to-evict: "true"';
  if (policy.surge === "Never") return "surge: Never";
  return policy.unsurgeable === "Evict" ? "unsurgeable: Evict" : undefined;
}
