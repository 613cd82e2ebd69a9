import { once } from "node:events";
import http from "node:http";
import type { AddressInfo } from "node:net";
import { messageOf } from "../../api/text.js";
import type { Metrics } from "./metrics.js";

export interface HealthOptions {
  address: { host?: string; port: number };
  metrics: Metrics;
  /** Why this replica is not ready, or undefined when it is. */
  notReady(): string | undefined;
}

export interface HealthServer {
  port: number;
  close(): void;
}

type Answer = [code: number, body: string, headers?: http.OutgoingHttpHeaders];

/** Serves /healthz, /readyz and /metrics from memory: no request reaches the API server. */
export async function serveHealth(options: HealthOptions): Promise<HealthServer> {
  const server = http.createServer({ requestTimeout: 10_000 }, (request, response) => {
    void answer(request, options)
      .catch((error: unknown): Answer => [500, `${messageOf(error)}\n`])
      .then(([code, body, headers]) => {
        response.writeHead(code, { "content-type": "text/plain; charset=utf-8", ...headers }).end(body);
      });
  });
  const { host, port } = options.address;
  await once(server.listen(port, host), "listening").catch((error: unknown) => {
    throw new Error(`cannot serve --listen ${host ?? ""}:${port}: ${messageOf(error)}`);
  });
  return {
    port: (server.address() as AddressInfo).port,
    close: () => server.close().closeAllConnections(),
  };
}

async function answer({ method, url = "" }: http.IncomingMessage, options: HealthOptions): Promise<Answer> {
  if (method !== "GET" && method !== "HEAD") return [405, "only GET and HEAD are served\n", { allow: "GET, HEAD" }];
  switch (url.split("?")[0]) {
    case "/healthz":
      return [200, "ok\n"];
    case "/readyz": {
      const why = options.notReady();
      return why ? [503, `${why}\n`] : [200, "ok\n"];
    }
    case "/metrics":
      return [200, await options.metrics.render(), { "content-type": options.metrics.contentType }];
    default:
      return [404, "the paths are /healthz, /readyz and /metrics\n"];
  }
}
