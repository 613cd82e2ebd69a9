import fc from "fast-check";
import { expect, test } from "vitest";
import { timestamp } from "../../src/api/time.js";
import { parseMessage } from "../../src/clouds/aws/provider/messages.js";
import * as notices from "../../src/sandbox/aws/notices.js";

const [ID, OTHER] = ["i-0123456789abcdef0", "i-0fedcba9876543210"];
const AT = Date.parse("2031-03-04T05:06:07Z");
const health = notices.healthNotice({ instanceIds: [ID], at: AT, updatedAt: AT - 1000 });
const hook = notices.hookNotice("workers", "lastcall", ID);
const direct = notices.directHookNotice("workers", "lastcall", ID);
const spot = notices.spotNotice(ID, AT);

const parse = (message: unknown) =>
  parseMessage(typeof message === "string" ? message : JSON.stringify(message), "us-east-1");
const withDetail = (message: Record<string, unknown>, detail: object) => ({
  ...message,
  detail: { ...(message.detail as object), ...detail },
});

test.for([
  ["from EventBridge", hook],
  ["straight from the hook", direct],
  ["through SNS", notices.throughSns(direct)],
  ["from EventBridge through SNS", notices.throughSns(hook)],
  ["about a return to the warm pool", notices.hookNotice("workers", "lastcall", ID, "Warmed:Pending:Wait")],
  ["about a root volume", notices.hookNotice("workers", "lastcall", ID, "ReplacingRootVolume:Wait")],
  ["encoded twice", JSON.stringify(JSON.stringify(direct))],
  ["after a byte-order mark", `\uFEFF${JSON.stringify(direct)}`],
])("a hook's message is read %s", ([, message]) => {
  expect(parse(message)).toEqual([{ kind: "change", instanceId: ID, group: "workers" }]);
});

test("a Spot notice is about the instance in its detail, at the envelope's time", () => {
  expect(parse({ ...spot, resources: [OTHER] })).toEqual([{ kind: "spot", instanceId: ID, time: AT }]);
  expect(parse(notices.reservationNotice(ID, AT))).toEqual([{ kind: "reservation", instanceId: ID, time: AT }]);
  expect(parse(notices.rebalanceNotice(ID))).toMatchObject([{ kind: "rebalance", instanceId: ID }]);
  expect(parse(notices.stateNotice(ID, "terminated"))).toEqual([{ kind: "change", instanceId: ID }]);
});

test("a Health event names each instance once, by id or by ARN, and is over for those that are resolved", () => {
  const affectedEntities = [
    { entityValue: ID, status: "PENDING" },
    { entityValue: `arn:aws:ec2:us-east-1:123456789012:instance/${OTHER}`, status: "RESOLVED" },
    { entityValue: "vol-0123456789abcdef0" },
  ];
  expect(parse({ ...withDetail(health, { affectedEntities }), resources: [ID] })).toMatchObject([
    { instanceId: ID, updatedAt: AT - 1000, maintenance: { at: AT, codes: ["instance-stop"], over: false } },
    { instanceId: OTHER, maintenance: { over: true } },
  ]);
});

test.for([
  ["only resources", { ...withDetail(health, { affectedEntities: undefined }), resources: [ID] }],
  ["a day of one digit", withDetail(health, { startTime: "Tue, 4 Mar 2031 05:06:07 GMT" })],
  ["a backup region's envelope", { ...health, region: "us-west-2" }],
])("a Health event with %s is read", ([, message]) => {
  expect(parse(message)).toMatchObject([{ instanceId: ID, maintenance: { at: AT } }]);
});

test.for([
  ["AWS_EC2_PERSISTENT_INSTANCE_RETIREMENT_SCHEDULED", ["instance-retirement", "instance-stop"]],
  ["AWS_EC2_INSTANCE_RETIREMENT_SCHEDULED", ["instance-retirement"]],
  ["AWS_EC2_SYSTEM_REBOOT_MAINTENANCE_SCHEDULED", ["system-reboot"]],
  ["AWS_EC2_INSTANCE_REBOOT_FLEXIBLE_MAINTENANCE_SCHEDULED", ["instance-reboot"]],
  ["AWS_EC2_INSTANCE_NETWORK_MAINTENANCE_SCHEDULED", ["system-maintenance"]],
] as const)("%s stands for %j", ([eventTypeCode, codes]) => {
  expect(parse(withDetail(health, { eventTypeCode }))).toMatchObject([{ maintenance: { codes } }]);
});

