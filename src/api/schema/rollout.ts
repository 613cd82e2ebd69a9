// The fields that keep a roll safe, and a policy's status.
import { Type } from "typebox";
import { conditions, observedGeneration } from "./parts.js";

const { Optional } = Type;

export const rolloutPolicyFields = {};

export const rolloutStatusFields = {};

const tally = (description: string): Type.TOptional<Type.TInteger> => Optional(Type.Integer({ description }));

export const policyStatus = Type.Object(
  {
    observedGeneration: Optional(observedGeneration),
    nodes: tally("Nodes that the policy governs."),
    queued: tally("Retirements that are Pending."),
    active: tally("Retirements that are Surging or Draining."),
    blocked: tally("Retirements that are Blocked."),
    done: tally("Retirements that are Terminated and still exist."),
    conditions: Optional(conditions),
  },
  { description: "The fleet at a glance.", default: { observedGeneration: -1 } },
);
