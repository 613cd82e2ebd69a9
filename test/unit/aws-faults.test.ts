import { describe, expect } from "vitest";
import type { SimulatedGroup } from "../../src/sandbox/aws/group.js";
import type { Fault } from "../../src/sandbox/aws/simulator.js";
import { type Bench, benchTest as test, Killed } from "../support/aws-desk.js";

const SIZE = 3;
const HOOKS = [{ name: "lastcall", heartbeatSeconds: 600 }];

/** Each way to retire an instance, with how many records it stores and how many writes it sends when all goes well. */
const WAYS = {
  LaunchInstances: { launchTemplate: true, replacement: "Before", stores: 5, writes: 3 },
  SetDesiredCapacity: { launchTemplate: false, replacement: "Before", stores: 6, writes: 3 },
  "replacement: None": { launchTemplate: true, replacement: "None", stores: 3, writes: 2 },
} as const;

/** What another writer sets the desired capacity to, at the moment of the fault. */
const RIVALS: Record<string, (desired: number) => number> = {
  "nobody else writes": (desired) => desired,
  "someone adds one": (desired) => desired + 1,
  "someone adds two": (desired) => desired + 2,
  "someone sets the first size again": () => SIZE,
};

type Point = { store: number; moment: "before" | "after" } | { write: number; fault: Fault; restart: boolean };

function pointsOf({ stores, writes }: { stores: number; writes: number }): Point[] {
  const upTo = (count: number) => Array.from({ length: count }, (_, index) => index + 1);
  return [
    ...upTo(stores).flatMap((store) => (["before", "after"] as const).map((moment) => ({ store, moment }))),
    ...upTo(writes).flatMap((write) => [
      { write, fault: "loseRequest" as const, restart: false },
      { write, fault: "loseReply" as const, restart: false },
      { write, fault: "loseReply" as const, restart: true },
      { write, fault: "throttle" as const, restart: false },
    ]),
  ];
}

async function play(bench: Bench, way: (typeof WAYS)[keyof typeof WAYS], point: Point, rival: (n: number) => number) {
  const { group, desk, retire, ledger } = await bench.deskFor({ launchTemplate: way.launchTemplate, hooks: HOOKS });
  // So that a group that someone shrinks takes the newcomer, which is the hard case.
  for (const instance of group.instances) instance.protected = true;
  const subject = retire(1, { replacement: way.replacement });
  let struck: { from: number; to: number } | undefined;
  const strike = () => {
    group.tick();
    struck = { from: group.spec.desired, to: rival(group.spec.desired) };
    group.spec.desired = struck.to;
    group.tick();
  };
  let [stores, writes] = [0, 0];
  desk.onStore = (moment) => {
    if (moment === "before") stores++;
    if (struck || !("store" in point) || stores !== point.store || moment !== point.moment) return;
    strike();
    throw new Killed();
  };
  const remove = bench.aws.intercept((call) => {
    if (call.group !== group || call.action.includes("Describe") || !("write" in point)) return undefined;
    if (++writes !== point.write) return undefined;
    queueMicrotask(() => {
      strike();
      if (point.restart) desk.restart();
    });
    return point.fault;
  });
  // With its added capacity taken away, the retirement rightly stops and says so.
  const halted = () => /wants none/.test(subject.wait?.message ?? "") && struck && struck.to < struck.from;
  await desk.run(() => subject.retirement.status?.phase === "Terminated" || Boolean(halted()));
  remove();
  return { group, ledger, struck, finished: !halted() };
}

function endedUnasked(group: SimulatedGroup) {
  return group.instances.slice(1).filter(({ endedBy }) => endedBy);
}

describe.for(Object.entries(WAYS))("%s", ([, way]) => {
  for (const [story, rival] of Object.entries(RIVALS)) {
    test.for(pointsOf(way))(
      `capacity moves once when ${story} at %j`,
      { concurrent: true },
      async (point, { bench }) => {
        const { group, ledger, struck, finished } = await play(bench, way, point, rival);
        const adds = way.replacement === "Before" ? 1 : 0;
        expect(struck, "the fault was reached").toBeDefined();
        const change = (struck?.to ?? 0) - (struck?.from ?? 0);

        expect(ledger.raised).toBeLessThanOrEqual(adds);
        expect(ledger.decremented).toBeLessThanOrEqual(1);
        expect(ledger.lowered).toBe(0);
        expect(endedUnasked(group).length).toBeLessThanOrEqual(Math.max(0, -change));
        expect(endedUnasked(group).filter(({ endedBy }) => endedBy === "request")).toEqual([]);
        expect(group.spec.desired).toBeGreaterThanOrEqual(SIZE - 1 + adds);
        expect(group.instance(1).state).toBe(finished ? "Terminated" : "InService");
        if (change === 0) expect(ledger).toEqual({ raised: adds, lowered: 0, decremented: 1 });
      },
    );
  }
});

test("a retirement does not move the capacity while another's write is in doubt", async ({ bench }) => {
  const { group, desk, retire, ledger } = await bench.deskFor({ launchTemplate: false });
  let lost = 0;
  const remove = bench.aws.intercept(({ action, group: about }) =>
    about === group && action === "autoscaling:SetDesiredCapacity" && lost++ === 0 ? "loseRequest" : undefined,
  );
  retire(1);
  await desk.waitsFor(retire(2), /until NodeRetirement .*-1 has learnt/);
  await desk.run();
  remove();
  expect(ledger).toEqual({ raised: 2, lowered: 0, decremented: 2 });
  expect(group.spec.desired).toBe(SIZE);
});

test("a scale-in that picks the instance in the last instant is not decremented again", async ({ bench }) => {
  const { group, desk, retire, ledger } = await bench.deskFor();
  retire(1, { replacement: "None" });
  desk.onStore = () => {
    group.spec.desired = SIZE - 1;
    group.tick();
  };
  await desk.run();
  expect([ledger.decremented, group.live.length]).toEqual([0, SIZE - 1]);
});

test.for([2, 3, 5].flatMap((nth) => [true, false].map((launchTemplate) => ({ nth, launchTemplate }))))(
  "four retirements in one group end at its first size when one write in $nth is lost (launch template: $launchTemplate)",
  { concurrent: true },
  async ({ nth, launchTemplate }, { bench }) => {
    const zones = ["us-east-1a", "us-east-1b"];
    const { group, desk, retire, ledger } = await bench.deskFor({
      desired: 5,
      launchTemplate,
      zones,
      suspended: ["AZRebalance"],
    });
    let writes = 0;
    const remove = bench.aws.intercept((call) => {
      if (call.group !== group || call.action.includes("Describe") || ++writes % nth !== 0) return undefined;
      return (writes / nth) % 2 === 0 ? "loseRequest" : "loseReply";
    });
    for (const number of [1, 2, 3, 4]) retire(number);
    await desk.run();
    remove();
    expect(ledger).toEqual({ raised: 4, lowered: 0, decremented: 4 });
    expect([group.spec.desired, group.instances.length]).toEqual([5, 9]);
  },
);
