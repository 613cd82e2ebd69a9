import { describe, expect } from "vitest";
import { providerIdOf } from "../../src/clouds/aws/model.js";
import { HOUR, timestamp } from "../../src/api/time.js";
import { needsPerson } from "../../src/api/waits.js";
import { AutoScalingApi } from "../../src/clouds/aws/provider/auto-scaling.js";
import { connect } from "../../src/clouds/aws/provider/clients.js";
import { benchTest as test, nodeOf } from "../support/aws-desk.js";

const ZONES = ["us-east-1a", "us-east-1b", "us-east-1c"];
const hook = (name: string) => ({ name, heartbeatSeconds: 600 });

describe.concurrent("the Auto Scaling provider", () => {
  test("a replacement is launched in the zone of the instance that goes", async ({ bench }) => {
    const { group, desk, retire } = await bench.deskFor({ zones: ZONES, min: 3 });
    retire(2);
    await desk.run();
    expect(group.live.map(({ zone }) => zone).sort()).toEqual(ZONES);
    expect(group.instance(2).endedBy).toBe("request");
    expect(group.spec.desired).toBe(3);
  });

  test.for([true, false])(
    "retirements that share a group each get an instance of their own (launch template: %s)",
    async (launchTemplate, { bench }) => {
      const { group, desk, retire, ledger } = await bench.deskFor({ desired: 4, launchTemplate });
      const cases = [retire(1), retire(2), retire(3)];
      await desk.run();
      const replacements = cases.map(({ retirement }) => retirement.status?.machine?.replacementProviderID);
      expect(replacements.sort()).toEqual(group.instances.slice(4).map(providerIdOf).sort());
      expect(ledger).toEqual({ raised: 3, lowered: 0, decremented: 3 });
      expect(group.spec.desired).toBe(4);
    },
  );

  test("a retirement that claims a later one's instance leaves it the earlier instance", async ({ bench }) => {
    const { group, desk, retire } = await bench.deskFor({ launchTemplate: false, zones: ZONES.slice(0, 1) });
    const hasAdded = ({ retirement }: ReturnType<typeof retire>) => retirement.status?.machine?.addition?.outcome;
    group.spec.fullZones = group.spec.zones;
    const first = retire(1);
    await desk.run(() => hasAdded(first) !== undefined);
    // The first is held up while its instance comes, in a zone that it likes less than the next one's.
    first.paused = true;
    group.launch("us-east-1b");
    const second = retire(2);
    await desk.run(() => hasAdded(second) !== undefined);
    group.launch("us-east-1a");
    [first.paused, second.paused] = [false, true];
    await desk.run(() => first.retirement.status?.machine?.replacementProviderID !== undefined);
    second.paused = false;
    await desk.run();
    expect([group.spec.desired, group.instances.length]).toEqual([3, 5]);
  });

  test("a weighted group gains and loses the instance's whole weight", async ({ bench }) => {
    const { group, desk, retire } = await bench.deskFor({ desired: 8, weight: 4, max: 12 });
    retire(1);
    await desk.run();
    expect([group.spec.desired, group.instances.length, group.live.length]).toEqual([8, 3, 2]);
  });

  test("a group that turns LaunchInstances down has its desired capacity raised instead", async ({ bench }) => {
    const { group, desk, retire, ledger } = await bench.deskFor();
    group.spec.zones = ["us-east-1b"];
    retire(1);
    await desk.run();
    expect(group.instance(4).zone).toBe("us-east-1b");
    expect(ledger).toEqual({ raised: 1, lowered: 0, decremented: 1 });
  });

  test("a zone with no capacity is named, and is tried again with a new token", async ({ bench }) => {
    const { group, desk, retire } = await bench.deskFor();
    group.spec.fullZones = group.spec.zones;
    const wait = await desk.waitsFor(retire(1), /InsufficientInstanceCapacity/);
    expect(wait).toMatchObject({ reason: "ProviderError", message: expect.stringContaining("us-east-1a") });
    expect(group.spec.desired).toBe(3);
    group.spec.fullZones = [];
    await desk.run();
    expect(group.instances).toHaveLength(4);
  });

  test("a replacement that fails its health check gives way to the group's next", async ({ bench }) => {
    const { group, desk, retire, ledger } = await bench.deskFor();
    group.spec.bootMs = HOUR;
    const { retirement } = retire(1);
    await desk.run(() => retirement.status?.machine?.replacementProviderID !== undefined);
    group.failHealthCheck(group.instance(4));
    group.spec.bootMs = 0;
    await desk.run();
    expect(retirement.status?.machine?.replacementProviderID).toBe(providerIdOf(group.instance(5)));
    expect([ledger.raised, group.spec.desired]).toEqual([1, 3]);
  });

  test("a launch whose token AWS has forgotten is not sent again", async ({ bench }) => {
    const { group, desk, retire, ledger } = await bench.deskFor();
    const known = group.instances.map(({ id }) => id.slice(-8)).join(" ");
    const requestedAt = timestamp(Date.now() - 9 * HOUR);
    const addition = { token: "forgotten", requestedAt, desired: 3, units: 1, base: 3, known };
    Object.assign(retire(1).retirement.status ?? {}, { machine: { provider: "AWS", addition } });
    group.spec.desired = 4;
    await desk.run();
    expect([ledger.raised, group.spec.desired]).toEqual([0, 3]);
  });

  test.for([
    [{ max: 3 }, /MaxSize of 3/, true],
    [{ suspended: ["Launch"] }, /Launch process suspended/, true],
    [{ refresh: "refresh-7" }, /instance refresh refresh-7/, false],
  ] as const)("a group with %j cannot grow, and says why", async ([change, message, person], { bench }) => {
    const { group, desk, retire } = await bench.deskFor();
    Object.assign(group.spec, change);
    const wait = (await desk.describe(retire(1)))?.cannotGrow;
    expect(wait).toMatchObject({ reason: "GroupAtLimit", message: expect.stringMatching(message) });
    expect(wait && needsPerson(wait)).toBe(person);
  });

  test("a group that is full with another retirement's replacement needs no person", async ({ bench }) => {
    const { group, desk, retire } = await bench.deskFor({ max: 4 });
    group.spec.bootMs = HOUR;
    retire(1);
    const wait = await desk.waitsFor(retire(2), /MaxSize of 4/);
    expect(wait && needsPerson(wait)).toBe(false);
    group.spec.bootMs = 0;
    await desk.run();
    expect(group.spec.desired).toBe(3);
  });

  test("replacement: None shrinks the group by one, but never below its MinSize", async ({ bench }) => {
    const { group, desk, retire } = await bench.deskFor({ min: 3 });
    expect(await desk.waitsFor(retire(1, { replacement: "None" }), /MinSize of 3/)).toMatchObject({
      reason: "GroupAtLimit",
    });
    group.spec.min = 0;
    await desk.run();
    expect([group.spec.desired, group.instances.length]).toEqual([2, 3]);
  });

  test.for(["Before", "None"] as const)(
    "an involuntary retirement leaves the capacity alone under %s",
    async (replacement, { bench }) => {
      const { group, desk, retire, ledger } = await bench.deskFor();
      retire(1, { replacement, involuntary: true });
      await desk.run();
      expect(ledger).toEqual({ raised: 0, lowered: 0, decremented: 0 });
      expect(group.instance(1).state).toBe("Terminated");
    },
  );

  test("its own termination completes its own hook, and waits for anyone else's", async ({ bench }) => {
    const { group, desk, retire } = await bench.deskFor({ hooks: [hook("lastcall"), hook("backup")] });
    await desk.waitsFor(retire(1), /held by the lifecycle hook backup/);
    expect([...group.instance(1).holds.keys()]).toEqual(["backup"]);
    group.instance(1).holds.clear();
    await desk.run();
  });

  test.for([
    ["Terminating:Retained", /is retained/],
    ["Detached", /has left group/],
  ] as const)("an instance that is %s is never taken for ended", async ([state, message], { bench }) => {
    const { group, desk, retire } = await bench.deskFor();
    const subject = retire(1, { replacement: "None" });
    await desk.describe(subject);
    group.instance(1).state = state;
    expect((await desk.waitsFor(subject, message))?.remedy).toContain("terminate it when it may go");
    expect((await desk.describe(subject))?.ended).toBeFalsy();
  });

  test("an instance that this account has never seen is nobody's, and not ended", async ({ bench }) => {
    const { desk } = await bench.deskFor();
    const stranger = nodeOf({ id: "i-0123456789abcdef0", zone: "eu-west-1a", nodeName: "stranger" });
    expect(await desk.describe(desk.open(stranger))).toBeUndefined();
  });

  test("an instance that EC2 has forgotten has ended only if its group is in this account", async ({ bench }) => {
    const { group, desk } = await bench.deskFor();
    const subject = desk.open(nodeOf({ id: "i-0123456789abcdef0", zone: "us-east-1a", nodeName: "gone" }));
    const endedIn = async (name: string) => {
      Object.assign(subject.retirement.status ?? {}, { machine: { provider: "AWS", group: name } });
      return (await desk.describe(subject))?.ended;
    };
    expect([await endedIn("elsewhere"), await endedIn(group.spec.name)]).toEqual([false, true]);
  });

  test("a group with an operator is not asked to change", async ({ bench }) => {
    const { desk, retire } = await bench.deskFor({ operator: "eks.amazonaws.com" });
    expect((await desk.describe(retire(1)))?.obstacle).toMatchObject({
      message: "takes changes only from eks.amazonaws.com",
      needsPerson: true,
    });
  });

  test("a controller that has lost its Lease sends no write", async ({ bench }) => {
    const { group } = await bench.deskFor();
    const beforeWrite = () => {
      throw new Error("not the leader");
    };
    const clients = await connect({ beforeWrite });
    await expect(new AutoScalingApi(clients).terminate(group.instance(1).id, true)).rejects.toThrow("not the leader");
    clients.close();
    expect(bench.aws.calls.filter((call) => call.group === group)).toEqual([]);
  });
});

test("at rest a poll is one call for each page of groups, however many nodes there are", async ({ bench }) => {
  const tags = { "kubernetes.io/cluster/ours": "owned" };
  const { desk } = await bench.deskFor({ desired: 300, tags });
  for (let more = 0; more < 4; more++) await bench.deskFor({ desired: 0, tags });
  await bench.deskFor({ tags: { "kubernetes.io/cluster/theirs": "owned" } });
  bench.aws.largestPage = 2;
  await desk.inventory.poll();
  const before = bench.aws.calls.length;
  await desk.inventory.poll();
  bench.aws.largestPage = Infinity;
  expect(desk.inventory.all()).toHaveLength(5);
  expect(bench.aws.calls.slice(before).map(({ action }) => action)).toEqual(
    Array(3).fill("autoscaling:DescribeAutoScalingGroups"),
  );
});
