import type { Node } from "../../api/k8s.js";
import { listSome, messageOf } from "../../api/text.js";
import { MINUTE, SECOND } from "../../api/time.js";
import { type LabelRepair, labelRepair, lastLabelWriters, missingLabels } from "../../decide/policy/node-labels.js";
import type { Policy } from "../../decide/policy/policy.js";
import { hasCode } from "../../kube/errors.js";
import { NODES } from "../../kube/resources.js";
import type { KarpenterProvider } from "../../providers/karpenter.js";
import type { ControllerContext } from "../runtime/context.js";
import { KeyedQueue } from "../runtime/queue.js";

/** A node's recent repairs. A few go through at once; after that someone is removing our labels, and we slow down. */
interface Streak {
  repairs: number;
  lastAt: number;
}

const PROMPT_REPAIRS = 3;
const LONGEST_GAP_MS = 5 * MINUTE;

/** Carries out `nodeLabels`, one node at a time. */
export class LabelKeeper {
  private readonly queue: KeyedQueue;
  private readonly streaks = new Map<string, Streak>();
  /** Nodes whose repair has failed, or is being held back. */
  private readonly delayed = new Set<string>();

  /** `onDelay` is told when `lostLabels` may answer differently, although no Node has changed. */
  constructor(
    private readonly context: ControllerContext,
    private readonly karpenter: KarpenterProvider,
    private readonly onDelay: () => void,
  ) {
    this.queue = new KeyedQueue({
      work: (name) => this.repair(name),
      onError: (name, error) => {
        if (hasCode(error, 404, 409)) return;
        context.log.warn({ node: name, error: messageOf(error) }, "cannot label a node");
        this.delay(name);
      },
      concurrency: 2,
      clock: context.clock,
      signal: context.signal,
    });
  }

  start(): void {
    const { fleet, observe } = this.context;
    if (observe) return;
    const look = (node: Node | undefined): void => {
      if (node && this.repairFor(node)) this.queue.add(node.metadata.name);
    };
    const lookAtAll = (): void => fleet.nodes.list().forEach(look);
    fleet.nodes.onChange((node, previous) => {
      if (node || !previous) return look(node);
      this.streaks.delete(previous.metadata.name);
      this.delayed.delete(previous.metadata.name);
    });
    fleet.policies.onChange((policy, previous) => {
      const { uid, generation } = policy?.metadata ?? {};
      if (uid !== previous?.metadata.uid || generation !== previous?.metadata.generation) lookAtAll();
    });
    this.karpenter.onChange((name) => (name === undefined ? lookAtAll() : look(fleet.nodes.get(name))));
    lookAtAll();
  }

  settled(): Promise<void> {
    return this.queue.settled();
  }

  /** The required labels that the node lacks, less those that it is about to get back. */
  lostLabels(node: Node, policy: Policy): string[] {
    const missing = node.metadata.deletionTimestamp ? [] : missingLabels(node, policy);
    if (missing.length === 0 || this.context.observe || this.delayed.has(node.metadata.name)) return missing;
    const coming = this.repairFor(node)?.add ?? {};
    return missing.filter((key) => !Object.hasOwn(coming, key));
  }

  private repairFor(node: Node): LabelRepair | undefined {
    const policies = this.context.fleet.resolvedPolicies();
    if (!policies.some(({ spec }) => spec.nodeLabels)) return undefined;
    return labelRepair(node, policies, this.karpenter.ownerOf(node));
  }

  private async repair(name: string): Promise<number | undefined> {
    const { client, fleet } = this.context;
    const node = fleet.nodes.get(name);
    const repair = node && this.repairFor(node);
    if (!node || !repair) {
      this.delayed.delete(name);
      return undefined;
    }
    const now = this.context.clock.now();
    const earlier = this.streaks.get(name);
    const streak = earlier && now - earlier.lastAt < 2 * LONGEST_GAP_MS ? earlier : { repairs: 0, lastAt: 0 };
    if (nextRepairAt(streak) > now) {
      this.delay(name);
      return nextRepairAt(streak);
    }
    // The precondition keeps a value that someone sets at this very moment from being overwritten.
    const patched = await client.patchUnchanged(NODES, node, { metadata: { labels: repair.add } });
    this.streaks.set(name, { repairs: streak.repairs + 1, lastAt: now });
    this.delayed.delete(name);
    fleet.nodes.offer(patched);
    this.announce(node, repair);
    return undefined;
  }

  private announce(node: Node, { policy, add, restored }: LabelRepair): void {
    const { events, log } = this.context;
    if (restored.length === 0) {
      return log.info({ node: node.metadata.name, policy: policy.name, labels: add }, "added labels");
    }
    const writers = lastLabelWriters(node);
    const blame = writers ? `; the node's labels were last written by ${listSome(writers.names, 2, " or ")}` : "";
    events.record(NODES, node, {
      type: "Warning",
      reason: "NodeLabelRestored",
      message: `DrainPolicy ${policy.name} restored ${listSome(restored)} from the NodeClaim${blame}`,
    });
  }

  private delay(name: string): void {
    if (this.delayed.has(name)) return;
    this.delayed.add(name);
    this.onDelay();
  }
}

function nextRepairAt({ repairs, lastAt }: Streak): number {
  return repairs < PROMPT_REPAIRS ? 0 : lastAt + Math.min(LONGEST_GAP_MS, SECOND * 2 ** (repairs - PROMPT_REPAIRS));
}
