import type { KubeObject } from "../api/k8s.js";
import { keyOf, type Named } from "../api/objects.js";
import type { KubeClient } from "../kube/client.js";
import { resource } from "../kube/resources.js";
import { WatchCache } from "../kube/watch-cache.js";

interface EndpointSlice extends KubeObject {
  endpoints?: { conditions?: { ready?: boolean }; targetRef?: { uid?: string } }[] | null;
}

interface History {
  /** For each EndpointSlice, the pod uid of each ready endpoint. */
  readyBySlice: Map<string, string[]>;
  downSince?: number;
  pastOutageMs: number;
}

const ENDPOINT_SLICES = resource<EndpointSlice>("discovery.k8s.io/v1", "EndpointSlice", "endpointslices");

/**
 * An outage is the time for which a Service that has had a ready endpoint has none. An endpoint that names a deleted
 * pod does not count: the EndpointSlice may be out of date, and nothing answers at that address.
 */
export class OutageMeter {
  private readonly slices: WatchCache<EndpointSlice>;
  private readonly services = new Map<string, History>();
  private readonly deletedPods = new Set<string>();

  constructor(client: KubeClient, pods: Pick<WatchCache<KubeObject>, "onChange">) {
    this.slices = new WatchCache(client, ENDPOINT_SLICES, {
      trim: ({ metadata, endpoints }) => ({
        metadata: { ...metadata, managedFields: undefined },
        endpoints: endpoints?.map(({ conditions, targetRef }) => ({ conditions, targetRef: { uid: targetRef?.uid } })),
      }),
    });
    this.slices.onChange((slice, previous) => {
      const metadata = (slice ?? previous)?.metadata;
      const name = metadata?.labels?.["kubernetes.io/service-name"];
      const ready = (slice?.endpoints ?? []).filter((endpoint) => endpoint.conditions?.ready);
      const uids = ready.map((endpoint) => endpoint.targetRef?.uid ?? "");
      if (name) this.record({ name, namespace: metadata.namespace }, metadata.name, uids);
    });
    pods.onChange((pod, previous) => {
      if (previous && previous.metadata.uid !== pod?.metadata.uid) this.noteDeleted(previous.metadata.uid);
      if (pod?.metadata.deletionTimestamp) this.noteDeleted(pod.metadata.uid);
    });
  }

  start(signal: AbortSignal): Promise<void> {
    return this.slices.start(signal);
  }

  readyEndpoints(service: Named): number {
    const record = this.services.get(keyOf(service));
    return record ? this.countReady(record) : 0;
  }

  /** Includes an outage that is still going on. Throws for a Service that was never up, so that 0 means something. */
  outageMs(service: Named): number {
    const record = this.services.get(keyOf(service));
    if (!record) throw new Error(`the Service ${keyOf(service)} has never had a ready endpoint`);
    return record.pastOutageMs + lengthOf(record.downSince);
  }

  /** Starts the Service's count again from zero. */
  reset(service: Named): void {
    const record = this.services.get(keyOf(service));
    if (!record) return;
    record.pastOutageMs = 0;
    record.downSince &&= performance.now();
  }

  private record(service: Named, slice: string, ready: string[]): void {
    const key = keyOf(service);
    if (ready.length === 0 && !this.services.has(key)) return;
    const record = this.services.get(key) ?? { readyBySlice: new Map<string, string[]>(), pastOutageMs: 0 };
    this.services.set(key, record);
    record.readyBySlice.set(slice, ready);
    this.update(record);
  }

  private noteDeleted(uid: string): void {
    if (this.deletedPods.has(uid)) return;
    this.deletedPods.add(uid);
    for (const record of this.services.values()) this.update(record);
  }

  private countReady({ readyBySlice }: History): number {
    return [...readyBySlice.values()].flat().filter((uid) => !this.deletedPods.has(uid)).length;
  }

  private update(record: History): void {
    if (this.countReady(record) === 0) {
      record.downSince ??= performance.now();
    } else {
      record.pastOutageMs += lengthOf(record.downSince);
      record.downSince = undefined;
    }
  }
}

/** Rounded up, so that no outage is too short to count. */
function lengthOf(downSince: number | undefined): number {
  return downSince === undefined ? 0 : Math.max(1, Math.ceil(performance.now() - downSince));
}
