import { backoffMs } from "../../kube/backoff.js";
import type { Clock } from "./context.js";

export interface QueueOptions {
  /** Resolves to the next instant at which the key needs a look, if there is one. A rejection is retried with backoff. */
  work(key: string): Promise<number | undefined>;
  onError(key: string, error: unknown, failures: number): void;
  /** How long a key rests after a run. Whatever adds it meanwhile leads to one run, after the rest. */
  restMs?(key: string): number;
  concurrency: number;
  clock: Clock;
  signal: AbortSignal;
}

// Timers overflow after 24 days, and do not count the time for which a machine was suspended.
const LONGEST_SLEEP_MS = 10 * 60_000;

/** Works on each key one run at a time. However often a key is added meanwhile, one more run follows. */
export class KeyedQueue {
  private readonly waiting = new Set<string>();
  private readonly running = new Map<string, Promise<void>>();
  private readonly timers = new Map<string, NodeJS.Timeout>();
  private readonly resting = new Map<string, NodeJS.Timeout>();
  private readonly failures = new Map<string, number>();
  private scheduled = false;

  constructor(private readonly options: QueueOptions) {
    options.signal.addEventListener("abort", () => {
      for (const timer of [...this.timers.values(), ...this.resting.values()]) clearTimeout(timer);
    });
  }

  get depth(): number {
    return this.waiting.size;
  }

  add(key: string): void {
    this.waiting.add(key);
    this.schedule();
  }

  /** Resolves when the runs now under way have ended. */
  async settled(): Promise<void> {
    await Promise.all(this.running.values());
  }

  /** Waits a turn of the event loop, so that a burst of watch events becomes one run. */
  private schedule(): void {
    if (this.scheduled) return;
    this.scheduled = true;
    setImmediate(() => {
      this.scheduled = false;
      for (const key of this.waiting) {
        if (this.options.signal.aborted || this.running.size >= this.options.concurrency) return;
        if (this.running.has(key) || this.resting.has(key)) continue;
        this.waiting.delete(key);
        const run = this.run(key).finally(() => {
          this.running.delete(key);
          this.rest(key);
          if (this.waiting.size > 0) this.schedule();
        });
        this.running.set(key, run);
      }
    });
  }

  private async run(key: string): Promise<void> {
    clearTimeout(this.timers.get(key));
    this.timers.delete(key);
    try {
      const next = await this.options.work(key);
      this.failures.delete(key);
      if (next !== undefined) this.addAfter(key, next - this.options.clock.now());
    } catch (error) {
      const failures = (this.failures.get(key) ?? 0) + 1;
      this.failures.set(key, failures);
      if (!this.options.signal.aborted) this.options.onError(key, error, failures);
      this.addAfter(key, backoffMs(failures, 25, 15_000));
    }
  }

  private rest(key: string): void {
    const milliseconds = this.options.restMs?.(key) ?? 0;
    if (milliseconds < 1 || this.options.signal.aborted) return;
    const end = (): void => {
      this.resting.delete(key);
      this.schedule();
    };
    this.resting.set(key, setTimeout(end, milliseconds));
  }

  private addAfter(key: string, milliseconds: number): void {
    if (this.options.signal.aborted) return;
    const delay = Math.min(Math.max(milliseconds, 0) + 1, LONGEST_SLEEP_MS);
    this.timers.set(
      key,
      setTimeout(() => this.add(key), delay),
    );
  }
}
