// The Events that a change of status deserves. Each follows from the difference, so it is sent once.
import type { RetirementStatus } from "../../api/types.js";
import { type Reason, REASONS } from "../../api/waits.js";
import { blockerKey, describeBlocker } from "./status.js";

export interface StatusNotice {
  type: "Normal" | "Warning";
  reason: string;
  message: string;
  /** These pods get it too, as `namespace/name`. */
  pods?: string[];
  /** It goes to the pods alone: the retirement has had it. */
  podsOnly?: boolean;
}

/** `why` is the retirement's `spec.reason`. */
export function noticesFor(
  before: RetirementStatus,
  after: RetirementStatus,
  why: string | undefined,
  now: number,
): StatusNotice[] {
  const notices: StatusNotice[] = [];
  const ready = after.conditions?.find(({ type }) => type === "Ready");
  if (after.startedAt && !before.startedAt) {
    notices.push({ type: "Normal", reason: "Started", message: `Retiring the node${why ? `: ${why}` : ""}` });
  }
  if (after.phase === "Terminated" && before.phase !== "Terminated") {
    const calm = ready?.reason === "Retired" || ready?.reason === "AlreadyGone";
    notices.push({
      type: calm ? "Normal" : "Warning",
      reason: ready?.reason ?? after.phase,
      message: ready?.message ?? "",
    });
  } else if (after.phase !== before.phase && (after.phase === "Surging" || after.phase === "Draining")) {
    const message = after.phase === "Surging" ? "Waiting for replacements" : "Pods are leaving the node";
    notices.push({ type: "Normal", reason: after.phase, message });
  }

  const urgent = after.urgentAt !== undefined && now >= Date.parse(after.urgentAt);
  for (const blocker of after.blockers ?? []) {
    const { reason, stalled, forcedAt, pods = [], remedy } = blocker;
    const earlier = before.blockers?.find((other) => blockerKey(other) === blockerKey(blocker));
    // A wait that passes by itself is no news: a budget is blamed only once it really holds the retirement up.
    const isTurn = REASONS[reason as Reason] === "turn" && pods.length === 0;
    if (stalled || isTurn) {
      const known = earlier?.reason === reason && (isTurn || earlier.stalled === true);
      const fresh = known ? pods.filter((pod) => !earlier.pods?.includes(pod)) : pods;
      const message = `${describeBlocker(blocker)}. To go on: ${remedy}`;
      if (!known || fresh.length > 0)
        notices.push({ type: stalled ? "Warning" : "Normal", reason, message, pods: fresh, podsOnly: known });
    }
    const warned = earlier?.forcedAt === forcedAt && (earlier?.stalled === true || (urgent && !stalled));
    if (forcedAt && (stalled || urgent) && !warned) {
      const message = `The deadline forces this at ${forcedAt}, unless it is resolved: ${describeBlocker(blocker)}`;
      notices.push({ type: "Warning", reason: "DeadlineApproaching", message, pods });
    }
  }
  return notices;
}
