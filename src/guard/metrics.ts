import type { Logger } from "pino";
import { Counter, Histogram, type Registry } from "prom-client";
import { SECOND } from "../api/time.js";
import { ANSWER_KINDS } from "./front/load-shedder.js";
import type { AnswerRecord } from "./front/messages.js";

const BUCKETS = [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2];
const WARNING_INTERVAL_MS = 10 * SECOND;

/** Counts and times the guard's answers, and logs those that had no judgement behind them. */
export class GuardMetrics {
  private readonly answers: Counter<"answer">;
  private readonly latency: Histogram<"answer">;
  private warnedAt = -Infinity;
  private busySinceWarning = 0;

  constructor(
    registry: Registry,
    private readonly log: Logger,
  ) {
    const common = { labelNames: ["answer" as const], registers: [registry] };
    this.answers = new Counter({
      name: "lastcall_guard_answers_total",
      help: "The eviction guard's answers to other evictors: allowed, deferred, busy or unjudged.",
      ...common,
    });
    this.latency = new Histogram({
      name: "lastcall_guard_answer_seconds",
      help: "How long the eviction guard took to answer, with any TLS handshake.",
      buckets: BUCKETS,
      ...common,
    });
    // A series that first appears at 1 shows no increase, so an alert would miss the first such answer.
    for (const answer of ANSWER_KINDS) {
      this.answers.inc({ answer }, 0);
      this.latency.zero({ answer });
    }
  }

  record({ kind, seconds, pod, cause }: AnswerRecord): void {
    this.answers.inc({ answer: kind });
    this.latency.observe({ answer: kind }, seconds);
    if (kind === "unjudged") this.log.error({ pod, cause }, "let an eviction through unjudged");
    if (kind !== "busy") return;
    this.busySinceWarning++;
    if (Date.now() - this.warnedAt < WARNING_INTERVAL_MS) return;
    this.log.warn(
      { pod, cause, answers: this.busySinceWarning },
      "the eviction guard is busy, and asks evictors to retry",
    );
    this.warnedAt = Date.now();
    this.busySinceWarning = 0;
  }
}
