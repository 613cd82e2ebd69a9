import { expect, test } from "vitest";
import { HOUR, MINUTE, timestamp } from "../../src/api/time.js";
import type { Window } from "../../src/api/types.js";
import { instantInZone, windowProblem, windowState, windowWarnings } from "../../src/decide/policy/windows.js";

function stateAt(windows: Window[], instant: string): string {
  const state = windowState(windows, Date.parse(instant));
  return state.open ? `open until ${timestamp(state.closesAt)}` : `opens ${timestamp(state.opensAt ?? 0)}`;
}

const berlin = (schedule: string, duration: string) => ({ schedule, duration, timeZone: "Europe/Berlin" });

// 8 January 2027 is a Friday, and Berlin is then an hour ahead of UTC.
test.for([
  ["a second before it opens", "2027-01-08T20:59:59Z", "opens 2027-01-08T21:00:00Z"],
  ["as it opens", "2027-01-08T21:00:00Z", "open until 2027-01-09T03:00:00Z"],
  ["at midnight", "2027-01-08T23:00:00Z", "open until 2027-01-09T03:00:00Z"],
  ["in its last moment, on a day that it does not list", "2027-01-09T02:59:59.999Z", "open until 2027-01-09T03:00:00Z"],
  ["as it closes for the weekend", "2027-01-09T03:00:00Z", "opens 2027-01-11T21:00:00Z"],
  ["early on Monday, which follows no weekday night", "2027-01-11T01:00:00Z", "opens 2027-01-11T21:00:00Z"],
  ["across the new year", "2026-12-31T23:30:00Z", "open until 2027-01-01T03:00:00Z"],
])("a weekday night window is right %s", ([, instant, expected]) => {
  expect(stateAt([berlin("0 22 * * 1-5", "6h")], instant)).toBe(expected);
});

// Berlin's clocks jump from 02:00 to 03:00 on 28 March 2027, and from 03:00 back to 02:00 on 31 October, both at 01:00 UTC.
test.for([
  [
    "spring: a night keeps its real length",
    "0 22 * * *",
    "6h",
    "2027-03-28T02:30:00Z",
    "open until 2027-03-28T03:00:00Z",
  ],
  [
    "spring: the next night is on summer time",
    "0 22 * * *",
    "6h",
    "2027-03-28T03:00:00Z",
    "opens 2027-03-28T20:00:00Z",
  ],
  [
    "spring: a skipped time opens at the jump",
    "30 2 * * *",
    "1h",
    "2027-03-28T00:45:00Z",
    "opens 2027-03-28T01:00:00Z",
  ],
  [
    "spring: it has closed after its duration",
    "30 2 * * *",
    "10m",
    "2027-03-28T01:15:00Z",
    "opens 2027-03-29T00:30:00Z",
  ],
  [
    "spring: it is open when its own time would have come",
    "30 2 * * *",
    "1h",
    "2027-03-28T01:45:00Z",
    "open until 2027-03-28T02:00:00Z",
  ],
  [
    "autumn: a night keeps its real length",
    "0 22 * * *",
    "6h",
    "2027-10-31T01:30:00Z",
    "open until 2027-10-31T02:00:00Z",
  ],
  [
    "autumn: the next night is on winter time",
    "0 22 * * *",
    "6h",
    "2027-10-31T02:00:00Z",
    "opens 2027-10-31T21:00:00Z",
  ],
  [
    "autumn: a repeated time opens on its first pass",
    "30 2 * * *",
    "20m",
    "2027-10-31T00:35:00Z",
    "open until 2027-10-31T00:50:00Z",
  ],
  [
    "autumn: it is closed between the passes",
    "30 2 * * *",
    "20m",
    "2027-10-31T01:25:00Z",
    "opens 2027-11-01T01:30:00Z",
  ],
  ["autumn: and on the second", "30 2 * * *", "20m", "2027-10-31T01:35:00Z", "opens 2027-11-01T01:30:00Z"],
])("%s", ([, schedule, duration, instant, expected]) => {
  expect(stateAt([berlin(schedule, duration)], instant)).toBe(expected);
});

test.for([
  ["Europe/Berlin", "30 2 * * *", "2027-03-28", "2027-10-31"],
  ["America/New_York", "30 2 * * *", "2027-03-14", "2027-11-07"],
  ["America/New_York", "30 1 * * *", "2027-03-14", "2027-11-07"],
  ["America/Santiago", "0 0 * * *", "2027-04-04", "2027-09-05"],
  ["Australia/Lord_Howe", "15 2 * * *", "2027-04-04", "2027-10-03"],
  ["Australia/Lord_Howe", "45 1 * * *", "2027-04-04", "2027-10-03"],
])("in %s, %s opens once a day around both changes, at the time that it announced", ([timeZone, schedule, ...days]) => {
  const windows = [{ schedule, duration: "15m", timeZone }];
  for (const day of days) {
    const first = windowState(windows, Date.parse(day) - 40 * HOUR + 5 * MINUTE);
    const start = first.open ? first.closesAt : (first.opensAt ?? 0) + 15 * MINUTE;
    const openings: number[] = [];
    const announced = new Set<number | undefined>();
    for (let now = start; now < start + 50 * HOUR; now += 15 * MINUTE) {
      const state = windowState(windows, now);
      if (state.open) openings.push(now);
      else announced.add(state.opensAt);
    }
    expect(openings).toHaveLength(2);
    expect([...announced].slice(0, -1)).toEqual(openings);
  }
});

