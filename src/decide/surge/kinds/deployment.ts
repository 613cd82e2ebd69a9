import { isZero, wantsPods, type WorkloadKind } from "./kind.js";

export const deploymentKind: WorkloadKind = {
  resource: { apiVersion: "apps/v1", kind: "Deployment", plural: "deployments" },
  adoptsPods: true,

  forbidsSurge({ spec: { strategy } }) {
    if (strategy?.type === "Recreate") return "its Deployment uses the Recreate strategy";
    return isZero(strategy?.rollingUpdate?.maxSurge) ? "its Deployment sets maxSurge: 0" : undefined;
  },

  isRollingOut({ deployment, replicaSets }) {
    if (replicaSets.filter(wantsPods).length > 1) return true;
    // A paused Deployment with a changed template has no updated pod, yet nothing moves.
    return !deployment?.spec.paused && (deployment?.status?.updatedReplicas ?? 0) < (deployment?.status?.replicas ?? 0);
  },
};
