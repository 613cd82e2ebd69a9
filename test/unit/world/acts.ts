// What each act on a pod does to a World.
import { isUp, reference, type World } from "./world.js";

export function act(world: World, step, observer) {
  const { pod, action } = step;
  const app = world.appOf(pod);
  const giveBack = action.kind === "giveBack" ? action : action.giveBack;
  if (giveBack) {
    for (const { metadata } of giveBack.surplus)
      metadata.annotations["controller.kubernetes.io/pod-deletion-cost"] = "-1";
    merge(pod.metadata, {
      labels: { "lastcall.dev/released": null, "pod-template-hash": giveBack.hash },
      annotations: {
        "lastcall.dev/release": null,
        "lastcall.dev/surge-retry": giveBack.retry ? JSON.stringify(giveBack.retry) : null,
      },
      ownerReferences: giveBack.replicaSet && [{ ...giveBack.replicaSet, controller: true }],
    });
  }
  if (action.kind === "release") {
    merge(pod.metadata, {
      labels: { "lastcall.dev/released": "true", "pod-template-hash": null },
      annotations: { "lastcall.dev/release": JSON.stringify(action.mark), "lastcall.dev/surge-retry": null },
      ownerReferences: [
        { ...reference("ReplicaSet", app.replicaSet), controller: false },
        reference("Deployment", app.owner),
      ],
    });
  }
  if (action.kind === "delete" || (action.kind === "evict" && mayEvict(world, pod))) {
    observer.leaving?.(step);
    world.terminate(pod);
  }
}

function mayEvict(world: World, pod) {
  const [budget, second] = world.budgetsOf(pod);
  if (!budget || pod.status.phase === "Pending") return true;
  const { disruptionsAllowed, currentHealthy, desiredHealthy } = budget.status;
  return !second && (disruptionsAllowed > 0 || (!isUp(pod) && desiredHealthy > 0 && currentHealthy >= desiredHealthy));
}

export function merge(target, patch) {
  for (const [key, value] of Object.entries(patch)) {
    if (value === null) delete target[key];
    else if (typeof value === "object" && !Array.isArray(value)) merge((target[key] ??= {}), value);
    else if (value !== undefined) target[key] = value;
  }
}
