// Types only: importing the schemas themselves would load TypeBox, which the controller has no use for.
import type { Static } from "typebox";
import type { KubeObject } from "./k8s.js";
import type { machineRecord } from "./schema/machine.js";
import type { disruption, ownerRecord, rule } from "./schema/pods.js";
import type { policySpec, window } from "./schema/policy.js";
import type { blocker, retirementSpec, retirementStatus } from "./schema/retirement.js";
import type { policyStatus } from "./schema/rollout.js";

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
export type { Outcome } from "./schema/ending.js";
export type { DisruptionReason } from "./schema/pods.js";
export type { TriggerType } from "./schema/triggers.js";

export interface NodeRetirement extends KubeObject {
  spec: RetirementSpec;
  status?: RetirementStatus;
}

export interface DrainPolicy extends KubeObject {
  spec: PolicySpec;
  status?: PolicyStatus;
}
