// Whose turn it is. One pass over the whole fleet, so that limits hold over all retirements at once.
import type { Node } from "../../api/k8s.js";
import type { Machine } from "../../api/machine.js";
import { byName, createdAt, groupBy, zoneOf } from "../../api/objects.js";
import { count } from "../../api/text.js";
import { nextInstant, parseTime, timestamp } from "../../api/time.js";
import type { NodeRetirement } from "../../api/types.js";
import type { Wait } from "../../api/waits.js";
import { type RetiringNode, retiringNodeOf, isActive, isFinal } from "./retiring-node.js";
import { expiredDeadline, closedGates, policyRef } from "./gates.js";
import { isWithdrawn } from "../triggers/occurrence.js";
import { refTo } from "../drain/pods.js";
import { governingPolicy, type Policy, scaled } from "../policy/policy.js";
import { type WindowState, windowState } from "../policy/windows.js";

export interface FleetView {
  now: number;
  nodes: readonly Node[];
  retirements: readonly NodeRetirement[];
  policies: readonly Policy[];
  machineOf(node: Node): Machine | undefined;
}

export interface Admission {
  /** By node name, for each node whose retirement has not started. No waits: it starts now. */
  turns: Map<string, Wait[]>;
  wakeAt: number | undefined;
}

export function admit(fleet: FleetView): Admission {
  const { now } = fleet;
  const unfinished = groupBy(
    fleet.retirements.filter((retirement) => !isFinal(retirement)),
    ({ spec }) => spec.nodeName,
  );
  const nodes = fleet.nodes.filter(({ metadata }) => unfinished.has(metadata.name));
  const candidates = nodes
    .flatMap((node) => retiringNodeOf(node, unfinished.get(node.metadata.name) ?? [], fleet.policies) ?? [])
    .filter(({ primary }) => !isActive(primary) && !isWithdrawn(primary))
    .sort(
      (a, b) =>
        (a.deadline ?? Number.MAX_VALUE) - (b.deadline ?? Number.MAX_VALUE) ||
        createdAt(a.primary) - createdAt(b.primary) ||
        byName(a.primary, b.primary),
    );
  const turns = new Map<string, Wait[]>();
  if (candidates.length === 0) return { turns, wakeAt: undefined };

  const slots = new Slots(fleet, nodes, [...unfinished.values()].flat().filter(isActive));
  const windows = new Map<Policy, WindowState>();
  const instants: (number | undefined)[] = [];
  for (const retiring of candidates) {
    const { policy, primary, node } = retiring;
    const urgentAt = retiring.deadline === undefined ? undefined : parseTime(primary.status?.urgentAt);
    const urgent = now >= (urgentAt ?? Infinity);
    if (policy.spec.windows?.length && policy.problems.length === 0 && !windows.has(policy)) {
      windows.set(policy, windowState(policy.spec.windows, now));
    }
    const window = windows.get(policy);
    instants.push(urgentAt, parseTime(primary.spec.notBefore), parseTime(primary.spec.createdBefore));
    instants.push(window?.open ? window.closesAt : window?.opensAt);

    const yielding = [
      notBefore(retiring, now),
      outsideWindow(retiring, window),
      machineTrouble(retiring, fleet.machineOf(node)),
    ];
    const firm = [...closedGates(retiring, urgent, now), expiredDeadline(retiring), identityNotSettled(retiring, now)];
    const waits = retiring.involuntary
      ? []
      : [...firm, ...(urgent ? [] : yielding)].filter((wait) => wait !== undefined);
    const limit = waits.length === 0 && !urgent && !retiring.involuntary ? slots.refusal(retiring) : undefined;
    if (limit) waits.push(limit);
    if (waits.length === 0) slots.take(retiring);
    turns.set(node.metadata.name, waits);
  }
  return { turns, wakeAt: nextInstant(now, instants) };
}

/** The node waits for a slot and for nothing else, so it gets the soft taint. */
export function isQueued(turn: readonly Wait[]): boolean {
  return turn.length > 0 && turn.every(({ reason }) => reason === "ConcurrencyLimit");
}

export function addsNodeFirst({ policy, involuntary }: RetiringNode, machine: Machine | undefined): boolean {
  return (
    machine?.replaceable === true && policy.termination === "Auto" && policy.replacement === "Before" && !involuntary
  );
}

class Slots {
  /** By node name: several retirements of one node share a slot. */
  private readonly taken = new Map<
    string,
    { policyName: string | undefined; zone: string | undefined; nodeGone?: boolean; growsPool?: string }
  >();
  private governed?: Map<string, Node[]>;

