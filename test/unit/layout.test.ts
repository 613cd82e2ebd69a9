import { readdirSync, readFileSync } from "node:fs";
import { dirname, join, normalize } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { policySpec } from "../../src/api/schema/policy.js";
import { policyStatus } from "../../src/api/schema/rollout.js";
import { retirementSpec, retirementStatus } from "../../src/api/schema/retirement.js";
import { REASONS } from "../../src/api/waits.js";

const ROOT = fileURLToPath(new URL("../..", import.meta.url));
const read = (path) => readFileSync(join(ROOT, path), "utf8");

const BELOW_LOOPS = ["snapshot", "decide", "providers", "kube", "api"];
const MAY_IMPORT = {
  cli: ["clouds", "controller", "guard", "git", "sandbox", ...BELOW_LOOPS],
  clouds: ["controller", ...BELOW_LOOPS],
  controller: BELOW_LOOPS,
  guard: BELOW_LOOPS,
  git: BELOW_LOOPS,
  sandbox: ["clouds", ...BELOW_LOOPS],
  snapshot: ["decide", "providers", "kube", "api"],
  decide: ["api"],
  providers: ["kube", "api"],
  kube: ["api"],
  api: [],
};

const sources = readdirSync(join(ROOT, "src"), { recursive: true, encoding: "utf8" })
  .filter((path) => path.endsWith(".ts"))
  .map((path) => {
    const text = read(join("src", path));
    const imports = [...text.matchAll(/(?:from |import\(|^import )"([^"]+)"/gm)].map(([, specifier]) => specifier);
    return { path, layer: path.split("/")[0], text, imports };
  });

test("imports point one way", () => {
  const crossings = sources.flatMap(({ path, layer, imports }) =>
    imports
      .filter((specifier) => specifier.startsWith("."))
      .map((specifier) => ({ path, layer, target: normalize(join(dirname(path), specifier)).split("/")[0] }))
      .filter(({ target }) => target !== layer),
  );
  expect(crossings.length).toBeGreaterThan(100);
  expect(crossings.filter(({ layer, target }) => !MAY_IMPORT[layer].includes(target))).toEqual([]);
});

test("decisions use no clock, no chance and no I/O", () => {
  const impure =
    /Date\.now|new Date\(\)|performance\.|Math\.random|process\.|setTimeout|\bawait\b|"node:(?!crypto|util)/;
  const decisions = sources.filter(({ layer }) => layer === "decide");
  expect(decisions.length).toBeGreaterThan(10);
  expect(decisions.filter(({ text }) => impure.test(text)).map(({ path }) => path)).toEqual([]);
});

test("the docs explain every blocker reason and every top-level field", () => {
  const missingFrom = (page, names) => names.filter((name) => !read(page).includes(`\`${name}\``));
  expect(missingFrom("docs/blockers.md", Object.keys(REASONS))).toEqual([]);
  const fields = [retirementSpec, retirementStatus, policySpec, policyStatus].flatMap(({ properties }) =>
    Object.keys(properties),
  );
  const standard = ["phase", "observedGeneration", "conditions"];
  expect(missingFrom("docs/resources.md", fields).filter((name) => !standard.includes(name))).toEqual([]);
});
