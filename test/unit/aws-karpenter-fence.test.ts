import { expect, test } from "vitest";
import { fence } from "../../src/guard/fence.js";
import { karpenterProvisionsFor } from "../support/owners.js";

const requiring = (term: object) => ({
  nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: [term] } },
});

test("Karpenter would launch a node for a fenced pod, and not for one that is kept off a node by name", () => {
  const { patch } = fence({ object: { metadata: { name: "api" }, spec: {} } }, true);
  const [{ path, value: affinity }] = patch;
  const byName = requiring({ matchFields: [{ key: "metadata.name", operator: "NotIn", values: ["old"] }] });
  expect(path).toBe("/spec/affinity");
  expect([affinity, byName].map((each) => karpenterProvisionsFor({ spec: { affinity: each } }))).toEqual([true, false]);
});
