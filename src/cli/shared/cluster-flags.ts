import type { Command } from "commander";

export function withClusterFlags(command: Command): Command {
  return command
    .option(
      "--kubeconfig <file>",
      "the kubeconfig (default: KUBECONFIG, ~/.kube/config, then the pod's service account)",
    )
    .option("--context <name>", "the kubeconfig's context to use");
}
