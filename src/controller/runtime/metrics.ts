import { Counter, Gauge, Histogram, Registry } from "prom-client";
import { conditionOf } from "../../api/objects.js";
import { parseTime, SECOND } from "../../api/time.js";
import type {
  Blocker,
  Disruption,
  DisruptionReason,
  DrainPolicy,
  NodeRetirement,
  Outcome,
  Phase,
} from "../../api/types.js";
import { REASONS } from "../../api/waits.js";
import type { WatchCache } from "../../kube/watch-cache.js";
import { PolicyMetrics } from "../policies/policy-metrics.js";

/** What the acting controller shows of itself. */
export interface MetricSources {
  retirements: Pick<WatchCache<NodeRetirement>, "list" | "onChange">;
  queueDepth: () => number;
}

const PHASES: Phase[] = ["Pending", "Surging", "Draining", "Blocked", "Terminated"];
const OUTCOMES: Outcome[] = ["Retired", "Forced", "TerminatedExternally", "Rebooted", "Returned"];
const DISRUPTIONS: DisruptionReason[] = [
  "Deadline",
  "DeleteRule",
  "Downtime",
  "NotDrained",
  "Killed",
  "LocalVolume",
  "Override",
  "Preempted",
];
const WITHOUT_AN_ACT = new Set<string>(["NotDrained", "Preempted"] satisfies DisruptionReason[]);
/** Far more than the pods that can be disrupted between an act and the end of its retirement. */
const DISRUPTIONS_REMEMBERED = 20_000;
const DURATION_BUCKETS = [10, 30, 60, 120, 300, 600, 1800, 3600, 4 * 3600, 24 * 3600];

/** Gauges are worked out from the cache at each scrape, and counters follow changes. Nothing runs on a timer. */
export class Metrics {
  readonly registry = new Registry();
  private sources?: MetricSources;
  private policies?: Pick<WatchCache<DrainPolicy>, "list">;
  private leadingSince = 0;
  private readonly counted = new Set<string>();

  private readonly leader = this.gauge("lastcall_leader", "1 on the replica that acts, 0 on a standby.");
  private readonly phases = this.gauge("lastcall_retirements", "Retirements by phase.", "phase");
  private readonly blockers = this.gauge("lastcall_blockers", "Blockers of all retirements, by reason.", "reason");
  private readonly blockerAges = this.gauge("lastcall_blocker_age_seconds", "The oldest blocker's age.", "reason");
  private readonly namespaceBlockers = this.gauge(
    "lastcall_blockers_by_namespace",
    "Blockers, by the namespace of their cause and of the pods that they hold.",
    "namespace",
    "reason",
  );
  private readonly stalledAges = this.gauge(
    "lastcall_blocker_stalled_seconds",
    "The age of the namespace's oldest blocker that needs a person.",
    "namespace",
    "reason",
  );
  private readonly blocked = this.gauge(
    "lastcall_retirement_blocked_seconds",
    "How long a Blocked retirement has been so, with its first blocker's reason.",
    "retirement",
    "node",
    "reason",
  );
  private readonly deadlines = this.gauge(
    "lastcall_retirement_deadline_timestamp_seconds",
    "An unfinished retirement's deadline.",
    "retirement",
    "node",
  );
  private readonly byPolicy = new PolicyMetrics(this.registry);
  private readonly queueDepth = this.gauge("lastcall_queue_depth", "Reconciles that wait to run.");
  private readonly disruptions = this.counter(
    "lastcall_pod_disruptions_total",
    "Pods that were forced, or moved with downtime.",
    "reason",
  );
  private readonly requests = this.counter(
    "lastcall_api_requests_total",
    "Requests to the Kubernetes API server. Code 0: no answer came.",
    "method",
    "code",
  );
  private readonly errors = this.counter(
    "lastcall_api_errors_total",
    "Requests to the Kubernetes API server that got no answer, 401, 403 or a server error.",
  );
  private readonly messages = this.counter(
    "lastcall_aws_messages_total",
    "Messages from the SQS queue: handled, ignored, foreign, malformed, or failed and left there.",
    "outcome",
  );
  private readonly durations = new Histogram({
    name: "lastcall_retirement_duration_seconds",
    help: "From taking a slot to Terminated.",
    labelNames: ["outcome"],
    buckets: DURATION_BUCKETS,
    registers: [this.registry],
  });
  // The library's default set would sample the event loop a hundred times a second.
  private readonly memory = this.gauge("process_resident_memory_bytes", "Resident memory.");
  private readonly cpu = this.counter("process_cpu_seconds_total", "User and system CPU time.");

  constructor(private readonly clock: { now(): number } = Date) {
    // A series that first appears at 1 shows no increase, so an alert would miss the first forced pod.
    for (const reason of DISRUPTIONS) this.disruptions.inc({ reason }, 0);
    for (const outcome of OUTCOMES) this.durations.zero({ outcome });
  }

  get contentType(): string {
    return this.registry.contentType;
  }

  countResponse(method: string, code: number): void {
    this.requests.inc({ method, code });
    // 404, 409 and 429 are ordinary answers: a missing object, a race lost, a budget at zero.
    if (code === 0 || code === 401 || code === 403 || code >= 500) this.errors.inc();
  }

