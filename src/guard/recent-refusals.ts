import type { Node, Pod } from "../api/k8s.js";
import { SECOND } from "../api/time.js";
import { deferralOn, type Ledger } from "../decide/guard/deferrals.js";

const FRESH_MS = 2 * SECOND;

/** Spares an evictor's fast retries their reads. Only refusals are kept: repeating one can cost no pod its life. */
export class RecentRefusals {
  /** Oldest first. */
  private readonly refusals = new Map<string, { message: string; until: number }>();

  repeat(pod: Pod, node: Node, now: number): string | undefined {
    const refusal = this.refusals.get(keyFor(pod, node));
    return refusal && now < refusal.until ? refusal.message : undefined;
  }

  note(pod: Pod, node: Node, { message, ledger }: { message: string; ledger: Ledger }, now: number): void {
    for (const [key, { until }] of this.refusals) {
      if (now < until) break;
      this.refusals.delete(key);
    }
    const until = Math.min(now + FRESH_MS, deferralOn(ledger, pod.metadata.uid, now)?.expiresAt ?? now);
    this.refusals.set(keyFor(pod, node), { message, until });
  }
}

function keyFor({ metadata }: Pod, node: Node): string {
  return `${metadata.uid} ${metadata.resourceVersion} ${node.metadata.resourceVersion}`;
}
