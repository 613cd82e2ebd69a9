import type { Group } from "../model.js";
import type { Node } from "../../../api/k8s.js";
import { PROTECTED } from "../../../api/marks.js";
import { nodeAsksForProtection, planProtection } from "../decide/protection.js";
import { NODES } from "../../../kube/resources.js";
import { chunks } from "../provider/clients.js";
import { asAwsError } from "../provider/errors.js";
import { type AwsContext, forEvery } from "./context.js";
import { OptedOutPods } from "./opted-out-pods.js";

interface Change {
  node: Node;
  instanceId: string;
  action: ReturnType<typeof planProtection>;
}

/** Protects from scale-in the instances that host opted-out pods. A mark on the Node says which protection is ours. */
export class ProtectionKeeper {
  private pods?: OptedOutPods;
  /** Brings a mark back after someone has written a stale copy of the Node over it. */
  private readonly ours = new Set<string>();

  constructor(
    private readonly context: AwsContext,
    private readonly wake: () => void,
  ) {}

  async keep(): Promise<void> {
    const { view, inventory } = this.context;
    if (view.policies().some(({ spec }) => spec.awsScaleInProtection)) {
      this.pods ??= new OptedOutPods(this.context, this.wake);
    } else {
      this.pods?.stop();
      this.pods = undefined;
    }
    for (const id of this.ours) if (!inventory.find(id)) this.ours.delete(id);
    const hosts = this.pods ? this.pods.hosts(this.context.clock.now()) : new Set<undefined>();
    if (!hosts) return;
    await forEvery(inventory.all(), async (cached) => {
      if (cached.operator || this.changesTo(cached, hosts).length === 0) return;
      // Someone may have protected the instance since the last poll, and then it is theirs.
      const group = await inventory.readGroup(cached.name);
      if (group) await this.apply(group, this.changesTo(group, hosts));
    });
  }

  private changesTo({ instances }: Group, hosts: Set<string | undefined>): Change[] {
    const { view } = this.context;
    return instances.flatMap((instance) => {
      const node = view.nodeOf(instance.id);
      if (!node) return [];
      const marked = isMarked(node);
      if (marked) this.ours.add(instance.id);
      const ours = this.ours.has(instance.id);
      const optedOut = hosts.has(node.metadata.name) || nodeAsksForProtection(node, this.context.clock.now());
      const wanted = optedOut && view.policyOf(node)?.spec.awsScaleInProtection !== undefined;
      const action = planProtection({ instance, wanted, ours });
      return action || (ours && !marked) ? [{ node, instanceId: instance.id, action }] : [];
    });
  }

  /** The mark is set before the protection and removed after it, so a crash never leaves our protection unmarked. */
  private async apply(group: Group, changes: Change[]): Promise<void> {
    const batches = (["protect", "release", undefined] as const).flatMap((action) => {
      const alike = changes.filter((change) => change.action === action);
      return chunks(alike, 50).map((batch) => ({ action, batch }));
    });
    await forEvery(batches, async ({ action, batch }) => {
      const { api, log, inventory } = this.context;
      const ids = batch.map(({ instanceId }) => instanceId);
      if (action !== "release") for (const change of batch) await this.mark(change, true);
      if (!action) return;
      const error = await api.protect(group.name, ids, action === "protect").catch(asAwsError);
      // Remove the mark if the instance is unprotected, or lastcall would later remove protection that someone else sets.
      const unprotected = action === "protect" ? error && error.failure !== "unclear" : !error;
      if (unprotected) for (const change of batch) await this.mark(change, false);
      if (error) throw error;
      log.info({ group: group.name, instances: ids, action }, "changed scale-in protection");
      await inventory.readGroup(group.name);
    });
  }

  private async mark({ node, instanceId }: Change, ours: boolean): Promise<void> {
    const { client, fleet } = this.context;
    if (!ours || !isMarked(node)) {
      const metadata = { uid: node.metadata.uid, annotations: { [PROTECTED]: ours ? "true" : null } };
      fleet.nodes.offer(await client.patch(NODES, node.metadata, { metadata }));
    }
    if (ours) this.ours.add(instanceId);
    else this.ours.delete(instanceId);
  }
}

function isMarked({ metadata }: Node): boolean {
  return metadata.annotations?.[PROTECTED] !== undefined;
}
