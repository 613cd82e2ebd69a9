import type { KubeObject } from "../../api/k8s.js";
import { conditionOf, keyOf } from "../../api/objects.js";
import { count, messageOf } from "../../api/text.js";
import type { Blocker, DrainPolicy, NodeRetirement } from "../../api/types.js";
import { isFinal } from "../../decide/retirement/retiring-node.js";
import type { KubeClient } from "../../kube/client.js";
import { hasCode } from "../../kube/errors.js";
import { POLICIES, RETIREMENTS } from "../../kube/resources.js";
import { WatchCache } from "../../kube/watch-cache.js";
import { showBlocker } from "../shared/blockers.js";
import { advise, type Output, type Span } from "../shared/output.js";
import type { Objects, Subject } from "./subject.js";
import { progressLine } from "./progress.js";
import { phaseOf, troublesOf, waitOf } from "./view.js";

interface Options {
  subject: Subject;
  asJson: boolean;
  /** What has been printed already, unless this is JSON. */
  shown: Objects;
  /** Set when the subject does not exist yet, as just after a push. */
  absence?: Error;
}

/** Prints each change as it comes. Lines are only ever added, so a CI log reads as a terminal does. */
export async function watchStatus(client: KubeClient, output: Output, options: Options): Promise<void> {
  const { subject, asJson, shown, absence } = options;
  const stop = new AbortController();
  let lastTrouble = "";
  let finish: (error?: unknown) => void = () => undefined;
  const finished = new Promise<unknown>((resolve) => {
    finish = resolve;
  });
  const onError = (error: unknown): void => {
    if (hasCode(error, 403, 404)) return finish(error);
    if (!hasCode(error, 429) && messageOf(error) !== lastTrouble) advise(`${messageOf(error)}; trying again`);
    lastTrouble = messageOf(error);
  };
  const retirements = new WatchCache(client, RETIREMENTS, { onError });
  const policies = new WatchCache(client, POLICIES, { onError });
  const reporter = new Reporter(output, asJson, asJson ? [] : [...shown.retirements, ...shown.policies]);
  let hasAppeared = !absence;

  const report = (): void => {
    const followed = retirements.list().filter(subject.hasRetirement);
    reporter.report(followed, policies.list().filter(subject.hasPolicy));
    lastTrouble = "";
    hasAppeared ||= followed.length > 0;
    if (!subject.ends || !hasAppeared || !followed.every(isFinal)) return;
    finish(followed.length > 0 ? undefined : new Error(`${subject.name} was cancelled: its retirement was deleted`));
  };

  if (absence) advise(`Waiting, because ${absence.message}`);
  Promise.all([retirements.start(stop.signal), policies.start(stop.signal)]).then(() => {
    retirements.onChange(report);
    policies.onChange(report);
    report();
  }, finish);
  const error = await finished;
  stop.abort();
  if (error) throw error;
}

/** Remembers what it last said of each object, and says only what differs. */
class Reporter {
  private last: Map<string, KubeObject>;
  /** By policy UID: what its last progress bar showed. */
  private readonly bars = new Map<string, string>();

  constructor(
    private readonly output: Output,
    private readonly asJson: boolean,
    shown: KubeObject[],
  ) {
    this.last = byUid(shown);
  }

  report(retirements: NodeRetirement[], policies: DrainPolicy[]): void {
    const previous = this.last;
    this.last = byUid([...retirements, ...policies]);
    for (const [uid, object] of previous) {
      if (this.last.has(uid)) continue;
      if (this.asJson) this.output.json({ type: "DELETED", object }, 0);
      else this.say(object, ["deleted"]);
    }
    for (const [uid, object] of this.last) {
      const before = previous.get(uid);
      if (before?.metadata.resourceVersion === object.metadata.resourceVersion) continue;
      if (this.asJson) this.output.json({ type: before ? "MODIFIED" : "ADDED", object }, 0);
      else if (object.kind === POLICIES.kind) this.policy(object as DrainPolicy, before as DrainPolicy | undefined);
      else this.retirement(object as NodeRetirement, before as NodeRetirement | undefined);
    }
    if (!this.asJson) for (const policy of policies) this.progress(policy, retirements);
  }

  /** A new bar when the count or the stage changes. The estimate alone changes every second, and prints nothing. */
  private progress(policy: DrainPolicy, retirements: NodeRetirement[]): void {
    const line = progressLine(policy, retirements, Date.now());
    const before = this.bars.get(policy.metadata.uid);
    if (!line || line.state === before || (line.isOver && before === undefined)) return;
    this.bars.set(policy.metadata.uid, line.state);
    this.say(policy, line.spans);
  }

  private retirement(current: NodeRetirement, before: NodeRetirement | undefined): void {
    const { blockers = [], disruptions = [] } = current.status ?? {};
    const known = new Set(before?.status?.blockers?.map(identityOf));
    const fresh = blockers.filter((blocker) => !known.has(identityOf(blocker)));
    const disrupted = disruptions.slice(before?.status?.disruptions?.length ?? 0);
    const isSame = before && JSON.stringify(progressOf(before)) === JSON.stringify(progressOf(current));
    if (isSame && fresh.length + disrupted.length === 0) return;
    this.say(current, progressOf(current));
    for (const blocker of fresh) showBlocker(this.output, blocker, { now: Date.now(), indent: 10 });
    for (const { pod, reason } of disrupted)
      this.output.line([{ text: "Disrupted", colour: "red" }, pod, `(${reason})`], 10);
  }

  private policy(current: DrainPolicy, before: DrainPolicy | undefined): void {
    const summary = summaryOf(current);
    if (!before || summary.join() !== summaryOf(before).join()) this.say(current, summary);
  }

  private say({ kind, metadata }: KubeObject, spans: Span[]): void {
    const name = kind === POLICIES.kind ? `policy ${metadata.name}` : metadata.name;
    const clock = new Date().toTimeString().slice(0, 8);
    this.output.line([{ text: clock, colour: "dim" }, { text: name, colour: "bold" }, ...spans]);
  }
}

function byUid(objects: KubeObject[]): Map<string, KubeObject> {
  return new Map(objects.map((object) => [object.metadata.uid, object]));
}

function identityOf({ reason, object, message, stalled }: Blocker): string {
  return JSON.stringify([reason, keyOf(object), message, stalled]);
}

function progressOf(retirement: NodeRetirement): Span[] {
  const left = retirement.status?.podsRemaining;
  if (isFinal(retirement)) return [phaseOf(retirement), conditionOf(retirement, "Ready")?.message ?? ""];
  return [phaseOf(retirement), left === undefined ? "" : `${count(left, "pod")} left`];
}

function summaryOf(policy: DrainPolicy): string[] {
  const { queued = 0, active = 0, blocked = 0, done = 0 } = policy.status ?? {};
  const counts = `${queued} queued, ${active} active, ${blocked} blocked, ${done} done`;
  return [counts, ...troublesOf(policy), waitOf(policy) ?? ""];
}
