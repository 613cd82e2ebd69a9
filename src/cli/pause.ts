import { Command } from "commander";
import { PAUSE_ALL, PAUSE_ALL_POLICY, PAUSE_REASON, PAUSED, PAUSED_BY } from "../api/marks.js";
import { isOpen } from "../decide/retirement/retiring-node.js";
import type { KubeClient } from "../kube/client.js";
import { hasCode } from "../kube/errors.js";
import type { ClusterOptions } from "../kube/kubeconfig.js";
import { POLICIES } from "../kube/resources.js";
import { annotate, AS_A_PERSON, nameOf, parseReason, requireOneOf, targetsOf, whoAmI } from "./pause/target.js";
import { withClusterFlags } from "./shared/cluster-flags.js";
import { withInstalled } from "./shared/cluster.js";
import { advise, Output, withExamples } from "./shared/output.js";

interface Flags extends ClusterOptions {
  all?: boolean;
  reason?: string;
}

/** No node can both have a label and lack it. */
const NO_NODE = {
  matchExpressions: ["Exists", "DoesNotExist"].map((operator) => ({ key: PAUSE_ALL, operator })),
};

export function pauseCommand(): Command {
  const command = new Command("pause")
    .summary("stop every retirement, a policy's or a node's, at once")
    .description(
      "Stops retirements where they are: cordons stay, and no pod moves. The stop is stored in the cluster and not in git, so neither Argo CD nor Flux undoes it.",
    )
    .argument("[name]", "a policy, a node or a retirement; dp/NAME, node/NAME and nr/NAME say which")
    .option("--all", "stop every retirement, present or future, with or without a policy")
    .option("--reason <text>", "why; whoever waits is shown this, with your name", parseReason);
  return withExamples(withClusterFlags(command), {
    "Stop everything": '--all --reason "incident 4211"',
    "Stop one pool's roll": 'workers --reason "new image looks slow"',
  }).action(pause);
}

async function pause(name: string | undefined, flags: Flags): Promise<void> {
  requireOneOf(name, flags.all);
  const output = new Output();
  const run = async (client: KubeClient): Promise<void> => {
    const details = { [PAUSE_REASON]: flags.reason ?? null, [PAUSED_BY]: await whoAmI(client) };
    if (name === undefined) {
      await pauseAll(client, { [PAUSE_ALL]: "true", ...details });
      return output.line("Every retirement is paused. To go on: lastcall resume --all");
    }
    const targets = (await targetsOf(client, name)).filter(
      (each) => each.kind === "DrainPolicy" || isOpen(each.object),
    );
    if (targets.length === 0)
      throw new Error(`the retirement of ${name} has finished or is being undone, so there is nothing to pause`);
    for (const target of targets) {
      await annotate(client, target, { [PAUSED]: "true", ...details });
      output.line(`${nameOf(target)} is paused. To go on: lastcall resume ${name}`);
    }
  };
  await withInstalled(flags, run, AS_A_PERSON);
  advise("While paused, lastcall drains nothing for a deadline or a cloud's notice either.");
}

/** The stop is a policy of its own. No repository holds it, so nothing prunes it, and it needs no new permission. */
async function pauseAll(client: KubeClient, annotations: Record<string, string | null>): Promise<void> {
  const name = PAUSE_ALL_POLICY;
  const set = Object.fromEntries(Object.entries(annotations).filter(([, value]) => value !== null));
  try {
    await client.create(POLICIES, { metadata: { name, annotations: set }, spec: { nodeSelector: NO_NODE } });
  } catch (error) {
    if (!hasCode(error, 409)) throw error;
    await client.patch(POLICIES, { name }, { metadata: { annotations } });
  }
}
