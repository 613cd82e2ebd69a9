// The ways in which a retirement, a policy or the whole cluster is paused.
import { PAUSE_ALL, PAUSE_REASON, PAUSED, PAUSED_BY } from "../../api/marks.js";
import type { DrainPolicy, NodeRetirement } from "../../api/types.js";
import type { Wait } from "../../api/waits.js";

export interface Pause {
  object: { kind: "DrainPolicy" | "NodeRetirement"; name: string };
  /** `spec` comes from git. The other two are emergency stops: for this object, or for every retirement. */
  via: "spec" | "annotation" | "all";
  reason?: string;
  by?: string;
}

/** The widest pause that the object carries. Any value but "false" sets a stop, so that a typo errs towards stopping. */
export function pauseOn(
  kind: Pause["object"]["kind"],
  { metadata, spec }: DrainPolicy | NodeRetirement,
): Pause | undefined {
  const { name, annotations = {} } = metadata;
  const isSet = (key: string): boolean => (annotations[key] ?? "false") !== "false";
  const stop = { object: { kind, name }, reason: annotations[PAUSE_REASON], by: annotations[PAUSED_BY] };
  if (kind === "DrainPolicy" && isSet(PAUSE_ALL)) return { ...stop, via: "all" };
  if (isSet(PAUSED)) return { ...stop, via: "annotation" };
  return spec?.paused ? { object: stop.object, via: "spec" } : undefined;
}

/** Completes "paused by". */
export function describePause({ via, reason, by }: Pause): string {
  if (via === "spec") return "spec.paused";
  const annotation = `the annotation ${via === "all" ? PAUSE_ALL : PAUSED}`;
  return `${annotation}${by ? `, set by ${by}` : ""}${reason ? `: ${JSON.stringify(reason)}` : ""}`;
}

export function pauseWait(pause: Pause): Wait {
  const { object, via } = pause;
  const remedies = {
    spec: "set spec.paused to false",
    annotation: `lastcall resume ${object.name}, or kubectl annotate ${object.kind.toLowerCase()} ${object.name} ${PAUSED}-`,
    all: "lastcall resume --all",
  };
  const message = `${via === "all" ? "pauses every retirement" : "is paused"} by ${describePause(pause)}`;
  return { reason: "Paused", object, message, remedy: remedies[via] };
}
