// A real Prometheus scrapes the controller, answers a policy's checks, and runs the chart's alerts and dashboard.
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "yaml";
import { DO_NOT_DISRUPT } from "../../src/api/marks.js";
import { LOOPBACK, reservePort } from "../../src/sandbox/ports.js";
import { OwnedProcess } from "../../src/sandbox/process.js";
import { findTool } from "../../src/sandbox/tools.js";
import { policyCondition, policyShows } from "../support/fleet.js";
import { renderChart } from "../support/helm.js";
import { type Cluster, clusterTest, eventually, expect, STATE } from "../support/index.js";

const test = clusterTest({ controller: false });

async function chartMonitoring() {
  const metrics = { alerts: { enabled: true, blockedSeconds: 1 }, dashboard: { enabled: true } };
  const objects = await renderChart({ metrics });
  const configMap = objects.find(({ metadata }) => metadata.name === "lastcall-dashboard");
  expect(configMap.metadata.labels).toMatchObject({ grafana_dashboard: "1" });
  return {
    rules: objects.find(({ kind }) => kind === "PrometheusRule").spec,
    dashboard: JSON.parse(configMap.data["lastcall.json"]),
  };
}

/** A controller, and a Prometheus that scrapes it under the path /prom. */
async function startBoth(cluster: Cluster, rules: object = { groups: [] }) {
  const [metrics, web] = [await reservePort(), await reservePort()];
  const url = `http://${LOOPBACK}:${web.port}/prom`;
  const folder = join(cluster.sandbox.folder, `prometheus-${cluster.id}`);
  mkdirSync(folder);
  writeFileSync(join(folder, "rules.yaml"), stringify(rules));
  const config = {
    global: { scrape_interval: "500ms", scrape_timeout: "500ms", evaluation_interval: "500ms" },
    rule_files: ["rules.yaml"],
    scrape_configs: [{ job_name: "lastcall", static_configs: [{ targets: [`${LOOPBACK}:${metrics.port}`] }] }],
  };
  writeFileSync(join(folder, "prometheus.yml"), stringify(config));
  const flags = [`--web.listen-address=${LOOPBACK}:${web.port}`, `--web.external-url=${url}`];
  const prometheus = new OwnedProcess(await findTool("prometheus", process.env), flags, { cwd: folder });
  cluster.onEnd(() => prometheus.stop().then(() => [metrics, web].forEach(({ release }) => release())));
  await cluster.startController({ args: ["--listen", `${LOOPBACK}:${metrics.port}`, "--prometheus-url", url] });

  const get = async (path: string) => {
    const answer = await (await fetch(`${url}/api/v1/${path}`)).json();
    expect(answer, path).toMatchObject({ status: "success" });
    return answer.data;
  };
  const query = async (text: string) => (await get(`query?query=${encodeURIComponent(text)}`)).result;
  await eventually(async () => (await query("lastcall_leader == 1")).length === 1);
  return { prometheus, get, query };
}

test("a check that returns a series halts the roll, as does a bad query or no answer", async ({ cluster }) => {
  const { prometheus } = await startBoth(cluster);
  const check = (query: string) => cluster.policy({ rollout: { checks: [{ name: "errors", prometheus: query }] } });
  // None of these characters may end the query, or add a parameter.
  await check('lastcall_leader{job!="a&time=0#b+c%20"} + 1 == 2');
  const first = cluster.retire("a");
  await first.blockedBy("CheckFailed", /the check "errors" returns 1 series/);
  expect((await policyCondition(cluster, "Stalled", /"errors"/)).reason).toBe("CheckFailed");
  expect((await cluster.lastcall(["resume", cluster.id])).stderr).toContain("Checks still fail");
  await check("up{");
  await first.blockedBy("CheckFailed", /got no answer from Prometheus: .*parse error/);
  await check("1");
  await first.blockedBy("CheckFailed", /returns a single value/);
  expect(first.status.startedAt).toBeUndefined();

  await check("lastcall_leader == 0");
  await first.reaches("Terminated");
  await prometheus.stop();
  const second = cluster.retire("b");
  await second.blockedBy("CheckFailed", /got no answer from Prometheus: .*ECONNREFUSED/);
  expect(second.status.startedAt).toBeUndefined();
  await second.delete();
});

test("the chart's alerts load and fire for a halt, and every query of its dashboard has data", async ({ cluster }) => {
  const { rules, dashboard } = await chartMonitoring();
  const { get, query } = await startBoth(cluster, rules);
  await Promise.all([cluster.addNodes("a", "b", "new"), cluster.policy({ maxConcurrent: 2 })]);
  const [app] = await Promise.all([
    cluster.deploy({ on: "a" }),
    cluster.deploy({ on: "b", annotations: { [DO_NOT_DISRUPT]: "true" } }),
  ]);
  await cluster.retire("b").blockedBy("DoNotDisrupt");
  await cluster.retire("a").reaches("Terminated");
  await app.annotate({ [STATE]: "NotReady" });
  await policyShows(cluster, { stage: "Halted" });

  const alerts = async (name: string) => (await query(`ALERTS{alertname="${name}"}`)).map(({ metric }) => metric);
  await eventually(async () => {
    expect(await alerts("LastcallRollHalted")).toMatchObject([{ policy: cluster.id, reason: "WorkloadUnhealthy" }]);
    expect(await alerts("LastcallWorkloadBlocksRetirement")).toContainEqual(
      expect.objectContaining({ namespace: cluster.namespace, reason: "DoNotDisrupt", alertstate: "firing" }),
    );
  });
  const [{ rules: loaded }] = (await get("rules")).groups;
  expect(loaded.map(({ health }) => health)).toEqual(rules.groups[0].rules.map(() => "ok"));
  const exposed = Object.keys(await get("metadata"));
  // The guard's metrics exist only where its webhooks run.
  const used = JSON.stringify(rules).match(/lastcall_(?!guard_)\w+/g) ?? [];
  expect(exposed).toEqual(expect.arrayContaining(used));

  const queries = dashboard.panels.flatMap(({ targets }) => targets.map(({ expr }) => expr));
  expect(queries.length).toBeGreaterThan(10);
  for (const text of queries)
    await eventually(async () => expect(await query(text.replaceAll("$policy", ".*")), text).not.toEqual([]));
  const [, metric, label] = /label_values\((\w+), (\w+)\)/.exec(dashboard.templating.list[1].query) ?? [];
  expect(await get(`label/${label}/values?match[]=${metric}`)).toContain(cluster.id);
});
