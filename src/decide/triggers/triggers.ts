import { POLICY_DEFAULTS as DEFAULTS } from "../../api/defaults.js";
import type { Condition, Node } from "../../api/k8s.js";
import { byName, compareText, conditionOf, createdAt, groupBy, zoneOf } from "../../api/objects.js";
import type { NodeClaimLookup } from "../../api/owners.js";
import { count, listSome } from "../../api/text.js";
import { nextInstant, parseDuration, parseTime, SECOND, timestamp } from "../../api/time.js";
import type { PolicySpec, TriggerType } from "../../api/types.js";
import { isDeclined, type Occurrence } from "./occurrence.js";
import { governingPolicy, type Policy, scaled } from "../policy/policy.js";

type Retire = NonNullable<PolicySpec["retire"]>;
type Symptom = NonNullable<Retire["nodeConditions"]>[number];

export interface TriggerInput {
  policy: Policy;
  /** The nodes that the policy governs: see `nodesByPolicy`. */
  nodes: readonly Node[];
  /** Without it, `karpenterDrift` matches nothing. */
  nodeClaimOf?: NodeClaimLookup;
  now: number;
}

export interface Triggered {
  /** Every occurrence that is due and not declined, the oldest node first. Some may have a retirement already. */
  occurrences: Occurrence[];
  /** Why `nodeConditions` is stopped, if it is. */
  tooManyUnhealthy?: string;
  /** When the next occurrence falls due, if nothing else changes. */
  wakeAt?: number;
}

/** What a trigger sees on one node, and from when that counts. */
interface Finding {
  type: TriggerType;
  id: string;
  dueAt: number;
  reason: string;
}

type Detector = (node: Node) => Finding[];

/** Each policy's nodes, by the policy's name. A node that no policy governs is left out. */
export function nodesByPolicy(nodes: readonly Node[], policies: readonly Policy[]): Map<string, Node[]> {
  const groups = groupBy(nodes, (node) => governingPolicy(node, policies)?.name ?? "");
  groups.delete("");
  return groups;
}

/** What a policy's `createdBefore`, `maxAge`, `nodeConditions` and `karpenterDrift` ask for now. */
export function evaluateTriggers({ policy, nodes, nodeClaimOf, now }: TriggerInput): Triggered {
  const { retire, nodeSelector } = policy.spec;
  // A policy with a bad field may not mean what it says, and one with no selector never said "every node".
  if (!retire || !nodeSelector || policy.name === undefined || policy.problems.length > 0) return { occurrences: [] };

  const tooManyUnhealthy = outbreak(retire, nodes);
  const detectors = [
    tooManyUnhealthy ? undefined : nodeConditions(retire),
    karpenterDrift(retire, nodeClaimOf),
    createdBefore(retire),
    maxAge(retire),
  ].filter((detector) => detector !== undefined);

  const occurrences: Occurrence[] = [];
  const later: number[] = [];
  for (const node of nodes) {
    for (const { type, id, dueAt, reason } of detectors.flatMap((detect) => detect(node))) {
      const trigger = { type, id };
      if (dueAt > now) later.push(dueAt);
      else if (!isDeclined(node, trigger)) occurrences.push({ node, policyName: policy.name, trigger, reason });
    }
  }
  occurrences.sort(
    ({ node: a }, { node: b }) =>
      compareText(a.metadata.creationTimestamp, b.metadata.creationTimestamp) || byName(a, b),
  );
  return { occurrences, tooManyUnhealthy, wakeAt: nextInstant(now, later) };
}

function createdBefore(retire: Retire): Detector | undefined {
  const written = parseTime(retire.createdBefore);
  if (written === undefined) return undefined;
  // Creation times are whole seconds: against a finer instant, a replacement made just after it would look older.
  const cutoff = Math.floor(written / SECOND) * SECOND;
  const id = timestamp(cutoff);
  const finding: Finding = { type: "CreatedBefore", id, dueAt: written, reason: `the node was created before ${id}` };
  return (node) => (createdAt(node) < cutoff ? [finding] : []);
}

