import type { Node } from "../../api/k8s.js";
import { WITHDRAWN } from "../../api/marks.js";
import { createdAt, groupBy } from "../../api/objects.js";
import { DAY, nextInstant, parseTime } from "../../api/time.js";
import type { NodeRetirement, PolicySpec, TriggerType } from "../../api/types.js";
import { isMadeByPolicy, type Occurrence } from "./occurrence.js";
import type { Policy } from "../policy/policy.js";

export interface UpkeepInput {
  policies: readonly Policy[];
  /** What `evaluateTriggers` gave for all the policies. */
  occurrences: readonly Occurrence[];
  retirements: readonly NodeRetirement[];
  nodeNamed(name: string): Node | undefined;
  now: number;
}

/** How the retirements that policies made must change, to agree with their triggers. */
export interface Upkeep {
  withdraw: { retirement: NodeRetirement; why: string }[];
  create: Occurrence[];
  /** Finished long enough ago to be deleted. */
  expired: NodeRetirement[];
  wakeAt?: number;
}

const KEPT_FOR = 7 * DAY;

/** `lasting` triggers are a state that can be seen here at any time. The others are events, which AWS calls off. */
const TRIGGERS: Record<TriggerType, { field: keyof NonNullable<PolicySpec["retire"]>; lasting?: boolean }> = {
  CreatedBefore: { field: "createdBefore", lasting: true },
  MaxAge: { field: "maxAge", lasting: true },
  NodeCondition: { field: "nodeConditions", lasting: true },
  KarpenterDrift: { field: "karpenterDrift", lasting: true },
  AWSScheduledEvent: { field: "awsScheduledEvents" },
  AWSSpotInterruption: { field: "awsSpotInterruption" },
  AWSRebalanceRecommendation: { field: "awsRebalanceRecommendation" },
  AWSLifecycleHook: { field: "awsLifecycleHook" },
};

export function planUpkeep(input: UpkeepInput): Upkeep {
  const upkeep: Upkeep = { withdraw: [], create: [], expired: [] };
  const ours = input.retirements.filter(isMadeByPolicy);
  const due = groupBy(input.occurrences, ({ node }) => node.metadata.name);
  const expiries: number[] = [];
  const onLiveNodes: NodeRetirement[] = [];

  for (const retirement of ours) {
    const node = nodeOf(retirement, input);
    const stillDue = node && (due.get(node.metadata.name) ?? []);
    const why = isFinished(retirement) ? undefined : whyWithdrawn(retirement, input.policies, stillDue);
    // One that makes way for another occurrence does not hold that up, so an edited roll is queued anew all at once.
    if (node && (!why || stillDue?.some((occurrence) => isOf(retirement, occurrence)))) onLiveNodes.push(retirement);
    if (retirement.metadata.deletionTimestamp) continue;
    if (why) upkeep.withdraw.push({ retirement, why });
    else if (isFinished(retirement) && !node) {
      // While its Node lingers, a finished retirement is what keeps the occurrence from firing again.
      const expiry = (parseTime(retirement.status?.finishedAt) ?? createdAt(retirement)) + KEPT_FOR;
      if (expiry <= input.now) upkeep.expired.push(retirement);
      else expiries.push(expiry);
    }
  }

  const made = groupBy(onLiveNodes, ({ spec }) => spec.nodeName);
  for (const [name, occurrences] of due) {
    // One of each kind at a time, so that a condition that flaps during a drain does not pile up retirements.
    const covered = new Set(made.get(name)?.map(({ spec }) => spec.trigger?.type));
    for (const occurrence of occurrences) {
      if (covered.has(occurrence.trigger.type) || occurrence.node.metadata.deletionTimestamp) continue;
      covered.add(occurrence.trigger.type);
      upkeep.create.push(occurrence);
    }
  }
  return { ...upkeep, wakeAt: nextInstant(input.now, expiries) };
}

/** `due` is undefined when the node is gone: the retirement then finishes by itself, and stays as the record. */
function whyWithdrawn(
  retirement: NodeRetirement,
  policies: readonly Policy[],
  due: Occurrence[] | undefined,
): string | undefined {
  const { metadata, spec, status } = retirement;
  if (metadata.annotations?.[WITHDRAWN] !== undefined) return "an earlier withdrawal was cut short";
  const type = spec.trigger?.type ?? "";
  if (status?.startedAt || !Object.hasOwn(TRIGGERS, type)) return undefined;
  const { field, lasting } = TRIGGERS[type as TriggerType];

  const policy = policies.find(({ name }) => name === spec.policyName);
  if (!policy) return `DrainPolicy ${spec.policyName} is gone`;
  if (policy.spec.retire?.[field] === undefined) return `DrainPolicy ${policy.name} no longer has retire.${field}`;
  // A policy with a bad field finds no occurrences. Its queue waits for the fix.
  if (!lasting || !due || policy.problems.length > 0) return undefined;
  const stands = due.some((occurrence) => occurrence.policyName === policy.name && isOf(retirement, occurrence));
  return stands ? undefined : `retire.${field} of DrainPolicy ${policy.name} no longer asks for it`;
}

/** The node that the retirement was made for, and not a later one of its name. */
function nodeOf({ spec, status }: NodeRetirement, input: UpkeepInput): Node | undefined {
  const node = input.nodeNamed(spec.nodeName);
  if (!node) return undefined;
  const same = status?.target
    ? status.target.uid === node.metadata.uid
    : createdAt(node) < (parseTime(spec.createdBefore) ?? Infinity);
  return same ? node : undefined;
}

function isOf({ spec }: NodeRetirement, { trigger }: Occurrence): boolean {
  return spec.trigger?.type === trigger.type && spec.trigger.id === trigger.id;
}

function isFinished({ status }: NodeRetirement): boolean {
  return status?.phase === "Terminated";
}
