import type { KubeObject, Node } from "../../api/k8s.js";
import { byName } from "../../api/objects.js";
import { nearest } from "../../api/text.js";
import type { ClientOptions, KubeClient } from "../../kube/client.js";
import { hasCode } from "../../kube/errors.js";
import type { ClusterOptions } from "../../kube/kubeconfig.js";
import { NODES, type Resource } from "../../kube/resources.js";

/** Connects for the length of one command. */
export async function withCluster<T>(
  flags: ClusterOptions,
  use: (client: KubeClient) => Promise<T>,
  options?: ClientOptions,
): Promise<T> {
  const [{ KubeClient }, { loadEndpoint }] = await Promise.all([
    import("../../kube/client.js"),
    import("../../kube/kubeconfig.js"),
  ]);
  const client = new KubeClient(await loadEndpoint(flags, process.env), options);
  try {
    return await use(client);
  } finally {
    client.close();
  }
}

/** The same, for a command that has nothing to do unless lastcall's CRDs are there. */
export function withInstalled<T>(
  flags: ClusterOptions,
  use: (client: KubeClient) => Promise<T>,
  options?: ClientOptions,
): Promise<T> {
  const checkThenUse = async (client: KubeClient): Promise<T> => {
    const { checkCluster } = await import("../../snapshot/fleet.js");
    await checkCluster(client);
    return use(client);
  };
  return withCluster(flags, checkThenUse, options);
}

/** Every object of a kind that the cluster may not have. */
export async function listIfPresent<T extends KubeObject>(client: KubeClient, resource: Resource<T>): Promise<T[]> {
  try {
    return (await client.list(resource)).items;
  } catch (error) {
    if (hasCode(error, 404)) return [];
    throw error;
  }
}

/** The nodes that a command line names, as `NAME` or `node/NAME`, or selects. Each must exist. */
export async function chooseNodes(client: KubeClient, names: string[], selector?: string): Promise<Node[]> {
  if (selector !== undefined) {
    if (names.length > 0) throw new Error("name nodes or pass --selector, not both");
    // An unset shell variable must not come to mean every node.
    if (selector.trim() === "") throw new Error("--selector is empty, which would select every node");
    const { items } = await client.list(NODES, { labelSelector: selector });
    if (items.length === 0) throw new Error(`no node matches the selector ${selector}`);
    return items.sort(byName);
  }
  const nodes: Node[] = [];
  for (const name of new Set(names.map((given) => given.replace(/^nodes?\//, "")))) {
    const node = await client.get(NODES, { name });
    if (!node) {
      const known = (await client.list(NODES)).items.map(({ metadata }) => metadata.name);
      throw notFound("node", name, known);
    }
    nodes.push(node);
  }
  return nodes;
}

export function notFound(what: string, name: string, known: string[]): Error {
  const meant = known.find((candidate) => candidate.startsWith(`${name}.`)) ?? nearest(name, known);
  return new Error(`there is no ${what} named ${name}${meant ? `; did you mean ${meant}?` : ""}`);
}
