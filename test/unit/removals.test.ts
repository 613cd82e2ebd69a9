import { expect, test } from "vitest";
import { Removals } from "../../src/controller/pods/removals.js";

const pod = (uid, resourceVersion = "1") => ({ metadata: { uid, resourceVersion }, spec: {} });
const [p1, p2, p3] = ["p1", "p2", "p3"].map((uid) => pod(uid));
const counting = (spare, ...pods) => ({
  counts: [{ spare, pods: new Map(pods.map((each) => [each.metadata.uid, each])) }],
});

function setUp() {
  const clock = { time: 0, now: () => clock.time };
  const woken = [];
  const removals = new Removals(clock, (nodeName) => woken.push(nodeName));
  const take = (taken, answer) => {
    removals.begin(taken, "web", "a");
    if (answer) removals.end(taken, answer);
  };
  const allowsOnB = (evidence) => removals.allows({ pod: p3, route: "evict", evidence }, "web", "b");
  return { clock, woken, removals, take, allowsOnB };
}

test("each unanswered eviction holds other nodes back, until its own pod has gone", () => {
  const { removals, woken, take, allowsOnB } = setUp();
  take(p1, "none");
  take(p2, "none");
  removals.settle("a", [p1]);
  expect(allowsOnB()).toBe(false);
  removals.settle("a", []);
  expect([allowsOnB(), woken]).toEqual([true, ["b"]]);
});

test("an unanswered eviction lapses after a minute, and a refused retry does not end it", () => {
  const { clock, take, allowsOnB } = setUp();
  take(p1, "none");
  take(p1, "refused");
  clock.time = 59_999;
  expect(allowsOnB()).toBe(false);
  clock.time = 60_000;
  expect(allowsOnB()).toBe(true);
});

test.for([
  ["is under way", undefined, false],
  ["was accepted", "accepted", false],
  ["was refused", "refused", true],
])("another node's removal that %s decides whether the one spare pod is left", ([, answer, left]) => {
  const { take, allowsOnB } = setUp();
  take(p1, answer);
  expect(allowsOnB(counting(1, p1, p2, p3))).toBe(left);
  expect(allowsOnB({ pods: [p1] })).toBe(left);
  expect(allowsOnB(counting(2, p1, p2, p3))).toBe(true);
});

test("a pod that was marked, and has been seen serving since, counts again", () => {
  const { take, allowsOnB } = setUp();
  take(p1, "accepted");
  expect(allowsOnB(counting(1, pod("p1", "3"), p2, p3))).toBe(true);
});
