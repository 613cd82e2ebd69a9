// The finalizer that keeps a deleted retirement in place until its cordon and marks are undone.
import { UNDO_FINALIZER } from "../../api/marks.js";
import type { NodeRetirement } from "../../api/types.js";
import { undoReport } from "../../decide/ending/undo.js";
import { hasCode } from "../../kube/errors.js";
import { RETIREMENTS } from "../../kube/resources.js";
import type { ControllerContext } from "../runtime/context.js";

export function protect(context: ControllerContext, retirement: NodeRetirement): Promise<void> {
  return setFinalizer(context, retirement, true);
}

/** An undone retirement is gone once this returns, so an Event says what the undo could not take back. */
export function letGo(context: ControllerContext, retirement: NodeRetirement): Promise<void> {
  const undo = undoReport(retirement);
  if (undo) {
    const id = `undone-${retirement.metadata.uid.slice(0, 8)}`;
    const type = undo.complete ? "Normal" : "Warning";
    context.events.record(RETIREMENTS, retirement, { id, type, reason: "Undone", message: undo.message });
  }
  return setFinalizer(context, retirement, false);
}

async function setFinalizer(
  { client, fleet }: ControllerContext,
  { metadata }: NodeRetirement,
  present: boolean,
): Promise<void> {
  const retirement = fleet.retirements.get(metadata.name);
  if (retirement?.metadata.uid !== metadata.uid) return;
  const others = (retirement.metadata.finalizers ?? []).filter((finalizer) => finalizer !== UNDO_FINALIZER);
  const finalizers = present ? [...others, UNDO_FINALIZER] : others;
  try {
    const patched = await client.patchUnchanged(RETIREMENTS, retirement, { metadata: { finalizers } });
    if (!patched.metadata.deletionTimestamp) return void fleet.retirements.offer(patched);
  } catch (error) {
    const fresh = hasCode(error, 404, 409) ? await fleet.retirements.refresh(metadata) : retirement;
    if (fresh?.metadata.resourceVersion === retirement.metadata.resourceVersion) throw error;
    return;
  }
  await fleet.retirements.refresh(metadata);
}
