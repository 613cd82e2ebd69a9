import type { Node } from "../api/k8s.js";
import { isReady, keyOf } from "../api/objects.js";
import { DAY, timestamp } from "../api/time.js";
import type { KubeClient } from "../kube/client.js";
import { NODES, PODS } from "../kube/resources.js";
import { WatchCache } from "../kube/watch-cache.js";
import { mergeStatus, type SimulatedNode } from "./nodes.js";
import {
  CRASH_AFTER,
  type Delays,
  NEW_POD_STATE,
  nextStep,
  type PodMemory,
  type SimulatedPod,
  statusFor,
} from "./pod-life.js";

interface Tracked extends PodMemory {
  uid: string;
  ip: string;
  timer?: NodeJS.Timeout;
}

const WORKERS = 32;
const RETRY_MS = 250;

/** Every node's kubelet, on two watches. It runs no containers: it reports pods started, and removes deleted ones. */
export class Kubelets {
  readonly nodes: WatchCache<Node>;
  /** Bound pods, cut down to what a kubelet reads. */
  readonly pods: WatchCache<SimulatedPod>;
  private readonly tracked = new Map<string, Tracked>();
  private readonly due = new Set<string>();
  private readonly busy = new Set<string>();
  private addresses = 0;

  constructor(
    private readonly client: KubeClient,
    /** May be changed at any time. */
    readonly delays: Delays,
    private readonly signal: AbortSignal,
  ) {
    this.nodes = new WatchCache(client, NODES);
    this.pods = new WatchCache<SimulatedPod>(client, PODS, { fieldSelector: "spec.nodeName!=", trim });
  }

  /** Fills the two caches, and acts on nothing. */
  async watch(): Promise<void> {
    await Promise.all([this.nodes.start(this.signal), this.pods.start(this.signal)]);
  }

  async start(): Promise<void> {
    this.pods.onChange((pod, previous) => {
      if (previous && previous.metadata.uid !== pod?.metadata.uid) this.forget(keyOf(previous.metadata));
      if (pod) this.notice(pod);
    });
    this.nodes.onChange((node, previous) => {
      if (!node || (previous && bearingOnPods(previous) === bearingOnPods(node))) return;
      for (const pod of this.pods.list()) if (pod.spec.nodeName === node.metadata.name) this.wake(keyOf(pod.metadata));
    });
    await this.watch();
  }

  private notice(pod: SimulatedPod): void {
    const key = keyOf(pod.metadata);
    const memory = this.tracked.get(key) ?? {
      uid: pod.metadata.uid,
      ip: this.nextAddress(),
      boundAt: Date.now(),
      hasBeenReady: false,
      runs: [],
    };
    if (pod.metadata.deletionTimestamp) memory.deletedAt ??= Date.now();
    this.tracked.set(key, memory);
    this.wake(key);
  }

  private forget(key: string): void {
    clearTimeout(this.tracked.get(key)?.timer);
    this.tracked.delete(key);
  }

  private nextAddress(): string {
    const n = ++this.addresses;
    return `10.${(n >> 16) & 255}.${(n >> 8) & 255}.${n & 255}`;
  }

  private wake(key: string): void {
    this.due.add(key);
    this.dispatch();
  }

  private dispatch(): void {
    for (const key of this.due) {
      if (this.busy.size >= WORKERS || this.signal.aborted) return;
      if (this.busy.has(key)) continue;
      this.due.delete(key);
      this.busy.add(key);
      void this.tend(key).finally(() => {
        this.busy.delete(key);
        this.dispatch();
      });
    }
  }

  private async tend(key: string): Promise<void> {
    const pod = this.pods.get(key);
    const memory = this.tracked.get(key);
    if (!pod || !memory) return;
    clearTimeout(memory.timer);
    const again = await this.act(pod, memory).catch(() => Date.now() + RETRY_MS);
    if (again === undefined) return;
    const waitMs = Math.min(Math.max(0, again - Date.now()), DAY);
    memory.timer = setTimeout(() => this.wake(key), waitMs).unref();
  }

  /** Returns when to look again, if the pod does not change before then. */
  private async act(pod: SimulatedPod, memory: Tracked): Promise<number | undefined> {
    const now = Date.now();
    const wasChanged = memory.reported !== undefined && memory.reported.ready !== isReady(pod);
    memory.changedAt = wasChanged ? (memory.changedAt ?? now) : undefined;
    const step = nextStep(pod, this.nodes.get(pod.spec.nodeName ?? ""), memory, this.delays, now);
    switch (step.kind) {
      case "rest":
        return step.until;
      case "remove":
        await this.client.delete(PODS, pod.metadata, { gracePeriodSeconds: 0 });
        return undefined;
      case "lose":
        await this.report(pod, {
          conditions: [{ type: "Ready", status: "False", lastTransitionTime: timestamp(now) }],
        });
        memory.reported = undefined;
        return undefined;
      case "start":
        memory.runs.push(step.run);
        return this.act(pod, memory);
      case "end":
        step.run.end = { at: now, cause: step.cause };
        return this.act(pod, memory);
      case "report": {
        const report = { ...step, since: memory.reported?.ready === step.ready ? memory.reported.since : now };
        await this.report(pod, statusFor(pod, report, memory.runs, memory.ip, now));
        memory.reported = report;
        memory.changedAt = undefined;
        memory.hasBeenReady ||= step.ready;
        return now;
      }
    }
  }

  private async report(pod: SimulatedPod, status: object): Promise<void> {
    this.pods.offer(await mergeStatus(this.client, PODS, pod.metadata, status));
  }
}

function bearingOnPods(node: SimulatedNode): string {
  const { annotations = {} } = node.metadata;
  return [isReady(node), annotations[NEW_POD_STATE], annotations[CRASH_AFTER], node.status?.nodeInfo?.bootID].join();
}

function trim({ metadata, spec, status }: SimulatedPod): SimulatedPod {
  const { managedFields: _fields, ownerReferences: _owners, labels: _labels, ...kept } = metadata;
  const containers = spec.containers?.map(({ name, image }) => ({ name, image }));
  return {
    metadata: kept,
    spec: {
      nodeName: spec.nodeName,
      readinessGates: spec.readinessGates,
      restartPolicy: spec.restartPolicy,
      containers,
    },
    status: { phase: status?.phase, startTime: status?.startTime, conditions: status?.conditions },
  };
}
