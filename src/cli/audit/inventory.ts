// A reader for a whole cluster: it lists each kind once, and answers every query from indexes.
import type { KubeObject } from "../../api/k8s.js";
import { keyOf } from "../../api/objects.js";
import type { KubeClient } from "../../kube/client.js";
import { NAMESPACES, type Resource } from "../../kube/resources.js";
import { type Query, type Reader, sliceOf } from "../../snapshot/reader.js";
import { trimmerFor } from "../../snapshot/trim.js";

const CLUSTER_SCOPED = new Set([
  "DrainPolicy",
  "Namespace",
  "Node",
  "NodeRetirement",
  "PersistentVolume",
  "PriorityClass",
  "StorageClass",
  "VolumeAttachment",
]);

export class Inventory implements Reader {
  private readonly indexes = new Map<string, Promise<Index>>();

  /** With a namespace, nothing of any other is read. `onRead` hears how many objects of a kind have arrived. */
  constructor(
    private readonly client: KubeClient,
    private readonly namespace: string | undefined,
    private readonly onRead: (resource: Resource, amount: number) => void,
  ) {}

  async find<T extends KubeObject>(resource: Resource<T>, query: Query): Promise<T[]> {
    const kind = `${resource.apiVersion}/${resource.plural}`;
    const index = this.indexes.get(kind) ?? this.list(resource).then((objects) => new Index(objects));
    this.indexes.set(kind, index);
    const candidates = (await index).candidates(query) as T[];
    // The index has answered in full, and a caller may remember its work by the array.
    if (!(query.name ?? query.nodeName ?? query.ownerUid ?? query.labels)) return candidates;
    const slice = sliceOf(resource, query);
    return candidates.filter(
      (object) => (!query.namespace || object.metadata.namespace === query.namespace) && slice.includes(object),
    );
  }

  private async list<T extends KubeObject>(resource: Resource<T>): Promise<T[]> {
    const trim = trimmerFor(resource);
    let amount = 0;
    const keep = (object: T): T => {
      this.onRead(resource, ++amount);
      return trim(object);
    };
    if (resource.kind === NAMESPACES.kind && this.namespace) {
      // A namespace's viewer may get that namespace, but not list it.
      const own = await this.client.get(resource, { name: this.namespace });
      return own ? [keep(own)] : [];
    }
    const namespace = CLUSTER_SCOPED.has(resource.kind) ? undefined : this.namespace;
    return (await this.client.list(resource, { namespace, keep })).items;
  }
}

type Field = "namespace" | "name" | "nodeName" | "owner" | `label ${string}`;

/** The objects of one kind. A field is indexed when a query first uses it. */
class Index {
  private readonly byField = new Map<Field, Map<string, KubeObject[]>>();

  constructor(private readonly all: KubeObject[]) {}

  /** The shortest list that is sure to hold every match. */
  candidates({ namespace, name, nodeName, ownerUid, labels }: Query): KubeObject[] {
    const lists = [namespace ? this.lookUp("namespace", namespace) : this.all];
    if (name) lists.push(this.lookUp("name", name));
    if (nodeName) lists.push(this.lookUp("nodeName", nodeName));
    if (ownerUid) lists.push(this.lookUp("owner", ownerUid));
    for (const [key, value] of namespace ? Object.entries(labels?.matchLabels ?? {}) : []) {
      lists.push(this.lookUp(`label ${key}`, keyOf({ namespace, name: value })));
    }
    return lists.reduce((shortest, list) => (list.length < shortest.length ? list : shortest));
  }

  private lookUp(field: Field, value: string): KubeObject[] {
    let index = this.byField.get(field);
    if (!index) {
      index = new Map();
      this.byField.set(field, index);
      for (const object of this.all) {
        for (const each of valuesOf(object, field)) {
          const group = index.get(each);
          if (group) group.push(object);
          else index.set(each, [object]);
        }
      }
    }
    return index.get(value) ?? [];
  }
}

function valuesOf({ metadata, spec }: KubeObject & { spec?: { nodeName?: string } }, field: Field): string[] {
  if (field === "owner") return metadata.ownerReferences?.map(({ uid }) => uid) ?? [];
  if (field === "nodeName") return [spec?.nodeName ?? ""];
  if (field === "name" || field === "namespace") return [metadata[field] ?? ""];
  const value = metadata.labels?.[field.slice("label ".length)];
  return value === undefined ? [] : [keyOf({ namespace: metadata.namespace, name: value })];
}
