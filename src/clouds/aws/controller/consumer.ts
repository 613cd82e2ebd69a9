import type { Notification } from "../model.js";
import { messageOf, plainText } from "../../../api/text.js";
import { SECOND } from "../../../api/time.js";
import { SPOT_NOTICE, spotOccurrence } from "../decide/spot.js";
import { backoffMs, pause } from "../../../kube/backoff.js";
import { type Dropped, parseMessage } from "../provider/messages.js";
import type { Queue, QueueMessage } from "../provider/queue.js";
import { createRetirement } from "../../../controller/policies/triggered.js";
import { type AwsContext, FailureReporter } from "./context.js";
import type { MaintenanceKeeper } from "./maintenance.js";

/** `failed` messages stay on the queue. All others are deleted. */
export type MessageOutcome = Dropped | "handled" | "failed";

export interface ConsumerParts {
  queue: Queue;
  region: string;
  maintenance: MaintenanceKeeper;
  /** Bring the next poll of the groups, or of the scheduled events, forward. */
  wakeGroups(): void;
  wakeEvents(): void;
  count(outcome: MessageOutcome): void;
}

// A Spot notice lasts two minutes, so one that could not be recorded must come again soon.
const HIDE_SECONDS = 15;

/** Reads the queue. Every step is idempotent, so a message may come any number of times. */
export class Consumer {
  constructor(
    private readonly context: AwsContext,
    private readonly parts: ConsumerParts,
  ) {}

  async run(): Promise<void> {
    const { signal, pollInterval } = this.context;
    const reporter = new FailureReporter(this.context, "read the queue");
    for (let failures = 0; !signal.aborted; ) {
      try {
        const messages = await this.parts.queue.receive(HIDE_SECONDS);
        const deletions: Promise<unknown>[] = [];
        // In turn, because two messages may be about one node.
        for (const message of messages) {
          if (await this.take(message)) deletions.push(this.parts.queue.delete(message).catch((error) => error));
        }
        const failure = (await Promise.all(deletions)).find(Boolean);
        if (failure) throw failure;
        failures = 0;
        reporter.passed();
        // A stand-in for SQS that does not long-poll must not be hammered.
        if (messages.length === 0) await pause(SECOND / 10, signal);
      } catch (error) {
        reporter.failed(error);
        await pause(backoffMs(++failures, pollInterval / 10, pollInterval), signal);
      }
    }
  }

  /** Whether the message may be deleted. */
  private async take({ body }: QueueMessage): Promise<boolean> {
    const { log } = this.context;
    const parsed = parseMessage(body, this.parts.region);
    const outcomes: MessageOutcome[] = typeof parsed === "string" ? [parsed] : [];
    for (const notification of typeof parsed === "string" ? [] : parsed) {
      try {
        outcomes.push(await this.handle(notification));
      } catch (error) {
        log.warn({ instance: notification.instanceId, error: messageOf(error) }, "cannot record a message yet");
        outcomes.push("failed");
      }
    }
    const ranked = ["failed", "handled", "ignored", "foreign"] as const;
    const outcome = ranked.find((each) => outcomes.includes(each)) ?? "malformed";
    this.parts.count(outcome);
    if (outcome === "malformed") log.warn({ body: plainText(body.slice(0, 400), 200) }, "dropped a malformed message");
    return outcome !== "failed";
  }

  private async handle(notification: Notification): Promise<MessageOutcome> {
    const { view, inventory } = this.context;
    const node = view.nodeOf(notification.instanceId);
    if (notification.kind === "change") {
      // The group itself is the record of a hold, and the poll reads it there.
      if (!node && !inventory.all().some(({ name }) => name === notification.group)) return "foreign";
      this.parts.wakeGroups();
      return "handled";
    }
    if (!node) {
      // An instance can get its notice while it boots, and still register in time to be given pods.
      const mayJoin =
        (notification.kind === "spot" || notification.kind === "reservation") &&
        Math.abs(this.context.clock.now() - notification.time) < SPOT_NOTICE;
      return mayJoin && inventory.find(notification.instanceId) ? "failed" : "foreign";
    }
    const policy = view.policyOf(node);
    if (notification.kind === "maintenance") {
      if (!policy?.spec.retire?.awsScheduledEvents) return "ignored";
      await this.parts.maintenance.announce(node, notification.maintenance, notification.updatedAt);
      this.parts.wakeEvents();
      return "handled";
    }
    const occurrence = spotOccurrence(notification, node, policy, this.context.clock.now());
    if (!occurrence) return "ignored";
    await createRetirement(this.context, occurrence);
    return "handled";
  }
}