  constructor(
    private readonly fleet: FleetView,
    nodes: Node[],
    holders: NodeRetirement[],
  ) {
    for (const { spec, status } of holders) {
      const node = nodes.find(({ metadata }) => metadata.name === spec.nodeName);
      const growsPool = node && !status?.machine ? fleet.machineOf(node)?.headroom?.pool : undefined;
      this.taken.set(spec.nodeName, {
        policyName: status?.policyName,
        zone: node && zoneOf(node),
        nodeGone: !node,
        growsPool,
      });
    }
  }

  take(retiring: RetiringNode): void {
    const { node, policyName } = retiring;
    this.taken.set(node.metadata.name, { policyName, zone: zoneOf(node), growsPool: this.headroomFor(retiring)?.pool });
  }

  refusal(retiring: RetiringNode): Wait | undefined {
    const { node, policy, policyName } = retiring;
    if (this.taken.has(node.metadata.name)) return undefined;
    this.governed ??= groupBy(this.fleet.nodes, (each) => governingPolicy(each, this.fleet.policies)?.name ?? "");
    const governed = this.governed.get(policyName ?? "") ?? [];
    const peers = [...this.taken.values()].filter((slot) => slot.policyName === policyName);

    // A retirement can name a policy that governs no node; a percentage of none must still let one through.
    const limit = scaled(policy.maxConcurrent, Math.max(1, governed.length));
    if (peers.length >= limit) return limitWait(retiring, `${count(limit, "node")} at a time`, "maxConcurrent");
    const zone = zoneOf(node);
    const perZone = policy.spec.maxConcurrentPerZone;
    if (perZone !== undefined) {
      const zoneLimit = scaled(perZone, Math.max(1, governed.filter((each) => zoneOf(each) === zone).length));
      const allowed = `${count(zoneLimit, "node")} at a time in ${zone ? `the zone ${zone}` : "no zone"}`;
      // In the moment between a node going and its retirement ending, its zone is unknown and could be any.
      if (peers.filter((slot) => slot.nodeGone === true || slot.zone === zone).length >= zoneLimit)
        return limitWait(retiring, allowed, "maxConcurrentPerZone");
    }
    const headroom = this.headroomFor(retiring);
    const growing = [...this.taken.values()].filter(({ growsPool }) => growsPool === headroom?.pool).length;
    return headroom && growing >= headroom.machines ? headroom.wait : undefined;
  }

  private headroomFor(retiring: RetiringNode): Machine["headroom"] {
    const machine = this.fleet.machineOf(retiring.node);
    return addsNodeFirst(retiring, machine) ? machine?.headroom : undefined;
  }
}

/** It names no other retirement: every queued status would then be rewritten whenever a slot changed hands. */
function limitWait(retiring: RetiringNode, allowed: string, field: string): Wait {
  return {
    reason: "ConcurrencyLimit",
    object: policyRef(retiring),
    message: `allows ${allowed}, and no slot is free`,
    remedy: `wait for the retirements under way (kubectl get noderetirements), or raise ${field}`,
  };
}

function notBefore({ primary }: RetiringNode, now: number): Wait | undefined {
  if (now >= (parseTime(primary.spec.notBefore) ?? 0)) return undefined;
  const object = refTo("NodeRetirement", primary.metadata);
  return {
    reason: "NotBefore",
    object,
    message: `may not start before ${primary.spec.notBefore}`,
    remedy: "wait, or remove spec.notBefore",
  };
}

/** Until createdBefore has passed, a successor of the same name would match it too. */
function identityNotSettled({ primary }: RetiringNode, now: number): Wait | undefined {
  const { providerID, createdBefore } = primary.spec;
  if (providerID || now >= (parseTime(createdBefore) ?? 0)) return undefined;
  return {
    reason: "NotBefore",
    object: refTo("NodeRetirement", primary.metadata),
    message: `starts at ${createdBefore}, its createdBefore: until then it would also match a new node of the same name`,
    remedy: "wait, or make a retirement with the node's providerID or an earlier createdBefore",
  };
}

function outsideWindow(retiring: RetiringNode, window: WindowState | undefined): Wait | undefined {
  if (!window || window.open) return undefined;
  const next = window.opensAt === undefined ? "none opens again" : `the next opens at ${timestamp(window.opensAt)}`;
  return {
    reason: "OutsideWindow",
    object: policyRef(retiring),
    message: `has no window open; ${next}`,
    remedy: "wait, or add a window",
  };
}

function machineTrouble(retiring: RetiringNode, machine: Machine | undefined): Wait | undefined {
  const { policy, primary } = retiring;
  if (!machine || policy.termination !== "Auto") return undefined;
  if (machine.obstacle) return machine.obstacle;
  if (policy.replacement === "None") return machine.cannotShrink;
  // A retirement that takes over from a deleted one inherits the node that was added for it.
  return addsNodeFirst(retiring, machine) && !primary.status?.machine ? machine.cannotGrow : undefined;
}
