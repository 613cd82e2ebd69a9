// The arithmetic of a group's desired capacity. Whenever it is in doubt, it neither adds nor decrements.
import { type Group, type GroupInstance, instanceIdIn, isLive, type Member } from "../model.js";
import { LIMITS } from "../../../api/limits.js";
import { compareText } from "../../../api/objects.js";
import { timestamp } from "../../../api/time.js";
import type { MachineRecord, NodeRetirement } from "../../../api/types.js";

export type Addition = NonNullable<MachineRecord["addition"]>;

/** What the retirements of a group's other instances have done to it. */
export interface Siblings {
  /** Capacity that they have added, or are adding, and have yet to take away. */
  additions: Addition[];
  /** The instances that stand in for theirs. */
  claimed: Set<string | undefined>;
  /** Those additions that are made, and have no live machine to their name. */
  expecting: Addition[];
  /** One whose write may or may not have changed the desired capacity. Only that number can tell, so it must keep still. */
  unsettled?: string;
}

const ID_END = 8;

export function siblingsOf({ group, instance }: Member, retirements: readonly NodeRetirement[]): Siblings {
  const siblings: Siblings = { additions: [], claimed: new Set(), expecting: [] };
  // Several retirements of one node carry the same record, and count once.
  const live = new Set<string | undefined>(group.instances.filter(isLive).map(({ id }) => id));
  const uncounted = new Set(live);
  for (const { metadata, status } of retirements) {
    if (status?.machine?.group !== group.name) continue;
    const { addition, termination, replacementProviderID } = status.machine;
    const id = instanceIdIn(status.target?.providerID) ?? "";
    if (id === instance.id) continue;
    if (replacementProviderID) siblings.claimed.add(instanceIdIn(replacementProviderID));
    if (status.phase === "Terminated" || termination?.accepted || !uncounted.delete(id)) continue;
    if (addition && addition.outcome !== "Unknown") siblings.additions.push(addition);
    if (addition?.outcome === "Added" && !live.has(instanceIdIn(replacementProviderID)))
      siblings.expecting.push(addition);
    if (termination?.decrement || (addition && !addition.outcome && !addition.token)) {
      siblings.unsettled = metadata.name;
    }
  }
  return siblings;
}

export function planAddition({ group, instance }: Member, siblings: Siblings, now: number): Addition {
  const { additions, expecting } = siblings;
  const theirs = additions.reduce((sum, { units }) => sum + units, 0);
  // Someone may have taken the others' capacity away again, so their base bounds ours.
  const floor = Math.min(group.desired, Math.max(0, ...additions.map(({ base }) => base)));
  // A machine that another retirement has yet to claim stays open to this one, because that one may claim ours instead.
  const open = expecting.map((addition) => newcomerTest(addition, siblings));
  const settled = group.instances.filter(({ id }) => id === instance.id || !open.some((isOpen) => isOpen(id)));
  const known = settled.map(({ id }) => id.slice(-ID_END)).join(" ");
  return {
    requestedAt: timestamp(now),
    desired: group.desired,
    units: instance.weight,
    base: Math.max(group.desired - theirs, floor),
    known: known.slice(0, LIMITS.knownInstances),
  };
}

/** What became of a request for capacity whose answer was never seen, given what the group has launched since. */
export function settleAddition(
  addition: Addition,
  group: Group,
  siblings: Siblings,
  launched: string[],
): "Added" | "NotSent" | "Unknown" {
  if (group.desired === addition.desired + addition.units) return "Added";
  // The old number may also be someone's undoing of ours, and then an instance has come that nothing else explains.
  const ids = new Set([...group.instances.map(({ id }) => id), ...launched]);
  const explained = [...ids].filter(newcomerTest(addition, siblings)).length <= siblings.expecting.length;
  return group.desired === addition.desired && explained ? "NotSent" : "Unknown";
}

/** A machine that has come since the addition and stands in for no other, from the same zone if there is one. */
export function findReplacement(addition: Addition, member: Member, siblings: Siblings): GroupInstance | undefined {
  const isNewcomer = newcomerTest(addition, siblings);
  const elsewhere = ({ zone }: GroupInstance): number => Number(zone !== member.instance.zone);
  return member.group.instances
    .filter((instance) => isLive(instance) && isNewcomer(instance.id))
    .sort((a, b) => elsewhere(a) - elsewhere(b) || compareText(a.id, b.id))[0];
}

function newcomerTest({ known }: Addition, { claimed }: Siblings): (id: string) => boolean {
  const ends = new Set(known.split(" "));
  return (id) => !ends.has(id.slice(-ID_END)) && !claimed.has(id);
}

export function canShrink({ group, instance }: Member): boolean {
  return group.desired - instance.weight >= group.min;
}

/** Whether the capacity that was added for this instance is certainly ours, and still there to take away. */
export function owesDecrement(addition: Addition | undefined, member: Member): boolean {
  if (addition?.outcome !== "Added") return false;
  return canShrink(member) && member.group.desired - member.instance.weight >= addition.base;
}
