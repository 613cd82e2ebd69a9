// moto is a second opinion on the wire formats, from people who did not write the simulator. It needs no cluster.
import { CreateLaunchTemplateCommand, DescribeImagesCommand } from "@aws-sdk/client-ec2";
import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { AutoScalingApi } from "../../src/clouds/aws/provider/auto-scaling.js";
import { checkAws } from "../../src/clouds/aws/provider/checks.js";
import { type AwsClients, connect } from "../../src/clouds/aws/provider/clients.js";
import { Ec2Api } from "../../src/clouds/aws/provider/ec2.js";
import { parseMessage } from "../../src/clouds/aws/provider/messages.js";
import { Queue } from "../../src/clouds/aws/provider/queue.js";
import { spotNotice } from "../../src/sandbox/aws/notices.js";
import { LOOPBACK, reservePort } from "../../src/sandbox/ports.js";
import { OwnedProcess } from "../../src/sandbox/process.js";
import { findTool } from "../../src/sandbox/tools.js";
import { Desk, nodeOf, pointSdkAt } from "../support/aws-desk.js";
import { eventually } from "../support/eventually.js";

let aws: AwsClients;
let api: AutoScalingApi;
let stop = async () => {};

beforeAll(async () => {
  const { port, release } = await reservePort();
  const moto = new OwnedProcess(await findTool("moto_server", process.env), ["-H", LOOPBACK, "-p", String(port)], {
    env: { AWS_EC2_METADATA_DISABLED: "true", MOTO_EC2_LOAD_DEFAULT_AMIS: "true" },
  });
  stop = () => moto.stop().then(release);
  pointSdkAt(`http://${LOOPBACK}:${port}`);
  aws = await connect();
  api = new AutoScalingApi(aws);
  await eventually(() => api.groups());
});

afterAll(async () => {
  aws?.close();
  await stop();
  vi.unstubAllEnvs();
});

async function createGroup(name: string, from: "template" | "configuration") {
  const { Images } = await eventually(() => aws.ec2.send(new DescribeImagesCommand({})));
  const machine = { ImageId: Images?.[0]?.ImageId, InstanceType: "m5.large" as const };
  if (from === "configuration")
    await aws.groups.createLaunchConfiguration({ LaunchConfigurationName: name, ...machine });
  else await aws.ec2.send(new CreateLaunchTemplateCommand({ LaunchTemplateName: name, LaunchTemplateData: machine }));
  await aws.groups.createAutoScalingGroup({
    AutoScalingGroupName: name,
    ...(from === "template" ? { LaunchTemplate: { LaunchTemplateName: name } } : { LaunchConfigurationName: name }),
    AvailabilityZones: ["us-east-1a"],
    MinSize: 2,
    MaxSize: 4,
    DesiredCapacity: 2,
  });
  return read(name);
}

async function read(name: string) {
  const [group] = await api.groups([name]);
  if (!group) throw new Error(`moto has no group ${name}`);
  return group;
}

test("a message comes again until it is deleted", async () => {
  const { QueueUrl = "" } = await aws.sqs.createQueue({ QueueName: "lastcall" });
  await aws.sqs.sendMessage({ QueueUrl, MessageBody: JSON.stringify(spotNotice("i-0123456789abcdef0")) });
  const queue = new Queue(aws, QueueUrl);
  const [first] = await queue.receive(1);
  const [second = { body: "", receipt: "" }] = await queue.receive(1);
  expect(second.body).toBe(first?.body);
  expect(parseMessage(second.body, aws.region)).toMatchObject([{ kind: "spot" }]);
  await queue.delete(second);
  const { Attributes } = await aws.sqs.getQueueAttributes({ QueueUrl, AttributeNames: ["All"] });
  expect(Attributes).toMatchObject({ ApproximateNumberOfMessages: "0", ApproximateNumberOfMessagesNotVisible: "0" });
});

test.for(["configuration", "template"] as const)(
  "a group with a launch %s gains an instance and loses exactly the retired one",
  async (from) => {
    const before = await createGroup(from, from);
    const nodes = before.instances.map((instance) => nodeOf({ ...instance, nodeName: instance.id }));
    const desk = new Desk(
      aws,
      () => nodes,
      (id) => id !== "",
    );
    const { retirement } = desk.open(nodes[0] as (typeof nodes)[0]);
    await desk.run();
    const after = await read(from);
    const added = retirement.status?.machine?.replacementProviderID?.split("/").at(-1);
    expect(after.desired).toBe(2);
    expect(after.instances.map(({ id }) => id).sort()).toEqual([before.instances[1]?.id, added].sort());
  },
);

test("hooks, protection and instance states read as the simulator gives them", async () => {
  const { name, instances } = await createGroup("hooked", "configuration");
  const [id = ""] = instances.map((instance) => instance.id);
  await aws.groups.putLifecycleHook({
    AutoScalingGroupName: name,
    LifecycleHookName: "lastcall",
    LifecycleTransition: "autoscaling:EC2_INSTANCE_TERMINATING",
    HeartbeatTimeout: 600,
  });
  expect(await api.terminationHooks(name)).toMatchObject([{ name: "lastcall", heartbeatTimeout: 600_000 }]);
  await api.protect(name, [id], true);
  expect((await read(name)).instances.filter((each) => each.protected)).toMatchObject([{ id, state: "InService" }]);
  expect(await new Ec2Api(aws).states([id, "i-0123456789abcdef0"])).toEqual(new Map([[id, "running"]]));
  const findings = await checkAws([{ node: nodeOf({ id, zone: "us-east-1a", nodeName: "a" }), hookName: "lastcall" }]);
  // moto has no instance refreshes.
  const faults = findings.filter(({ level }) => level !== "ok").map(({ message }) => message);
  expect(faults).toEqual([expect.stringMatching(/^autoscaling:DescribeInstanceRefreshes failed: .* status 500/)]);
});
