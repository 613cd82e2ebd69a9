import { cpSync, existsSync, symlinkSync } from "node:fs";
import { join, relative } from "node:path";
import { pathToFileURL } from "node:url";
import { test as base, describe, expect } from "vitest";
import { run, scratchFolder } from "../../src/sandbox/process.js";
import { Repository } from "../support/argocd.js";
import { ROOT, sandboxEnv } from "../support/program.js";

// npm builds whatever it packs, so it gets a copy: other tests are running the checkout's dist/.
const test = base.extend<{ folder: string; source: string }>({
  folder: async ({}, use) => {
    const scratch = await scratchFolder();
    await use(scratch.path);
    await scratch.remove();
  },
  source: async ({ folder }, use) => {
    const filter = (path: string) => !["node_modules", "dist", ".git"].includes(relative(ROOT, path));
    cpSync(ROOT, join(folder, "source"), { recursive: true, filter });
    await use(join(folder, "source"));
  },
});

/** With the developer's registry and cache, less what `npm test` has set about the checkout. */
async function npm(cwd: string, ...args: string[]) {
  const inherited = Object.entries(process.env).filter(([name]) => !/^npm_(package_|config_.*prefix)/.test(name));
  const quiet = ["--prefer-offline", "--no-audit", "--no-fund", "--no-update-notifier"];
  const { code, stdout, stderr } = await run("npm", [...args, ...quiet], { cwd, env: Object.fromEntries(inherited) });
  expect(code, stderr).toBe(0);
  return stdout.trim();
}

async function expectWorkingInstall(bin: string, modules: string, cwd: string) {
  const env = { PATH: process.env.PATH, HOME: cwd, ...sandboxEnv() };
  const demo = await run(join(bin, "lastcall"), ["demo"], { cwd, env });
  expect(demo.code, demo.stdout + demo.stderr).toBe(0);
  expect(demo.stdout).toContain("Terminated");
  expect(demo.stdout).toMatch(/^\s*api\s+(none|0)/m);
  expect((await run(join(bin, "kubectl-lastcall"), ["--help"], { cwd, env })).stdout).toContain("kubectl lastcall");
  expect(existsSync(join(modules, "lastcall/charts/lastcall/Chart.yaml"))).toBe(true);
}

describe.concurrent("installed outside the checkout, lastcall demo runs", () => {
  test("from npm pack", async ({ folder, source }) => {
    symlinkSync(join(ROOT, "node_modules"), join(source, "node_modules"));
    const tarball = join(source, await npm(source, "pack", "--silent"));
    const prefix = join(folder, "global");
    await npm(folder, "install", "--global", "--prefix", prefix, tarball);
    await expectWorkingInstall(join(prefix, "bin"), join(prefix, "lib/node_modules"), folder);
  });

  // npm cannot build a git URL for a global install, so the manual says to pack it first.
  test("from a git URL, as the manual says", async ({ folder, source }) => {
    await (await Repository.create(source)).commit();
    const tarball = await npm(folder, "pack", "--silent", `git+${pathToFileURL(source).href}`);
    const prefix = join(folder, "global");
    await npm(folder, "install", "--global", "--prefix", prefix, `./${tarball}`);
    await expectWorkingInstall(join(prefix, "bin"), join(prefix, "lib/node_modules"), folder);
  });
});
