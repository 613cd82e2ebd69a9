/** More pods than a node holds by default, so only a workload that spans many nodes reaches it. */
const LARGE = 128;
const PODS_PER_MS_OF_REST = 2;
const LONGEST_REST_MS = 1000;

/**
 * Spaces out the wake-ups of a holder that reads a large workload. Each change to one of its pods would otherwise make
 * every draining node go through them all. The cache stays current meanwhile, so a decision is later but never staler.
 */
export class WakeUps {
  private readonly resting = new Map<string, { until: number; timer?: NodeJS.Timeout }>();

  constructor(private readonly wakeNow: (holder: string) => void) {}

  /** `pods` is the size of the largest set of pods that the holder has just read. */
  restAfterReading(holder: string, pods: number): void {
    const { timer } = this.resting.get(holder) ?? {};
    const restMs = pods < LARGE ? 0 : Math.min(pods / PODS_PER_MS_OF_REST, LONGEST_REST_MS);
    if (restMs > 0 || timer) this.resting.set(holder, { until: performance.now() + restMs, timer });
    else this.resting.delete(holder);
  }

  wake(holder: string): void {
    const rest = this.resting.get(holder);
    const remainingMs = (rest?.until ?? 0) - performance.now();
    if (!rest || remainingMs <= 0) return this.wakeNow(holder);
    rest.timer ??= setTimeout(() => {
      this.resting.delete(holder);
      this.wakeNow(holder);
    }, remainingMs).unref();
  }

  forget(holder: string): void {
    clearTimeout(this.resting.get(holder)?.timer);
    this.resting.delete(holder);
  }
}
