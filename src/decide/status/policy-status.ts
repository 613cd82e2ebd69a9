import type { Node } from "../../api/k8s.js";
import { LIMITS } from "../../api/limits.js";
import { byName, compareText, groupBy } from "../../api/objects.js";
import { count, listSome, plainText } from "../../api/text.js";
import type { Blocker, DrainPolicy, NodeRetirement, PolicyStatus } from "../../api/types.js";
import type { Reason } from "../../api/waits.js";
import { describeLoss } from "../policy/node-labels.js";
import { governingPolicy, type Policy } from "../policy/policy.js";
import { conditionsFrom, describeBlocker, type Verdict } from "./status.js";

export interface PolicySituation {
  object: DrainPolicy;
  policy: Policy;
  nodes: readonly Node[];
  /** The retirements that follow this policy: see `retirementsByPolicy`. */
  retirements: readonly NodeRetirement[];
  /** Nodes that a trigger asks for, and that have no retirement yet. */
  unmade: string[];
  /** Required labels that are missing, and are not about to be put back. */
  lostLabels: { node: Node; keys: string[] }[];
  tooManyUnhealthy?: string;
  /** Why a trigger cannot do its work, such as a refused write. */
  fault?: Cause;
  /** Worth saying while there is nothing to do, but no fault. */
  remark?: string;
  observe: boolean;
  now: number;
}

export interface Cause {
  reason: string;
  message: string;
}

interface Tally {
  queued: NodeRetirement[];
  active: NodeRetirement[];
  blocked: NodeRetirement[];
  done: number;
}

/** Waits that every healthy drain goes through. Quoting them would rewrite the policy's status for each pod. */
const ROUTINE = new Set<string>([
  "ReplacementNotReady",
  "PodTerminating",
  "WaitingForOrder",
  "VolumeAttached",
  "LoadBalancerDelay",
  "WaitingForTermination",
] satisfies Reason[]);

/** Each policy's retirements, by the policy's name. */
export function retirementsByPolicy(
  retirements: readonly NodeRetirement[],
  policies: readonly Policy[],
  nodeNamed: (name: string) => Node | undefined,
): Map<string, NodeRetirement[]> {
  return groupBy(retirements, ({ spec, status }) => {
    if (status?.startedAt) return status.policyName ?? "";
    const named = spec.policyName ?? status?.policyName;
    if (named !== undefined || status?.phase === "Terminated") return named ?? "";
    const node = nodeNamed(spec.nodeName);
    return (node && governingPolicy(node, policies)?.name) ?? "";
  });
}

/** The same situation gives the same status, to the byte, so that it need not be written again. */
export function policyStatus(situation: PolicySituation): PolicyStatus {
  const { object, nodes, tooManyUnhealthy, now } = situation;
  const tally = tallyOf(situation.retirements);
  const lost = lostLabelsMessage(situation);
  const stall = stallOf(situation, tally);
  const progress = stall ? undefined : progressOf(situation, tally);

  const why = stall ?? progress ?? atRest(situation, lost);
  const verdicts: Verdict[] = [{ type: "Ready", isTrue: !stall && !progress, ...why }];
  if (stall ?? progress) verdicts.push({ type: stall ? "Stalled" : "Reconciling", isTrue: true, ...why });
  for (const [type, message] of Object.entries({ TooManyUnhealthy: tooManyUnhealthy, NodeLabelMissing: lost })) {
    if (message) verdicts.push({ type, isTrue: true, reason: type, message });
  }
  return {
    observedGeneration: object.metadata.generation,
    nodes: nodes.length,
    queued: tally.queued.length,
    active: tally.active.length,
    blocked: tally.blocked.length,
    done: tally.done,
    conditions: conditionsFrom(verdicts, object, now),
  };
}

