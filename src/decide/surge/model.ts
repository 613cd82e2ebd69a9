// A workload, and the acts on its pods.
import type * as k8s from "../../api/k8s.js";
import type { ReleaseMark, SurgeRetry } from "./release-marks.js";

/** Pods that stand in for one another: those of one Deployment or other controller, or a lone pod. */
export interface Workload {
  /** The Deployment, else the pod's controller, else the pod. */
  owner: { kind: string; namespace: string; name: string; uid: string };
  deployment?: k8s.Deployment;
  /** How many pods the owner wants, where its kind is known. */
  replicas?: number;
  replicaSets: k8s.ReplicaSet[];
  /** On every node, released ones included. */
  pods: k8s.Pod[];
}

export interface GiveBack {
  /** The owner to restore. Undefined: only our marks come off. */
  replicaSet?: k8s.OwnerReference;
  hash?: string;
  /** The ReplicaSet will have too many pods. These are the ones that it should drop. */
  surplus: k8s.Pod[];
  retry?: SurgeRetry;
}

export type PodAction =
  | { kind: "release"; deployment: k8s.Deployment; keepHash: boolean; mark: ReleaseMark }
  | { kind: "evict"; budgetVersion?: string; probe?: boolean }
  | { kind: "delete"; giveBack?: GiveBack }
  | ({ kind: "giveBack" } & GiveBack)
  | { kind: "nudge"; replicaSet: k8s.ReplicaSet; token: string };

/** An act is right only while these objects are as they were read. They are read afresh just before it. */
export interface Evidence {
  pods?: k8s.Pod[];
  deployments?: k8s.Deployment[];
  replicaSets?: k8s.ReplicaSet[];
  budgets?: k8s.PodDisruptionBudget[];
  /** The ReplicaSet controls these pods, and no others. */
  members?: { replicaSet: k8s.ReplicaSet; pods: k8s.Pod[] };
}
