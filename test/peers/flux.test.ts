import { mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "yaml";
import type { Condition, KubeObject } from "../../src/api/k8s.js";
import { API_VERSION, DO_NOT_DISRUPT, PAUSED } from "../../src/api/marks.js";
import { conditionOf } from "../../src/api/objects.js";
import { POLICIES, resource, type Resource, RETIREMENTS } from "../../src/kube/resources.js";
import { Repository } from "../support/argocd.js";
import { isCordoned } from "../support/fleet.js";
import { type Cluster, describe, eventually, expect } from "../support/index.js";
import { serveGit } from "./support/git-server.js";
import { peerTest } from "./support/index.js";

interface FluxObject extends KubeObject {
  status?: { conditions?: Condition[]; lastHandledReconcileAt?: string; artifact?: { revision: string } };
}

const SOURCES = [
  "buckets",
  "externalartifacts",
  "gitrepositories",
  "helmcharts",
  "helmrepositories",
  "ocirepositories",
];
const CRDS = [
  ...SOURCES.map((plural) => `source.toolkit.fluxcd.io_${plural}.yaml`),
  "kustomize.toolkit.fluxcd.io_kustomizations.yaml",
];
const REPOSITORIES = resource<FluxObject>("source.toolkit.fluxcd.io/v1", "GitRepository", "gitrepositories");
const KUSTOMIZATIONS = resource<FluxObject>("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "kustomizations");
const STORAGE_PORT = 9090;

let gitPort: number;
const test = peerTest(["source-controller", "kustomize-controller", ...CRDS], async (peers, { sandbox }) => {
  await peers.applyCrds(CRDS);
  gitPort = await serveGit(sandbox.folder);
  await peers.share(gitPort);
  const storage = join(sandbox.folder, "artifacts");
  mkdirSync(storage);
  const address = `127.0.0.1:${STORAGE_PORT}`;
  const flags = [`--storage-path=${storage}`, `--storage-addr=${address}`, `--storage-adv-addr=${address}`];
  await peers.start("source-controller", flags, { reaches: [gitPort], serves: [STORAGE_PORT] });
  await peers.start("kustomize-controller", ["--concurrent=8"], { reaches: [STORAGE_PORT] });
});

/** A repository with the case's policy in nodes/, and the example Kustomization, with shorter times, pointed at it. */
async function underFlux(cluster: Cluster) {
  const repository = await Repository.create(join(cluster.sandbox.folder, cluster.id));
  const spec = { nodeSelector: { matchLabels: { pool: cluster.pool } }, termination: "DeleteNode" };
  await repository.commit({
    "nodes/policy.yaml": { apiVersion: API_VERSION, kind: POLICIES.kind, metadata: { name: cluster.id }, spec },
  });
  const example = parse(readFileSync(new URL("../../examples/flux/nodes.yaml", import.meta.url), "utf8"));
  const source = { namespace: cluster.namespace, name: example.spec.sourceRef.name };
  const nodes = { namespace: cluster.namespace, name: example.metadata.name };
  const url = `http://127.0.0.1:${gitPort}/${cluster.id}`;
  await cluster.apply([
    {
      apiVersion: REPOSITORIES.apiVersion,
      kind: REPOSITORIES.kind,
      metadata: source,
      spec: { url, interval: "1h", ref: { branch: "main" } },
    },
    { ...example, metadata: nodes, spec: { ...example.spec, retryInterval: "2s", timeout: "30s" } },
  ]);

  /** What `flux reconcile` does. */
  const reconcile = async (kind: Resource<FluxObject>, target: typeof source) => {
    const at = new Date().toISOString();
    await cluster.client.patch(kind, target, { metadata: { annotations: { "reconcile.fluxcd.io/requestedAt": at } } });
    await eventually(async () => (await cluster.client.get(kind, target))?.status?.lastHandledReconcileAt === at);
  };
  const shows = (type: string, status: string, message: RegExp) =>
    eventually(async () =>
      expect(conditionOf((await cluster.client.get(KUSTOMIZATIONS, nodes))!, type)).toMatchObject({
        status,
        message: expect.stringMatching(message),
      }),
    );
  const isApplied = async () => shows("Ready", "True", new RegExp((await repository.git("rev-parse", "HEAD")).trim()));
  await isApplied();
  return {
    repository,
    shows,
    isApplied,
    pull: () => reconcile(REPOSITORIES, source),
    reapply: () => reconcile(KUSTOMIZATIONS, nodes),
    async retire(node: string) {
      const args = ["retire", cluster.nodeName(node), "--dir", "nodes", "--commit"];
      expect(await cluster.lastcall(args, { cwd: repository.path, env: repository.env })).toMatchObject({ code: 0 });
      await reconcile(REPOSITORIES, source);
      return cluster.retirementOf(node);
    },
  };
}

describe.concurrent("under Flux", () => {
  test("a committed retirement runs, and the Kustomization's health follows its phases", async ({ cluster }) => {
    const api = await cluster.deploy({ on: "old" });
    await api.annotate({ [DO_NOT_DISRUPT]: "true" });
    await cluster.holdNewPods("spare");
    const flux = await underFlux(cluster);
    const retirement = await flux.retire("old");
    await retirement.blockedBy("DoNotDisrupt");
    // Flux stops at the first stalled object that it sees, and the policy is stalled with its retirement.
    await flux.shows("Ready", "False", /(NodeRetirement|DrainPolicy)\/\S+ status: 'Failed'/);

    await api.annotate({ [DO_NOT_DISRUPT]: null });
    await retirement.reaches("Surging");
    await flux.shows("Ready", "False", /NodeRetirement\/\S+ status: 'InProgress'/);

    await cluster.holdNewPods("spare", null);
    await retirement.reaches("Terminated");
    await flux.isApplied();
    expect([retirement.outcome, api.outageMs(), retirement.object.metadata.generation]).toEqual(["Retired", 0, 1]);
  });

  test("reverting the commit prunes the retirement, which gives the pod and the node back", async ({ cluster }) => {
    const api = await cluster.deploy({ on: "old" });
    const pod = api.pod();
    await cluster.holdNewPods("spare");
    const flux = await underFlux(cluster);
    await (await flux.retire("old")).waitsFor("ReplacementNotReady");
    await flux.repository.git("revert", "--no-edit", "HEAD");
    await flux.pull();
    await flux.isApplied();
    await cluster.waitFor("the undo", () => cluster.retirements().length === 0);
    await api.settles(1);
    expect([await isCordoned(cluster, "old"), await cluster.serves(pod), api.outageMs()]).toEqual([false, true, 0]);
  });

  test("lastcall pause survives a reconcile, on a policy and on a retirement, and resume lifts it", async ({
    cluster,
  }) => {
    const api = await cluster.deploy({ on: "old" });
    await api.annotate({ [DO_NOT_DISRUPT]: "true" });
    const flux = await underFlux(cluster);
    const retirement = await flux.retire("old");
    await retirement.blockedBy("DoNotDisrupt");
    const targets = [`dp/${cluster.id}`, `nr/${retirement.name}`];
    for (const target of targets) expect(await cluster.lastcall(["pause", target])).toMatchObject({ code: 0 });
    await retirement.waitsFor("Paused");
    await api.annotate({ [DO_NOT_DISRUPT]: null });
    await flux.reapply();

    const objects = [
      await cluster.client.get(POLICIES, { name: cluster.id }),
      await cluster.client.get(RETIREMENTS, retirement),
    ];
    for (const object of objects) expect(Object.keys(object?.metadata.annotations ?? {})).toContain(PAUSED);
    expect(api.nodes()).toEqual(["old"]);
    for (const target of targets) expect(await cluster.lastcall(["resume", target])).toMatchObject({ code: 0 });
    await retirement.reaches("Terminated");
  });

  test.for([
    { manager: "flux-client-side-apply", survives: true },
    { manager: "kubectl-annotate", survives: false },
  ])("a pause written by $manager survives a reconcile: $survives", async ({ manager, survives }, { cluster }) => {
    const flux = await underFlux(cluster);
    const args = ["annotate", "drainpolicy", cluster.id, `${PAUSED}=true`, `--field-manager=${manager}`];
    expect(await cluster.kubectl(args)).toMatchObject({ code: 0 });
    await flux.reapply();
    const policy = await cluster.client.get(POLICIES, { name: cluster.id });
    expect(PAUSED in (policy?.metadata.annotations ?? {})).toBe(survives);
  });
});

// This stops every case's retirements, so it runs alone.
test("lastcall pause --all holds a retirement that Flux applies afterwards", async ({ cluster }) => {
  await cluster.addNode("old");
  const flux = await underFlux(cluster);
  expect(await cluster.lastcall(["pause", "--all"])).toMatchObject({ code: 0 });
  const retirement = await flux.retire("old");
  await retirement.waitsFor("Paused");
  await flux.reapply();
  expect([retirement.status.phase, await isCordoned(cluster, "old")]).toEqual(["Pending", false]);
  expect(await cluster.lastcall(["resume", "--all"])).toMatchObject({ code: 0 });
  await retirement.reaches("Terminated");
});
