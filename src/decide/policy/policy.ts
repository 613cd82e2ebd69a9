import { POLICY_DEFAULTS as DEFAULTS } from "../../api/defaults.js";
import type { LabelSelector, Node, Requirement } from "../../api/k8s.js";
import { PAUSED } from "../../api/marks.js";
import { compareText } from "../../api/objects.js";
import { isLabelKey, isLabelValue, matches, requirementProblem, requirementsOf } from "../../api/selector.js";
import { parseDuration } from "../../api/time.js";
import type { DrainPolicy, NodeRetirement, PolicySpec, Rule } from "../../api/types.js";
import { windowProblem } from "./windows.js";

export interface PolicyProblem {
  /** Such as `spec.windows[0].timeZone`. */
  field: string;
  message: string;
}

/** A DrainPolicy with its defaults filled in and its durations in milliseconds. */
export interface Policy {
  /** Undefined for the built-in defaults. */
  name: string | undefined;
  /** As written, for the parts that have no resolved form here. */
  spec: PolicySpec;
  /** What is wrong with it. While there is anything, its nodes wait. */
  problems: PolicyProblem[];
  /** Which nodes it claims. For a bad selector, those that it may have meant. */
  selector: LabelSelector | undefined;
  /** The selector is bad, and too little of it can be read to tell one pool from another. */
  guessed: boolean;
  pausedBy: string | undefined;
  maxConcurrent: number | string;
  surge: NonNullable<PolicySpec["surge"]>;
  surgeTimeout: number;
  unsurgeable: NonNullable<PolicySpec["unsurgeable"]>;
  waitForJobs: number;
  blockedAfter: number;
  deadlineLeadTime: number;
  loadBalancerDelay: number;
  replacement: NonNullable<PolicySpec["replacement"]>;
  termination: NonNullable<PolicySpec["termination"]>;
  rules: Rule[];
}

/** With no argument, the built-in defaults. */
export function resolvePolicy(policy?: DrainPolicy): Policy {
  const spec = policy?.spec ?? {};
  return {
    name: policy?.metadata.name,
    spec,
    problems: problemsOf(spec),
    ...effectiveSelector(spec.nodeSelector ?? {}),
    pausedBy: policy && pausedBy(policy),
    maxConcurrent: spec.maxConcurrent ?? DEFAULTS.maxConcurrent,
    surge: spec.surge ?? DEFAULTS.surge,
    surgeTimeout: parseDuration(spec.surgeTimeout ?? DEFAULTS.surgeTimeout),
    unsurgeable: spec.unsurgeable ?? DEFAULTS.unsurgeable,
    waitForJobs: parseDuration(spec.waitForJobs ?? DEFAULTS.waitForJobs),
    blockedAfter: parseDuration(spec.blockedAfter ?? DEFAULTS.blockedAfter),
    deadlineLeadTime: parseDuration(spec.deadlineLeadTime ?? DEFAULTS.deadlineLeadTime),
    loadBalancerDelay: parseDuration(spec.loadBalancerDelay ?? DEFAULTS.loadBalancerDelay),
    replacement: spec.replacement ?? DEFAULTS.replacement,
    termination: spec.termination ?? DEFAULTS.termination,
    rules: spec.rules ?? [],
  };
}

/** The highest priority, then the first name. A mere guess at a bad selector yields to any that names the node's labels. */
export function governingPolicy(node: Node, policies: readonly Policy[]): Policy | undefined {
  const matchingPolicies = policies.filter(({ selector }) => selector && matches(selector, node.metadata.labels));
  if (matchingPolicies.length < 2) return matchingPolicies[0];
  const named = matchingPolicies.some(({ selector = {}, guessed }) => !guessed && requirementsOf(selector).length > 0);
  return matchingPolicies.filter(({ guessed }) => !(named && guessed)).sort(precedence)[0];
}

