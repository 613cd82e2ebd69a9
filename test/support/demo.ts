import { mkdirSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { type OwnedProcess, run, scratchFolder } from "../../src/sandbox/process.js";
import { eventually } from "./eventually.js";
import { sandboxEnv, startLastcall } from "./program.js";

/** A demo with a temporary folder of its own, whose path is then in the arguments of every program that it starts. */
export async function startDemo(...args: string[]) {
  const scratch = await scratchFolder();
  const folder = join(scratch.path, "a folder");
  mkdirSync(folder);
  const demo = startLastcall(["demo", ...args], { env: { ...sandboxEnv(), TMPDIR: folder }, cwd: folder });
  onTestFinished(() => demo.stop().then(() => scratch.remove()));
  const programs = async () => {
    const { stdout } = await run("ps", ["-A", "-ww", "-o", "args="], { env: { PATH: process.env.PATH } });
    return stdout.split("\n").filter((line) => line.includes(folder));
  };
  const leavesNothing = () =>
    eventually(async () => expect([...(await programs()), ...readdirSync(folder)]).toEqual([]));
  return { demo, folder, programs, leavesNothing };
}

export async function prints(demo: OwnedProcess, pattern: RegExp) {
  await eventually(() => !demo.running || pattern.test(demo.stdout), { timeoutMs: 300_000 });
  expect(`${demo.stdout}${demo.stderr}`).toMatch(pattern);
}