test.for([
  ["ignored", "a test notification", { Event: "autoscaling:TEST_NOTIFICATION", AutoScalingGroupName: "workers" }],
  ["ignored", "a launch hook", { ...direct, LifecycleTransition: "autoscaling:EC2_INSTANCE_LAUNCHING" }],
  ["ignored", "another service's Health event", withDetail(health, { service: "RDS" })],
  ["ignored", "a Health issue", withDetail(health, { eventTypeCategory: "issue" })],
  ["ignored", "another source", { ...spot, source: "my.app" }],
  ["foreign", "a Health event of another region", withDetail(health, { eventRegion: "eu-west-1" })],
  ["foreign", "a Spot notice of another region", { ...spot, region: "eu-west-1" }],
  ["malformed", "nothing", ""],
  ["malformed", "half a message", JSON.stringify(spot).slice(0, 80)],
  ["malformed", "null", "null"],
  ["malformed", "deep nesting", `${"[".repeat(100_000)}${"]".repeat(100_000)}`],
  ["malformed", "a time with no zone", { ...spot, time: "2031-03-04T05:06:07" }],
  ["malformed", "a start that is no date", withDetail(health, { startTime: "1" })],
  ["malformed", "an id that is no instance's", withDetail(spot, { "instance-id": "../../nodes" })],
])("it is %s: %s", ([outcome, , message]) => {
  expect(parse(message)).toBe(outcome);
});

test("whatever is done to a message, it is dropped or gives sound notifications", () => {
  const sample = fc.constantFrom(health, hook, direct, spot, notices.rebalanceNotice(ID));
  const value = fc.oneof(fc.jsonValue({ maxDepth: 2 }), fc.constantFrom(ID, "Notification", "9999-99-99T99:99:99Z"));
  const withFieldsChanged = fc
    .tuple(sample, fc.array(fc.tuple(fc.boolean(), fc.nat(), value), { minLength: 1, maxLength: 3 }))
    .map(([message, edits]) => {
      const copy = structuredClone(message);
      const detail = (copy.detail ?? copy) as Record<string, unknown>;
      for (const [inner, index, replacement] of edits) {
        const target = inner ? detail : copy;
        const keys = Object.keys(target);
        target[keys[index % keys.length] ?? ""] = replacement;
      }
      return copy;
    });
  const withTextChanged = fc
    .tuple(sample, fc.nat(), fc.nat(4), fc.string({ unit: "binary", maxLength: 3 }))
    .map(([message, at, length, text]) => {
      const body = JSON.stringify(message);
      return body.slice(0, at % body.length) + text + body.slice((at % body.length) + length);
    });
  const bodies = fc.oneof(withFieldsChanged, withFieldsChanged.map(notices.throughSns), withTextChanged, fc.json());

  const outcomes = new Set<string>();
  const property = fc.property(bodies, (body) => {
    const parsed = parse(body);
    outcomes.add(typeof parsed === "string" ? parsed : "read");
    for (const notification of typeof parsed === "string" ? [] : parsed) {
      expect(notification.instanceId).toMatch(/^i-[0-9a-f]+$/);
      const { kind } = notification;
      const times = kind === "maintenance" ? [notification.updatedAt, notification.maintenance.at] : [];
      if (kind === "spot" || kind === "rebalance") times.push(notification.time);
      for (const time of times) expect(timestamp(time)).toMatch(/^\d{4}-/);
    }
  });
  fc.assert(property, { seed: 4, numRuns: 10_000 });
  expect([...outcomes].sort()).toEqual(["foreign", "ignored", "malformed", "read"]);
});
