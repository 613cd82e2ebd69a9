import { MIRROR_POD, PRE_STOP_SLEEP } from "../api/marks.js";
import { formatDuration, HOUR, SECOND, tryParseDuration } from "../api/time.js";
import { type AdmissionRequest, ALLOW, type Answer, patched, podOf, warning } from "./review.js";

const LONGEST_SLEEP_MS = HOUR;
const DEFAULT_GRACE_SECONDS = 30;

/** What is wrong with the value of a namespace's label, if anything is. */
export function sleepProblem(value: string): string | undefined {
  if ((tryParseDuration(value) ?? Infinity) <= LONGEST_SLEEP_MS) return undefined;
  return `the namespace's label ${PRE_STOP_SLEEP} is ${JSON.stringify(value)}, so new pods get no preStop sleep; write a duration of at most ${formatDuration(LONGEST_SLEEP_MS)}, such as 20s`;
}

/**
 * Gives each container without a preStop hook a sleep, and lengthens the grace period by as much, because the sleep
 * uses it up. Native sidecars need none: they are stopped only after the containers.
 */
export function addPreStopSleep(request: AdmissionRequest, value: string): Answer {
  const { metadata, spec } = podOf(request);
  const problem = sleepProblem(value);
  if (problem) return warning(problem);
  const seconds = Math.ceil((tryParseDuration(value) ?? 0) / SECOND);
  const annotations = metadata?.annotations;
  // A mirror pod only shows a static pod, which the kubelet runs from its file whatever the mirror says.
  if (seconds === 0 || annotations?.[MIRROR_POD] !== undefined) return ALLOW;

  const preStop = { sleep: { seconds } };
  const hooks = (spec.containers ?? []).flatMap(({ lifecycle }, index) => {
    const path = `/spec/containers/${index}/lifecycle`;
    if (!lifecycle) return add(path, { preStop });
    return lifecycle.preStop ? [] : add(`${path}/preStop`, preStop);
  });
  if (hooks.length === 0) return ALLOW;

  // The annotation says that an earlier call lengthened the grace period, before another webhook added a container.
  const lengthened = annotations?.[PRE_STOP_SLEEP] !== undefined;
  const grace = spec.terminationGracePeriodSeconds ?? DEFAULT_GRACE_SECONDS;
  const mark = { [PRE_STOP_SLEEP]: value };
  return patched([
    ...hooks,
    add("/spec/terminationGracePeriodSeconds", lengthened ? Math.max(grace, seconds) : Math.max(grace, 0) + seconds),
    annotations
      ? add(`/metadata/annotations/${PRE_STOP_SLEEP.replace("/", "~1")}`, value)
      : add("/metadata/annotations", mark),
  ]);
}

function add(path: string, value: unknown): object {
  return { op: "add", path, value };
}
