// Types only: importing the schemas themselves would load TypeBox, which the controller has no use for.
import type { Static } from "typebox";
import type { KubeObject } from "./k8s.js";
import type { machineRecord } from "./schema/machine.js";
import type { policySpec, policyStatus, rule, window } from "./schema/policy.js";
import type { blocker, disruption, ownerRecord, retirementSpec, retirementStatus } from "./schema/retirement.js";

export type RetirementSpec = Static<typeof retirementSpec>;
export type RetirementStatus = Static<typeof retirementStatus>;
export type Blocker = Static<typeof blocker>;
export type Disruption = Static<typeof disruption>;
export type OwnerRecord = Static<typeof ownerRecord>;
export type MachineRecord = Static<typeof machineRecord>;
export type PolicySpec = Static<typeof policySpec>;
export type PolicyStatus = Static<typeof policyStatus>;
export type Rule = Static<typeof rule>;
export type Window = Static<typeof window>;

export type Phase = "Pending" | "Surging" | "Draining" | "Blocked" | "Terminated";
export type Outcome = "Retired" | "Forced" | "AlreadyGone" | "TerminatedExternally";
export type DisruptionReason = "Deadline" | "DeleteRule" | "Downtime" | "NotDrained";

export type TriggerType =
  | "CreatedBefore"
  | "MaxAge"
  | "NodeCondition"
  | "KarpenterDrift"
  | "AWSScheduledEvent"
  | "AWSSpotInterruption"
  | "AWSRebalanceRecommendation"
  | "AWSLifecycleHook";

export interface NodeRetirement extends KubeObject {
  spec: RetirementSpec;
  status?: RetirementStatus;
}

export interface DrainPolicy extends KubeObject {
  spec: PolicySpec;
  status?: PolicyStatus;
}