/** What pauses the object, in words. Any value of the annotation but "false" stops it: this is an emergency brake. */
export function pausedBy({ metadata, spec }: DrainPolicy | NodeRetirement): string | undefined {
  const annotation = metadata.annotations?.[PAUSED];
  if (annotation !== undefined && annotation !== "false") return `the annotation ${PAUSED}`;
  return spec?.paused ? "spec.paused" : undefined;
}

/** A number, or a percentage of the total, rounded up. */
export function scaled(amount: number | string, total: number): number {
  return typeof amount === "number" ? amount : Math.ceil((Number.parseInt(amount, 10) * total) / 100);
}

function precedence(a: Policy, b: Policy): number {
  return (b.spec.priority ?? 0) - (a.spec.priority ?? 0) || compareText(a.name ?? "", b.name ?? "");
}

/** Nodes under a bad selector must wait rather than fall to another policy, so each bad term is read as best it can be. */
function effectiveSelector(selector: LabelSelector): Pick<Policy, "selector" | "guessed"> {
  const requirements = requirementsOf(selector);
  if (!requirements.some(requirementProblem)) return { selector, guessed: false };
  const matchExpressions = requirements.flatMap((requirement): Requirement[] => {
    const { key, operator, values = [] } = requirement;
    if (!requirementProblem(requirement)) return [requirement];
    if (!isLabelKey(key)) return [];
    const sound = values.filter(isLabelValue);
    return [
      sound.length > 0
        ? { key, operator: /not|!/i.test(operator) ? "NotIn" : "In", values: sound }
        : { key, operator: "Exists" },
    ];
  });
  const guessed = !matchExpressions.some(({ operator }) => operator === "In");
  return { selector: matchExpressions.length > 0 ? { matchExpressions } : undefined, guessed };
}

function problemsOf(spec: PolicySpec): PolicyProblem[] {
  const problems = selectorProblems("spec.nodeSelector", spec.nodeSelector);
  for (const [index, window] of (spec.windows ?? []).entries()) {
    const problem = windowProblem(window);
    if (problem) problems.push({ field: `spec.windows[${index}].${problem.field}`, message: problem.message });
  }
  for (const [index, rule] of (spec.rules ?? []).entries()) {
    problems.push(...selectorProblems(`spec.rules[${index}].namespaceSelector`, rule.namespaceSelector));
    problems.push(...selectorProblems(`spec.rules[${index}].podSelector`, rule.podSelector));
  }
  if (spec.retire?.maxAge !== undefined && parseDuration(spec.retire.maxAge) === 0) {
    const message = "an age of zero would retire every replacement too; to turn the trigger off, remove the field";
    problems.push({ field: "spec.retire.maxAge", message });
  }
  if (spec.surgeTimeout !== undefined && parseDuration(spec.surgeTimeout) === 0) {
    const message = "no replacement can start in no time; for no time-out, set a long one such as 365d";
    problems.push({ field: "spec.surgeTimeout", message });
  }
  for (const [key, value] of Object.entries(spec.nodeLabels?.ensure ?? {})) {
    if (isLabelKey(key) && isLabelValue(value)) continue;
    problems.push({ field: "spec.nodeLabels.ensure", message: `${JSON.stringify(`${key}=${value}`)} is not a label` });
  }
  for (const [index, key] of (spec.nodeLabels?.require ?? []).entries()) {
    if (!isLabelKey(key))
      problems.push({
        field: `spec.nodeLabels.require[${index}]`,
        message: `${JSON.stringify(key)} is not a label key`,
      });
  }
  return problems;
}

function selectorProblems(path: string, { matchLabels, matchExpressions = [] }: LabelSelector = {}): PolicyProblem[] {
  const terms = [
    ...requirementsOf({ matchLabels }).map((term) => ({ field: `${path}.matchLabels`, term })),
    ...matchExpressions.map((term, index) => ({ field: `${path}.matchExpressions[${index}]`, term })),
  ];
  return terms.flatMap(({ field, term }) => {
    const message = requirementProblem(term);
    return message ? [{ field, message }] : [];
  });
}
