import { Cron } from "croner";
import { messageOf } from "../../api/text.js";
import { MINUTE, parseDuration } from "../../api/time.js";
import type { Window } from "../../api/types.js";

export type WindowState = { open: true; closesAt: number } | { open: false; opensAt: number | undefined };

/** A window opens on the zone's wall clock, and stays open for its duration in real time. */
export function windowState(windows: Window[], now: number): WindowState {
  let closesAt = -Infinity;
  let opensAt = Infinity;
  for (const window of windows) {
    const length = parseDuration(window.duration);
    const opening = firstOpening(window, now - length) ?? Infinity;
    if (opening <= now) closesAt = Math.max(closesAt, opening + length);
    else opensAt = Math.min(opensAt, opening);
  }
  if (closesAt > now) return { open: true, closesAt };
  return { open: false, opensAt: opensAt === Infinity ? undefined : opensAt };
}

/** The field that is wrong, and why. */
export function windowProblem(window: Window): { field: keyof Window; message: string } | undefined {
  const { schedule, timeZone = "UTC" } = window;
  try {
    new Intl.DateTimeFormat("en", { timeZone });
  } catch {
    return { field: "timeZone", message: `${JSON.stringify(timeZone)} is not an IANA time zone such as Europe/Berlin` };
  }
  const quoted = JSON.stringify(schedule);
  if (!/^(@[a-z]+|[^\s:]+(\s+[^\s:]+){4})$/.test(schedule.trim())) {
    return { field: "schedule", message: `${quoted} is not five cron fields such as "0 22 * * 1-5"` };
  }
  try {
    if (firstOpening(window, 0) === undefined) return { field: "schedule", message: `${quoted} never comes` };
  } catch (error) {
    return {
      field: "schedule",
      message: `${quoted} is not a cron schedule: ${messageOf(error).replace(/^Cron\w+: /, "")}`,
    };
  }
  if (parseDuration(window.duration) === 0) return { field: "duration", message: "a window of no length never opens" };
  return undefined;
}

function firstOpening({ schedule, timeZone = "UTC" }: Window, after: number): number | undefined {
  const cron = new Cron(schedule.trim(), { timezone: timeZone });
  // In the hour that repeats when clocks go back, the library can answer with the first pass, which is behind us.
  for (let from = Math.max(0, after); ; from += MINUTE) {
    const opening = cron.nextRun(new Date(from))?.getTime();
    if (opening === undefined || opening > after) return opening;
  }
}
