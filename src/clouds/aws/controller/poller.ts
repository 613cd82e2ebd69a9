import { backoffMs, pause } from "../../../kube/backoff.js";
import type { FailureReporter } from "./context.js";

const LONGEST_BACKOFF = 6;
/** However often it is woken, it rests for a tenth of the interval, or for this long if that is less. */
const SHORTEST_REST_MS = 1000;

/** Runs one task at an interval, sooner when woken, and later, with jitter, while the task fails. */
export class Poller {
  private woken = new AbortController();

  constructor(
    private readonly task: () => Promise<void>,
    private readonly interval: number,
    private readonly reporter: FailureReporter,
  ) {}

  wake(): void {
    this.woken.abort();
  }

  async run(signal: AbortSignal): Promise<void> {
    signal.addEventListener("abort", () => this.wake());
    for (let failures = 0; !signal.aborted; ) {
      this.woken = new AbortController();
      try {
        await this.task();
        failures = 0;
        this.reporter.passed();
      } catch (error) {
        failures++;
        this.reporter.failed(error);
      }
      const rest = failures > 0 ? backoffMs(failures, this.interval, LONGEST_BACKOFF * this.interval) : this.interval;
      const least = failures > 0 ? rest / 2 : Math.min(rest / 10, SHORTEST_REST_MS);
      await pause(least, signal);
      await pause(rest - least, this.woken.signal);
    }
  }
}
