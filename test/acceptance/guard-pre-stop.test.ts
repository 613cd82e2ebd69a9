// The webhook that adds a preStop sleep to new pods.
import { PRE_STOP_SLEEP } from "../../src/api/marks.js";
import { NAMESPACES, PODS } from "../../src/kube/resources.js";
import { eventsOf, startReplicas } from "../support/guard.js";
import { clusterTest, eventually, expect } from "../support/index.js";

const test = clusterTest({ controller: false }).extend<{ replicas: Awaited<ReturnType<typeof startReplicas>> }>({
  replicas: [async ({ plane }, use) => use(await startReplicas(plane, 2)), { scope: "file", auto: true }],
});

test("a labelled namespace's new pods get a preStop sleep, and its workloads are not edited", async ({ cluster }) => {
  const label = (value: string | null) =>
    cluster.client.patch(
      NAMESPACES,
      { name: cluster.namespace },
      { metadata: { labels: { [PRE_STOP_SLEEP]: value } } },
    );
  const create = () => cluster.kubectl(["run", "probe", "--image=probe", "--dry-run=server", "-o", "json"]);
  await label("20s");
  await eventually(async () => expect((await create()).stdout).toContain("preStop"));
  const api = await cluster.deploy({ on: "old", podSpec: { terminationGracePeriodSeconds: 10 } });
  expect((await cluster.client.get(PODS, api.pod().metadata))?.spec).toMatchObject({
    terminationGracePeriodSeconds: 30,
    containers: [{ lifecycle: { preStop: { sleep: { seconds: 20 } } } }],
  });
  expect(JSON.stringify(await api.read())).not.toContain("preStop");

  await label("soon");
  const unchanged = { code: 0, stdout: expect.not.stringContaining("preStop") };
  await eventually(async () =>
    expect(await create()).toMatchObject({ ...unchanged, stderr: expect.stringContaining('is "soon"') }),
  );
  await eventually(async () => expect(await eventsOf(cluster, "InvalidPreStopSleep")).not.toEqual([]));
  await label(null);
  await eventually(async () => expect(await create()).toMatchObject({ ...unchanged, stderr: "" }));
});
