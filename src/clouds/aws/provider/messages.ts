import { instanceIdIn, type Notification } from "../model.js";

/** Why a message calls for nothing: it cannot be read, is about another region, or is of no concern to lastcall. */
export type Dropped = "malformed" | "foreign" | "ignored";

type Parsed = Notification[] | Dropped;
type Fields = Record<string, unknown>;

const DEEPEST_WRAPPING = 3;
const LATEST = Date.UTC(9000, 0);
// Date.parse alone would read "1" as a date, and a time with no zone in the controller's own.
const TIME =
  /^(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)|\w{3}, \d\d? \w{3} \d{4} \d\d:\d\d:\d\d (GMT|UTC))$/;

/** From a Health event type to the EC2 event codes that it may stand for. The first match wins. */
const HEALTH_CODES: [RegExp, string[]][] = [
  [/PERSISTENT_INSTANCE_RETIREMENT/, ["instance-retirement", "instance-stop"]],
  [/INSTANCE_RETIREMENT/, ["instance-retirement"]],
  [/INSTANCE_STOP/, ["instance-stop"]],
  [/SYSTEM_REBOOT/, ["system-reboot"]],
  [/INSTANCE_REBOOT/, ["instance-reboot"]],
  [/REBOOT/, ["instance-reboot", "system-reboot"]],
  [/MAINTENANCE/, ["system-maintenance"]],
];

/** Reads a message from EventBridge or straight from a hook, bare or wrapped by SNS. It never throws. */
export function parseMessage(body: string, region: string): Parsed {
  const message = unwrap(body);
  if (!message) return "malformed";
  if (typeof message.source !== "string") return fromHook(message);
  const detail = fieldsOf(message.detail);
  if (!detail) return "malformed";
  // Health also delivers an event to a backup region, so the envelope's region does not count there.
  const where = detail.eventRegion ?? message.region;
  if (typeof where === "string" && where !== region) return "foreign";
  if (message.source === "aws.health") return fromHealth(message, detail);
  if (message.source === "aws.ec2") return fromEc2(message, detail);
  return message.source === "aws.autoscaling" ? fromHook(detail) : "ignored";
}

function unwrap(body: string): Fields | undefined {
  let value: unknown = body;
  for (let depth = 0; depth <= DEEPEST_WRAPPING && typeof value === "string"; depth++) {
    try {
      value = JSON.parse(value.trim());
    } catch {
      return undefined;
    }
    const envelope = fieldsOf(value);
    if (envelope?.Type === "Notification") value = envelope.Message;
  }
  return fieldsOf(value);
}

function fromHook(message: Fields): Parsed {
  const { LifecycleTransition, EC2InstanceId, AutoScalingGroupName } = message;
  if (LifecycleTransition !== "autoscaling:EC2_INSTANCE_TERMINATING") return "ignored";
  const instanceId = instanceIdIn(textOf(EC2InstanceId));
  return instanceId ? [{ kind: "change", instanceId, group: textOf(AutoScalingGroupName) }] : "malformed";
}

function fromEc2(message: Fields, detail: Fields): Parsed {
  const kind = new Map<unknown, "spot" | "reservation" | "rebalance" | "change">([
    ["EC2 Capacity Reservation Instance Interruption Warning", "reservation"],
    ["EC2 Spot Instance Interruption Warning", "spot"],
    ["EC2 Instance Rebalance Recommendation", "rebalance"],
    ["EC2 Instance State-change Notification", "change"],
  ]).get(message["detail-type"]);
  if (!kind) return "ignored";
  const instanceId = instanceIdIn(textOf(detail["instance-id"]));
  if (!instanceId) return "malformed";
  if (kind === "change") return [{ kind, instanceId }];
  const time = timeOf(message.time);
  return time === undefined ? "malformed" : [{ kind, instanceId, time }];
}

function fromHealth(message: Fields, detail: Fields): Parsed {
  if (detail.service !== "EC2" || detail.eventTypeCategory !== "scheduledChange") return "ignored";
  const type = textOf(detail.eventTypeCode) ?? "";
  const codes = HEALTH_CODES.find(([pattern]) => pattern.test(type))?.[1];
  if (!codes) return "ignored";
  const id = textOf(detail.eventArn);
  const at = timeOf(detail.startTime);
  const updatedAt = timeOf(detail.lastUpdatedTime) ?? timeOf(message.time);
  if (!id || at === undefined || updatedAt === undefined) return "malformed";

  const resolved = new Map<string | undefined, boolean>();
  for (const resource of listOf(message.resources)) resolved.set(instanceIdIn(textOf(resource)), false);
  for (const entity of listOf(detail.affectedEntities).map(fieldsOf)) {
    resolved.set(instanceIdIn(textOf(entity?.entityValue)), entity?.status === "RESOLVED");
  }
  const notifications = [...resolved].flatMap(([instanceId, isResolved]): Notification[] => {
    if (!instanceId) return [];
    const over = isResolved || detail.statusCode === "closed";
    return [{ kind: "maintenance", instanceId, updatedAt, maintenance: { source: "Health", id, codes, at, over } }];
  });
  return notifications.length > 0 ? notifications : "ignored";
}

function fieldsOf(value: unknown): Fields | undefined {
  return typeof value === "object" && value !== null && !Array.isArray(value) ? (value as Fields) : undefined;
}

function listOf(value: unknown): unknown[] {
  return Array.isArray(value) ? value : [];
}

function textOf(value: unknown): string | undefined {
  return typeof value === "string" && value.length <= 2048 ? value : undefined;
}

function timeOf(value: unknown): number | undefined {
  const text = textOf(value) ?? "";
  const time = TIME.test(text) ? Date.parse(text) : Number.NaN;
  return time > 0 && time < LATEST ? time : undefined;
}
