// The fields that say what becomes of a drained node, and the records of it.
import { Type } from "typebox";
import { POLICY_DEFAULTS as DEFAULTS } from "../defaults.js";
import { choice, duration, text, time } from "./parts.js";

const { Optional } = Type;

export type Outcome = "Retired" | "Forced" | "AlreadyGone" | "TerminatedExternally";

const TERMINATIONS = ["Auto", "DeleteNode", "External", "Reboot", "Return"] as const;

export const endingPolicyFields = {
  loadBalancerDelay: Optional(
    duration("The least time between leaving load balancers and termination.", DEFAULTS.loadBalancerDelay),
  ),
  replacement: Optional(
    Type.Enum(
      ["Before", "None"],
      choice("For Auto Scaling groups. Before adds a node first; None shrinks the group.", DEFAULTS.replacement),
    ),
  ),
  termination: Optional(
    Type.Enum(
      TERMINATIONS,
      choice(
        "Auto ends the machine through its owner. DeleteNode deletes only the Node. External waits for someone else.",
        DEFAULTS.termination,
      ),
    ),
  ),
  returnTimeout: Optional(
    duration("How long a node may take to come back before it is Blocked.", DEFAULTS.returnTimeout),
  ),
};

export const endingSpecFields = {
  bootID: Optional(
    text("Identity: the node's boot ID. A node that has restarted since is left alone.", 128, { minLength: 1 }),
  ),
  termination: Optional(Type.Enum(TERMINATIONS, choice("Overrides the policy's termination."))),
};

export const endingStatusFields = {
  leftLoadBalancersAt: Optional(time("When the drained node was excluded from load balancers.")),
  terminationRequestedAt: Optional(time("When lastcall set out to end the machine.")),
};