test("of several windows any open one will do, else the soonest is named, and the default zone is UTC", () => {
  const windows = [berlin("0 22 * * *", "1h"), { schedule: "0 12 * * *", duration: "1h" }];
  expect(stateAt(windows, "2027-01-08T08:00:00Z")).toBe("opens 2027-01-08T12:00:00Z");
  expect(stateAt(windows, "2027-01-08T21:30:00Z")).toBe("open until 2027-01-08T22:00:00Z");
});

test.for([
  ["schedule", { schedule: "nightly" }],
  ["schedule", { schedule: "0 25 * * *" }],
  ["schedule", { schedule: "0 0 22 * * *" }],
  ["schedule", { schedule: "0 0 30 2 *" }],
  ["schedule", { schedule: "2027-01-08T22:00:00" }],
  ["timeZone", { timeZone: "Europe/Berln" }],
  ["timeZone", { timeZone: "" }],
  ["duration", { duration: "0s" }],
] as const)("a bad %s is named: %j", ([field, change]) => {
  expect(windowProblem({ ...berlin("0 22 * * *", "1h"), ...change })?.field).toBe(field);
});

test.for([
  ["BST", "Europe/London"],
  ["bst", "Europe/London"],
  ["AST", "America/Halifax"],
  ["IST", "Asia/Kolkata"],
  ["CST", "America/Chicago"],
  ["CEST", "Europe/Berlin"],
  ["VST", "an IANA time zone"],
])("the abbreviation %s is refused as ambiguous, naming %s", ([timeZone, meant]) => {
  const { field, message } = windowProblem({ schedule: "0 22 * * *", duration: "1h", timeZone }) ?? {};
  expect([field, message]).toEqual(["timeZone", expect.stringMatching(`ambiguous.*${meant}`)]);
});

test.for(["UTC", "GMT", "CET", "EST", "Cuba", "Etc/GMT+5", "US/Pacific"])(
  "the IANA name %s is accepted",
  (timeZone) => {
    expect(windowProblem({ schedule: "0 22 * * *", duration: "1h", timeZone })).toBeUndefined();
  },
);

// From Friday 8 January 2027, 10:07 UTC.
test.for([
  ["0/15 * * * *", "2027-01-08T10:15:00Z"],
  ["5/20 * * * *", "2027-01-08T10:25:00Z"],
  ["0 1/6 * * *", "2027-01-08T13:00:00Z"],
  ["*/90 * * * *", "2027-01-08T11:00:00Z"],
  ["? ? 9 ? ?", "2027-01-09T00:00:00Z"],
  ["0 0 ? * MON/2", "2027-01-11T00:00:00Z"],
  ["0 0 1 feb/3 *", "2027-02-01T00:00:00Z"],
  ["0 0 * * Sun-tue", "2027-01-10T00:00:00Z"],
  ["0 0 * * sun-sun", "2027-01-10T00:00:00Z"],
  ["0 0 */1 * 1", "2027-01-11T00:00:00Z"],
  ["0 0 *,9 * 1", "2027-01-11T00:00:00Z"],
  ["0 0 */2 * 1", "2027-01-09T00:00:00Z"],
  ["10,,20, 010 * * *", "2027-01-08T10:10:00Z"],
  ["@midnight", "2027-01-09T00:00:00Z"],
  ["@annually", "2028-01-01T00:00:00Z"],
  ["@weekly", "2027-01-10T00:00:00Z"],
  ["@every 6h", "2027-01-08T12:00:00Z"],
  ["0 0 * * 7", "2027-01-10T00:00:00Z"],
  ["0 0 * * fri-sun", "2027-01-09T00:00:00Z"],
  ["0 0 L * *", "2027-01-31T00:00:00Z"],
  ["0 0 * * 2#2", "2027-01-12T00:00:00Z"],
])("the schedule %s next opens at %s", ([schedule, opening]) => {
  const window = { schedule, duration: "1m" };
  expect(windowProblem(window)).toBeUndefined();
  expect(stateAt([window], "2027-01-08T10:07:00Z")).toBe(`opens ${opening}`);
});

test.for([
  [{ schedule: "0 6 1-19 12 1-6" }, /joins with OR/],
  [{ schedule: "0 6 */2 * mon" }, /joins with OR/],
  [{ schedule: "@every 36h" }, /counts from 1970/],
  [{ timeZone: "EST" }, /no summer time.*America\/New_York/],
  [{ timeZone: "Etc/GMT+5" }, /is UTC-5/],
] as const)("%j gets a warning", ([change, text]) => {
  const warnings = windowWarnings({ ...berlin("0 22 * * *", "1h"), ...change });
  expect(warnings.map(({ message }) => message)).toEqual([expect.stringMatching(text)]);
});

test.for(["0 6 1-19 12 *", "0 6 ? * 1-6", "@weekly"])("%s gets no warning", (schedule) => {
  expect(windowWarnings(berlin(schedule, "1h"))).toEqual([]);
});

test("an opening is written in the zone of the window that opens", () => {
  const windows = [{ schedule: "0 23 * * *", duration: "1h" }, berlin("0 22 * * *", "1h")];
  const state = windowState(windows, Date.parse("2027-01-08T08:00:00Z"));
  expect(!state.open && instantInZone(state.opensAt ?? 0, state.timeZone)).toBe(
    "2027-01-08T21:00:00Z (Fri 2027-01-08 22:00 Europe/Berlin)",
  );
  expect(instantInZone(0)).toBe("1970-01-01T00:00:00Z");
});
