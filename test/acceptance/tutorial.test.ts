import { readFileSync } from "node:fs";
import { dirname } from "node:path";
import { test } from "vitest";
import { run } from "../../src/sandbox/process.js";
import { folderWith, GIT_ENV } from "../support/files.js";
import { eventually, expect, ROOT, sandboxEnv } from "../support/index.js";
import { startLastcall } from "../support/program.js";

const page = readFileSync(`${ROOT}docs/tutorial.md`, "utf8");
const [start, ...steps] = [...page.matchAll(/^```sh\n([^]*?)^```/gm)].map(([, commands]) => commands);

test("the tutorial's commands retire a node, and print what the page says", async (context) => {
  // The test run has done the npm script's set-up already, so only its last command is run.
  expect(start).toBe("npm run demo -- --keep\n");
  const demo = startLastcall(["demo", "--keep"], { env: sandboxEnv() });
  context.onTestFinished(() => demo.stop("SIGINT").then(() => undefined));
  await eventually(() => !demo.running || demo.stdout.includes("kubectl get nodes"), { timeoutMs: 300_000 });
  const exports = demo.stdout.match(/export \w+=.*/g) ?? [];
  expect(exports, demo.stderr).toHaveLength(2);

  const { root } = folderWith(context);
  const env = { ...GIT_ENV, PATH: `${dirname(process.execPath)}:${process.env.PATH}`, HOME: root, TMPDIR: root };
  const { code, stdout, stderr } = await run("bash", ["-e", "-c", [...exports, ...steps].join("\n")], {
    cwd: ROOT,
    env,
  });
  expect(code, stdout + stderr).toBe(0);
  const story = [
    /Deployment\/reports +blocked[^]*exit code 2/,
    /providerID: sandbox:\/\/\/node-c/,
    /lastcall plan: blocked[^]*shop\/api-\S+ \| surge[^]*exit code 2/,
    /Blocked \w+ +shop\/reports-\S+ +\(DoNotDisrupt\)/,
    /Terminated/,
    /\nNAME +STATUS.*\nnode-b .*\n(?!node-)/,
    /\n\w+ Retire node node-c\n\w+ Start\n$/,
  ];
  expect(stdout).toMatch(new RegExp(story.map(({ source }) => source).join("[^]*")));
});
