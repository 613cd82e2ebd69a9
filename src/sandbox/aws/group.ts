import { randomBytes } from "node:crypto";
import { HELD, isLive } from "../../clouds/aws/model.js";
import { HOUR, SECOND, timestamp } from "../../api/time.js";
import { type Activity, type GroupSpec, type HookSpec, type Instance, invalid, REGION } from "./model.js";

/** What the rest of the world hears of a group. */
export interface GroupListener {
  started(group: SimulatedGroup, instance: Instance): void;
  held(group: SimulatedGroup, instance: Instance, hook: HookSpec): void;
  ended(group: SimulatedGroup, instance: Instance): void;
}

export type GroupOptions = Partial<GroupSpec> & { name: string };

export function globalTimeoutMs({ heartbeatSeconds }: HookSpec): number {
  return Math.min(48 * HOUR, 100 * heartbeatSeconds * SECOND);
}

/** An Auto Scaling group. Its `spec` may be changed at any time, as another writer would. */
export class SimulatedGroup {
  readonly spec: GroupSpec;
  /** Every instance that it has ever had, oldest first. */
  readonly instances: Instance[] = [];
  /** Newest first. */
  readonly activities: Activity[] = [];

  constructor(
    { desired = 2, ...options }: GroupOptions,
    private readonly listener: GroupListener,
  ) {
    this.spec = {
      min: 0,
      max: desired + 10,
      desired,
      zones: [`${REGION}a`],
      hooks: [],
      suspended: [],
      tags: {},
      launchTemplate: true,
      capacityRebalance: false,
      weight: 1,
      fullZones: [],
      bootMs: 200,
      shutdownMs: 100,
      joins: "Ready",
      nodeLabels: {},
      nodeLingerMs: 5 * SECOND,
      ...options,
    };
  }

  get members(): Instance[] {
    return this.instances.filter(({ state }) => state !== "Terminated" && state !== "Detached");
  }

  get live(): Instance[] {
    return this.instances.filter(isLive);
  }

  /** The instance behind the node `NAME-number`; they are numbered from 1 as they launch. */
  instance(number: number): Instance {
    const instance = this.instances[number - 1];
    if (!instance) throw new Error(`group ${this.spec.name} has launched no instance ${number}`);
    return instance;
  }

  setDesired(desired: number): void {
    const { min, max } = this.spec;
    if (desired > max) throw invalid(`New SetDesiredCapacity value ${desired} is above max value ${max}.`);
    if (desired < min) throw invalid(`New SetDesiredCapacity value ${desired} is below min value ${min}.`);
    this.spec.desired = desired;
  }

  launch(zone: string): Instance {
    const instance: Instance = {
      id: `i-0${randomBytes(8).toString("hex")}`,
      zone,
      nodeName: `${this.spec.name}-${this.instances.length + 1}`,
      state: "Pending",
      since: Date.now(),
      protected: false,
      holds: new Map(),
      events: [],
    };
    this.instances.push(instance);
    this.note(`Launching a new EC2 instance: ${instance.id}`, "an instance was started");
    return instance;
  }

  /** At its worst: asked again about an instance that is on its way out, it decrements again. */
  terminate(instance: Instance, decrement: boolean): void {
    const { desired, weight, min } = this.spec;
    if (decrement && desired - weight < min) {
      throw invalid(`Terminating the instance without replacement would violate the group's min size (${min}).`);
    }
    if (decrement) this.spec.desired -= weight;
    this.end(instance, "request", "an instance was taken out of service in response to a user request");
  }

  /** Protection does not stop this. */
  failHealthCheck(instance: Instance): void {
    this.end(instance, "group", "an instance was taken out of service in response to an EC2 health check");
  }

  /** One round of AZRebalance. Returns the instance that it ends, unless all in the fullest zone are protected. */
  rebalance(): Instance | undefined {
    const sizes = this.spec.zones.map((zone) => this.sizeOf(zone));
    if (this.spec.suspended.includes("AZRebalance") || Math.max(...sizes) - Math.min(...sizes) < 2) return undefined;
    const victim = this.victim();
    if (!victim || this.sizeOf(victim.zone) < Math.max(...sizes)) return undefined;
    this.launch(this.emptiestZone() ?? victim.zone);
    this.end(victim, "group", "instances were launched to balance instances in zones, and one was terminated");
    return victim;
  }

  /** The machine is gone at once, as at the end of a Spot notice. No hook can hold it. */
  kill(instance: Instance): void {
    instance.endedBy ??= "EC2";
    instance.holds.clear();
    this.enter(instance, "Terminated");
    this.listener.ended(this, instance);
  }

  tick(): void {
    for (const instance of this.members) this.advance(instance);
    const { desired, weight, suspended } = this.spec;
    while (this.live.length * weight < desired && !suspended.includes("Launch")) {
      const zone = this.emptiestZone();
      if (!zone) break;
      this.launch(zone);
    }
    while ((this.live.length - 1) * weight >= desired && !suspended.includes("Terminate")) {
      const victim = this.victim();
      if (!victim) break;
      const sizes = `from ${this.live.length * weight} to ${desired}`;
      const cause = `an instance was taken out of service in response to a difference between desired and actual capacity, shrinking the capacity ${sizes}`;
      this.end(victim, "group", cause);
    }
  }

  end(instance: Instance, by: "request" | "group", cause: string): void {
    if (instance.endedBy) return;
    instance.endedBy = by;
    this.enter(instance, "Terminating");
    this.note(`Terminating EC2 instance: ${instance.id}`, cause);
  }

  private advance(instance: Instance): void {
    const { hooks, bootMs, shutdownMs } = this.spec;
    const age = Date.now() - instance.since;
    if (instance.state === "Pending" && age >= bootMs) {
      this.enter(instance, "InService");
      this.listener.started(this, instance);
    } else if (instance.state === "Terminating") {
      this.enter(instance, HELD);
      for (const hook of hooks) instance.holds.set(hook.name, Date.now());
      for (const hook of hooks) this.listener.held(this, instance, hook);
    } else if (instance.state === "Terminating:Proceed" && age >= shutdownMs) this.kill(instance);
    if (instance.state !== HELD) return;

    for (const hook of hooks) {
      const silence = Date.now() - (instance.holds.get(hook.name) ?? Date.now());
      const expired = silence >= hook.heartbeatSeconds * SECOND || Date.now() - instance.since >= globalTimeoutMs(hook);
      if (expired && instance.holds.delete(hook.name)) instance.timedOut = true;
    }
    if (instance.holds.size === 0) this.enter(instance, "Terminating:Proceed");
  }

  /** The oldest unprotected instance of the fullest zone that has one. */
  private victim(): Instance | undefined {
    return this.live.filter((each) => !each.protected).sort((a, b) => this.sizeOf(b.zone) - this.sizeOf(a.zone))[0];
  }

  private emptiestZone(): string | undefined {
    const open = this.spec.zones.filter((zone) => !this.spec.fullZones.includes(zone));
    return open.sort((a, b) => this.sizeOf(a) - this.sizeOf(b))[0];
  }

  private sizeOf(zone: string): number {
    return this.live.filter((instance) => instance.zone === zone).length;
  }

  private enter(instance: Instance, state: string): void {
    instance.state = state;
    instance.since = Date.now();
  }

  private note(description: string, cause: string): void {
    this.activities.unshift({ description, cause: `At ${timestamp(Date.now())} ${cause}.`, startedAt: Date.now() });
  }
}
