import { describe, expect, test } from "vitest";
import { DAY, HOUR, MINUTE } from "../../src/api/time.js";
import { copyAfter, MARKS_REVISION, parseCopy, repairFrom } from "../../src/decide/retirement/kept-marks.js";
import { planUpkeep } from "../../src/decide/triggers/trigger-upkeep.js";
import { evaluateTriggers } from "../../src/decide/triggers/triggers.js";
import { ago, made, node, NOW, policy } from "./fleet-objects.js";

function machine(name: string, { info = {}, taints = [], ...options } = {}) {
  const base = node(name, options);
  const nodeInfo = {
    bootID: "boot-1",
    kubeletVersion: "v1.33.5-eks-1",
    kernelVersion: "6.8.0-51",
    osImage: "Ubuntu 24.04.1 LTS",
    ...info,
  };
  return { ...base, spec: { ...base.spec, taints }, status: { ...base.status, nodeInfo } };
}

function survey(retire, nodes, retirements = []) {
  const workers = policy({ retire });
  const triggered = evaluateTriggers({ policy: workers, nodes, retirements, now: NOW });
  const nodeNamed = (name) => nodes.find(({ metadata }) => metadata.name === name);
  const upkeep = planUpkeep({ ...triggered, policies: [workers], retirements, nodeNamed, now: NOW });
  return { ...triggered, ...upkeep, creates: upkeep.create.map(({ node: { metadata } }) => metadata.name) };
}

/** The retirement that this trigger made for the node, finished so long ago. */
function finished(retire, target, age = 5 * HOUR, { returned = false } = {}) {
  const [occurrence] = survey(retire, [target]).occurrences;
  const status = {
    phase: "Terminated",
    startedAt: ago(age + MINUTE),
    finishedAt: ago(age),
    target: { uid: target.metadata.uid },
  };
  return made(occurrence, { ...status, policyName: "workers", ...(returned && { ending: { returnedAt: ago(age) } }) });
}

describe("nodeMatches", () => {
  const subject = machine("a", {
    labels: { repair: "yes" },
    taints: [{ key: "doom", value: "soon", effect: "NoSchedule" }],
  });

  test.for([
    [{ label: { key: "repair" } }, true],
    [{ label: { key: "repair", value: "no" } }, false],
    [{ label: { key: "constructor" } }, false],
    [{ taint: { key: "doom", value: "soon", effect: "NoSchedule" } }, true],
    [{ taint: { key: "doom", effect: "NoExecute" } }, false],
    [{ kubeletVersionNot: "v1.34" }, true],
    [{ kubeletVersionNot: "1.33" }, false],
    [{ kubeletVersionNot: "v1.3" }, true],
    [{ kubeletVersionNot: "v1.33.5-eks-1" }, false],
    [{ kernelVersionNot: "6.8.0-5" }, true],
    [{ osImageNot: "Ubuntu 24.04" }, false],
    [{ label: { key: "repair" }, kubeletVersionNot: "v1.33" }, false],
  ])("%j: %s", ([match, fires]) => {
    expect(survey({ nodeMatches: [match] }, [subject]).creates).toEqual(fires ? ["a"] : []);
  });

  test("leaves alone a young node, and one that reports no version", () => {
    const nodes = [machine("young", { age: MINUTE }), machine("mute", { info: { kubeletVersion: "" } })];
    expect(survey({ nodeMatches: [{ kubeletVersionNot: "v1.34" }] }, nodes).creates).toEqual([]);
  });

  test("with a key that no node can have makes its policy invalid", () => {
    expect(policy({ retire: { nodeMatches: [{ label: { key: "a b" } }] } }).problems).toMatchObject([
      { field: "spec.retire.nodeMatches[0].label.key" },
    ]);
  });

  describe("with a deadline from a label", () => {
    const retire = { nodeMatches: [{ label: { key: "at" }, deadlineFromLabel: "at" }] };
    const due = (at) =>
      machine("a", { age: at > NOW ? MINUTE : DAY, labels: { at: typeof at === "number" ? String(at / 1000) : at } });

    test.for([
      [NOW + DAY, NOW + DAY],
      [NOW - DAY, undefined],
      ["soon", undefined],
    ])("reads %s as %s", ([value, deadline]) => {
      expect(survey(retire, [due(value)]).create).toMatchObject([{ deadline }]);
    });

    test("follows a new time, also on a node that is being drained", () => {
      const [occurrence] = survey(retire, [due(NOW + DAY)]).occurrences;
      const moved = [due(NOW + HOUR)];
      expect(survey(retire, moved, [made(occurrence)])).toMatchObject({
        withdraw: [{}],
        create: [{ deadline: NOW + HOUR }],
      });
      const started = made(occurrence, { phase: "Draining", startedAt: ago(0) });
      expect(survey(retire, moved, [started])).toMatchObject({ withdraw: [], create: [{ deadline: NOW + HOUR }] });
    });
  });
});

