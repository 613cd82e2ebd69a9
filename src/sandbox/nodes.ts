import { randomBytes, randomUUID } from "node:crypto";
import { setTimeout as delay } from "node:timers/promises";
import type { Condition, KubeObject, Node, OwnerReference, StringMap, Taint } from "../api/k8s.js";
import { timestamp } from "../api/time.js";
import type { KubeClient } from "../kube/client.js";
import { NODES, pathOf, type Resource } from "../kube/resources.js";
import { KUBERNETES_VERSION } from "./releases.js";

export interface NodeInfo {
  bootID?: string;
  kubeletVersion?: string;
  kernelVersion?: string;
  osImage?: string;
  containerRuntimeVersion?: string;
}

export type SimulatedNode = Node & { status?: { nodeInfo?: NodeInfo } };

export interface NodeOptions {
  labels?: StringMap;
  annotations?: StringMap;
  ownerReferences?: OwnerReference[];
  taints?: Taint[];
  zone?: string;
  /** By default a new one, such as `sandbox:///3fa9c1d27b40`. An empty one is left out. */
  providerID?: string;
  /** False: it has registered, and its kubelet is not Ready yet. */
  ready?: boolean;
  maxPods?: number;
  /** Merged over 64 CPUs and 256Gi of memory. */
  allocatable?: StringMap;
  nodeInfo?: NodeInfo;
}

const NODE_INFO = {
  kubeletVersion: `v${KUBERNETES_VERSION}`,
  kernelVersion: "6.12.0",
  osImage: "Sandbox Linux 1",
  containerRuntimeVersion: "simulated://1",
  operatingSystem: "linux",
};

const READY = {
  True: { reason: "KubeletReady", message: "kubelet is posting ready status" },
  False: { reason: "KubeletNotReady", message: "container runtime network not ready" },
  Unknown: { reason: "NodeStatusUnknown", message: "Kubelet stopped posting node status." },
};

/** Nodes with no machine behind them. A node's simulated kubelet works while its Ready condition is True. */
export class SimulatedNodes {
  constructor(private readonly client: KubeClient) {}

  add(name: string, options: NodeOptions = {}): Promise<Node> {
    const { zone, annotations, ownerReferences, ready = true, maxPods = 500 } = options;
    const { providerID = `sandbox:///${randomBytes(6).toString("hex")}` } = options;
    const labels = {
      "kubernetes.io/hostname": name,
      "kubernetes.io/os": "linux",
      // Kubernetes would add this one a moment later.
      "beta.kubernetes.io/os": "linux",
      ...(zone && { "topology.kubernetes.io/zone": zone }),
      ...options.labels,
    };
    const notReady = ready ? [] : [{ key: "node.kubernetes.io/not-ready", effect: "NoSchedule" }];
    const capacity = { cpu: "64", memory: "256Gi", pods: String(maxPods), ...options.allocatable };
    const nodeInfo = { ...NODE_INFO, bootID: randomUUID(), ...options.nodeInfo };
    return this.client.create(NODES, {
      metadata: { name, labels, annotations, ownerReferences },
      spec: { providerID, taints: [...notReady, ...(options.taints ?? [])] },
      status: {
        capacity,
        allocatable: capacity,
        nodeInfo,
        conditions: [readyCondition(ready ? "True" : "False", Date.now())],
      },
    });
  }

  remove(name: string): Promise<void> {
    return this.client.delete(NODES, { name });
  }

  setReady(name: string, ready = true): Promise<Node> {
    return this.setCondition(name, readyCondition(ready ? "True" : "False", Date.now()));
  }

  /** The machine is dead: its pods turn unready, and those that are deleted stay Terminating. */
  kill(name: string, since = Date.now()): Promise<Node> {
    return this.setCondition(name, readyCondition("Unknown", since));
  }

  /** The machine starts: it is Ready under a new boot ID, perhaps with new versions, and its pods restart. */
  boot(name: string, nodeInfo: NodeInfo = {}): Promise<Node> {
    const status = {
      nodeInfo: { bootID: randomUUID(), ...nodeInfo },
      conditions: [readyCondition("True", Date.now())],
    };
    return mergeStatus(this.client, NODES, { name }, status);
  }

  /** `kill`, and `boot` after `downMs`. */
  async reboot(name: string, { downMs = 500, nodeInfo }: { downMs?: number; nodeInfo?: NodeInfo } = {}): Promise<Node> {
    await this.kill(name);
    await delay(downMs);
    return this.boot(name, nodeInfo);
  }

  setCondition(name: string, condition: Condition): Promise<Node> {
    const conditions = [{ lastTransitionTime: timestamp(Date.now()), ...condition }];
    return mergeStatus(this.client, NODES, { name }, { conditions });
  }
}

function readyCondition(status: keyof typeof READY, since: number): Condition {
  return { type: "Ready", status, ...READY[status], lastTransitionTime: timestamp(since) };
}

/** Merges conditions by type, as a kubelet does, so that those of other writers stay. */
export function mergeStatus<T extends KubeObject>(
  client: KubeClient,
  resource: Resource<T>,
  target: { name: string; namespace?: string; uid?: string },
  status: object,
): Promise<T> {
  return client.transport.json({
    method: "PATCH",
    path: pathOf(resource, target, "status"),
    query: { fieldManager: "kubelet" },
    contentType: "application/strategic-merge-patch+json",
    body: { metadata: { uid: target.uid }, status },
  });
}
