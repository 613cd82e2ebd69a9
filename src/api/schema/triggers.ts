// A policy's `retire` section.
import { Type } from "typebox";
import { POLICY_DEFAULTS as DEFAULTS } from "../defaults.js";
import { amount, choice, duration, text, time, toggle } from "./parts.js";

const { Optional } = Type;

export type TriggerType =
  | "CreatedBefore"
  | "MaxAge"
  | "NodeCondition"
  | "KarpenterDrift"
  | "AWSScheduledEvent"
  | "AWSSpotInterruption"
  | "AWSRebalanceRecommendation"
  | "AWSLifecycleHook";

export const retire = Type.Object(
  {
    createdBefore: Optional(time("Retires every node made before this instant, once it has passed.")),
    maxAge: Optional(duration("Retires a node at this age.")),
    nodeConditions: Optional(
      Type.Array(
        Type.Object({
          type: text("The node condition, such as KernelDeadlock.", 128, { minLength: 1 }),
          status: Type.Enum(["True", "False", "Unknown"], choice("The status that is unhealthy.")),
          duration: Optional(duration("How long it must have lasted.", DEFAULTS.conditionDuration)),
        }),
        { maxItems: 32, description: "Retires a node that shows one of these conditions." },
      ),
    ),
    karpenterDrift: Optional(toggle("Retires a node whose NodeClaim is Drifted.")),
    minNodeAge: Optional(duration("nodeConditions and karpenterDrift leave younger nodes alone.", DEFAULTS.minNodeAge)),
    maxUnhealthy: Optional(
      amount(
        "nodeConditions retires nothing while more than this many of the nodes, or of a zone's, match.",
        DEFAULTS.maxUnhealthy,
      ),
    ),
    awsScheduledEvents: Optional(
      Type.Object(
        {
          leadTime: Optional(
            duration("How long before the event the retirement may start.", DEFAULTS.scheduledEventLeadTime),
          ),
          codes: Optional(
            Type.Array(Type.String({ maxLength: 64 }), {
              maxItems: 16,
              default: DEFAULTS.scheduledEventCodes,
              description: "The EC2 event codes to act on.",
            }),
          ),
        },
        { description: "Retires an instance ahead of scheduled maintenance. Present means on." },
      ),
    ),
    awsSpotInterruption: Optional(toggle("Drains a Spot instance on its two-minute notice.")),
    awsRebalanceRecommendation: Optional(toggle("Retires a Spot instance that is at raised risk of interruption.")),
    awsLifecycleHook: Optional(
      Type.Object(
        {
          name: Optional(
            text("The termination hook that lastcall may heartbeat and complete.", 255, {
              minLength: 1,
              default: DEFAULTS.hookName,
            }),
          ),
        },
        { description: "Drains an instance that its Auto Scaling group is ending. Present means on." },
      ),
    ),
  },
  { description: "Triggers that make NodeRetirements. They need a nodeSelector." },
);
