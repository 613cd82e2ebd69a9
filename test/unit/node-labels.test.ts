import { expect, test } from "vitest";
import { HOUR, MINUTE } from "../../src/api/time.js";
import { describeLoss, labelRepair, missingLabels } from "../../src/decide/policy/node-labels.js";
import { ago, metadata, node, policy } from "./fleet-objects.js";

const CAPACITY = "karpenter.sh/capacity-type";
const claim = (labels: Record<string, string>) => ({ metadata: { ...metadata("claim"), labels } });
const wrote = (manager: string, age: number, labels = true) => ({
  manager,
  time: ago(age),
  fieldsV1: labels ? { "f:metadata": { "f:labels": {} } } : undefined,
});

test("ensure adds absent keys, and never changes a value, even an empty one", () => {
  const keeps = policy({ nodeLabels: { ensure: { role: "", team: "pay", tier: "1", constructor: "x" } } });
  const repair = labelRepair(node("a", { labels: { team: "web", tier: "" } }), [keeps], undefined);
  expect(repair?.add).toEqual({ role: "", constructor: "x" });
});

test("only required keys are copied from the NodeClaim, and its value wins over ensure", () => {
  const keeps = policy({ nodeLabels: { require: [CAPACITY, "team"], ensure: { [CAPACITY]: "on-demand" } } });
  const repair = labelRepair(node("a"), [keeps], claim({ [CAPACITY]: "spot", other: "x" }));
  expect([repair?.add, repair?.restored]).toEqual([{ [CAPACITY]: "spot" }, [CAPACITY]]);
  expect(missingLabels(node("a", { labels: { [CAPACITY]: "spot" } }), keeps)).toEqual(["team"]);
});

test("a required label that the policy selects on is restored, though its loss hid the node from the policy", () => {
  const nodeSelector = { matchLabels: { [CAPACITY]: "spot" } };
  const policies = [policy(), policy({ priority: 1, nodeSelector, nodeLabels: { require: [CAPACITY] } }, "spot")];
  expect(labelRepair(node("a"), policies, claim({ [CAPACITY]: "spot" }))?.add).toEqual({ [CAPACITY]: "spot" });
  expect(labelRepair(node("a"), policies, claim({ [CAPACITY]: "on-demand" }))).toBeUndefined();
});

test("nothing is added by a policy that is outranked or has a bad field, or to a node that is being deleted", () => {
  const nodeLabels = { ensure: { role: "worker" }, require: [CAPACITY] };
  const spot = claim({ [CAPACITY]: "spot" });
  expect(labelRepair(node("a"), [policy({ nodeLabels }), policy({ priority: 1 }, "top")], spot)).toBeUndefined();
  expect(labelRepair(node("a"), [policy({ nodeLabels, retire: { maxAge: "0" } })], spot)).toBeUndefined();
  expect(labelRepair(node("a", { deletionTimestamp: ago(0) }), [policy({ nodeLabels })], spot)).toBeUndefined();
});

test.for([
  ["the latest writer of labels", [wrote("karpenter", HOUR), wrote("labeler", MINUTE)], "labeler"],
  [
    "no writer of other fields, nor one that only puts its own back",
    [wrote("labeler", MINUTE), wrote("cni", 0, false), wrote("lastcall", 0), wrote("kube-controller-manager", 0)],
    "labeler",
  ],
  ["both writers of one second", [wrote("labeler", MINUTE), wrote("karpenter", MINUTE)], "karpenter or labeler"],
] as const)("a loss names %s", ([, managedFields, writer]) => {
  expect(describeLoss(node("a", { managedFields: [...managedFields] }), ["team"])).toBe(
    `a lacks team (its labels were last written by ${writer} at 2027-03-10T11:59:00Z)`,
  );
});

test("a loss blames nobody when no writer is recorded", () => {
  expect(describeLoss(node("a"), ["team", "tier"])).toBe("a lacks team, tier");
});
