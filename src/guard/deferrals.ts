import { isDeepStrictEqual } from "node:util";
import type { Logger } from "pino";
import { messageOf } from "../api/text.js";
import { MINUTE, SECOND } from "../api/time.js";
import {
  type EvictionDeferral,
  isEmpty,
  type Ledger,
  leavingPods,
  nextLedgerChange,
  swept,
} from "../decide/guard/deferrals.js";
import type { DeferralSource } from "../decide/drain/model.js";
import type { KubeClient } from "../kube/client.js";
import { PODS } from "../kube/resources.js";
import type { Ledgers } from "./ledgers.js";

const RETRY_MS = 5 * SECOND;
const LONGEST_SLEEP_MS = 10 * MINUTE;

/** What the controller needs to know of the ledgers. It also ends their claims on time, and removes what is spent. */
export class Claims implements DeferralSource {
  private readonly surges = new Map<string, EvictionDeferral[]>();
  private readonly leaving = new Map<string, Ledger>();
  private readonly timers = new Map<string, NodeJS.Timeout>();
  private readonly listeners = new Set<(nodeName: string) => void>();

  constructor(
    private readonly ledgers: Ledgers,
    private readonly client: KubeClient,
    private readonly log: Logger,
    private readonly signal: AbortSignal,
  ) {
    ledgers.onChange((name, current, previous) => {
      for (const podUid of leavingPods(previous, 0)) this.leaving.delete(podUid);
      for (const podUid of leavingPods(current, 0)) this.leaving.set(podUid, current);
      this.indexSurges(name, current);
      const now = Date.now();
      // Spent already: it was left behind while no replica ran.
      const spent = isEmpty(current) || swept(current, new Set(), now) !== current;
      this.sweepAt(name, spent ? now : nextLedgerChange(current, now));
    });
    signal.addEventListener("abort", () => {
      for (const timer of this.timers.values()) clearTimeout(timer);
    });
  }

  deferralsOn(nodeName: string): EvictionDeferral[] {
    return this.liveSurges().filter((claim) => claim.nodeName === nodeName);
  }

  nodeNames(): string[] {
    return [...new Set(this.liveSurges().map(({ nodeName }) => nodeName))];
  }

  isLeaving(podUid: string): boolean {
    const ledger = this.leaving.get(podUid);
    return ledger !== undefined && leavingPods(ledger, Date.now()).has(podUid);
  }

  onChange(listener: (nodeName: string) => void): void {
    this.listeners.add(listener);
  }

  private liveSurges(): EvictionDeferral[] {
    const now = Date.now();
    return [...this.surges.values()].flat().filter(({ expiresAt }) => now < expiresAt);
  }

  private indexSurges(name: string, { claims }: Ledger): void {
    const before = this.surges.get(name) ?? [];
    const after = claims.filter(({ purpose }) => purpose !== "OptedOut");
    if (after.length > 0) this.surges.set(name, after);
    else this.surges.delete(name);
    if (!isDeepStrictEqual(before, after)) this.announce([...before, ...after]);
  }

  private announce(claims: EvictionDeferral[]): void {
    for (const nodeName of new Set(claims.map((claim) => claim.nodeName))) {
      for (const listener of this.listeners) listener(nodeName);
    }
  }

  private sweepAt(name: string, instant: number | undefined): void {
    clearTimeout(this.timers.get(name));
    this.timers.delete(name);
    if (instant === undefined || this.signal.aborted || !this.ledgers.get(name)) return;
    // The jitter lets one replica's sweep spare the others theirs.
    const delay = Math.min(instant - Date.now(), LONGEST_SLEEP_MS) + 5 + Math.random() * 100;
    this.timers.set(
      name,
      setTimeout(() => void this.sweep(name), Math.max(0, delay)),
    );
  }

  private async sweep(name: string): Promise<void> {
    const ledger = this.ledgers.get(name);
    if (!ledger) return;
    this.announce(ledger.claims.filter(({ expiresAt }) => expiresAt <= Date.now()));
    try {
      const began = Date.now();
      const gone = new Set((await Promise.all(ledger.claims.map((claim) => this.ifGone(claim)))).flat());
      const kept = await this.ledgers.update(name, (current) => ({ ledger: swept(current, gone, Date.now()) }));
      this.sweepAt(name, nextLedgerChange(this.ledgers.get(name) ?? kept.ledger, began));
    } catch (error) {
      if (!this.signal.aborted) this.log.warn({ lease: name, error: messageOf(error) }, "cannot sweep claims");
      this.sweepAt(name, Date.now() + RETRY_MS);
    }
  }

  private async ifGone({ namespace, podName, podUid }: EvictionDeferral): Promise<string[]> {
    const pod = await this.client.get(PODS, { namespace, name: podName }, { signal: this.signal });
    return pod?.metadata.uid === podUid && !pod.metadata.deletionTimestamp ? [] : [podUid];
  }
}
