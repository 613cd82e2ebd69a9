// SurgeHolder: the temporary controller of a released pod whose own owner cannot take that part.
import { API_VERSION, GROUP, VERSION } from "../marks.js";

export const SURGE_HOLDER = { apiVersion: API_VERSION, kind: "SurgeHolder", plural: "surgeholders" } as const;

const noReplicas = {
  type: "object",
  default: {},
  properties: { replicas: { type: "integer", description: "Always zero.", minimum: 0, maximum: 0, default: 0 } },
};

/**
 * A budget adds up the scale of the controllers of its pods, and fails if one has no scale. A holder's scale is zero,
 * so the budget counts the released pod as healthy and expects no more pods than before.
 */
export const surgeHolderDefinition = {
  apiVersion: "apiextensions.k8s.io/v1",
  kind: "CustomResourceDefinition",
  metadata: { name: `${SURGE_HOLDER.plural}.${GROUP}` },
  spec: {
    group: GROUP,
    scope: "Namespaced",
    names: {
      kind: SURGE_HOLDER.kind,
      listKind: `${SURGE_HOLDER.kind}List`,
      plural: SURGE_HOLDER.plural,
      singular: SURGE_HOLDER.kind.toLowerCase(),
    },
    versions: [
      {
        name: VERSION,
        served: true,
        storage: true,
        subresources: { scale: { specReplicasPath: ".spec.replicas", statusReplicasPath: ".status.replicas" } },
        schema: {
          openAPIV3Schema: {
            type: "object",
            description:
              "Controls the pod of the same name while its replacement starts. lastcall makes and deletes it.",
            properties: {
              apiVersion: { type: "string" },
              kind: { type: "string" },
              metadata: { type: "object" },
              spec: noReplicas,
              status: noReplicas,
            },
          },
        },
      },
    ],
  },
};
