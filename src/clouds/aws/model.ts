// The parts of AWS's answers that lastcall reads. Times and durations are in milliseconds.
import type { Node } from "../../api/k8s.js";

export interface GroupInstance {
  id: string;
  zone: string;
  /** Such as InService or Terminating:Wait. */
  state: string;
  protected: boolean;
  /** How much of the group's desired capacity it stands for. */
  weight: number;
}

/** An Auto Scaling group. */
export interface Group {
  name: string;
  min: number;
  max: number;
  desired: number;
  zones: string[];
  instances: GroupInstance[];
  suspended: string[];
  tags: Record<string, string>;
  capacityRebalance: boolean;
  /** LaunchInstances can add an instance to it, in a chosen zone. */
  launchable: boolean;
  /** The service that alone may change it. */
  operator?: string;
}

/** A termination lifecycle hook. */
export interface Hook {
  name: string;
  heartbeatTimeout: number;
  /** The longest that it holds an instance, however many heartbeats it gets. */
  globalTimeout: number;
}

/** A group's own account of why it ends an instance. */
export interface TerminationActivity {
  cause: string;
  startedAt: number;
}

export interface Member {
  group: Group;
  instance: GroupInstance;
}

/** Maintenance that AWS has scheduled for one instance. */
export interface Maintenance {
  source: "EC2" | "Health";
  id: string;
  /** The EC2 event codes that it may stand for: Health does not tell a stop from a retirement. */
  codes: string[];
  at: number;
  /** Completed or cancelled. */
  over: boolean;
}

/** What a message on the queue says about one instance. */
export type Notification = { instanceId: string } & (
  | { kind: "maintenance"; maintenance: Maintenance; updatedAt: number }
  | { kind: "spot" | "rebalance"; time: number }
  | { kind: "change"; group?: string }
);

/** Each EC2 event code, and the family within which two notices about one instance mean the same event. */
export const EVENT_FAMILIES: ReadonlyMap<string, string> = new Map([
  ["instance-stop", "stop"],
  ["instance-retirement", "stop"],
  ["instance-reboot", "reboot"],
  ["system-reboot", "reboot"],
  ["system-maintenance", "maintenance"],
]);

/** The lifecycle state in which a termination hook holds an instance. */
export const HELD = "Terminating:Wait";

/** From a providerID or an ARN. Fargate's nodes have none. */
export function instanceIdIn(text: string | undefined): string | undefined {
  return /(?:^|\/)(i-[0-9a-f]{8,32})$/.exec(text ?? "")?.[1];
}

export function instanceIdOf({ spec }: Node): string | undefined {
  return spec.providerID?.startsWith("aws://") ? instanceIdIn(spec.providerID) : undefined;
}

export function providerIdOf({ id, zone }: Pick<GroupInstance, "id" | "zone">): string {
  return `aws:///${zone}/${id}`;
}

/** Starting or running, and so a part of the group's desired capacity. */
export function isLive({ state }: Pick<GroupInstance, "state">): boolean {
  return /^(InService|Pending|ReplacingRootVolume|RootVolumeReplaced)/.test(state);
}

/** The group has set out to end it. */
export function isLeaving({ state }: GroupInstance): boolean {
  return state.startsWith("Terminat");
}
