import type { Logger } from "pino";
import { RETIREMENT } from "../api/marks.js";
import { isBeingRemoved } from "../api/objects.js";
import { messageOf } from "../api/text.js";
import type { DeferralSource } from "../decide/drain/model.js";
import type { KubeClient } from "../kube/client.js";
import type { Fleet } from "../snapshot/fleet.js";
import { Claims } from "./deferrals.js";
import { answerEviction, type EvictionSources } from "./eviction.js";
import { fence } from "./fence.js";
import { Ledgers } from "./ledgers.js";
import { RecentRefusals } from "./recent-refusals.js";
import { Registrar, type Registration } from "./registrar.js";
import { WebhookServer } from "./server.js";

export interface GuardOptions extends Registration, Pick<EvictionSources, "onNotice"> {
  /** Every replica writes with it, so it must not be tied to leadership. */
  client: KubeClient;
  /** Its caches must have started. */
  fleet: Fleet;
  listen: { host?: string; port: number };
  log: Logger;
  signal: AbortSignal;
}

export interface Guard {
  deferrals: DeferralSource;
  /** It has a certificate that the API server was told to trust. */
  isServing(): boolean;
  /** Stops serving, once the answers under way are sent. */
  close(): Promise<void>;
}

/** Serves both webhooks. A failure to register them is logged and retried, and never keeps retirements from running. */
export async function startGuard(options: GuardOptions): Promise<Guard> {
  const { client, fleet, log, signal, onNotice } = options;
  const ledgers = new Ledgers(client, options.namespace, (error) =>
    log.warn({ kind: "Lease", error: messageOf(error) }, "a watch failed, and is retried"),
  );
  const claims = new Claims(ledgers, client, log, signal);
  const [username] = await Promise.all([whoAmI(client), ledgers.start(signal)]);

  const recent = new RecentRefusals();
  const server = new WebhookServer(
    {
      eviction: (request) => answerEviction(request, { client, fleet, ledgers, recent, username, onNotice }),
      fence: (request) => fence(request, nodesBeingDrained(fleet, claims)),
    },
    log,
  );
  await server.listen(options.listen);
  void new Registrar(client, options, server, log).run(signal);
  return { deferrals: claims, isServing: () => server.hasCertificate, close: () => server.close() };
}

/** By a retirement, or by someone else whose eviction the guard has claimed. */
function nodesBeingDrained(fleet: Fleet, claims: DeferralSource): string[] {
  const claimed = new Set(claims.nodeNames());
  return fleet.nodes
    .list()
    .filter(
      (node) => node.metadata.annotations?.[RETIREMENT] ?? (claimed.has(node.metadata.name) && isBeingRemoved(node)),
    )
    .map(({ metadata }) => metadata.name)
    .sort();
}

async function whoAmI(client: KubeClient): Promise<string> {
  const { status } = await client.transport.json<{ status: { userInfo: { username: string } } }>({
    method: "POST",
    path: "/apis/authentication.k8s.io/v1/selfsubjectreviews",
    body: { apiVersion: "authentication.k8s.io/v1", kind: "SelfSubjectReview" },
  });
  return status.userInfo.username;
}
