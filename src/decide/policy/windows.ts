import { messageOf } from "../../api/text.js";
import { parseDuration, timestamp } from "../../api/time.js";
import type { Window } from "../../api/types.js";
import { intervalOf, joinsDaysWithOr, nextFiring } from "./schedule.js";
import { wallClock, zoneProblem, zoneWarning } from "./zones.js";

/** `timeZone` is that of the window which closes last, or opens first. */
export type WindowState = ({ open: true; closesAt: number } | { open: false; opensAt: number | undefined }) & {
  timeZone?: string;
};

export interface WindowRemark {
  field: "schedule" | "duration" | "timeZone";
  message: string;
}

/** A window opens on the zone's wall clock, and stays open for its duration in real time. */
export function windowState(windows: Window[], now: number): WindowState {
  let closing: { at: number; timeZone?: string } = { at: -Infinity };
  let opening: { at: number; timeZone?: string } = { at: Infinity };
  for (const { schedule, duration, timeZone } of windows) {
    const length = parseDuration(duration);
    const start = nextFiring(schedule, timeZone ?? "UTC", now - length) ?? Infinity;
    if (start <= now && start + length > closing.at) closing = { at: start + length, timeZone };
    if (start > now && start < opening.at) opening = { at: start, timeZone };
  }
  if (closing.at > now) return { open: true, closesAt: closing.at, timeZone: closing.timeZone };
  return { open: false, opensAt: opening.at === Infinity ? undefined : opening.at, timeZone: opening.timeZone };
}

/** The instant in UTC and on the zone's wall clock: `2027-01-08T21:00:00Z (Fri 2027-01-08 22:00 Europe/Berlin)`. */
export function instantInZone(instant: number, timeZone = "UTC"): string {
  const isShown = timeZone !== "UTC" && !zoneProblem(timeZone);
  return isShown ? `${timestamp(instant)} (${wallClock(instant, timeZone)})` : timestamp(instant);
}

/** The field that is wrong, and why. */
export function windowProblem({ schedule, duration, timeZone = "UTC" }: Window): WindowRemark | undefined {
  const badZone = zoneProblem(timeZone);
  if (badZone) return { field: "timeZone", message: badZone };
  const badSchedule = scheduleProblem(schedule, timeZone);
  if (badSchedule) return { field: "schedule", message: `${JSON.stringify(schedule)} ${badSchedule}` };
  if (parseDuration(duration) === 0) return { field: "duration", message: "a window of no length never opens" };
  return undefined;
}

/** Where a window that works may not open when its author expects. */
export function windowWarnings(window: Window): WindowRemark[] {
  if (windowProblem(window)) return [];
  const { schedule, timeZone = "UTC" } = window;
  const quoted = JSON.stringify(schedule);
  const warnings: WindowRemark[] = [];
  if (intervalOf(schedule) !== undefined) {
    const message = `${quoted} counts from 1970-01-01T00:00:00Z, in any zone; for a time of day, write five cron fields`;
    warnings.push({ field: "schedule", message });
  } else if (joinsDaysWithOr(schedule)) {
    const message = `${quoted} sets both the day of the month and the weekday, which cron joins with OR: it opens on every day that matches either; set one of them to *`;
    warnings.push({ field: "schedule", message });
  }
  const message = zoneWarning(timeZone);
  return message ? [...warnings, { field: "timeZone", message }] : warnings;
}

function scheduleProblem(schedule: string, timeZone: string): string | undefined {
  const text = schedule.trim();
  if (/^(CRON_)?TZ=/.test(text)) return "names a zone; put that in timeZone, as for a CronJob";
  if (intervalOf(text) === undefined && !/^(@[a-z]+|[^\s:@]+(\s+[^\s:]+){4})$/.test(text)) {
    return 'is not five cron fields such as "0 22 * * 1-5"';
  }
  try {
    return nextFiring(text, timeZone, 0) === undefined ? "never comes" : undefined;
  } catch (error) {
    return `is not a cron schedule: ${messageOf(error).replace(/^Cron\w+: /, "")}`;
  }
}
