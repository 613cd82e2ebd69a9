// Reads a window's schedule as a CronJob does.
import { Cron } from "croner";
import { MINUTE, SECOND, tryParseDuration } from "../../api/time.js";

interface Field {
  first: number;
  last: number;
  names?: string[];
}

const FIELDS: Field[] = [
  { first: 0, last: 59 },
  { first: 0, last: 23 },
  { first: 1, last: 31 },
  { first: 1, last: 12, names: "jan feb mar apr may jun jul aug sep oct nov dec".split(" ") },
  { first: 0, last: 6, names: "sun mon tue wed thu fri sat".split(" ") },
];

/** The first instant after `after` at which the schedule fires. Throws if it cannot be read. */
export function nextFiring(schedule: string, timeZone: string, after: number): number | undefined {
  const interval = intervalOf(schedule);
  if (interval !== undefined) return (Math.floor(after / interval) + 1) * interval;
  const cron = new Cron(fieldsOf(schedule).join(" "), { timezone: timeZone });
  // In the hour that repeats when clocks go back, the library can answer with the first pass, which is behind us.
  for (let from = Math.max(0, after); ; from += MINUTE) {
    const firing = cron.nextRun(new Date(from))?.getTime();
    if (firing === undefined || firing > after) return firing;
  }
}

/** The period of `@every 6h`, in whole seconds as for a CronJob. Undefined for any other schedule. */
export function intervalOf(schedule: string): number | undefined {
  const period = tryParseDuration(/^@every +\+?(\S+)$/.exec(schedule.trim())?.[1] ?? "");
  return period === undefined ? undefined : Math.max(SECOND, period - (period % SECOND));
}

/** Whether it limits both the day of the month and the weekday. Cron then fires when either one matches. */
export function joinsDaysWithOr(schedule: string): boolean {
  const [, , day = "*", , weekday = "*"] = fieldsOf(schedule);
  // A leading + is the library's way to ask for both.
  return day !== "*" && weekday !== "*" && !weekday.startsWith("+");
}

/**
 * The library refuses some of a CronJob's forms, such as `0/15`, so each field in that grammar is written out as a list.
 * Any other field goes to the library as it is, which keeps its own forms working: `L`, `5#2`, and 7 for Sunday.
 */
function fieldsOf(schedule: string): string[] {
  const written = schedule.trim().split(/\s+/);
  return written.map((text, index) => {
    const field = FIELDS[index];
    const terms = text.split(",").filter(Boolean);
    if (!field || terms.length === 0) return text;
    const values = terms.map((term) => valuesOf(term, field));
    if (values.includes(undefined)) return text;
    return terms.some((term) => /^[*?](\/0*1)?$/.test(term)) ? "*" : [...new Set(values.flat())].join(",");
  });
}

/** What `*`, `5`, `1-5` or `mon`, each with an optional `/step`, stands for. Undefined for anything else. */
function valuesOf(term: string, { first, last, names = [] }: Field): number[] | undefined {
  const [, star, from, to, step] = /^(?:([*?])|(\w+)(?:-(\w+))?)(?:\/(\d+))?$/.exec(term.toLowerCase()) ?? [];
  const numberOf = (word = ""): number => {
    if (names.includes(word)) return first + names.indexOf(word);
    return /^\d+$/.test(word) ? Number(word) : Number.NaN;
  };
  const start = star ? first : numberOf(from);
  const end = star || (step && !to) ? last : numberOf(to ?? from);
  const stride = Number(step ?? 1);
  if (!(first <= start && start <= end && end <= last && stride > 0)) return undefined;
  return Array.from({ length: Math.floor((end - start) / stride) + 1 }, (_, index) => start + index * stride);
}
