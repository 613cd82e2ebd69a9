// Promises 2 and 8: what may be written.
import { isDeepStrictEqual } from "node:util";
import type { KubeObject } from "../../../src/api/k8s.js";
import { type Change, type Run, titleOf } from "./run.js";

const OWNED_BY_GIT = ["deployments", "statefulsets", "daemonsets", "horizontalpodautoscalers", "poddisruptionbudgets"];
const OWN_KINDS = ["events", "leases"];
const OWN_MARK = /^metadata (labels|annotations) lastcall\.dev\//;
/** Beside its own marks. A path's steps are joined by spaces, because keys have dots and slashes. */
const OWN_FIELDS: Record<string, RegExp> = {
  pods: /^metadata (ownerReferences|labels pod-template-hash|annotations controller.kubernetes.io\/pod-deletion-cost)$|^status conditions$/,
  nodes:
    /^(spec (unschedulable|taints)|metadata labels node.kubernetes.io\/exclude-from-external-load-balancers|metadata annotations (karpenter.sh\/do-not-disrupt|cluster-autoscaler.kubernetes.io\/scale-down-disabled))$/,
  noderetirements: /^(status|metadata finalizers$)/,
  drainpolicies: /^status/,
};
const KEPT_BY_THE_SERVER = /^(apiVersion|kind|metadata (resourceVersion|managedFields|generation|uid))$/;

export function* noDrift(run: Run) {
  for (const { method, path, plural } of run.writes) if (OWNED_BY_GIT.includes(plural)) yield `${method} ${path}`;
  for (const change of run.changes) {
    const edited = fieldsChangedBy(change).filter((field) => field.startsWith("spec "));
    if (change.call.plural !== "nodes" && edited.length > 0)
      yield `${edited.join(", ")} of ${titleOf(change.after)} was edited`;
  }
}

export function* goodNeighbour(run: Run) {
  for (const { method, path, plural, query } of run.writes) {
    if (method === "PUT" && !OWN_KINDS.includes(plural)) yield `PUT ${path} replaces an object that is not lastcall's`;
    const manager = query.get("fieldManager");
    if (method !== "DELETE" && manager !== "lastcall") yield `${method} ${path} names the field manager ${manager}`;
  }
  for (const change of run.changes) {
    const { call, before, after } = change;
    for (const field of fieldsChangedBy(change)) {
      const isOwn = OWN_MARK.test(field) || OWN_FIELDS[call.plural]?.test(field);
      if (!isOwn) yield `${field} of ${titleOf(after)} is not lastcall's, and was changed`;
    }
    const kept = othersEntries(after);
    const lost = othersEntries(before).filter((entry) => !kept.includes(entry));
    const replaces = call.method === "PUT" || /"(taints|finalizers|ownerReferences)"/.test(call.body);
    if (replaces && lost.length > 0) yield `${titleOf(after)} lost ${lost.join(", ")}`;
  }
}

/** A patch replaces these lists whole, so it can drop what someone else has just added. */
function othersEntries({ metadata, spec }: KubeObject & { spec?: { taints?: { key: string }[] } }) {
  const owners = metadata.ownerReferences?.filter(({ kind }) => kind !== "Deployment" && kind !== "SurgeHolder") ?? [];
  return [
    ...(spec?.taints ?? []).map(({ key }) => `the taint ${key}`),
    ...(metadata.finalizers ?? []).map((finalizer) => `the finalizer ${finalizer}`),
    ...owners.map(({ kind, name }) => `the owner ${kind} ${name}`),
  ].filter((entry) => !entry.includes(" lastcall.dev/"));
}

function fieldsChangedBy({ call, before, after }: Change) {
  const sent = JSON.parse(call.body);
  const changed = differences(before, after).filter((field) => !KEPT_BY_THE_SERVER.test(field));
  if (call.method === "PUT" || Array.isArray(sent)) return changed;
  // A merge patch that changes nothing is answered with someone else's version, so only what it names can be its work.
  const named = differences(undefined, sent);
  return changed.filter((field) => named.some((path) => field === path || field.startsWith(`${path} `)));
}

function differences(before: unknown, after: unknown, path: string[] = []): string[] {
  if (isDeepStrictEqual(before, after)) return [];
  const isMap = (value: unknown) =>
    value === undefined || (typeof value === "object" && value && !Array.isArray(value));
  if (!isMap(before) || !isMap(after)) return [path.join(" ")];
  const [from = {}, to = {}] = [before, after] as (Record<string, unknown> | undefined)[];
  return Object.keys({ ...from, ...to }).flatMap((key) => differences(from[key], to[key], [...path, key]));
}
