import type { KubeObject, Node } from "../api/k8s.js";
import { GROUP } from "../api/marks.js";
import { groupBy } from "../api/objects.js";
import type { DrainPolicy, NodeRetirement } from "../api/types.js";
import { type Policy, resolvePolicy } from "../decide/policy/policy.js";
import type { KubeClient } from "../kube/client.js";
import { hasCode } from "../kube/errors.js";
import { NODES, POLICIES, type Resource, RETIREMENTS } from "../kube/resources.js";
import { WatchCache } from "../kube/watch-cache.js";
import { trimmerFor } from "./trim.js";

/** The three kinds that are cached whole. */
export class Fleet {
  readonly nodes: WatchCache<Node>;
  readonly retirements: WatchCache<NodeRetirement>;
  readonly policies: WatchCache<DrainPolicy>;
  private resolved?: { from: readonly DrainPolicy[]; policies: Policy[] };
  private indexed?: { from: readonly NodeRetirement[]; byNode: Map<string, NodeRetirement[]> };
  private readonly resolvedOnce = new WeakMap<DrainPolicy, Policy>();

  constructor(client: KubeClient, onError: (resource: Resource, error: unknown) => void) {
    const cache = <T extends KubeObject>(resource: Resource<T>): WatchCache<T> =>
      new WatchCache(client, resource, { trim: trimmerFor(resource), onError: (error) => onError(resource, error) });
    this.nodes = cache(NODES);
    this.retirements = cache(RETIREMENTS);
    this.policies = cache(POLICIES);
  }

  async start(signal: AbortSignal): Promise<void> {
    await Promise.all([this.nodes.start(signal), this.retirements.start(signal), this.policies.start(signal)]);
  }

  /** The same array until a policy changes. */
  resolvedPolicies(): readonly Policy[] {
    const from = this.policies.list();
    if (this.resolved?.from !== from) {
      const policies = from.map((policy) => {
        const resolved = this.resolvedOnce.get(policy) ?? resolvePolicy(policy);
        this.resolvedOnce.set(policy, resolved);
        return resolved;
      });
      this.resolved = { from, policies };
    }
    return this.resolved.policies;
  }

  /** Every retirement that names this node, finished ones too. */
  retirementsOf(nodeName: string): readonly NodeRetirement[] {
    const from = this.retirements.list();
    if (this.indexed?.from !== from) this.indexed = { from, byNode: groupBy(from, ({ spec }) => spec.nodeName) };
    return this.indexed.byNode.get(nodeName) ?? [];
  }
}

/** Fails with one clear line when the server cannot be reached, refuses us, or lacks the CRDs. */
export async function checkCluster(client: KubeClient): Promise<void> {
  for (const resource of [RETIREMENTS, POLICIES]) {
    try {
      await client.list(resource, { fieldSelector: "metadata.name=-", notOlderThan: "0" });
    } catch (error) {
      // A CRD that was installed a moment ago answers 429, which the caches wait out.
      if (hasCode(error, 429)) continue;
      if (hasCode(error, 401))
        throw new Error("the API server does not accept the kubeconfig's credentials (401 Unauthorized)");
      if (!hasCode(error, 404)) throw error;
      throw new Error(
        `the CRD ${resource.plural}.${GROUP} is not installed; install the chart, or run kubectl apply -f crds/`,
      );
    }
  }
}
