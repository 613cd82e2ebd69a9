import { readdirSync, readFileSync } from "node:fs";
import { Metrics } from "../../src/controller/runtime/metrics.js";
import { pathOf, resource } from "../../src/kube/resources.js";
import { parseManifests } from "../../src/sandbox/apply.js";
import { run } from "../../src/sandbox/process.js";
import { findTool } from "../../src/sandbox/tools.js";
import { renderChart } from "../support/helm.js";
import { type Cluster, clusterTest, describe, expect, lastcall, ROOT } from "../support/index.js";

const test = clusterTest({ controller: false });
const read = (file: string) => readFileSync(`${ROOT}${file}`, "utf8");
const under = (folder: string) =>
  readdirSync(`${ROOT}${folder}`, { recursive: true, encoding: "utf8" }).map((file) => `${folder}/${file}`);

const pages = [...readdirSync(ROOT), ...under("docs"), ...under("examples")].filter((file) => file.endsWith(".md"));
const blocks = pages.flatMap((page) =>
  [...read(page).matchAll(/^( *)```ya?ml\n([^]*?)^\1```/gm)].map(({ 2: yaml = "", index }) => ({
    place: `${page}:${read(page).slice(0, index).split("\n").length}`,
    yaml,
  })),
);

/** A block that starts at `spec:` is part of a DrainPolicy. */
function whole(document) {
  const policy = { apiVersion: "lastcall.dev/v1alpha1", kind: "DrainPolicy", metadata: { name: "fragment" } };
  if (document.kind) return document;
  if (document.spec) return { ...policy, spec: { nodeSelector: {}, ...document.spec } };
  throw new Error("a yaml block must be a manifest, a policy's `spec:`, or begin with `# values.yaml`");
}

/** A dry run, since two pages may use one name. The server checks fields, patterns and CEL rules all the same. */
async function expectAccepted({ client }: Cluster, manifest) {
  const { apiVersion, kind } = manifest;
  const discovery = apiVersion.includes("/") ? `/apis/${apiVersion}` : `/api/${apiVersion}`;
  const { resources } = await client.transport.json({ method: "GET", path: discovery });
  const { name: plural, namespaced } = resources.find((each) => each.kind === kind && !each.name.includes("/"));
  const namespace = namespaced ? "default" : undefined;
  const accepted = await client.transport.json({
    method: "POST",
    path: pathOf(resource(apiVersion, kind, plural), { namespace }),
    query: { dryRun: "All", fieldValidation: "Strict" },
    body: { ...manifest, metadata: { ...manifest.metadata, namespace } },
  });
  expect(accepted.metadata.uid).toBeDefined();
}

describe.concurrent("the manual", () => {
  test("has manifests", () => {
    expect(blocks.length).toBeGreaterThan(4);
  });

  test.for(blocks)("the YAML at $place works", async ({ yaml }, { cluster }) => {
    const documents = parseManifests(yaml);
    if (yaml.startsWith("# values.yaml")) return expect(await renderChart(documents[0])).not.toEqual([]);
    // A CI job, such as one that runs `lastcall plan`, is no concern of the API server.
    if (yaml.startsWith("# .github/")) return expect(documents[0]).toHaveProperty("jobs");
    const manifests = documents.map(whole);
    for (const manifest of manifests) await expectAccepted(cluster, manifest);
    const ours = manifests.filter(({ apiVersion }) => apiVersion.startsWith("lastcall.dev/"));
    if (ours.length === 0) return;
    // This also finds what the server lets through, such as a schedule that never opens.
    const input = JSON.stringify({ apiVersion: "v1", kind: "List", items: ours });
    const { code, stdout } = await lastcall(["validate", "-"], { input });
    expect(code, stdout).toBe(0);
  });

  test("Flux's own CRDs accept its examples, and the chart accepts their values", async ({ cluster }) => {
    const flux = await findTool("flux", process.env);
    const exported = await run(flux, ["install", "--export"], { env: { HOME: cluster.sandbox.folder } });
    const examples = under("examples/flux").flatMap((file) => parseManifests(read(file)));
    const isUsed = ({ kind, spec }) =>
      kind === "CustomResourceDefinition" && examples.some((example) => example.kind === spec.names.kind);
    await cluster.apply(parseManifests(exported.stdout).filter(isUsed));
    for (const example of examples) await expectAccepted(cluster, example);
    const { values } = examples.find(({ kind }) => kind === "HelmRelease").spec;
    expect(JSON.stringify(await renderChart(values))).toContain(values.image.repository);
  });

  test("names every value of the chart", () => {
    const [values] = parseManifests(read("charts/lastcall/values.yaml"));
    expect(Object.keys(values).filter((key) => !read("docs/install.md").includes(`\`${key}`))).toEqual([]);
  });

  test("names every metric, and no other", async () => {
    const names = (text: string, pattern: RegExp) => [...new Set(text.match(pattern))].sort();
    const exposed = names(await new Metrics().render(), /(?<=# TYPE )\w+/g);
    expect(names(read("docs/metrics.md"), /(?<=`)(lastcall|process)_\w+/g)).toEqual(exposed);
  });
});
