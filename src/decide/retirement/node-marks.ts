// The difference between the marks that a node has and those that it should have.
import type { Node, Taint } from "../../api/k8s.js";
import * as marks from "../../api/marks.js";

export interface NodePatch {
  node: Node;
  patch: {
    metadata?: { labels?: Changes; annotations?: Changes };
    spec?: { unschedulable?: true | null; taints?: Taint[] };
  };
}

export interface WantedMarks {
  /** The retirement that has started on the node. */
  retirement?: string;
  queued?: boolean;
  excluded?: boolean;
  /** Status says that the cordon is ours, in case the annotation that says so was wiped. */
  cordonIsOurs?: boolean;
  /** The machine's end was already asked for, so an undo must not invite pods back. */
  ending?: boolean;
  declined?: string;
}

type Changes = Record<string, string | null>;

/** Only what differs, and only what is ours: someone else's cordon or label is never claimed, and never removed. */
export function markNode(node: Node, wanted: WantedMarks): NodePatch | undefined {
  const { annotations = {}, labels = {} } = node.metadata;
  const active = wanted.retirement !== undefined;
  const ownsCordon = annotations[marks.CORDONED] !== undefined || wanted.cordonIsOurs === true;
  const ownsLabel = annotations[marks.EXCLUDED] !== undefined;
  const cordoned = node.spec.unschedulable === true;
  const labelled = labels[marks.EXCLUDE_FROM_LOAD_BALANCERS] !== undefined;
  const excluded = active && wanted.excluded === true;

  const annotationChanges = changesTo(annotations, {
    [marks.RETIREMENT]: wanted.retirement,
    [marks.CORDONED]: active && (ownsCordon || !cordoned) ? "true" : undefined,
    [marks.EXCLUDED]: excluded && (ownsLabel || !labelled) ? "true" : undefined,
    ...(wanted.declined && { [marks.DECLINED]: wanted.declined }),
  });
  const labelChanges: Changes = {};
  if (excluded && !labelled) labelChanges[marks.EXCLUDE_FROM_LOAD_BALANCERS] = "true";
  if (!excluded && labelled && ownsLabel && !wanted.ending) labelChanges[marks.EXCLUDE_FROM_LOAD_BALANCERS] = null;

  const spec: NonNullable<NodePatch["patch"]["spec"]> = {};
  if (active && !cordoned) spec.unschedulable = true;
  if (!active && cordoned && ownsCordon && !wanted.ending) spec.unschedulable = null;
  const others = (node.spec.taints ?? []).filter(({ key }) => key !== marks.RETIRING_TAINT);
  if (isTainted(node) !== (wanted.queued === true)) {
    spec.taints = wanted.queued ? [...others, { key: marks.RETIRING_TAINT, effect: "PreferNoSchedule" }] : others;
  }
  return patchOf(node, annotationChanges, labelChanges, spec);
}

/** Keeps the cluster autoscaler from removing the new, still empty node, for as long as `replacement` is given. */
export function guardReplacement(nodeName: string, replacement: Node | undefined, nodes: readonly Node[]): NodePatch[] {
  const guarded = nodes.filter(
    (node) => node.metadata.annotations?.[marks.REPLACES] === nodeName && node !== replacement,
  );
  const patches = guarded.map((node) => patchOf(node, { [marks.REPLACES]: null, [marks.SCALE_DOWN_DISABLED]: null }));
  if (replacement && replacement.metadata.annotations?.[marks.SCALE_DOWN_DISABLED] === undefined) {
    patches.push(patchOf(replacement, { [marks.REPLACES]: nodeName, [marks.SCALE_DOWN_DISABLED]: "true" }));
  }
  return patches.filter((patch) => patch !== undefined);
}

export function isTainted(node: Node): boolean {
  return node.spec.taints?.some(({ key }) => key === marks.RETIRING_TAINT) ?? false;
}

export function hasMarks(node: Node): boolean {
  const annotations = node.metadata.annotations ?? {};
  return isTainted(node) || [marks.RETIREMENT, marks.CORDONED, marks.EXCLUDED].some((key) => key in annotations);
}

function changesTo(present: Record<string, string>, wanted: Record<string, string | undefined>): Changes {
  return Object.fromEntries(
    Object.entries(wanted).flatMap(([key, value]) => (present[key] === value ? [] : [[key, value ?? null]])),
  );
}

function patchOf(
  node: Node,
  annotations: Changes,
  labels: Changes = {},
  spec: NodePatch["patch"]["spec"] = {},
): NodePatch | undefined {
  const filled = <T extends object>(value: T): T | undefined => (Object.keys(value).length > 0 ? value : undefined);
  if (!filled(annotations) && !filled(labels) && !filled(spec)) return undefined;
  return {
    node,
    patch: { metadata: { annotations: filled(annotations), labels: filled(labels) }, spec: filled(spec) },
  };
}
