import type { Node, Pod } from "../../api/k8s.js";
import { RELEASED } from "../../api/marks.js";
import { conditionOf, isReady, keyOf } from "../../api/objects.js";
import type { Blocker, NodeRetirement } from "../../api/types.js";
import type { Screen } from "./screen.js";

export function narratePod(screen: Screen, pod: Pod | undefined, previous: Pod | undefined): void {
  if (!pod) return;
  const became = (isSo: (each: Pod) => unknown): boolean => Boolean(isSo(pod) && !(previous && isSo(previous)));
  const subject = `pod ${pod.metadata.name}`;
  if (became((each) => each.metadata.deletionTimestamp)) screen.event(subject, `leaves ${pod.spec.nodeName}`, "quiet");
  else if (became((each) => each.metadata.labels?.[RELEASED] !== undefined)) {
    screen.event(subject, "released: it serves on while its replacement starts");
  } else if (became(isOutOfService) && previous && isReady(previous)) {
    screen.event(subject, "out of its Services: it answers requests until every proxy has dropped it");
  } else if (became(isReady) && !(previous && isOutOfService(previous)))
    screen.event(subject, `Ready on ${pod.spec.nodeName}`, "good");
}

/** Its containers are fine, and lastcall has set its Ready condition to False. */
function isOutOfService(pod: Pod): boolean {
  return !isReady(pod) && conditionOf(pod, "ContainersReady")?.status === "True";
}

export function narrateNode(screen: Screen, node: Node | undefined, previous: Node | undefined): void {
  const subject = `node ${(node ?? previous)?.metadata.name}`;
  if (!node) screen.event(subject, "is gone");
  else if (!previous) screen.event(subject, "joins");
  else if (node.spec.unschedulable && !previous.spec.unschedulable) screen.event(subject, "cordoned");
}

export function narrateRetirement(
  screen: Screen,
  retirement: NodeRetirement | undefined,
  previous: NodeRetirement | undefined,
): void {
  const phase = retirement?.status?.phase;
  if (!retirement || !phase) return;
  const subject = `retirement ${retirement.metadata.name}`;
  if (phase !== previous?.status?.phase) {
    if (phase === "Terminated") screen.event(subject, `${phase} (${conditionOf(retirement, "Ready")?.reason})`, "good");
    else screen.event(subject, phase, phase === "Blocked" ? "bad" : undefined);
  }
  const shown = new Set(worthShowing(previous).map(identityOf));
  for (const blocker of worthShowing(retirement)) if (!shown.has(identityOf(blocker))) screen.blocker(blocker);
}

/** Waits that pass within seconds would drown the story. */
function worthShowing(retirement: NodeRetirement | undefined): Blocker[] {
  const { phase, blockers = [] } = retirement?.status ?? {};
  return blockers.filter((blocker) => blocker.stalled || phase === "Pending");
}

function identityOf({ reason, object }: Blocker): string {
  return `${reason} ${keyOf(object)}`;
}
