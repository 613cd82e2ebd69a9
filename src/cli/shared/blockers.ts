// How `status` and `plan` show a blocker, and the times around it.
import { keyOf } from "../../api/objects.js";
import { formatDuration, MINUTE, SECOND } from "../../api/time.js";
import type { Blocker } from "../../api/types.js";
import type { Reason } from "../../api/waits.js";
import { type Output, sentence, type Span } from "./output.js";

/** A blocker from status, or one that `plan` foresees and that has no age yet. */
export type ShownBlocker = Omit<Blocker, "since"> & { since?: string };

const PODS_SHOWN = 5;

/** The reasons whose every message has the blocker's object as its subject. A colon sets off any other. */
const STARTS_WITH_VERB: ReadonlySet<string> = new Set<Reason>([
  "ControlPlaneNode",
  "DoNotDisrupt",
  "NotBefore",
  "OutsideWindow",
  "Paused",
  "PodDisruptionBudget",
  "PolicyNotFound",
  "UnmanagedPod",
]);

/** What is held and for how long, then the cause, then the way out. */
export function showBlocker(
  output: Output,
  blocker: ShownBlocker,
  { now, indent = 0 }: { now: number; indent?: number },
): void {
  const { reason, since, stalled, forcedAt } = blocker;
  const age = since ? ` ${elapsed(since, now)}` : "";
  const state: Span = { text: `${stalled ? "Blocked" : "Waiting"}${age}`, colour: stalled ? "red" : "yellow" };
  output.line([state, heldPods(blocker), { text: `(${reason})`, colour: "dim" }], indent);
  output.line(causeOf(blocker), indent + 2);
  output.line(sentence(blocker.remedy), indent + 2);
  if (forcedAt) output.line(`The deadline overrides this at ${forcedAt} (${relative(forcedAt, now)}).`, indent + 2);
}

/** Status lists only the first of many pods, and counts them all. */
export function heldPods({ pods = [], podCount = pods.length }: ShownBlocker): string {
  const shown = pods.slice(0, PODS_SHOWN);
  return shown.join(", ") + (podCount > shown.length ? ` and ${podCount - shown.length} more` : "");
}

/** The object, then the message. */
export function causeOf({ reason, object, message }: ShownBlocker): string {
  return `${object.kind} ${keyOf(object)}${STARTS_WITH_VERB.has(reason) ? "" : ":"} ${message}`;
}

export function relative(time: string, now: number): string {
  const instant = Date.parse(time);
  return instant > now ? `in ${roughly(instant - now)}` : `${roughly(now - instant)} ago`;
}

export function elapsed(since: string, now: number): string {
  return roughly(now - Date.parse(since));
}

/** Seconds stop mattering after ten minutes. */
function roughly(milliseconds: number): string {
  const unit = milliseconds < 10 * MINUTE ? SECOND : MINUTE;
  return formatDuration(Math.floor(milliseconds / unit) * unit);
}
