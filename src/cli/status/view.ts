import type { Condition } from "../../api/k8s.js";
import { byName, conditionOf, createdAt } from "../../api/objects.js";
import { count } from "../../api/text.js";
import { parseTime, SECOND } from "../../api/time.js";
import type { DrainPolicy, NodeRetirement } from "../../api/types.js";
import { isFinal } from "../../decide/retirement/retiring-node.js";
import { elapsed, relative, showBlocker } from "../shared/blockers.js";
import type { Colour, Output, Span } from "../shared/output.js";

const PHASE_COLOURS: Record<string, Colour> = {
  Blocked: "red",
  Draining: "cyan",
  Surging: "cyan",
  Terminated: "green",
};
const PHASE_ORDER = ["Blocked", "Draining", "Surging", "Pending", undefined, "Terminated"];
const FINISHED_SHOWN = 5;

/** What needs attention comes first, and of the finished ones the latest. */
export function byUrgency(a: NodeRetirement, b: NodeRetirement): number {
  const rank = ({ status }: NodeRetirement): number => PHASE_ORDER.indexOf(status?.phase);
  const end = ({ status }: NodeRetirement): number => parseTime(status?.finishedAt) ?? 0;
  return rank(a) - rank(b) || end(b) - end(a) || byName(a, b);
}

export function phaseOf(retirement: NodeRetirement): Span {
  const { metadata, status } = retirement;
  if (metadata.deletionTimestamp && !isFinal(retirement)) return { text: "Undoing", colour: "yellow" };
  if (!status?.phase) return { text: "New", colour: "dim" };
  const outcome = isFinal(retirement) ? conditionOf(retirement, "Ready")?.reason : undefined;
  const colour = outcome === "Forced" ? "yellow" : PHASE_COLOURS[status.phase];
  return { text: outcome ? `${status.phase} (${outcome})` : status.phase, colour };
}

/** The tables, and under them what holds up each retirement that has had its turn. */
export function showOverview(
  output: Output,
  { retirements, policies }: { retirements: NodeRetirement[]; policies: DrainPolicy[] },
  { now, all }: { now: number; all?: boolean },
): void {
  if (policies.length > 0) showPolicies(output, policies);
  const older = all ? [] : retirements.filter(isFinal).slice(FINISHED_SHOWN);
  const shown = retirements.slice(0, retirements.length - older.length);
  if (shown.length === 0) return output.line("No retirements.");
  output.table(
    ["NAME", "NODE", "PHASE", "PODS", "BLOCKER", "DEADLINE", "AGE"],
    shown.map((retirement) => rowOf(retirement, now)),
  );
  if (older.length > 0) output.line({ text: `and ${older.length} more finished; --all shows them`, colour: "dim" });

  for (const { metadata, spec, status } of shown) {
    if (!status?.blockers?.length || status.phase === "Pending") continue;
    output.line();
    output.line([{ text: metadata.name, colour: "bold" }, `node ${spec.nodeName}`]);
    for (const blocker of status.blockers) showBlocker(output, blocker, { now, indent: 2 });
  }
  if (shown.some((retirement) => isUnseen(retirement, now))) {
    output.line();
    output.line({ text: UNSEEN, colour: "yellow" });
  }
}

function showPolicies(output: Output, policies: DrainPolicy[]): void {
  const rows = policies.map(({ metadata, status = {} }) => [
    metadata.name,
    ...[status.nodes, status.queued, status.active, status.blocked, status.done].map((tally) => String(tally ?? "-")),
  ]);
  output.table(["POLICY", "NODES", "QUEUED", "ACTIVE", "BLOCKED", "DONE"], rows);
  for (const policy of policies) {
    for (const text of troublesOf(policy)) output.line({ text: `${policy.metadata.name}: ${text}`, colour: "red" });
  }
  output.line();
}

/** What is wrong with the policy itself. When it is Stalled by a retirement, that retirement says so. */
export function troublesOf({ status }: DrainPolicy): string[] {
  const isOwn = ({ type, reason }: Condition): boolean =>
    type === "Stalled" ? reason === "PolicyInvalid" : type !== "Ready" && type !== "Reconciling";
  return (status?.conditions ?? [])
    .filter((condition) => condition.status === "True" && isOwn(condition))
    .map(({ type, reason, message }) => `${type}: ${message ?? reason}`);
}

function rowOf(retirement: NodeRetirement, now: number): Span[] {
  const { metadata, spec, status } = retirement;
  const [first, ...more] = status?.blockers ?? [];
  const finished = isFinal(retirement);
  return [
    metadata.name,
    spec.nodeName,
    phaseOf(retirement),
    finished ? "-" : String(status?.podsRemaining ?? "-"),
    first ? `${first.reason}${more.length > 0 ? ` +${more.length}` : ""}` : "-",
    spec.deadline && !finished ? relative(spec.deadline, now) : "-",
    elapsed(metadata.creationTimestamp, now),
  ];
}

export function showRetirement(output: Output, retirement: NodeRetirement, now: number): void {
  const { metadata, spec, status = {} } = retirement;
  const when = (time?: string): string | undefined => time && `${time} (${relative(time, now)})`;
  const { blockers = [], disruptions = [], podsRemaining } = status;
  const left = podsRemaining === undefined || isFinal(retirement) ? "" : `${count(podsRemaining, "pod")} left`;
  output.line([{ text: metadata.name, colour: "bold" }, phaseOf(retirement), left]);
  const facts = Object.entries({
    Node: spec.nodeName,
    Machine: status.target?.providerID ?? spec.providerID,
    Policy: status.policyName ?? spec.policyName,
    Reason: spec.reason,
    Trigger: spec.trigger?.type,
    "Not before": when(spec.notBefore),
    Deadline: when(spec.deadline),
    Started: when(status.startedAt),
    Finished: when(status.finishedAt),
    // With blockers, the message only repeats the first.
    Status: blockers.length === 0 ? conditionOf(retirement, "Ready")?.message : undefined,
  });
  output.table(
    [],
    facts.flatMap(([text, value]): Span[][] => (value ? [[{ text, colour: "dim" }, value]] : [])),
    2,
  );

  for (const blocker of blockers) {
    output.line();
    showBlocker(output, blocker, { now });
  }
  if (disruptions.length > 0) {
    output.line();
    output.table(
      ["DISRUPTED POD", "WHY", "WHEN"],
      disruptions.map(({ pod, reason, time }) => [pod, reason, time]),
    );
  }
  if (isUnseen(retirement, now)) output.line({ text: UNSEEN, colour: "yellow" });
}

const UNSEEN = "The controller has not answered the latest change. Is it running? `lastcall doctor` checks.";

function isUnseen(retirement: NodeRetirement, now: number): boolean {
  const isBehind = (retirement.status?.observedGeneration ?? -1) < (retirement.metadata.generation ?? 0);
  return isBehind && !isFinal(retirement) && now - createdAt(retirement) > 10 * SECOND;
}
