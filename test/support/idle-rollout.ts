// An Argo Rollout as its controller leaves it once a rollout is complete. No Rollouts controller runs.
import { pathOf, REPLICA_SETS, resource } from "../../src/kube/resources.js";
import { openDefinition } from "./argocd.js";
import type { Cluster } from "./cluster.js";

const ROLLOUTS = resource("argoproj.io/v1alpha1", "Rollout", "rollouts");
const HASH = "6f7c9d8b54";

/** The CRD has the scale subresource, through which a budget counts a Rollout's pods. */
export function installRolloutDefinition({ sandbox }: Pick<Cluster, "sandbox">) {
  const definition = openDefinition(ROLLOUTS.apiVersion, ROLLOUTS.kind, "rollouts");
  const scale = {
    specReplicasPath: ".spec.replicas",
    statusReplicasPath: ".status.HPAReplicas",
    labelSelectorPath: ".status.selector",
  };
  Object.assign(definition.spec.versions[0], { subresources: { status: {}, scale } });
  return sandbox.apply(definition);
}

/** What a team keeps in git: a Rollout of one replica, its Service, and a budget that allows no eviction. */
export function rolloutManifests(name: string, podSpec: object) {
  const labels = { app: name };
  const selector = { matchLabels: labels };
  const manifest = (apiVersion: string, kind: string, spec: object) => ({ apiVersion, kind, metadata: { name }, spec });
  const template = { metadata: { labels }, spec: podSpec };
  return [
    manifest(ROLLOUTS.apiVersion, ROLLOUTS.kind, { replicas: 1, selector, template, strategy: { canary: {} } }),
    manifest("v1", "Service", { selector: labels, ports: [{ port: 80 }] }),
    manifest("policy/v1", "PodDisruptionBudget", { maxUnavailable: 0, selector }),
  ];
}

/** Writes what the Rollouts controller would: the ReplicaSet, and a healthy status. */
export async function completeRollout({ client, namespace }: Cluster, name: string) {
  const { metadata, spec } = await client.get(ROLLOUTS, { namespace, name });
  const labels = { app: name, "rollouts-pod-template-hash": HASH };
  const owner = { apiVersion: ROLLOUTS.apiVersion, kind: ROLLOUTS.kind, name, uid: metadata.uid, controller: true };
  await client.create(REPLICA_SETS, {
    metadata: { namespace, name: `${name}-${HASH}`, labels, ownerReferences: [owner] },
    spec: { replicas: 1, selector: { matchLabels: labels }, template: { ...spec.template, metadata: { labels } } },
  });
  const counts = { replicas: 1, HPAReplicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1 };
  const status = {
    phase: "Healthy",
    observedGeneration: String(metadata.generation),
    currentPodHash: HASH,
    stableRS: HASH,
    selector: `app=${name}`,
    ...counts,
  };
  await client.transport.json({
    method: "PATCH",
    path: pathOf(ROLLOUTS, metadata, "status"),
    contentType: "application/merge-patch+json",
    body: { status },
  });
}
