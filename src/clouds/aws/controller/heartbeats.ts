import { instanceIdIn } from "../model.js";
import { MINUTE, SECOND } from "../../../api/time.js";
import { hookOf } from "../decide/hooks.js";
import { backoffMs, pause } from "../../../kube/backoff.js";
import { asAwsError, type AwsError } from "../provider/errors.js";
import { type AwsContext, FailureReporter } from "./context.js";

interface Target {
  group: string;
  hook: string;
  instanceId: string;
  /** Undefined until the hook has been read. */
  timeout?: number;
}

interface Pulse {
  due: number;
  failures: number;
  error?: AwsError;
}

// AWS allows no shorter heartbeat time-out.
const SHORTEST_TIMEOUT = 30 * SECOND;
const BEATS_PER_TIMEOUT = 4;

/**
 * Keeps lastcall's hook holding each instance that has an unfinished retirement, whatever that is doing. It depends on
 * neither a reconcile nor a poll, so a blocked drain or a throttled read cannot make a hook time out.
 */
export class Heartbeats {
  private pulses = new Map<string, Pulse>();
  private readonly reporter: FailureReporter;

  constructor(private readonly context: AwsContext) {
    this.reporter = new FailureReporter(context, "hold an instance");
  }

  /** Whether AWS throttled a heartbeat. All Auto Scaling calls share one rate limit, so the polls then make way. */
  get throttled(): boolean {
    return [...this.pulses.values()].some(({ error }) => error?.failure === "throttled");
  }

  failureOf(instanceId: string): AwsError | undefined {
    return this.pulses.get(instanceId)?.error;
  }

  async run(): Promise<void> {
    const { signal, pollInterval } = this.context;
    while (!signal.aborted) {
      const pulses = new Map<string, Pulse>();
      for (const target of this.targets()) {
        const pulse = this.pulses.get(target.instanceId) ?? { due: 0, failures: 0 };
        pulses.set(target.instanceId, pulse);
        if (pulse.due <= this.context.clock.now()) void this.beat(target, pulse);
      }
      this.pulses = pulses;
      await pause(Math.min(SECOND, pollInterval), signal);
    }
  }

  private targets(): Target[] {
    const { view, inventory } = this.context;
    const held = inventory.held().flatMap(({ group, instance, hooks }): Target[] => {
      const node = view.nodeOf(instance.id);
      if (!node || view.retirementsOf(node).length === 0) return [];
      const hook = view.hookNameFor(node);
      const timeout = hooks.value?.find(({ name }) => name === hook)?.heartbeatTimeout;
      return hooks.value && !timeout ? [] : [{ group: group.name, hook, instanceId: instance.id, timeout }];
    });
    const unread = view.retirements().flatMap((retirement): Target[] => {
      const hook = retirement.status?.phase === "Terminated" ? undefined : hookOf(retirement);
      const instanceId = hook && instanceIdIn(retirement.spec.providerID);
      return hook && instanceId && !inventory.knows(instanceId) ? [{ ...hook, instanceId }] : [];
    });
    return [...held, ...unread];
  }

  private async beat(target: Target, pulse: Pulse): Promise<void> {
    const { api, pollInterval } = this.context;
    const known = target.timeout && Math.min(target.timeout / BEATS_PER_TIMEOUT, MINUTE);
    const interval = known ?? Math.min(SHORTEST_TIMEOUT / BEATS_PER_TIMEOUT, pollInterval);
    // Set before the call, so that a heartbeat that hangs does not delay the next one.
    pulse.due = this.context.clock.now() + interval;
    const answer = await api.heartbeat(target).catch(asAwsError);
    if (typeof answer === "boolean") {
      [pulse.failures, pulse.error] = [0, undefined];
      if (![...this.pulses.values()].some(({ error }) => error)) this.reporter.passed();
      return;
    }
    pulse.error = answer;
    pulse.due = this.context.clock.now() + backoffMs(++pulse.failures, SECOND / 2, interval);
    this.reporter.failed(answer);
  }
}
