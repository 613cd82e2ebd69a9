import { isLive } from "../../clouds/aws/model.js";
import { SECOND } from "../../api/time.js";
import { globalTimeoutMs, type SimulatedGroup } from "./group.js";
import { type Instance, invalid, Refusal } from "./model.js";
import { listParameter, pageOf } from "./wire.js";

/** Auto Scaling's API, as far as lastcall calls it. */
export class AutoScalingActions {
  private readonly launches = new Map<string, object>();

  constructor(
    private readonly groups: ReadonlyMap<string, SimulatedGroup>,
    private readonly largestPage: () => number,
  ) {}

  /** The group that a request is about, if it is about one. */
  groupOf(form: URLSearchParams): SimulatedGroup | undefined {
    const name = form.get("AutoScalingGroupName");
    if (name !== null) return this.groups.get(name);
    const id = form.get("InstanceId");
    return [...this.groups.values()].find(({ instances }) => instances.some((instance) => instance.id === id));
  }

  answer(action: string, form: URLSearchParams): object {
    if (action === "DescribeAutoScalingGroups") return this.describeGroups(form);
    const group = this.groupOf(form);
    if (!group) throw invalid("AutoScalingGroup name not found, or no managed instance found.");
    const { operator, hooks, refresh } = group.spec;
    if (operator && !action.startsWith("Describe")) throw invalid(`The group is managed by ${operator}.`);
    switch (action) {
      case "DescribeLifecycleHooks":
        return {
          LifecycleHooks: hooks.map((hook) => ({
            LifecycleHookName: hook.name,
            LifecycleTransition: "autoscaling:EC2_INSTANCE_TERMINATING",
            HeartbeatTimeout: hook.heartbeatSeconds,
            GlobalTimeout: globalTimeoutMs(hook) / SECOND,
          })),
        };
      case "DescribeInstanceRefreshes":
        return { InstanceRefreshes: refresh ? [{ InstanceRefreshId: refresh, Status: "InProgress" }] : [] };
      case "DescribeScalingActivities":
        return this.describeActivities(group, form);
      case "LaunchInstances":
        return this.launch(group, form);
      case "SetDesiredCapacity":
        group.setDesired(Number(form.get("DesiredCapacity")));
        return {};
      case "TerminateInstanceInAutoScalingGroup":
        group.terminate(memberOf(group, form.get("InstanceId")), form.get("ShouldDecrementDesiredCapacity") === "true");
        return {};
      case "SetInstanceProtection":
        return protect(group, form);
      case "RecordLifecycleActionHeartbeat":
        heldBy(group, form).holds.set(form.get("LifecycleHookName") ?? "", Date.now());
        return {};
      case "CompleteLifecycleAction":
        heldBy(group, form).holds.delete(form.get("LifecycleHookName") ?? "");
        return {};
      default:
        throw new Refusal("InvalidAction", `The simulator has no action ${action}.`);
    }
  }

  private describeGroups(form: URLSearchParams): object {
    const names = listParameter(form, "AutoScalingGroupNames.member");
    const size = Number(form.get("MaxRecords") ?? 50);
    if (size > 100 || names.length > size) throw invalid("The number of group names or records is too large.");
    const groups = [...this.groups.values()].filter(({ spec }) => names.length === 0 || names.includes(spec.name));
    const { items, token } = pageOf(groups, form, Math.min(size, this.largestPage()));
    return { AutoScalingGroups: items.map(describe), NextToken: token };
  }

  private describeActivities({ activities }: SimulatedGroup, form: URLSearchParams): object {
    const { items, token } = pageOf(activities, form, Math.min(100, this.largestPage()));
    const Activities = items.map(({ description, cause, startedAt }) => ({
      Description: description,
      Cause: cause,
      StartTime: new Date(startedAt),
    }));
    return { Activities, NextToken: token };
  }

  private launch(group: SimulatedGroup, form: URLSearchParams): object {
    const token = form.get("ClientToken") ?? "";
    const earlier = this.launches.get(token);
    if (earlier) return earlier;
    const { launchTemplate, zones, fullZones, desired, max, weight, suspended } = group.spec;
    const [zone = ""] = listParameter(form, "AvailabilityZones.member");
    if (!launchTemplate) throw invalid("LaunchInstances needs a launch template.");
    if (!zones.includes(zone)) throw invalid(`The group does not use the zone ${zone}.`);
    if (desired + weight > max || suspended.includes("Launch")) throw invalid("The group cannot launch an instance.");
    const Errors = [{ ErrorCode: "InsufficientInstanceCapacity", ErrorMessage: `There is no capacity in ${zone}.` }];
    let answer: object = { Errors };
    if (!fullZones.includes(zone)) {
      group.setDesired(desired + weight);
      answer = { Instances: [{ AvailabilityZone: zone, InstanceIds: [group.launch(zone).id] }] };
    }
    this.launches.set(token, answer);
    return answer;
  }
}

function describe({ spec, members }: SimulatedGroup): object {
  return {
    AutoScalingGroupName: spec.name,
    MinSize: spec.min,
    MaxSize: spec.max,
    DesiredCapacity: spec.desired,
    AvailabilityZones: spec.zones,
    ...(spec.launchTemplate ? { LaunchTemplate: { Version: "1" } } : { LaunchConfigurationName: spec.name }),
    DesiredCapacityType: spec.weight > 1 ? "vcpu" : undefined,
    CapacityRebalance: spec.capacityRebalance,
    Operator: spec.operator && { Principal: spec.operator },
    SuspendedProcesses: spec.suspended.map((ProcessName) => ({ ProcessName })),
    Tags: Object.entries(spec.tags).map(([Key, Value]) => ({ Key, Value })),
    Instances: members.map((instance) => ({
      InstanceId: instance.id,
      AvailabilityZone: instance.zone,
      LifecycleState: instance.state,
      ProtectedFromScaleIn: instance.protected,
      WeightedCapacity: spec.weight > 1 ? spec.weight : undefined,
    })),
  };
}

function memberOf(group: SimulatedGroup, id: string | null): Instance {
  const instance = group.members.find((member) => member.id === id);
  if (!instance) throw invalid(`Instance Id not found - No managed instance found for instance ID: ${id}`);
  return instance;
}

function heldBy(group: SimulatedGroup, form: URLSearchParams): Instance {
  const id = form.get("InstanceId");
  const instance = group.members.find((member) => member.id === id);
  if (instance?.holds.has(form.get("LifecycleHookName") ?? "")) return instance;
  throw invalid(`No active Lifecycle Action found with instance ID ${id}`);
}

function protect(group: SimulatedGroup, form: URLSearchParams): object {
  const instances = listParameter(form, "InstanceIds.member").map((id) => memberOf(group, id));
  if (instances.length > 50) throw invalid("At most 50 instances can be given.");
  if (!instances.every(isLive)) throw invalid("An instance is not in a state that can be protected.");
  for (const instance of instances) instance.protected = form.get("ProtectedFromScaleIn") === "true";
  return {};
}
