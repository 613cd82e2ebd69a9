import { createHash } from "node:crypto";
import { once } from "node:events";
import type { IncomingMessage, ServerResponse } from "node:http";
import https from "node:https";
import type { AddressInfo, Socket } from "node:net";
import { setTimeout as delay } from "node:timers/promises";
import { messageOf } from "../api/text.js";
import { SECOND } from "../api/time.js";
import type { Credential } from "./credentials.js";
import type { CredentialReceiver } from "./registrar.js";
import {
  type AdmissionRequest,
  type Answer,
  BadRequest,
  type Handler,
  parseReview,
  reviewOf,
  warning,
} from "./review.js";
import type { Route } from "./webhooks.js";

// The API server takes objects of up to 3 MiB.
const LARGEST_BODY = 4 * 1024 * 1024;
const PATIENCE_MS = 5 * SECOND;
// Longer than the API server's 90 s: a request on a connection that we are closing would fail open.
const KEEP_IDLE_MS = 120 * SECOND;
// The API server opens a connection for each eviction of a burst. One that the kernel drops is retried after a second.
const BACKLOG = 4096;
const STATUS_OF_ERROR: Record<string, string> = {
  ERR_HTTP_REQUEST_TIMEOUT: "408 Request Timeout",
  HPE_HEADER_OVERFLOW: "431 Request Header Fields Too Large",
};

export type ServerLog = Record<"debug" | "error", (fields: object, text: string) => void>;

/** Serves the webhooks to whoever knows a token, which only their configurations carry. */
export class WebhookServer implements CredentialReceiver {
  private readonly server: https.Server;
  private tokenDigests = new Set<string>();
  private certificate?: string;
  private closing = false;
  private lastRequestAt = -Infinity;
  /** How long each connection's handshake took, until its first request has been charged with that. */
  private readonly handshakes = new WeakMap<Socket, number>();

  constructor(
    private readonly handlers: Record<Route, Handler>,
    private readonly log: ServerLog,
  ) {
    this.server = https.createServer(
      {
        handshakeTimeout: PATIENCE_MS,
        headersTimeout: PATIENCE_MS,
        requestTimeout: PATIENCE_MS,
        connectionsCheckingInterval: SECOND,
        keepAliveTimeout: KEEP_IDLE_MS,
      },
      (request, response) => void this.serve(request, response),
    );
    this.server.on("clientError", (error, socket) => closeUnlessSpare(socket as Socket, error));
    this.timeHandshakes();
  }

  /** Returns the port. */
  async listen({ host, port }: { host?: string; port: number }): Promise<number> {
    await once(this.server.listen({ port, host, backlog: BACKLOG }), "listening").catch((error: unknown) => {
      throw new Error(`cannot serve the webhooks: ${messageOf(error)}`);
    });
    return (this.server.address() as AddressInfo).port;
  }

  accept(tokens: string[]): void {
    this.tokenDigests = new Set(tokens.map(digest));
  }

  present({ certificate, key }: Credential): void {
    if (certificate === this.certificate) return;
    this.server.setSecureContext({ cert: certificate, key });
    this.certificate = certificate;
  }

  /** Lets the answers under way finish. */
  async close(): Promise<void> {
    this.closing = true;
    // The API server never repeats a call that meets a closing connection. In a burst, answers first end their own.
    if (performance.now() - this.lastRequestAt < SECOND) await delay(SECOND / 2);
    const impatience = setTimeout(() => this.server.closeAllConnections(), 2 * SECOND);
    await new Promise((closed) => this.server.close(closed));
    clearTimeout(impatience);
  }

  private timeHandshakes(): void {
    const acceptedAt = new Map<string, number>();
    const peerOf = ({ remoteAddress, remotePort }: Socket): string => `${remoteAddress} ${remotePort}`;
    this.server.on("connection", (socket: Socket) => {
      const peer = peerOf(socket);
      acceptedAt.set(peer, performance.now());
      socket.once("close", () => acceptedAt.delete(peer));
    });
    this.server.on("secureConnection", (socket) => {
      const now = performance.now();
      this.handshakes.set(socket, now - (acceptedAt.get(peerOf(socket)) ?? now));
    });
  }

