// The messages that AWS would put on the queue.
import { randomUUID } from "node:crypto";
import { MINUTE, timestamp } from "../../api/time.js";
import { ACCOUNT, REGION } from "./model.js";

export interface HealthOptions {
  instanceIds: string[];
  at: number;
  event?: string;
  type?: string;
  updatedAt?: number;
  status?: "upcoming" | "open" | "closed";
}

function eventBridge(source: string, type: string, detail: object, time = Date.now()): Record<string, unknown> {
  const origin = { source, account: ACCOUNT, region: REGION };
  return { version: "0", id: randomUUID(), "detail-type": type, ...origin, time: timestamp(time), detail };
}

export function spotNotice(instanceId: string, time?: number): Record<string, unknown> {
  const detail = { "instance-id": instanceId, "instance-action": "terminate" };
  return eventBridge("aws.ec2", "EC2 Spot Instance Interruption Warning", detail, time);
}

export function reservationNotice(instanceId: string, time = Date.now()): Record<string, unknown> {
  const ends = timestamp(time + 2 * MINUTE);
  const detail = { "instance-id": instanceId, "instance-action": "terminate", "instance-termination-time": ends };
  return eventBridge("aws.ec2", "EC2 Capacity Reservation Instance Interruption Warning", detail, time);
}

export function rebalanceNotice(instanceId: string): Record<string, unknown> {
  return eventBridge("aws.ec2", "EC2 Instance Rebalance Recommendation", { "instance-id": instanceId });
}

export function stateNotice(instanceId: string, state: string): Record<string, unknown> {
  return eventBridge("aws.ec2", "EC2 Instance State-change Notification", { "instance-id": instanceId, state });
}

/** As a hook sends it straight to SQS or SNS. */
export function directHookNotice(group: string, hook: string, instanceId: string): Record<string, unknown> {
  return {
    AutoScalingGroupName: group,
    LifecycleHookName: hook,
    LifecycleActionToken: randomUUID(),
    LifecycleTransition: "autoscaling:EC2_INSTANCE_TERMINATING",
    EC2InstanceId: instanceId,
    Origin: "AutoScalingGroup",
    Destination: "EC2",
  };
}

/** `state` is the lifecycle state in which the hook holds the instance. */
export function hookNotice(group: string, hook: string, instanceId: string, state = ""): Record<string, unknown> {
  const detail = {
    ...directHookNotice(group, hook, instanceId),
    ...(state.startsWith("Warmed") && { Destination: "WarmPool" }),
    ...(state.startsWith("ReplacingRootVolume") && { Action: "ReplaceRootVolume" }),
  };
  return eventBridge("aws.autoscaling", "EC2 Instance-terminate Lifecycle Action", detail);
}

export function healthNotice(options: HealthOptions): Record<string, unknown> {
  const { instanceIds, at, event = "1", type = "AWS_EC2_INSTANCE_STOP_SCHEDULED" } = options;
  return eventBridge("aws.health", "AWS Health Event", {
    eventArn: `arn:aws:health:${REGION}::event/EC2/${type}/${event}`,
    service: "EC2",
    eventTypeCode: type,
    eventTypeCategory: "scheduledChange",
    eventRegion: REGION,
    statusCode: options.status ?? "upcoming",
    startTime: new Date(at).toUTCString(),
    lastUpdatedTime: new Date(options.updatedAt ?? Date.now()).toUTCString(),
    affectedEntities: instanceIds.map((entityValue) => ({ entityValue })),
  });
}

export function throughSns(message: object): Record<string, unknown> {
  const TopicArn = `arn:aws:sns:${REGION}:${ACCOUNT}:lastcall`;
  return { Type: "Notification", MessageId: randomUUID(), TopicArn, Message: JSON.stringify(message) };
}
