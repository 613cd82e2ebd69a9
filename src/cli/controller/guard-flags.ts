import { type Command, InvalidArgumentError, Option } from "commander";
import type { Logger } from "pino";
import type { Registry } from "prom-client";
import { DAY, MINUTE, SECOND, tryParseDuration } from "../../api/time.js";
import type { Guard } from "../../guard/guard.js";
import type { KubeClient } from "../../kube/client.js";
import type { Fleet } from "../../snapshot/fleet.js";
import { type Address, parseAddress } from "../shared/address.js";

export interface GuardFlags {
  webhookListen?: Address;
  webhookUrl?: URL;
  webhookName: string;
  webhookCertLifetime: number;
  webhookBusyLimit: number;
}

interface Replica {
  client: KubeClient;
  fleet: Fleet;
  namespace?: string;
  registry: Registry;
  log: Logger;
  signal: AbortSignal;
}

export function withGuardFlags(command: Command): Command {
  return command
    .addOption(
      new Option("--webhook-listen <host:port>", "serve the eviction guard, the fence and the preStop sleep")
        .argParser(parseAddress)
        .conflicts("observe"),
    )
    .option("--webhook-url <url>", "outside a cluster: register the webhooks at this https://HOST:PORT", parseOrigin)
    .option("--webhook-name <name>", "of the webhooks' configurations, Secret and Service", parseName, "lastcall")
    .addOption(
      new Option("--webhook-cert-lifetime <duration>", "a certificate is replaced half-way through this")
        .argParser(parseLifetime)
        .default(90 * DAY, "90d"),
    )
    .addOption(
      new Option("--webhook-busy-limit <duration>", "an eviction that cannot be judged for this long is let through")
        .argParser(parseBusyLimit)
        .default(MINUTE, "1m"),
    )
    .hook("preAction", (running) => {
      const given = ["webhookUrl", "webhookName", "webhookCertLifetime", "webhookBusyLimit"].some(
        (flag) => running.getOptionValueSource(flag) === "cli",
      );
      if (given && !running.getOptionValue("webhookListen")) {
        throw new Error("the other --webhook flags need --webhook-listen HOST:PORT");
      }
    });
}

/** Undefined without `--webhook-listen`. */
export async function guardFor(
  { webhookListen: listen, webhookUrl: url, webhookName: name, webhookCertLifetime, webhookBusyLimit }: GuardFlags,
  { namespace, ...replica }: Replica,
): Promise<Guard | undefined> {
  if (!listen) return undefined;
  if (!namespace) throw new Error("--webhook-listen needs --namespace, because the kubeconfig's context names none");
  const [{ startGuard }, { EventRecorder }] = await Promise.all([
    import("../../guard/guard.js"),
    import("../../controller/runtime/events.js"),
  ]);
  const events = new EventRecorder(replica.client, replica.log);
  return startGuard({
    ...replica,
    namespace,
    listen,
    url,
    name,
    certificateLifetimeMs: webhookCertLifetime,
    busyLimitMs: webhookBusyLimit,
    onNotice: (resource, object, notice) => events.record(resource, object, notice),
  });
}

function parseOrigin(text: string): URL {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url?.protocol !== "https:" || url.href !== `${url.origin}/`) {
    throw new InvalidArgumentError("Write https://HOST:PORT, with no path, as the API server reaches this process.");
  }
  return url;
}

function parseName(text: string): string {
  if (/^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$/.test(text)) return text;
  throw new InvalidArgumentError("Write a name of lower-case letters, digits and hyphens.");
}

function parseLifetime(text: string): number {
  const milliseconds = tryParseDuration(text) ?? 0;
  if (milliseconds < 10 * SECOND) throw new InvalidArgumentError("Write a duration of 10s or more, such as 30d.");
  return milliseconds;
}

function parseBusyLimit(text: string): number {
  const milliseconds = tryParseDuration(text) ?? 0;
  if (milliseconds < SECOND || milliseconds > 10 * MINUTE)
    throw new InvalidArgumentError("Write a duration from 1s to 10m.");
  return milliseconds;
}
