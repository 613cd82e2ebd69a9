import { describe, expect, test } from "vitest";
import type { Node } from "../../src/api/k8s.js";
import { WITHDRAWN } from "../../src/api/marks.js";
import { DAY, HOUR } from "../../src/api/time.js";
import type { NodeRetirement, RetirementStatus, TriggerType } from "../../src/api/types.js";
import type { Policy } from "../../src/decide/policy/policy.js";
import { planUpkeep } from "../../src/decide/triggers/trigger-upkeep.js";
import { evaluateTriggers, nodesByPolicy } from "../../src/decide/triggers/triggers.js";
import { ago, made, node, NOW, policy } from "./fleet-objects.js";

const old = node("old");
const roll = policy({ retire: { createdBefore: ago(DAY) } });
const started = { phase: "Draining", startedAt: ago(HOUR) };

function retirement(status?: RetirementStatus, type: TriggerType = "CreatedBefore", id = ago(DAY)) {
  return made({ node: old, policyName: "workers", trigger: { type, id }, reason: "" }, status);
}

function withMetadata(object: NodeRetirement, extra: object): NodeRetirement {
  return { ...object, metadata: { ...object.metadata, ...extra } };
}

function plan(policies: Policy[], retirements: NodeRetirement[], nodes: Node[] = [old]) {
  const governed = nodesByPolicy(nodes, policies);
  const occurrences = policies.flatMap(
    (each) => evaluateTriggers({ policy: each, nodes: governed.get(each.name ?? "") ?? [], now: NOW }).occurrences,
  );
  const nodeNamed = (name: string) => nodes.find(({ metadata }) => metadata.name === name);
  const { create, withdraw, expired, wakeAt } = planUpkeep({ policies, occurrences, retirements, nodeNamed, now: NOW });
  return { created: create.length, withdrawn: withdraw.map(({ why }) => why), expired: expired.length, wakeAt };
}

describe("making retirements", () => {
  test("each occurrence gets one", () => {
    expect(plan([roll], []).created).toBe(1);
    expect(plan([policy({ retire: { createdBefore: ago(DAY), maxAge: "1d" } })], []).created).toBe(2);
    expect(plan([roll], [retirement()])).toMatchObject({ created: 0, withdrawn: [] });
  });

  test("a node that is already being deleted gets none", () => {
    expect(plan([roll], [], [node("old", { deletionTimestamp: ago(0) })]).created).toBe(0);
  });

  test("a node that is being drained gets no second one from the same trigger", () => {
    expect(plan([roll], [retirement(started, "CreatedBefore", ago(2 * DAY))]).created).toBe(0);
  });

  test("an earlier node of the same name does not stand in for this one", () => {
    const finished = retirement({ phase: "Terminated", finishedAt: ago(HOUR), target: { uid: old.metadata.uid } });
    expect(plan([roll], [finished], [node("old", { age: 2 * DAY })]).created).toBe(1);
  });

  test("an edited instant replaces the queue in one pass", () => {
    const { created, withdrawn } = plan([policy({ retire: { createdBefore: ago(HOUR) } })], [retirement()]);
    expect([created, withdrawn.length]).toEqual([1, 1]);
  });
});

describe("withdrawal", () => {
  const causes = [
    ["its policy is deleted", [], "DrainPolicy workers is gone"],
    ["its trigger is removed", [policy()], "no longer has retire.createdBefore"],
    ["the instant moves before the node", [policy({ retire: { createdBefore: ago(20 * DAY) } })], "no longer asks"],
    ["another policy takes the node", [roll, policy({ priority: 1 }, "hold")], "no longer asks"],
  ] as const;

  test.for(causes)("takes a queued retirement when %s", ([, policies, why]) => {
    expect(plan([...policies], [retirement()]).withdrawn).toEqual([expect.stringContaining(why)]);
  });

  test.for(causes)("leaves a started retirement, and one that a person wrote, when %s", ([, policies]) => {
    const written = withMetadata(retirement(), { labels: {} });
    expect(plan([...policies], [retirement(started), written]).withdrawn).toEqual([]);
  });

  test.for([
    ["AWSScheduledEvent", "awsScheduledEvents"],
    ["AWSSpotInterruption", "awsSpotInterruption"],
    ["AWSRebalanceRecommendation", "awsRebalanceRecommendation"],
    ["AWSLifecycleHook", "awsLifecycleHook"],
  ] as const)("takes a queued %s only when retire.%s or the policy goes", ([type, field]) => {
    const queued = retirement(undefined, type, "event-1");
    expect(plan([policy({ retire: { [field]: {} } })], [queued]).withdrawn).toEqual([]);
    expect(plan([policy({ retire: {} })], [queued]).withdrawn).toHaveLength(1);
    expect(plan([], [queued]).withdrawn).toHaveLength(1);
    expect(plan([], [retirement(started, type, "event-1")]).withdrawn).toEqual([]);
  });

  test("leaves the queue of a policy with a bad field waiting", () => {
    const faulty = policy({ ...roll.spec, windows: [{ schedule: "nightly", duration: "1h" }] });
    expect(plan([faulty], [retirement()]).withdrawn).toEqual([]);
  });

  test("leaves the retirement of a vanished node to finish, and a trigger from a later version alone", () => {
    expect(plan([roll], [retirement()], []).withdrawn).toEqual([]);
    expect(plan([roll], [retirement(undefined, "constructor" as TriggerType)]).withdrawn).toEqual([]);
  });

  test("that a crash cut short is finished, and the occurrence waits for that", () => {
    const half = withMetadata(retirement(), { annotations: { [WITHDRAWN]: "true" } });
    expect(plan([roll], [half])).toMatchObject({ created: 0, withdrawn: ["an earlier withdrawal was cut short"] });
  });
});

describe("clean-up", () => {
  const finished = (age: number) => retirement({ ...started, phase: "Terminated", finishedAt: ago(age) });

  test("removes a finished retirement after a week, with or without its policy", () => {
    expect(plan([roll], [finished(6 * DAY)], [])).toMatchObject({ expired: 0, wakeAt: NOW + DAY });
    expect(plan([roll], [finished(7 * DAY)], []).expired).toBe(1);
    expect(plan([], [finished(7 * DAY)], []).expired).toBe(1);
  });

  test("never removes one that a person wrote", () => {
    expect(plan([roll], [withMetadata(finished(30 * DAY), { labels: {} })], []).expired).toBe(0);
  });

  test("keeps one whose Node lingers, so that the occurrence does not fire again", () => {
    expect(plan([roll], [finished(8 * DAY)])).toMatchObject({ expired: 0, created: 0 });
  });
});