describe("the guard against rolling for ever", () => {
  const wanted = { nodeMatches: [{ kubeletVersionNot: "v1.34" }] };
  const [first, second] = [machine("first"), machine("second")];
  const upgraded = (name, age) => machine(name, { age, info: { kubeletVersion: "v1.34.0" } });

  test("lets a roll go on whose replacements are as wanted", () => {
    expect(survey(wanted, [second, upgraded("new", 4 * HOUR)], [finished(wanted, first)]).creates).toEqual(["second"]);
  });

  test("stops one whose replacement matches too, and remembers that past the week for which records are kept", () => {
    const nodes = [second, machine("new", { age: 8 * DAY })];
    const result = survey(wanted, nodes, [finished(wanted, first, 9 * DAY)]);
    expect(result).toMatchObject({
      creates: [],
      expired: [],
      endlessRoll: expect.stringMatching(/new joined .* not v1.34/),
    });
  });

  test("goes on once a later node is as wanted, and then takes the bad replacement too", () => {
    const nodes = [second, machine("bad", { age: 4 * HOUR }), upgraded("good", 2 * HOUR)];
    expect(survey(wanted, nodes, [finished(wanted, first)])).toMatchObject({
      creates: ["second", "bad"],
      endlessRoll: undefined,
    });
  });

  test.for([
    ["it joined with", 4 * HOUR, []],
    ["was written later", HOUR, ["new"]],
  ])("tells a label that %s", ([, writtenAgo, creates]) => {
    const retire = { nodeMatches: [{ label: { key: "repair" } }] };
    const labels = { repair: "yes" };
    const managedFields = [{ time: ago(writtenAgo), fieldsV1: { "f:metadata": { "f:labels": { "f:repair": {} } } } }];
    const history = [finished(retire, machine("first", { labels }))];
    expect(survey(retire, [machine("new", { age: 4 * HOUR, labels, managedFields })], history).creates).toEqual(
      creates,
    );
  });

  test("reboots a node that keeps its label once, and goes on to the next", () => {
    const retire = { nodeMatches: [{ label: { key: "pool" } }] };
    const history = [finished(retire, first, 9 * DAY, { returned: true })];
    expect(survey(retire, [first, second], history)).toMatchObject({ creates: ["second"], expired: [], cleared: [] });
  });

  test("rests a node whose condition is back after its reboot", () => {
    const retire = { maxUnhealthy: 5, nodeConditions: [{ type: "Sick", status: "True" }] };
    const sick = (since) =>
      machine("a", { conditions: [{ type: "Sick", status: "True", lastTransitionTime: ago(since) }] });
    const history = (age) => [finished(retire, sick(DAY), age, { returned: true })];
    expect(survey(retire, [sick(10 * MINUTE)], history(20 * MINUTE))).toMatchObject({ creates: [] });
    expect(survey(retire, [sick(10 * MINUTE)], history(2 * HOUR)).creates).toEqual(["a"]);
  });
});

test("nodeConditions can tell conditions apart by their message", () => {
  const retire = {
    maxUnhealthy: 5,
    nodeConditions: [{ type: "Event", status: "True", duration: "0s", messageContains: "Reboot" }],
  };
  const nodes = ["Freeze", "Reboot"].map((what) =>
    machine(what, { conditions: [{ type: "Event", status: "True", message: `${what} Scheduled` }] }),
  );
  expect(survey(retire, nodes).creates).toEqual(["Reboot"]);
});

describe("rebootRequested", () => {
  const retire = { rebootRequested: {} };
  const asking = (requested, bootID) =>
    machine("a", { age: MINUTE, info: { bootID }, annotations: { "lastcall.dev/reboot-requested": requested } });

  test("fires only for the present boot, and asks for a reboot of that boot", () => {
    expect([asking("old", "new"), asking("", "")].flatMap((each) => survey(retire, [each]).creates)).toEqual([]);
    expect(made(survey(retire, [asking("b", "b")]).create[0]).spec).toMatchObject({
      termination: "Reboot",
      bootID: "b",
    });
  });

  test("fires again for a later boot, and the old record goes after a week", () => {
    const history = [finished(retire, asking("b", "b"), 8 * DAY, { returned: true })];
    expect(survey(retire, [asking("c", "c")], history)).toMatchObject({ creates: ["a"], expired: history });
  });
});

describe("the copy of a Node's lasting marks", () => {
  const DECLINED = "lastcall.dev/declined";
  const HEALTH = "lastcall.dev/aws-health-seen";
  const copy = {
    revision: 5,
    marks: { [DECLINED]: "MaxAge/age", [HEALTH]: "e=2", "lastcall.dev/scale-in-protected": "true" },
  };
  const seen = (annotations) => {
    const version = node("a", { annotations });
    return repairFrom(copyAfter(version, copy, 100), version);
  };

  test.for([
    ["is in line", { ...copy.marks, [MARKS_REVISION]: "5" }, undefined],
    ["was written back from before any mark", {}, { ...copy.marks, [MARKS_REVISION]: "5" }],
    [
      "was written back with older marks",
      { [HEALTH]: "e=1", [MARKS_REVISION]: "4" },
      { ...copy.marks, [MARKS_REVISION]: "5" },
    ],
    [
      "has lost one mark on purpose",
      { [HEALTH]: "e=2", [MARKS_REVISION]: "5" },
      { [HEALTH]: "e=2", [MARKS_REVISION]: "100" },
    ],
    ["has lost all on purpose", { [MARKS_REVISION]: "5" }, { [MARKS_REVISION]: null }],
  ])("when the Node %s", ([, annotations, repair]) => {
    expect(seen(annotations)).toEqual(repair);
  });

  test("that is damaged, or names another annotation, counts as none", () => {
    const texts = ["", "null", '{"revision":1,"marks":{"other":"x"}}', JSON.stringify(copy)];
    expect(texts.map((text) => parseCopy(text))).toEqual([undefined, undefined, undefined, copy]);
  });
});