/** Counts machines: several retirements of one node are one, in the phase of the oldest. */
function tallyOf(retirements: readonly NodeRetirement[]): Tally {
  const finished = new Set<string>();
  const open = new Map<string, NodeRetirement>();
  for (const retirement of retirements) {
    const { spec, status } = retirement;
    const rival = open.get(spec.nodeName);
    if (status?.phase === "Terminated") finished.add(status.target?.uid ?? spec.nodeName);
    else if (!rival || byAge(retirement, rival) < 0) open.set(spec.nodeName, retirement);
  }
  const phases = groupBy([...open.values()].sort(byAge), ({ status }) => {
    if (status?.phase === "Surging" || status?.phase === "Draining") return "active";
    return status?.phase === "Blocked" ? "blocked" : "queued";
  });
  const those = (phase: string): NodeRetirement[] => phases.get(phase) ?? [];
  return { queued: those("queued"), active: those("active"), blocked: those("blocked"), done: finished.size };
}

function stallOf({ policy, tooManyUnhealthy, fault }: PolicySituation, tally: Tally): Cause | undefined {
  if (policy.problems.length > 0) {
    const problems = policy.problems.map(({ field, message }) => `${field}: ${message}`);
    return { reason: "PolicyInvalid", message: `${listSome(problems, 5, "; ")}; its nodes wait until that is fixed` };
  }
  if (tooManyUnhealthy) return { reason: "TooManyUnhealthy", message: tooManyUnhealthy };
  if (fault) return fault;

  // One that holds a slot is what halts a roll.
  const first = tally.blocked.find(({ status }) => status?.startedAt) ?? tally.blocked[0];
  if (!first) return undefined;
  const blockers = first.status?.blockers ?? [];
  const blocker = blockers.find(({ stalled }) => stalled) ?? blockers[0];
  const halted = tally.active.length === 0 && tally.queued.length > 0 && first.status?.startedAt !== undefined;
  const summary = `${halted ? "halted: " : ""}${counts(tally)}`;
  if (!blocker) return { reason: "Blocked", message: summary };
  return { reason: blocker.reason, message: `${summary}; ${quote(first, blocker)}. To go on: ${blocker.remedy}` };
}

function progressOf({ policy, unmade, observe }: PolicySituation, tally: Tally): Cause | undefined {
  if (tally.active.length + tally.queued.length === 0) {
    if (observe || unmade.length === 0) return undefined;
    return { reason: "Retiring", message: `making retirements for ${count(unmade.length, "node")}` };
  }
  if (policy.pausedBy) return { reason: "Paused", message: `${counts(tally)}; paused by ${policy.pausedBy}` };

  const moving = tally.active.length > 0;
  for (const retirement of moving ? tally.active : tally.queued) {
    const blocker = retirement.status?.blockers?.find(({ reason }) => !ROUTINE.has(reason));
    if (!blocker) continue;
    return { reason: moving ? "Retiring" : blocker.reason, message: `${counts(tally)}; ${quote(retirement, blocker)}` };
  }
  return { reason: "Retiring", message: counts(tally) };
}

function atRest({ nodes, unmade, remark }: PolicySituation, lost: string | undefined): Cause {
  const note = [remark, lost].map((text) => (text ? `; ${text}` : "")).join("");
  if (unmade.length > 0) {
    const which = listSome([...unmade].sort(compareText));
    const message = `observe mode: the triggers would retire ${count(unmade.length, "node")} (${which})${note}`;
    return { reason: "Observing", message };
  }
  return { reason: "Idle", message: `governs ${count(nodes.length, "node")}, and none is being retired${note}` };
}

function lostLabelsMessage({ lostLabels }: PolicySituation): string | undefined {
  const sorted = [...lostLabels].sort((a, b) => byName(a.node, b.node));
  return (
    listSome(
      sorted.map(({ node, keys }) => describeLoss(node, keys)),
      4,
      "; ",
    ) || undefined
  );
}

function counts({ queued, active, blocked }: Tally): string {
  const parts = Object.entries({ blocked, active, queued }).filter(([, list]) => list.length > 0);
  return parts.map(([word, list]) => `${list.length} ${word}`).join(", ");
}

function quote({ spec }: NodeRetirement, blocker: Blocker): string {
  return `${spec.nodeName} waits on ${plainText(describeBlocker(blocker), LIMITS.message * 0.6)}`;
}

function byAge(a: NodeRetirement, b: NodeRetirement): number {
  return compareText(a.metadata.creationTimestamp, b.metadata.creationTimestamp) || byName(a, b);
}
