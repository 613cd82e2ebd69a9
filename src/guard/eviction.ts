import type { Pod } from "../api/k8s.js";
import { LIMITS } from "../api/limits.js";
import { EVICTOR, FIELD_MANAGER, POD_TEMPLATE_HASH } from "../api/marks.js";
import { plainText } from "../api/text.js";
import { EMPTY_LEDGER, type Ledger } from "../decide/guard/deferrals.js";
import { guardingPolicy, type Judgement, judgeEviction, mayObject } from "../decide/guard/guard.js";
import { replicaSetOwner } from "../decide/surge/release-marks.js";
import type { KubeClient } from "../kube/client.js";
import { DEPLOYMENTS, PODS } from "../kube/resources.js";
import type { Fleet } from "../snapshot/fleet.js";
import { readWorkloadOf } from "../snapshot/pods.js";
import { DirectReader, type Reader } from "../snapshot/reader.js";
import { type Ledgers, ledgerName } from "./ledgers.js";
import type { RecentRefusals } from "./recent-refusals.js";
import { type AdmissionRequest, type Answer, BadRequest } from "./review.js";

interface Eviction {
  metadata?: { annotations?: Record<string, string> };
  deleteOptions?: { dryRun?: string[]; preconditions?: { uid?: string } };
}

export interface EvictionSources {
  client: KubeClient;
  fleet: Fleet;
  ledgers: Ledgers;
  recent: RecentRefusals;
  /** The user that lastcall is to the API server. */
  username: string;
  onNotice(pod: Pod, notice: NonNullable<Judgement["notice"]>): void;
}

const ALLOW: Answer = { allowed: true };

/** Of the request it believes only which pod is meant, and who asks. All else is read from the cluster. */
export async function answerEviction(request: AdmissionRequest, sources: EvictionSources): Promise<Answer> {
  const { client, fleet, ledgers, recent } = sources;
  const { namespace, name } = request;
  if (!isName(namespace) || !isName(name)) throw new BadRequest(400, "request.namespace and request.name name no pod");
  const { metadata, deleteOptions }: Eviction = request.object;
  if (request.userInfo?.username === sources.username && metadata?.annotations?.[EVICTOR] === FIELD_MANAGER) {
    return ALLOW;
  }
  if (!fleet.resolvedPolicies().some(({ spec }) => spec.evictionGuard)) return ALLOW;

  const pod = await client.get(PODS, { namespace, name });
  const node = pod?.spec.nodeName === undefined ? undefined : fleet.nodes.get(pod.spec.nodeName);
  const policy = node && guardingPolicy(node, fleet.resolvedPolicies());
  if (!pod || !node || !policy || !mayObject(pod, node, Date.now())) return ALLOW;
  // The API server refuses an eviction that was meant for an earlier pod of this name.
  if ((deleteOptions?.preconditions?.uid ?? pod.metadata.uid) !== pod.metadata.uid) return ALLOW;

  // `kubectl drain --dry-run=server` sets only the second flag.
  const dryRun = request.dryRun === true || Boolean(deleteOptions?.dryRun?.length);
  const repeated = dryRun ? undefined : recent.repeat(pod, node, Date.now());
  if (repeated) return { allowed: false, message: repeated };

  // The server's cache may be a moment old. The ledger, which is never stale when written, covers that moment.
  const reader = new DirectReader(client, { notOlderThan: "0" });
  prefetchDeployment(reader, pod);
  const view = await readWorkloadOf(reader, pod, { policy, judgeOnly: true });
  const judge = (ledger: Ledger): Judgement => {
    const all = { nodes: fleet.nodes.list(), retirements: fleet.retirements.list(), policies: [policy] };
    return judgeEviction({ now: Date.now(), node, view, fleet: all, nodeOf: (key) => fleet.nodes.get(key) }, ledger);
  };
  const lease = ledgerName(view.workload.owner.uid);

  // kubectl would retry a refused dry run for ever, so it gets a warning.
  if (dryRun) {
    const { refusal } = judge(ledgers.get(lease) ?? EMPTY_LEDGER);
    return { allowed: true, warning: refusal && plainText(`a real eviction would be deferred: ${refusal}`, 250) };
  }
  const { refusal, notice, ledger } = await ledgers.update(lease, judge);
  if (notice) sources.onNotice(pod, notice);
  if (!refusal) return ALLOW;
  const message = plainText(refusal, LIMITS.message);
  recent.note(pod, node, { message, ledger }, Date.now());
  return { allowed: false, message };
}

/** Saves a round trip: a ReplicaSet is named for its Deployment and its hash. A wrong guess is simply not used. */
function prefetchDeployment(reader: Reader, pod: Pod): void {
  const { namespace, labels } = pod.metadata;
  const suffix = `-${labels?.[POD_TEMPLATE_HASH]}`;
  const replicaSet = replicaSetOwner(pod)?.name;
  if (!replicaSet?.endsWith(suffix)) return;
  reader.find(DEPLOYMENTS, { namespace, name: replicaSet.slice(0, -suffix.length) }).catch(() => undefined);
}

function isName(value: unknown): value is string {
  return typeof value === "string" && /^[a-z0-9][-a-z0-9.]{0,252}$/.test(value);
}
