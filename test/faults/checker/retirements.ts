// Promises 4 to 7: the course of a retirement.
import type { Node } from "../../../src/api/k8s.js";
import type { NodeRetirement } from "../../../src/api/types.js";
import { NODES, PODS, RETIREMENTS } from "../../../src/kube/resources.js";
import { retirementBreaches } from "../../support/invariants.js";
import { isFinished, isReleased, marksOn, type Run, titleOf, uidPrecondition, wasDisrupted } from "./run.js";

const FINALIZER = "lastcall.dev/undo";
const EXCLUDED = "node.kubernetes.io/exclude-from-external-load-balancers";

export function* noMystery(run: Run) {
  for (const { before, after } of run.changesOf(RETIREMENTS)) {
    for (const rule of retirementBreaches(after, before)) yield `${titleOf(after)} breaks the rule: ${rule}`;
  }
}

export function* rightMachineOnce(run: Run) {
  const acts = [...run.changesOf(NODES).filter(({ before, after }) => cordons(before, after)), ...run.endings];
  for (const { call, before, at } of acts) {
    if (!run.retiring(before.metadata.name, at).some((retirement) => means(retirement, before)))
      yield `${call.method} ${call.path} hit a machine that no retirement means`;
    if (call.method === "DELETE" && !uidPrecondition(call)) yield `DELETE ${call.path} has no UID precondition`;
  }
  for (const { before, at } of movesIn(run)) {
    const node = run.history.all(NODES, at).find(({ metadata }) => metadata.name === before.spec.nodeName);
    const retirements = run.retiring(before.spec.nodeName, at);
    if (node && retirements.length > 0 && !retirements.some((retirement) => means(retirement, node)))
      yield `${titleOf(before)} was moved off a machine that no retirement means`;
  }
  for (const { versions, metadata } of run.history.lives(RETIREMENTS)) {
    const targets = new Set(versions.flatMap(({ object }) => object.status?.target?.uid ?? []));
    if (targets.size > 1) yield `${metadata.name} has had ${targets.size} targets`;
  }
}

export function* undoable(run: Run) {
  for (const { last, metadata } of run.history.lives(RETIREMENTS)) {
    const { at, object: retirement, gone } = last;
    const { nodeName } = retirement.spec;
    // The soft taint can go after the object does only if the object never had a finalizer, and so never started.
    if (!gone || isFinished(retirement) || !retirement.status?.startedAt || run.retiring(nodeName, at).length > 0)
      continue;
    const life = run.history.life(NODES, retirement.status.target?.uid);
    const node = life?.at(at);
    if (!life || !node) continue;
    const own = run.changesOf(NODES).filter(({ after }) => after.metadata.uid === node.metadata.uid);
    const cordoned = own.some(({ before, after }) => cordons(before, after));
    const left = [
      ...marksOn(node),
      ...(cordoned && node.spec.unschedulable ? ["its cordon"] : []),
      ...(node.metadata.labels?.[EXCLUDED] && !life.first.object.metadata.labels?.[EXCLUDED] ? [EXCLUDED] : []),
      ...run.history
        .all(PODS, at)
        .filter((pod) => pod.spec.nodeName === nodeName && !pod.metadata.deletionTimestamp)
        .filter((pod) => isReleased(pod) && run.isWantedBack(pod, at))
        .map((pod) => `the released pod ${titleOf(pod)}`),
    ];
    if (left.length > 0) yield `${metadata.name} went, and left ${left.join(", ")}`;
    if (!cordoned && own.some(({ before, after }) => cordons(after, before))) yield `${nodeName} lost another's cordon`;
  }
  yield* bystandersLost(run);
}

