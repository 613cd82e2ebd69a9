import { MINUTE, nextInstant, SECOND } from "../../api/time.js";

/** The guard's word that it refuses a pod's eviction for now. */
export interface EvictionDeferral {
  namespace: string;
  podName: string;
  podUid: string;
  nodeName: string;
  /**
   * `Surge`: the controller replaces the pod, and then evicts it.
   * `Leave`: the controller takes the pod out of its Services, and then evicts it.
   * `OptedOut`: the pod has opted out, so nothing moves it.
   */
  purpose: "Surge" | "Leave" | "OptedOut";
  expiresAt: number;
  /** An ended claim is remembered until then, so that the evictor's next retry does not start another. */
  forgetAt: number;
}

/** What the guard has told evictors about one workload. Its replicas change it by compare-and-swap. */
export interface Ledger {
  claims: EvictionDeferral[];
  /** By pod UID: an eviction was let through, and until this instant a read may still show the pod as Ready. */
  passes: Record<string, number>;
}

export const EMPTY_LEDGER: Ledger = { claims: [], passes: {} };

// After our answer, another webhook may hold the eviction for 30 s.
const PASS_MS = 35 * SECOND;
const MEMORY_MS = 10 * MINUTE;

export function deferralOn(ledger: Ledger, podUid: string, now: number): EvictionDeferral | undefined {
  return ledger.claims.find((claim) => claim.podUid === podUid && now < claim.forgetAt);
}

/** Pods that nobody may count on as survivors. One whose claim has ended can go at any moment. */
export function leavingPods({ claims, passes }: Ledger, now: number): Set<string> {
  return new Set([
    ...claims.filter(({ forgetAt }) => now < forgetAt).map(({ podUid }) => podUid),
    ...Object.entries(passes).flatMap(([podUid, until]) => (now < until ? podUid : [])),
  ]);
}

export function withDeferral(ledger: Ledger, claim: Omit<EvictionDeferral, "forgetAt">): Ledger {
  const others = ledger.claims.filter(({ podUid }) => podUid !== claim.podUid);
  return { ...ledger, claims: [...others, { ...claim, forgetAt: claim.expiresAt + MEMORY_MS }] };
}

/** The pod's claim stays, because a PodDisruptionBudget may yet refuse the eviction. */
export function withPass({ claims, passes }: Ledger, podUid: string, now: number): Ledger {
  const remembered = (claim: EvictionDeferral): EvictionDeferral => ({
    ...claim,
    forgetAt: Math.max(claim.forgetAt, now + MEMORY_MS),
  });
  return {
    claims: claims.map((claim) => (claim.podUid === podUid && now < claim.forgetAt ? remembered(claim) : claim)),
    passes: { ...passes, [podUid]: now + PASS_MS },
  };
}

/** The same ledger when nothing in it is spent. */
export function swept(ledger: Ledger, gonePods: ReadonlySet<string>, now: number): Ledger {
  const claims = ledger.claims.filter(({ podUid, forgetAt }) => now < forgetAt && !gonePods.has(podUid));
  const passes = Object.entries(ledger.passes).filter(([, until]) => now < until);
  const same = claims.length === ledger.claims.length && passes.length === Object.keys(ledger.passes).length;
  return same ? ledger : { claims, passes: Object.fromEntries(passes) };
}

export function isEmpty({ claims, passes }: Ledger): boolean {
  return claims.length === 0 && Object.keys(passes).length === 0;
}

export function nextLedgerChange({ claims, passes }: Ledger, now: number): number | undefined {
  const ends = claims.flatMap(({ expiresAt, forgetAt }) => [expiresAt, forgetAt]);
  return nextInstant(now, [...ends, ...Object.values(passes)]);
}
