import { expect, test } from "vitest";
import { fence } from "../../src/guard/fence.js";

const REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution";
const TERMS = `/spec/affinity/nodeAffinity/${REQUIRED}/nodeSelectorTerms`;
const NOT_DRAINING = { key: "lastcall.dev/draining", operator: "DoesNotExist" };

const withTerms = (...nodeSelectorTerms: object[]) => ({ nodeAffinity: { [REQUIRED]: { nodeSelectorTerms } } });
const fenced = (affinity: object | undefined, draining = true) =>
  fence({ uid: "1", object: { spec: { affinity } } }, draining);

const whole = withTerms({ matchExpressions: [NOT_DRAINING] });

test.for([
  ["no affinity", undefined, "/spec/affinity", whole],
  ["only pod affinity", { podAntiAffinity: {} }, "/spec/affinity/nodeAffinity", whole.nodeAffinity],
  ["only preferences", { nodeAffinity: {} }, `/spec/affinity/nodeAffinity/${REQUIRED}`, whole.nodeAffinity[REQUIRED]],
] as const)("a pod with %s gains one term, and loses nothing", ([, affinity, path, value]) => {
  expect(fenced(affinity)).toEqual({ allowed: true, patch: [{ op: "add", path, value }] });
});

test("each alternative gains the label, and an empty one goes on matching nothing", () => {
  const zone = { key: "zone", operator: "In", values: ["east"] };
  const named = { matchFields: [{ key: "metadata.name", operator: "In", values: ["a"] }] };
  expect(fenced(withTerms({ matchExpressions: [zone] }, {}, named))).toEqual({
    allowed: true,
    patch: [
      { op: "add", path: `${TERMS}/0/matchExpressions`, value: [zone, NOT_DRAINING] },
      { op: "add", path: `${TERMS}/2/matchExpressions`, value: [NOT_DRAINING] },
    ],
  });
});

test("a pod is left as it is when no node is being drained, when it is fenced already, or asks for such a node", () => {
  expect(fenced(undefined, false)).toEqual({ allowed: true });
  expect(fenced(whole)).toEqual({ allowed: true });
  expect(fenced(withTerms({ matchExpressions: [{ ...NOT_DRAINING, operator: "Exists" }] }))).toEqual({ allowed: true });
});
