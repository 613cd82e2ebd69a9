import { type HeldInstance, hookOccurrence, hookOf, learnsMore, orphanDueAt, orphanHooks } from "../decide/hooks.js";
import { createRetirement } from "../../../controller/policies/triggered.js";
import { type AwsContext, FailureReporter, forEvery, updateRetirement } from "./context.js";

/** Answers the hook for each instance that it holds: with a retirement or, where there is no Node, by letting go. */
export class Hooks {
  /** Instances with no Node that have been let go, and that someone else's hook may still hold. */
  private released = new Set<string>();

  private readonly warmPools: FailureReporter;

  constructor(private readonly context: AwsContext) {
    this.warmPools = new FailureReporter(context, "read a warm pool");
  }

  async answer(): Promise<void> {
    const { inventory, view } = this.context;
    // Reported and not thrown, because a failing loop backs off and would answer other holds late.
    const [unreadPool] = inventory.warmPoolErrors.values();
    if (unreadPool) this.warmPools.failed(unreadPool);
    else this.warmPools.passed();
    const held = inventory.held().map(({ hooks, ending, ...hold }): HeldInstance => {
      const node = view.nodeOf(hold.instance.id);
      const cluster = node ? { node, policy: view.policyOf(node), retirements: view.retirementsOf(node) } : undefined;
      return { ...hold, hooks: hooks.value, ending: ending.value, retirements: [], ...cluster };
    });
    this.released = new Set(held.map(({ instance }) => instance.id).filter((id) => this.released.has(id)));
    await forEvery(held, (each) => (each.node ? this.retire(each) : this.release(each)));
  }

  private async retire(held: HeldInstance): Promise<void> {
    const occurrence = hookOccurrence(held);
    if (!occurrence) return;
    const existing = held.retirements.find(hookOf);
    if (!existing) await createRetirement(this.context, occurrence);
    else if (learnsMore(existing, held, occurrence)) await updateRetirement(this.context, existing, occurrence);
  }

  private async release(held: HeldInstance): Promise<void> {
    const { view, fleet, api, log } = this.context;
    const instanceId = held.instance.id;
    if (this.released.has(instanceId) || this.context.clock.now() < orphanDueAt(held)) return;
    const ofGroup = held.group.instances
      .flatMap(({ id }) => view.nodeOf(id) ?? [])
      .flatMap((node) => view.policyOf(node) ?? []);
    const hooks = orphanHooks(held, ofGroup, view.policies());
    if (hooks.length === 0) return;
    // Completing the hook ends the machine, so list the nodes afresh: the watch may have missed its Node.
    await fleet.nodes.relist();
    if (view.nodeOf(instanceId)) return;
    for (const hook of hooks) await api.complete({ group: held.group.name, hook, instanceId });
    this.released.add(instanceId);
    log.info({ instance: instanceId, group: held.group.name }, "completed the hook of an instance with no Node");
  }
}
