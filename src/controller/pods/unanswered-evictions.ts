import type { Pod } from "../../api/k8s.js";
import { MINUTE } from "../../api/time.js";
import { isLive } from "../../decide/drain/pods.js";

interface Doubt {
  nodeName: string;
  podUid: string;
  timer: NodeJS.Timeout;
  /** The nodes to wake when it ends. */
  waiting: Set<string>;
}

/** After this long the API server has given a request up. */
const SERVER_TIMEOUT = MINUTE;

/** Evictions that got no answer, and so may still land. Until then, no other node may count on their pods. */
export class UnansweredEvictions {
  private readonly byWorkload = new Map<string, Doubt>();

  constructor(private readonly wake: (nodeName: string) => void) {}

  raise(workload: string, nodeName: string, podUid: string): void {
    const earlier = this.byWorkload.get(workload);
    clearTimeout(earlier?.timer);
    const timer = setTimeout(() => this.end(workload), SERVER_TIMEOUT).unref();
    this.byWorkload.set(workload, { nodeName, podUid, timer, waiting: earlier?.waiting ?? new Set() });
  }

  /** Ends the node's doubts about pods that have left after all. */
  settle(nodeName: string, pods: Pod[]): void {
    for (const [workload, doubt] of this.byWorkload) {
      if (doubt.nodeName === nodeName && !pods.some((pod) => pod.metadata.uid === doubt.podUid && isLive(pod)))
        this.end(workload);
    }
  }

  /** Another node's doubt about the workload. */
  facing(nodeName: string, workload: string): Pick<Doubt, "waiting"> | undefined {
    const doubt = this.byWorkload.get(workload);
    return doubt?.nodeName === nodeName ? undefined : doubt;
  }

  private end(workload: string): void {
    const doubt = this.byWorkload.get(workload);
    clearTimeout(doubt?.timer);
    this.byWorkload.delete(workload);
    for (const nodeName of doubt?.waiting ?? []) this.wake(nodeName);
  }
}
