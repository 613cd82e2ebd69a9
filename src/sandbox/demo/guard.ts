import { DO_NOT_DISRUPT } from "../../api/marks.js";
import { LOOPBACK, reservePort } from "../ports.js";
import { waitFor } from "../wait.js";
import { compareWithDrain, NAMESPACE, openShop, PODS } from "./shop.js";
import type { Outages, Stage } from "./stage.js";

export async function play(stage: Stage): Promise<void> {
  const reserved = await reservePort();
  stage.onEnd(() => reserved.release());
  const address = `${LOOPBACK}:${reserved.port}`;
  stage.startController(["--namespace=default", `--webhook-listen=${address}`, `--webhook-url=https://${address}`]);
  await openShop(stage);

  const guarded = await drainUnderGuard(stage);
  stage.screen.step("The guard is turned off");
  await stage.kubectl("delete", "drainpolicy", "workers");
  await compareWithDrain(stage, guarded);
}

async function drainUnderGuard(stage: Stage): Promise<Outages> {
  const { screen, sandbox } = stage;
  screen.step("A policy turns the guard on, and kubectl drains node-a");
  await stage.apply("demo/guard.yaml");
  // A dry run changes nothing, and its warning shows that the API server has begun to ask the guard.
  const dryRun = ["drain", "node-a", "--dry-run=server", "--pod-selector=app=api"];
  const isGuarded = async (): Promise<boolean> => (await sandbox.kubectl(dryRun)).stderr.includes("would be deferred");
  await waitFor("the guard to answer", isGuarded, { intervalMs: 200, signal: sandbox.signal });
  stage.narrate();
  const drain = stage.kubectl("drain", "node-a");
  await stage.waitFor(
    "all but the opted-out pod to move",
    () => stage.pods.list().filter(({ spec }) => spec.nodeName === "node-a").length === 1,
  );

  screen.step("The owner of reports lets it move");
  await stage.kubectl("annotate", "pod", "-n", NAMESPACE, "-l", "app=reports", `${DO_NOT_DISRUPT}-`);
  const { code, stderr } = await drain;
  if (code !== 0) throw new Error(`kubectl drain failed: ${stderr}`);
  await stage.serving(NAMESPACE, PODS);
  stage.narrate(false);

  screen.step("The drain has succeeded. This is what kubectl was told meanwhile");
  for (const app of ["api", "reports"]) {
    screen.note(new RegExp(`denied the request: (${NAMESPACE}/${app}-.*)`).exec(stderr)?.[1] ?? `${app}: nothing`);
  }
  return stage.takeOutages(NAMESPACE);
}