/** A pod that was there before any surge, and that its ReplicaSet dropped to make room for one that was given back. */
function* bystandersLost(run: Run) {
  for (const { owner, pods } of run.workloads) {
    const uids = pods.map(({ metadata }) => metadata.uid);
    const releases = run.changesOf(PODS).filter(({ after }) => uids.includes(after.metadata.uid) && isReleased(after));
    const began = Math.min(...releases.map(({ at }) => at));
    for (const pod of pods) {
      const { leftAt = 0, first, metadata } = pod;
      if (first.at > began || leftAt < began || wasDisrupted(pod)) continue;
      const moved = [...releases.map(({ after }) => after), ...run.removalsOf(PODS).map(({ before }) => before)];
      const unchanged = owner.at(leftAt)?.metadata.generation === owner.first.object.metadata.generation;
      if (
        unchanged &&
        !owner.at(leftAt)?.metadata.deletionTimestamp &&
        !moved.some((it) => it.metadata.uid === metadata.uid)
      )
        yield `giving a pod of ${titleOf(owner)} back cost ${titleOf(pod)} its life`;
    }
  }
}

export function* crashSafe(run: Run) {
  const hasStarted = (nodeName: string | undefined, at: number) =>
    run
      .retiring(nodeName, at)
      .some(({ metadata, status }) => status?.startedAt && status.target && metadata.finalizers?.includes(FINALIZER));
  for (const { before, after, at } of run.changesOf(NODES)) {
    if (cordons(before, after) && !hasStarted(after.metadata.name, at))
      yield `${titleOf(after)} was cordoned before that intent was stored`;
  }
  for (const { before, at } of movesIn(run)) {
    if (!hasStarted(before.spec.nodeName, at)) yield `${titleOf(before)} was moved with no retirement under way`;
  }
  for (const { life, at } of run.endings) {
    if (!run.retiring(life.metadata.name, at).some(({ status }) => status?.terminationRequestedAt))
      yield `${titleOf(life)} was ended before that intent was stored`;
  }
  for (const [index, { life }] of run.removals.entries()) {
    if (run.removals.findIndex((other) => other.life === life) < index) yield `${titleOf(life)} was removed twice`;
  }
  for (const [index, { life, call }] of run.endings.entries()) {
    const first = run.endings.findIndex((other) => other.life === life && other.call.plural === call.plural);
    if (first < index) yield `${titleOf(life)} was ended twice`;
  }
}

/** What must hold once the faults have stopped and the controller has had its time: nothing was forgotten. */
export function* leftovers(run: Run) {
  const retirements = run.history.all(RETIREMENTS);
  for (const retirement of retirements) {
    const { name, finalizers, deletionTimestamp } = retirement.metadata;
    const isOver = isFinished(retirement) || deletionTimestamp;
    if (isOver && finalizers?.includes(FINALIZER)) yield `Crash-safe: ${name} keeps its finalizer`;
    if (!isOver && !retirement.status?.blockers?.length) yield `No mystery: ${name} stands still, and does not say why`;
  }
  for (const object of [...run.history.all(NODES), ...run.history.all(PODS)]) {
    const nodeName = "nodeName" in object.spec ? object.spec.nodeName : object.metadata.name;
    const marks = object.metadata.deletionTimestamp ? [] : marksOn(object);
    if (marks.length > 0 && run.retiring(nodeName, Infinity).length === 0)
      yield `Crash-safe: ${titleOf(object)} keeps ${marks.join(", ")}`;
  }
}

function movesIn(run: Run) {
  return [
    ...run.changesOf(PODS).filter(({ before, after }) => !isReleased(before) && isReleased(after)),
    // A released pod that a rollout has passed by outlives its retirement, and goes once it is not needed.
    ...run.removalsOf(PODS).filter(({ before }) => !isReleased(before)),
  ];
}

function cordons(before: Node, after: Node) {
  return !before.spec.unschedulable && after.spec.unschedulable === true;
}

function means({ spec, status }: NodeRetirement, node: Node) {
  const { uid, creationTimestamp } = node.metadata;
  return (
    (status?.target?.uid ?? uid) === uid &&
    (spec.providerID ?? node.spec.providerID) === node.spec.providerID &&
    (!spec.createdBefore || Date.parse(creationTimestamp) < Date.parse(spec.createdBefore))
  );
}
