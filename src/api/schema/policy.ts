import { Type } from "typebox";
import { POLICY_DEFAULTS as DEFAULTS } from "../defaults.js";
import {
  amount,
  conditions,
  duration,
  labelSelector,
  observedGeneration,
  rules,
  stringMap,
  text,
  time,
} from "./parts.js";

const { Optional } = Type;

const selector = (description: string): typeof labelSelector => Type.Object(labelSelector.properties, { description });
const toggle = (description: string): Type.TObject =>
  Type.Object({}, { description: `${description} Present means on.` });
const choice = (description: string, fallback?: string): Type.TSchemaOptions => ({
  type: "string",
  description,
  ...(fallback && { default: fallback }),
});

export const window = Type.Object({
  schedule: text("When the window opens, as five cron fields.", 128, { minLength: 1 }),
  duration: duration("How long it stays open."),
  timeZone: Optional(text("An IANA time zone, such as Europe/Berlin. By default UTC.", 64)),
});

export const rule = Type.Object({
  name: text("Names the rule in messages.", 63, { minLength: 1 }),
  namespaceSelector: Optional(selector("The namespaces that it applies to. Absent: all.")),
  podSelector: Optional(selector("The pods that it applies to. Absent: all.")),
  action: Optional(
    Type.Enum(
      ["Surge", "Evict", "Wait", "Skip", "Delete"],
      choice(
        "Surge: always replace first. Evict: evict plainly, even with downtime. Wait: let it complete. Skip: leave it. Delete: override budgets and opt-outs. Absent: only set the order.",
      ),
    ),
  ),
  order: Optional(
    Type.Integer({
      format: "int32",
      default: 0,
      description: "A lower order leaves first, and holds back higher ones.",
    }),
  ),
});

const retire = Type.Object(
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

export const policySpec = Type.Object(
  {
    nodeSelector: Optional(selector("The nodes that the policy applies to. Absent: every node.")),
    priority: Optional(
      Type.Integer({
        format: "int32",
        default: 0,
        description: "One policy governs a node: the highest priority, then the first name.",
      }),
    ),
    paused: Optional(Type.Boolean({ default: false, description: "Stops the progress of all its retirements." })),
    allowControlPlane: Optional(Type.Boolean({ default: false, description: "Lets control plane nodes be retired." })),
    maxConcurrent: Optional(
      amount("How many nodes retire at once: a number, or a percentage, rounded up.", DEFAULTS.maxConcurrent),
    ),
    maxConcurrentPerZone: Optional(amount("The same limit within each zone.")),
    windows: Optional(
      Type.Array(window, {
        maxItems: 32,
        description: "A retirement starts only while one is open. Absent: at any time.",
      }),
    ),
    surge: Optional(
      Type.Enum(
        ["WhenNeeded", "Always", "Never"],
        choice("When a Deployment's pod is replaced before it is evicted.", DEFAULTS.surge),
      ),
    ),
    surgeTimeout: Optional(
      duration("How long a replacement pod may take before the old one is given back.", DEFAULTS.surgeTimeout),
    ),
    unsurgeable: Optional(
      Type.Enum(
        ["Block", "Evict"],
        choice("Evict accepts downtime for a last Ready pod that cannot be surged.", DEFAULTS.unsurgeable),
      ),
    ),
    waitForJobs: Optional(duration("How long a Job's pod may run on before it is evicted.", DEFAULTS.waitForJobs)),
    blockedAfter: Optional(
      duration("How long a wait that should pass by itself lasts before the phase is Blocked.", DEFAULTS.blockedAfter),
    ),
    deadlineLeadTime: Optional(
      duration(
        "How long before a deadline, and the pods' grace, windows and limits give way.",
        DEFAULTS.deadlineLeadTime,
      ),
    ),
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
        ["Auto", "DeleteNode", "External"],
        choice(
          "Auto ends the machine through its owner. DeleteNode deletes only the Node. External waits for someone else.",
          DEFAULTS.termination,
        ),
      ),
    ),
    evictionGuard: Optional(toggle("Surges a last Ready pod when anyone else evicts it.")),
    awsScaleInProtection: Optional(toggle("Protects instances that host opted-out pods from scale-in.")),
    rules: Optional(
      Type.Array(rule, { maxItems: 64, description: "How particular pods leave. The first match wins." }),
    ),
    nodeLabels: Optional(
      Type.Object(
        {
          ensure: Optional(stringMap("Labels to add where the key is absent.")),
          require: Optional(
            Type.Array(Type.String({ maxLength: 317 }), {
              maxItems: 64,
              description: "Keys that every node must have. A missing one is restored from the NodeClaim, or reported.",
            }),
          ),
        },
        { description: "Labels that the policy's nodes keep." },
      ),
    ),
    retire: Optional(retire),
  },
  {
    description: "Which nodes the policy governs, and how they are retired.",
    default: {},
    ...rules({
      rule: "!has(self.retire) || has(self.nodeSelector)",
      message: "retire needs a nodeSelector; write nodeSelector: {} to mean every node",
      fieldPath: ".nodeSelector",
    }),
  },
);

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
