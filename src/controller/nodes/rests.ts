import { SECOND } from "../../api/time.js";

/**
 * A node rests this many times as long as its decision took, times the number of busy nodes. Decisions then take
 * about a tenth of the main thread, and leave the rest for requests and for the guard's judgements.
 */
const REST_PER_WORK = 9;
const LONGEST_REST = SECOND;
/** A node that has not been decided on for this long no longer competes for the thread. */
const QUIET_AFTER = 2 * SECOND;

interface Pass {
  at: number;
  workMs: number;
  /** The lesser of the last two, so that one pause of the process does not cause a long rest. */
  usualMs: number;
}

/**
 * How long a node rests between two decisions. The pods of a full node, or of a large workload, change faster than they
 * can be decided on, and a rest lets one decision take in many changes. The caches stay current meanwhile.
 */
export class Rests {
  /** By node name, the least recent first. */
  private readonly passes = new Map<string, Pass>();

  record(nodeName: string, workMs: number, now: number): void {
    for (const [name, { at }] of this.passes) {
      if (now - at < QUIET_AFTER) break;
      this.passes.delete(name);
    }
    const usualMs = Math.min(workMs, this.passes.get(nodeName)?.workMs ?? 0);
    this.passes.delete(nodeName);
    this.passes.set(nodeName, { at: now, workMs, usualMs });
  }

  restMs(nodeName: string): number {
    const usualMs = this.passes.get(nodeName)?.usualMs ?? 0;
    return Math.min(usualMs * REST_PER_WORK * this.passes.size, LONGEST_REST);
  }
}