  private async serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const began = performance.now() - (this.handshakes.get(request.socket) ?? 0);
    this.handshakes.delete(request.socket);
    try {
      const route = this.routeOf(request);
      this.lastRequestAt = began;
      const admission = parseReview(await readBody(request));
      const review = reviewOf(admission.uid, await this.answer(route, admission, performance.now() - began));
      response.shouldKeepAlive &&= !this.closing;
      response.setHeader("content-type", "application/json").end(JSON.stringify(review));
    } catch (error) {
      this.log.debug({ error: messageOf(error), from: request.socket.remoteAddress }, "refused a webhook request");
      response.writeHead(error instanceof BadRequest ? error.code : 400, {
        "content-type": "text/plain; charset=utf-8",
        connection: "close",
      });
      response.end(`${messageOf(error)}\n`);
    }
  }

  /** Runs before any of the body is read, so that a caller without the token costs no memory. */
  private routeOf(request: IncomingMessage): Route {
    const [, route = "", token = ""] = /^\/([\w-]+)\/(\w+)(?:\?|$)/.exec(request.url ?? "") ?? [];
    // Digests are compared, so the time taken says nothing about the token.
    if (!this.tokenDigests.has(digest(token))) {
      throw new BadRequest(403, "only the API server may call this webhook, at the path in its configuration");
    }
    if (!Object.hasOwn(this.handlers, route)) throw new BadRequest(404, "there is no such webhook");
    if (request.method !== "POST") throw new BadRequest(405, "the method must be POST");
    if (!request.headers["content-type"]?.startsWith("application/json")) {
      throw new BadRequest(415, "the content type must be application/json");
    }
    return route as Route;
  }

  private async answer(route: Route, request: AdmissionRequest, spentMs: number): Promise<Answer> {
    try {
      return await this.handlers[route](request, spentMs);
    } catch (error) {
      if (error instanceof BadRequest) throw error;
      const { namespace, name } = request;
      this.log.error({ webhook: route, namespace, name, error: messageOf(error) }, "let a request through unjudged");
      return warning(`lastcall let this through unjudged: ${messageOf(error)}`);
    }
  }
}

/**
 * In a burst the API server opens more connections than it needs, and uses them for the next. Node takes one that has
 * sent nothing for a slow request, and would close it after 5 s, just as kubectl's retries come.
 */
function closeUnlessSpare(socket: Socket, { code = "" }: NodeJS.ErrnoException): void {
  if (code === "ERR_HTTP_REQUEST_TIMEOUT" && socket.bytesRead === 0) return void socket.setTimeout(KEEP_IDLE_MS);
  const status = STATUS_OF_ERROR[code] ?? "400 Bad Request";
  if (socket.writable) socket.write(`HTTP/1.1 ${status}\r\nConnection: close\r\n\r\n`);
  socket.destroy();
}

function readBody(request: IncomingMessage): Promise<string> {
  return new Promise((resolve, reject) => {
    const refuse = (): void => reject(new BadRequest(413, `the body is over ${LARGEST_BODY / 1024 / 1024} MiB`));
    if (Number(request.headers["content-length"]) > LARGEST_BODY) return refuse();
    const chunks: Buffer[] = [];
    let size = 0;
    request.on("data", (chunk: Buffer) => {
      size += chunk.length;
      if (size > LARGEST_BODY) refuse();
      else chunks.push(chunk);
    });
    request.on("end", () => resolve(Buffer.concat(chunks).toString()));
    request.on("error", reject);
  });
}

function digest(token: string): string {
  return createHash("sha256").update(token).digest("hex");
}
