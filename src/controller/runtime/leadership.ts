import type { Logger } from "pino";
import { messageOf } from "../../api/text.js";
import { KubeClient } from "../../kube/client.js";
import { LeaderElection } from "../../kube/leader.js";
import type { TransportHooks } from "../../kube/transport.js";
import type { Fleet } from "../../snapshot/fleet.js";

/** What the acting replica works with. */
export interface Term {
  client: KubeClient;
  signal: AbortSignal;
  /** Throws once this replica may no longer act. `client` calls it; whatever else acts must call it too. */
  beforeWrite?: () => void;
}

export interface Candidate extends Pick<TransportHooks, "onResponse"> {
  client: KubeClient;
  fleet: Fleet;
  log: Logger;
  namespace: string;
  signal: AbortSignal;
}

const LEASE_NAME = "lastcall";

/** Stands by, and runs `act` once this replica leads. It throws if the Lease is lost: the process must then end. */
export async function whileLeading(candidate: Candidate, act: (term: Term) => Promise<void>): Promise<void> {
  const { fleet, log, namespace, onResponse } = candidate;
  const election = new LeaderElection(candidate.client, {
    lease: { namespace, name: LEASE_NAME },
    onError: (error) => log.warn({ error: messageOf(error) }, "cannot read or write the Lease"),
  });
  await election.check();
  const beforeWrite = (): void => election.assertLeading();
  const client = new KubeClient(candidate.client.transport.endpoint, { beforeWrite, onResponse });
  log.info({ identity: election.identity }, "standing by");
  try {
    await election.lead(candidate.signal, async (signal) => {
      log.info({ identity: election.identity }, "leading");
      // A standby's watches can be silent for a while, and must not hide the last leader's writes.
      await Promise.all([fleet.nodes, fleet.retirements, fleet.policies].map((cache) => cache.relist(signal)));
      await act({ client, signal, beforeWrite });
      // Breaks off what is still in flight before the Lease is released.
      client.close();
    });
  } finally {
    client.close();
  }
}