function maxAge(retire: Retire): Detector | undefined {
  if (retire.maxAge === undefined) return undefined;
  const age = parseDuration(retire.maxAge);
  const reason = `the node reached the maxAge of ${retire.maxAge}`;
  // A node grows old once, so the id leaves the limit out: editing it does not bring back a declined node.
  return (node) => [{ type: "MaxAge", id: "age", dueAt: createdAt(node) + age, reason }];
}

function nodeConditions(retire: Retire): Detector | undefined {
  if (!retire.nodeConditions) return undefined;
  const minNodeAge = minNodeAgeOf(retire);
  const symptoms = retire.nodeConditions.map((symptom) => ({
    symptom,
    length: parseDuration(symptom.duration ?? DEFAULTS.conditionDuration),
  }));
  return (node) =>
    symptoms.flatMap(({ symptom, length }): Finding[] => {
      const condition = shown(node, symptom);
      if (!condition) return [];
      // With no transition time, nothing shows that the condition has lasted.
      const since = parseTime(condition.lastTransitionTime) ?? (length === 0 ? createdAt(node) : undefined);
      if (since === undefined) return [];
      const state = `${symptom.type}=${symptom.status}`;
      return [
        {
          type: "NodeCondition",
          id: `${state}@${timestamp(since)}`,
          dueAt: Math.max(since + length, createdAt(node) + minNodeAge),
          reason: `the node has had ${state} since ${timestamp(since)}${because(condition)}`,
        },
      ];
    });
}

function karpenterDrift(retire: Retire, nodeClaimOf: NodeClaimLookup | undefined): Detector | undefined {
  if (!retire.karpenterDrift || !nodeClaimOf) return undefined;
  const minNodeAge = minNodeAgeOf(retire);
  return (node) => {
    const claim = nodeClaimOf(node);
    const drifted = claim && conditionOf(claim, "Drifted");
    if (!claim || drifted?.status !== "True" || claim.metadata.deletionTimestamp) return [];
    return [
      {
        type: "KarpenterDrift",
        id: timestamp(parseTime(drifted.lastTransitionTime) ?? createdAt(claim)),
        dueAt: createdAt(node) + minNodeAge,
        reason: `NodeClaim ${claim.metadata.name} has drifted${because(drifted)}`,
      },
    ];
  };
}

/**
 * Many unhealthy nodes have a shared cause, which ending them does not cure. A node counts from the moment that it
 * shows a condition, whatever its age: the first nodes of an outage fall due while the last have only just failed.
 */
function outbreak(retire: Retire, nodes: readonly Node[]): string | undefined {
  const { nodeConditions: symptoms = [], maxUnhealthy = DEFAULTS.maxUnhealthy } = retire;
  const unhealthy = new Set(nodes.filter((node) => symptoms.some((symptom) => shown(node, symptom))));
  if (unhealthy.size === 0) return undefined;

  const zones = [...groupBy(nodes, (node) => zoneOf(node) ?? "")].filter(([zone]) => zone !== "");
  const scopes = zones.sort(([a], [b]) => compareText(a, b)).map(([zone, all]) => ({ where: ` in zone ${zone}`, all }));
  for (const { where, all } of [...scopes, { where: "", all: nodes }]) {
    const names = all.filter((node) => unhealthy.has(node)).map((node) => node.metadata.name);
    const limit = scaled(maxUnhealthy, all.length);
    if (names.length <= limit) continue;
    const which = listSome(names.sort(compareText));
    return `nodeConditions matches ${names.length} of ${count(all.length, "node")}${where} (${which}), and maxUnhealthy allows ${limit}; it retires none until enough recover, or the limit is raised`;
  }
  return undefined;
}

function shown(node: Node, { type, status }: Symptom): Condition | undefined {
  const condition = conditionOf(node, type);
  return condition?.status === status ? condition : undefined;
}

function minNodeAgeOf(retire: Retire): number {
  return parseDuration(retire.minNodeAge ?? DEFAULTS.minNodeAge);
}

function because({ reason }: Condition): string {
  return reason ? ` (${reason})` : "";
}
