import { randomBytes } from "node:crypto";
import type { Logger } from "pino";
import type { KubeObject } from "../../api/k8s.js";
import { LIMITS } from "../../api/limits.js";
import { FIELD_MANAGER } from "../../api/marks.js";
import { keyOf } from "../../api/objects.js";
import { messageOf, plainText } from "../../api/text.js";
import { SECOND, timestamp } from "../../api/time.js";
import { backoffMs, pause } from "../../kube/backoff.js";
import type { KubeClient } from "../../kube/client.js";
import { hasCode } from "../../kube/errors.js";
import { EVENTS, type Resource } from "../../kube/resources.js";

export interface Notice {
  type: "Normal" | "Warning";
  reason: string;
  message: string;
  /** Notices of one object that share an id make one Event, also across restarts. */
  id?: string;
}

const BACKLOG_LIMIT = 5000;
const ATTEMPTS = 3;
/**
 * This many Events, with no pause between them, mean that a full node's pods are being moved. An Event costs the API
 * server as much as an act does, so they wait for the next pause.
 */
const FLOOD = 10;
const PAUSE = SECOND / 2;
const LONGEST_DELAY = 5 * SECOND;

/** Writes Events one at a time, in the background: they never delay or fail a retirement. */
export class EventRecorder {
  private written: Promise<void> = Promise.resolve();
  private backlog = 0;
  private streak = { count: 0, endsAt: 0 };

  constructor(
    private readonly client: KubeClient,
    private readonly log: Logger,
    private readonly clock: { now(): number } = Date,
  ) {}

  record(resource: Resource, { metadata }: KubeObject, { type, reason, message, id }: Notice): void {
    this.log.info({ kind: resource.kind, object: keyOf(metadata), reason }, plainText(message));
    if (this.backlog >= BACKLOG_LIMIT) return;
    const { name, namespace, uid } = metadata;
    const now = this.clock.now();
    const suffix = id ?? `${now.toString(16)}${randomBytes(3).toString("hex")}`;
    const event = {
      metadata: { name: `${name.slice(0, 200).replace(/[.-]+$/, "")}.${suffix}`, namespace: namespace ?? "default" },
      involvedObject: { apiVersion: resource.apiVersion, kind: resource.kind, name, namespace, uid },
      type,
      reason,
      message: plainText(message, LIMITS.message),
      source: { component: FIELD_MANAGER },
      reportingComponent: FIELD_MANAGER,
      firstTimestamp: timestamp(now),
      lastTimestamp: timestamp(now),
      count: 1,
    };
    this.streak = { count: now < this.streak.endsAt ? this.streak.count + 1 : 1, endsAt: now + PAUSE };
    this.backlog++;
    this.written = this.written.then(async () => {
      await this.turnOf(now);
      for (let attempt = 1; attempt <= ATTEMPTS; attempt++) {
        try {
          await this.client.create(EVENTS, event);
          break;
        } catch (error) {
          // 409: the reply to an earlier attempt was lost. 403 and 404: the namespace is going, or we may not.
          if (!hasCode(error, 409)) this.log.warn({ reason, error: messageOf(error) }, "cannot write an Event");
          if (hasCode(error, 403, 404, 409, 422)) break;
          await pause(backoffMs(attempt, 100, 1000));
        }
      }
      this.backlog--;
    });
  }

  /** Resolves once all that was recorded so far is written, or given up. */
  flushed(): Promise<void> {
    return this.written;
  }

  private async turnOf(recordedAt: number): Promise<void> {
    const remainingMs = (): number => Math.min(this.streak.endsAt, recordedAt + LONGEST_DELAY) - this.clock.now();
    while (this.streak.count >= FLOOD && remainingMs() > 0) await pause(remainingMs());
  }
}
