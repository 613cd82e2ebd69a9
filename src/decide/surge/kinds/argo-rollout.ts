import type { Replicated } from "../../../api/k8s.js";
import { isZero, wantsPods, type WorkloadKind } from "./kind.js";

type Rollout = Replicated & {
  spec: { strategy?: { canary?: { maxSurge?: number | string } } };
  status?: { stableRS?: string; currentPodHash?: string };
};

export const argoRolloutKind: WorkloadKind = {
  resource: { apiVersion: "argoproj.io/v1alpha1", kind: "Rollout", plural: "rollouts" },
  adoptsPods: false,

  forbidsSurge({ spec }: Rollout) {
    return isZero(spec.strategy?.canary?.maxSurge) ? "its Rollout sets maxSurge: 0" : undefined;
  },

  isRollingOut({ topObject, otherReplicaSets = [] }) {
    const status = (topObject as Rollout | undefined)?.status;
    return status?.stableRS !== status?.currentPodHash || otherReplicaSets.some(wantsPods);
  },
};
