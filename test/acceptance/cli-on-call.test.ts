// The commands for the person on call: pause, resume, override, and what status says around them.
import { DO_NOT_DISRUPT, OVERRIDES, PAUSE_ALL_POLICY } from "../../src/api/marks.js";
import { POLICIES } from "../../src/kube/resources.js";
import { isCordoned, policyShows } from "../support/fleet.js";
import { clusterTest, consistently, describe, eventually, expect } from "../support/index.js";
import { startLastcall } from "../support/program.js";
import { midSurge } from "../support/stories.js";

const test = clusterTest({ controller: { args: ["--leader-elect"] } });
const optedOut = { [DO_NOT_DISRUPT]: "true" };

describe.concurrent("one policy or node", () => {
  test("pause and resume take either, quote the reason and the user, and say what still holds", async ({ cluster }) => {
    const app = await cluster.deploy({ on: "old", annotations: optedOut });
    const retirement = cluster.retire("old", { name: "disk" });
    await retirement.blockedBy("DoNotDisrupt");
    const node = cluster.nodeName("old");
    await cluster.lastcall(["pause", cluster.id, "--reason", "slow\u001b[2J image"]);
    await retirement.waitsFor("Paused", /set by \S+: "slow \[2J image"/);
    await policyShows(cluster, { stage: "Paused" });
    expect((await cluster.lastcall(["pause", node])).stdout).toContain(`NodeRetirement ${retirement.name} is paused`);

    await app.annotate({ [DO_NOT_DISRUPT]: null });
    const resumed = await cluster.lastcall(["resume", `node/${node}`]);
    expect(resumed.stderr).toContain(`DrainPolicy ${cluster.id} is still paused`);
    await consistently(() => app.pods().length === 1 && app.pods("old").length === 1);
    await cluster.lastcall(["resume", cluster.id]);
    await retirement.reaches("Terminated");
    expect(cluster.plane.policies.get(cluster.id)?.metadata.annotations).toBeUndefined();
  });

  test("an override lets one pod go, is bound to its UID, and is recorded with who and why", async ({ cluster }) => {
    const [db, held] = await Promise.all([
      cluster.statefulSet({ on: "old" }),
      cluster.deploy({ on: "old", annotations: optedOut }),
    ]);
    const retirement = cluster.retire("old");
    await retirement.blockedBy("DowntimeRequired");
    const [dbPod, heldPod] = [db.pod().metadata, held.pod().metadata];
    const override = (name: string, ...flags: string[]) =>
      cluster.lastcall(["override", cluster.nodeName("old"), "--pod", `${cluster.namespace}/${name}`, ...flags]);
    expect((await override(heldPod.name, "--reason", "first try")).stderr).toContain("only --force overrides");
    const results = await Promise.all([
      override(dbPod.name, "--reason", "agreed"),
      override(heldPod.name, "--reason", "failing disk", "--force"),
    ]);
    expect(results.map(({ code }) => code)).toEqual([0, 0]);

    await retirement.reaches("Terminated");
    const stored = JSON.parse(retirement.object.metadata.annotations?.[OVERRIDES] ?? "");
    expect(stored.map(({ uid }) => uid).sort()).toEqual([dbPod.uid, heldPod.uid].sort());
    expect(retirement.status.disruptions).toContainEqual(
      expect.objectContaining({ uid: dbPod.uid, reason: "Override", detail: expect.stringMatching(/by \S+: agreed/) }),
    );
    expect((await cluster.lastcall(["status", retirement.name])).stdout).toMatch(
      /Overrides .*forced, by \S+: failing disk/,
    );
  });

  test("bad input changes nothing, and says what is wrong", async ({ cluster }) => {
    const app = await cluster.deploy({ on: "other" });
    const retirement = cluster.retire("old", { paused: true });
    await retirement.waitsFor("Paused");
    const [old, pod] = [cluster.nodeName("old"), `${cluster.namespace}/${app.pod().metadata.name}`];
    const cases: [string[], RegExp][] = [
      [["pause"], /or pass --all/],
      [["resume", cluster.id, "--all"], /not both/],
      [["pause", cluster.nodeName("other")], /has no retirement/],
      [["pause", `${old}x`], /did you mean/],
      [["pause", "pod/x"], /is not dp, nr or node/],
      [["override", old, "--pod", pod, "--reason", " "], /Say why/],
      [["override", old, "--pod", "api", "--reason", "x"], /NAMESPACE\/NAME/],
      [["override", old, "--pod", pod, "--reason", "x"], /is on \S+-other, not on/],
    ];
    for (const [args, stderr] of cases)
      expect(await cluster.lastcall(args), args.join(" ")).toMatchObject({
        code: 1,
        stderr: expect.stringMatching(stderr),
      });
    expect(retirement.object.metadata.annotations).toBeUndefined();
    expect((await cluster.lastcall(["resume", old])).stderr).toContain("still paused by spec.paused");
  });

  test("status --watch shows a roll's bar, its stage and an estimate of its end", async ({ cluster }) => {
    await cluster.policy({ paused: true });
    await Promise.all(["a", "b"].map((node) => cluster.retire(node).waitsFor("Paused")));
    const watcher = startLastcall(["status", cluster.id, "--watch", "--kubeconfig", cluster.sandbox.kubeconfig]);
    cluster.onEnd(() => watcher.stop());
    const prints = (pattern: RegExp) => eventually(() => expect(watcher.stdout).toMatch(pattern));
    await prints(/\[-{20}\] +0\/2 nodes \(0%\) +Paused/);
    await cluster.policy({ rollout: { soak: "2h" } });
    await prints(/\[#{10}-{10}\] +1\/2 nodes \(50%\) +Soaking +estimated end in (1h5\dm|2h)/);
    await cluster.policy();
    await prints(/\[#{20}\] +2\/2 nodes \(100%\) +Finished/);
  });
});

test("pause --all stops present and future retirements, with or without a policy, until resume --all", async ({
  cluster,
}) => {
  const app = await cluster.deploy({ on: "old", annotations: optedOut });
  await cluster.addNode("alone", { labels: { pool: "ungoverned" }, taints: [{ key: "full", effect: "NoSchedule" }] });
  const present = cluster.retire("old");
  await present.blockedBy("DoNotDisrupt");
  for (const reason of ["first try", "incident 4211"])
    expect(await cluster.lastcall(["pause", "--all", "--reason", reason])).toMatchObject({ code: 0 });
  await present.waitsFor("Paused", /set by \S+: "incident 4211"/);
  await app.annotate({ [DO_NOT_DISRUPT]: null });
  const future = cluster.retire("alone", { termination: "DeleteNode" });
  expect((await future.waitsFor("Paused", /incident 4211/)).remedy).toBe("lastcall resume --all");
  await policyShows(cluster, { stage: "Paused" });
  await policyShows(cluster, { nodes: 0 }, PAUSE_ALL_POLICY);

  expect((await cluster.lastcall(["status"])).stdout).toMatch(/^Every retirement is paused by \S+: "incident 4211"/);
  const stop = await cluster.client.get(POLICIES, { name: PAUSE_ALL_POLICY });
  expect(stop?.metadata.managedFields?.map(({ manager }) => manager).sort()).toEqual(["lastcall", "lastcall-cli"]);
  expect([await isCordoned(cluster, "alone"), app.pods("old").length]).toEqual([false, 1]);

  expect(await cluster.lastcall(["resume", "--all"])).toMatchObject({ code: 0 });
  await Promise.all([present.reaches("Terminated"), future.reaches("Terminated")]);
  expect(await cluster.client.get(POLICIES, { name: PAUSE_ALL_POLICY })).toBeUndefined();
});

test("with the controller gone in the middle of a surge, status says so and names the released pod", async ({
  cluster,
}) => {
  const { pod, retirement } = await midSurge(cluster, await cluster.deploy({ on: "old" }));
  expect((await cluster.lastcall(["status", retirement.name])).stdout).not.toMatch(/nothing is acting|Still released/);
  await cluster.controller.kill("SIGTERM");
  const stdout = await eventually(async () => {
    const { stdout } = await cluster.lastcall(["status"]);
    expect(stdout).toContain("No controller is running, so nothing is acting and this status is stale");
    return stdout;
  });
  expect(stdout).toMatch(new RegExp(`Still released.*${pod.metadata.name}`));
  expect(JSON.parse((await cluster.lastcall(["status", "-o", "json"])).stdout)).toMatchObject({
    controller: "stopped",
    releasedPods: [`${cluster.namespace}/${pod.metadata.name}`],
  });
});