  countMessage(outcome: string): void {
    this.messages.inc({ outcome });
  }

  /** For an act that has succeeded. The status cannot tell, because it lists a disruption before each try. */
  countDisruption({ pod, uid, reason }: Pick<Disruption, "pod" | "uid" | "reason">): void {
    const id = `${uid ?? pod} ${reason}`;
    if (this.counted.has(id)) return;
    this.counted.add(id);
    const [oldest = ""] = this.counted;
    if (this.counted.size > DISRUPTIONS_REMEMBERED) this.counted.delete(oldest);
    this.disruptions.inc({ reason });
  }

  /** Only the acting replica reports on retirements, so that a sum over replicas is right. */
  follow(sources: MetricSources): void {
    this.leadingSince = this.clock.now();
    this.sources = sources;
    sources.retirements.onChange((current, previous) => {
      if (current && previous?.metadata.uid === current.metadata.uid) this.countChange(current, previous);
    });
  }

  followPolicies(cache: Pick<WatchCache<DrainPolicy>, "list">): void {
    this.policies = cache;
  }

  render(now = this.clock.now()): Promise<string> {
    const { user, system } = process.cpuUsage();
    this.cpu.reset();
    this.cpu.inc((user + system) / 1e6);
    this.memory.set(process.memoryUsage.rss());
    this.leader.set(this.sources ? 1 : 0);
    if (this.sources) {
      this.queueDepth.set(this.sources.queueDepth());
      this.measure(this.sources.retirements.list(), now);
      this.byPolicy.measure(this.policies?.list() ?? [], this.sources.retirements.list());
    }
    return this.registry.metrics();
  }

  private countChange(current: NodeRetirement, previous: NodeRetirement): void {
    if (previous.status?.finishedAt) return;
    // A pod that was given up or preempted had no act to count it. Once the retirement has finished, every entry is a fact.
    for (const disruption of current.status?.disruptions ?? []) {
      const isCertain = WITHOUT_AN_ACT.has(disruption.reason) || current.status?.finishedAt !== undefined;
      const isOfThisTerm = (parseTime(disruption.time) ?? Infinity) + SECOND > this.leadingSince;
      if (isCertain && isOfThisTerm) this.countDisruption(disruption);
    }
    const [started, finished] = [parseTime(current.status?.startedAt), parseTime(current.status?.finishedAt)];
    if (started === undefined || finished === undefined) return;
    this.durations.observe({ outcome: conditionOf(current, "Ready")?.reason ?? "" }, (finished - started) / SECOND);
  }

  private measure(retirements: readonly NodeRetirement[], now: number): void {
    const age = (time: string | undefined): number => Math.max(0, now - (parseTime(time) ?? now)) / SECOND;
    const phases = new Map<string, number>(PHASES.map((phase) => [phase, 0]));
    const waits = new Map(Object.keys(REASONS).map((reason) => [reason, { count: 0, oldest: 0 }]));
    const stalledAges = new Map<string, number>();
    for (const gauge of [this.blocked, this.deadlines, this.namespaceBlockers, this.stalledAges]) gauge.reset();
    for (const retirement of retirements) {
      const { phase = "Pending", blockers = [] } = retirement.status ?? {};
      phases.set(phase, (phases.get(phase) ?? 0) + 1);
      if (phase === "Terminated") continue;
      for (const blocker of blockers) {
        const { reason, since, stalled } = blocker;
        for (const namespace of namespacesOf(blocker)) {
          this.namespaceBlockers.inc({ namespace, reason });
          if (!stalled || age(since) < (stalledAges.get(`${namespace} ${reason}`) ?? 0)) continue;
          stalledAges.set(`${namespace} ${reason}`, age(since));
          this.stalledAges.set({ namespace, reason }, age(since));
        }
        const wait = waits.get(reason);
        if (wait) waits.set(reason, { count: wait.count + 1, oldest: Math.max(wait.oldest, age(since)) });
      }
      const labels = { retirement: retirement.metadata.name, node: retirement.spec.nodeName };
      const deadline = parseTime(retirement.spec.deadline);
      if (deadline !== undefined) this.deadlines.set(labels, deadline / SECOND);
      const stalled = conditionOf(retirement, "Stalled");
      if (phase === "Blocked") {
        this.blocked.set({ ...labels, reason: stalled?.reason ?? "" }, age(stalled?.lastTransitionTime));
      }
    }
    for (const phase of PHASES) this.phases.set({ phase }, phases.get(phase) ?? 0);
    for (const [reason, { count, oldest }] of waits) {
      this.blockers.set({ reason }, count);
      this.blockerAges.set({ reason }, oldest);
    }
  }

  private gauge(name: string, help: string, ...labelNames: string[]): Gauge {
    return new Gauge({ name, help, labelNames, registers: [this.registry] });
  }

  private counter(name: string, help: string, ...labelNames: string[]): Counter {
    return new Counter({ name, help, labelNames, registers: [this.registry] });
  }
}

function namespacesOf({ object, pods = [] }: Blocker): Set<string> {
  return new Set([object.namespace, ...pods.map((pod) => pod.split("/")[0])].filter((name) => name !== undefined));
}
