// Time zones: which names are safe to follow, and how an instant reads in one.
import { listSome } from "../../api/text.js";

/** The short names that the IANA database has. Node.js also takes others, and reads `BST` as Bangladesh. */
const SHORT_IANA_NAMES = new Set("UTC UCT GMT CET EET MET WET EST MST HST GB NZ PRC ROC ROK".split(" "));

/** The zones that people mean by a common abbreviation. */
const MEANINGS: Record<string, string[]> = {
  ACT: ["Australia/Sydney", "America/Rio_Branco"],
  ADT: ["America/Halifax"],
  AEDT: ["Australia/Sydney"],
  AEST: ["Australia/Sydney", "Australia/Brisbane"],
  AET: ["Australia/Sydney"],
  ART: ["America/Argentina/Buenos_Aires"],
  AST: ["America/Halifax", "America/Puerto_Rico", "Asia/Riyadh"],
  BST: ["Europe/London", "Asia/Dhaka"],
  CAT: ["Africa/Maputo"],
  CDT: ["America/Chicago"],
  CEST: ["Europe/Berlin"],
  CST: ["America/Chicago", "Asia/Shanghai"],
  EAT: ["Africa/Nairobi"],
  ECT: ["America/Guayaquil", "Europe/Paris"],
  EDT: ["America/New_York"],
  EEST: ["Europe/Athens"],
  EST: ["America/New_York"],
  IST: ["Asia/Kolkata", "Europe/Dublin", "Asia/Jerusalem"],
  JST: ["Asia/Tokyo"],
  MDT: ["America/Denver"],
  MST: ["America/Denver"],
  NST: ["America/St_Johns"],
  PDT: ["America/Los_Angeles"],
  PST: ["America/Los_Angeles", "Asia/Manila"],
  SST: ["Asia/Singapore", "Pacific/Pago_Pago"],
};

/** Why a window must not follow this zone, if it must not. */
export function zoneProblem(timeZone: string): string | undefined {
  const quoted = JSON.stringify(timeZone);
  const name = timeZone.toUpperCase();
  const meanings = MEANINGS[name];
  if ((meanings || /^[A-Z]{2,3}$/.test(name)) && !SHORT_IANA_NAMES.has(name)) {
    const choices = meanings ? listSome(meanings, 3, " or ") : "Europe/London";
    return `${quoted} is an abbreviation, and those are ambiguous; write an IANA time zone such as ${choices}`;
  }
  try {
    new Intl.DateTimeFormat("en", { timeZone });
    return undefined;
  } catch {
    return `${quoted} is not an IANA time zone such as Europe/Berlin`;
  }
}

/** How a valid zone differs from what its name suggests, if it does. */
export function zoneWarning(timeZone: string): string | undefined {
  const quoted = JSON.stringify(timeZone);
  const [place] = MEANINGS[timeZone.toUpperCase()] ?? [];
  if (place) return `${quoted} has no summer time; for local time all year, write ${place}`;
  const [, sign, hours] = /^Etc\/GMT([+-])([1-9]\d?)$/i.exec(timeZone) ?? [];
  return hours && `${quoted} is UTC${sign === "+" ? "-" : "+"}${hours}: these names have the opposite sign`;
}

/** The wall clock in a valid zone, such as `Fri 2027-01-08 22:00 Europe/Berlin`. */
export function wallClock(instant: number, timeZone: string): string {
  const two = "2-digit";
  const format = new Intl.DateTimeFormat("en", {
    timeZone,
    weekday: "short",
    year: "numeric",
    month: two,
    day: two,
    hour: two,
    minute: two,
    hourCycle: "h23",
  });
  const part = Object.fromEntries(format.formatToParts(instant).map(({ type, value }) => [type, value]));
  return `${part.weekday} ${part.year}-${part.month}-${part.day} ${part.hour}:${part.minute} ${timeZone}`;
}
