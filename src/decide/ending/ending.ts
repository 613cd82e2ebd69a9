// The steps between a node's last pod and its end.
import type { Node, VolumeAttachment } from "../../api/k8s.js";
import { EXCLUDE_FROM_LOAD_BALANCERS } from "../../api/marks.js";
import { listSome } from "../../api/text.js";
import { parseTime, SECOND, timestamp } from "../../api/time.js";
import type { Wait } from "../../api/waits.js";
import type { RetiringNode } from "../retirement/retiring-node.js";
import { presumedDeadAt } from "../drain/deadline.js";
import type { DrainContext, PodStep } from "../drain/model.js";
import { type Advance, cordon } from "../retirement/progress.js";
import { refTo, whyItStays } from "../drain/pods.js";
import type { NodeSnapshot } from "../retirement/snapshot.js";

export type MachineStep = "replace" | "terminate" | "deleteNode";

interface Ending {
  waits: Wait[];
  drained: boolean;
  leftLoadBalancersAt?: string;
  step?: MachineStep;
  wakeAt?: number;
}

/** The pass for a node that is past draining, whatever pods it has. Undefined while the drain goes on. */
export function pastDraining(
  retiring: RetiringNode,
  { machine, memory, pods }: NodeSnapshot,
  gates: Wait[],
): Advance | undefined {
  if (!pods || gates.length > 0 || !machine?.ended || retiring.policy.termination === "External") return undefined;
  const steps = pods.pods.map(
    (pod): PodStep => (whyItStays(pod) ? { pod, route: "stay" } : { pod, route: "gone", disruption: "NotDrained" }),
  );
  const waits = memory.machine?.wait?.reason === "Forbidden" ? [memory.machine.wait] : [];
  const drained = steps.every(({ route }) => route === "stay");
  return {
    facts: {},
    progress: { phase: "Draining", waits, activity: "", drained },
    marks: cordon(retiring),
    steps,
    machine: "deleteNode",
  };
}

/** The pass for a node whose pods have all gone. `steps` are those of the pods that stay. */
export function afterDrain(
  retiring: RetiringNode,
  snapshot: NodeSnapshot,
  context: DrainContext,
  steps: PodStep[],
): Advance {
  const { waits, drained, leftLoadBalancersAt, step, wakeAt } = endingOf(retiring, snapshot, context);
  return {
    facts: { leftLoadBalancersAt },
    progress: { phase: "Draining", waits, activity: "", surged: true, drained },
    marks: { ...cordon(retiring), excluded: true },
    steps,
    machine: step,
    wakeAt,
  };
}

function endingOf(retiring: RetiringNode, snapshot: NodeSnapshot, context: DrainContext): Ending {
  const { node, policy, primary, deadline } = retiring;
  const { now } = snapshot;
  const overdue = now >= (deadline ?? Infinity);
  // Nothing detaches a volume from a dead machine until it has ended.
  const deadAt = context.machineWillEnd ? presumedDeadAt(node) : undefined;
  const attachments = overdue || now >= (deadAt ?? Infinity) ? [] : (snapshot.pods?.attachments ?? []);

  const labelled = node.metadata.labels?.[EXCLUDE_FROM_LOAD_BALANCERS] !== undefined;
  const leftLoadBalancersAt = labelled ? (primary.status?.leftLoadBalancersAt ?? timestamp(now)) : undefined;
  // The recorded time is rounded down.
  const quietAt =
    policy.loadBalancerDelay > 0 ? (parseTime(leftLoadBalancersAt) ?? now) + SECOND + policy.loadBalancerDelay : 0;
  const delayed = now < quietAt && !overdue;

  const waits = [...attachments.map(volumeWait), ...(delayed && labelled ? [delayWait(node, quietAt)] : [])];
  const ending = { waits, drained: attachments.length === 0, leftLoadBalancersAt };
  if (waits.length > 0 || !labelled) return { ...ending, wakeAt: delayed ? quietAt : deadAt };
  return { ...ending, ...termination(retiring, snapshot) };
}

function termination(
  { node, policy, involuntary }: RetiringNode,
  { machine, memory }: NodeSnapshot,
): Pick<Ending, "waits" | "step"> {
  const object = refTo("Node", node.metadata);
  const reported = memory.machine?.step === "terminate" ? memory.machine.wait : undefined;
  const awaited = (message: string, remedy: string): Wait[] => [
    { reason: "WaitingForTermination", object, message, remedy },
  ];
  if (machine && (policy.termination === "Auto" || involuntary)) {
    const waits = awaited(
      `is drained, and ${machine.provider} is ending its machine`,
      "wait; if the Node stays, check that provider",
    );
    return { waits: reported ? [reported] : waits, step: "terminate" };
  }
  if (policy.termination === "External") {
    return {
      waits: awaited(
        "is drained, and waits for someone else to remove it (termination: External)",
        "end the machine, and delete the Node",
      ),
    };
  }
  if (policy.termination === "Auto") {
    const message =
      "is drained, but no Karpenter NodeClaim, Cluster API Machine or Auto Scaling group (--aws) is known to own it";
    const remedy = "end the machine and delete the Node, or set the policy's termination to DeleteNode or External";
    return { waits: [{ reason: "NoProvider", object, message, remedy }] };
  }
  if (!node.metadata.deletionTimestamp) return { waits: reported ? [reported] : [], step: "deleteNode" };
  const finalizers = listSome(node.metadata.finalizers ?? [], 10);
  return {
    waits: awaited(`is deleted, and has the finalizers ${finalizers}`, "have the finalizers' controllers finish"),
  };
}

function volumeWait({ metadata, spec, status }: VolumeAttachment): Wait {
  const failure = status?.detachError?.message;
  return {
    reason: "VolumeAttached",
    object: refTo("VolumeAttachment", metadata),
    message: `the volume ${spec.source.persistentVolumeName ?? "of a pod that has left"} is still attached${failure ? `: ${failure}` : ""}`,
    remedy: `wait for ${spec.attacher} to detach it; if it does not, check that driver's pods`,
  };
}

function delayWait(node: Node, until: number): Wait {
  return {
    reason: "LoadBalancerDelay",
    object: refTo("Node", node.metadata),
    message: `is excluded from load balancers, which have until ${timestamp(until)} to stop sending it traffic`,
    remedy: "wait, or lower the policy's loadBalancerDelay",
  };
}
