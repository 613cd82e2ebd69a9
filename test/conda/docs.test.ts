import { parseManifests } from "../../src/sandbox/apply.js";
import { run } from "../../src/sandbox/process.js";
import { findTool } from "../../src/sandbox/tools.js";
import { renderChart } from "../support/helm.js";
import { clusterTest, describe, expect } from "../support/index.js";
import { blocks, expectAccepted, isValues, read, under } from "../support/manual.js";

const test = clusterTest({ controller: false });

describe.concurrent("the manual", () => {
  test.for(blocks.filter(isValues))("the chart accepts the values at $place", async ({ yaml }) => {
    expect(await renderChart(parseManifests(yaml)[0])).not.toEqual([]);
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
});
