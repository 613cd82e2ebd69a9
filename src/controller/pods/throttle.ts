import { SECOND } from "../../api/time.js";

const PODS_AT_ONCE = 40;
/** Work that hangs, as on a webhook, puts no load on the API server, and must not hold other nodes up. */
const COUNTS_FOR = 2 * SECOND;

/**
 * Counts the pod work under way on all nodes, so that no more is begun than can be finished promptly. In a queue of
 * hundreds, a marked pod's eviction would come so late that its kubelet had put it back into its Services.
 */
export class Throttle {
  private underWay = 0;
  private readonly waiting = new Set<string>();

  constructor(private readonly wake: (nodeName: string) => void) {}

  /** Whether the node may begin more, beside the `planned` pods that it is about to. If not, it is woken when it may. */
  hasRoom(nodeName: string, planned: number): boolean {
    if (this.underWay + planned < PODS_AT_ONCE) return true;
    this.waiting.add(nodeName);
    return false;
  }

  count(work: Promise<void>, pods: number): void {
    this.underWay += pods;
    let isCounted = true;
    const end = (): void => {
      clearTimeout(timer);
      if (!isCounted) return;
      isCounted = false;
      this.underWay -= pods;
      for (const nodeName of this.waiting) this.wake(nodeName);
      this.waiting.clear();
    };
    const timer = setTimeout(end, COUNTS_FOR).unref();
    work.then(end, end);
  }
}
