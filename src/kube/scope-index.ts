import type { KubeObject } from "../api/k8s.js";
import { Multimap } from "../api/multimap.js";
import { keyOf } from "../api/objects.js";

/** One thing that all objects of a slice have in common. With neither a name nor a label, it is their namespace. */
export interface Hint {
  namespace?: string;
  name?: string;
  label?: [key: string, value: string];
}

/** Finds the few scopes that a changed object may enter or leave, among the thousands that a large drain caches. */
export class ScopeIndex<Scope> {
  private readonly byHint = new Multimap<Scope>();
  private readonly byMember = new Multimap<Scope>();

  add(scope: Scope, hint: Hint, members: Iterable<string>): void {
    this.byHint.add(textOf(hint), scope);
    for (const key of members) this.byMember.add(key, scope);
  }

  delete(scope: Scope, hint: Hint, members: Iterable<string>): void {
    this.byHint.delete(textOf(hint), scope);
    for (const key of members) this.byMember.delete(key, scope);
  }

  /** The scope has taken in the object with this `namespace/name`. */
  enter(scope: Scope, key: string): void {
    this.byMember.add(key, scope);
  }

  leave(scope: Scope, key: string): void {
    this.byMember.delete(key, scope);
  }

  having(key: string): Scope[] {
    return [...this.byMember.get(key)];
  }

  /** Every scope that has the object now, and every one that may want it. */
  concerning({ metadata }: KubeObject): Set<Scope> {
    const { namespace, name, labels = {} } = metadata;
    const hints: Hint[] = [{}, { name }, ...Object.entries(labels).map((label) => ({ label }))];
    const scopes = new Set(this.byMember.get(keyOf(metadata)));
    for (const hint of [...hints, ...(namespace ? hints.map((each) => ({ ...each, namespace })) : [])])
      for (const scope of this.byHint.get(textOf(hint))) scopes.add(scope);
    return scopes;
  }
}

function textOf({ namespace = "", name, label }: Hint): string {
  return `${namespace} ${name ?? label?.join("=") ?? ""}`;
}
