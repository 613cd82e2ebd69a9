// What the terminal and Markdown forms of a plan both say.
import { count, listSome } from "../../api/text.js";
import { sentence } from "../shared/output.js";
import type { NodeForecast, PodForecast } from "./forecast.js";
import type { Report } from "./report.js";

const STARTS = { now: "starts now", later: "starts later", started: "has started", blocked: "cannot start" };

export function settingOf({ policy, start }: NodeForecast): string {
  return `${policy ? `policy ${policy}` : "no policy"}, ${STARTS[start]}`;
}

/** The pods that get a row. Those that stay with the node are only counted. */
export function moversOf({ pods }: NodeForecast): PodForecast[] {
  return pods.filter(({ action }) => action !== "stay");
}

export function closingOf({ pods, ending }: NodeForecast): string[] {
  const staying = pods.filter(({ action }) => action === "stay").map(({ pod }) => pod);
  return [
    ...(staying.length > 0 ? [`Staying to the end: ${count(staying.length, "pod")} (${listSome(staying)}).`] : []),
    ...(ending ? [`Once it is drained, ${ending}.`] : []),
  ];
}

export function whyOf({ why, forcedAt }: PodForecast): string {
  return forcedAt ? `${why}; forced at ${forcedAt}` : why;
}

/** A folder of finished retirements must not bury the rest. */
export function remarksOf({ notes, idle }: Report): string[] {
  const gone = idle.filter(({ outcome }) => outcome === "AlreadyGone");
  const finished = idle.filter(({ outcome }) => outcome === "Finished").map(({ retirement }) => retirement);
  return [
    ...notes,
    ...gone.map(({ retirement, message }) => `NodeRetirement ${retirement} would touch nothing. ${sentence(message)}`),
    ...(finished.length > 0 ? [`Already finished: ${listSome(finished)}.`] : []),
  ];
}
