import { once } from "node:events";
import https from "node:https";
import { text } from "node:stream/consumers";
import tls from "node:tls";
import fc from "fast-check";
import { pino } from "pino";
import { afterAll, beforeEach, expect, test } from "vitest";
import { DAY } from "../../src/api/time.js";
import { issueCredential } from "../../src/guard/credentials.js";
import { fence } from "../../src/guard/fence.js";
import { type AdmissionRequest, BadRequest, parseReview } from "../../src/guard/review.js";
import { WebhookServer } from "../../src/guard/server.js";

const judged: AdmissionRequest[] = [];
const server = new WebhookServer(
  {
    eviction(request) {
      judged.push(request);
      if (request.name === "trouble") throw new Error("cannot reach the API server");
      return { allowed: false, message: "not yet" };
    },
    fence: (request) => fence(request, true),
  },
  pino({ enabled: false }),
);
const credential = await issueCredential("127.0.0.1", Date.now(), DAY);
server.accept([credential.token]);
server.present(credential);
const port = await server.listen({ host: "127.0.0.1", port: 0 });
const EVICTION = `/eviction/${credential.token}?timeout=2s`;

afterAll(() => server.close());
beforeEach(() => void judged.splice(0));

function review(request: object = {}) {
  const whole = { uid: "1", name: "api", object: {}, ...request };
  return JSON.stringify({ apiVersion: "admission.k8s.io/v1", kind: "AdmissionReview", request: whole });
}

/** With `unfinished`, the body never ends, so an answer shows that the server did not wait for it. */
function send({ body = review(), unfinished = false, headers = {}, ...options } = {}) {
  return new Promise<{ code?: number; body: string }>((resolve, reject) => {
    const target = { host: "127.0.0.1", port, ca: credential.certificate, method: "POST", path: EVICTION, ...options };
    const request = https.request({ ...target, headers: { "content-type": "application/json", ...headers } });
    request.on("response", async (response) => resolve({ code: response.statusCode, body: await text(response) }));
    request.on("error", reject);
    request.write(body);
    if (!unfinished) request.end();
  });
}

async function connect() {
  const socket = tls.connect({ host: "127.0.0.1", port, ca: credential.certificate });
  await once(socket, "secureConnect");
  return socket;
}

test("a spare connection outlasts a slow request, and is then served", { timeout: 60_000 }, async () => {
  const spare = await connect();
  const slowHead = await connect();
  slowHead.write(`POST ${EVICTION} HTTP/1.1\r\n`);
  expect(await text(slowHead)).toMatch(/^HTTP\/1.1 408 /);
  expect((await send({ createConnection: () => spare })).code).toBe(200);
});

test("what is not HTTP gets a 400, and its connection is closed", async () => {
  const socket = await connect();
  socket.write("hello\r\n\r\n");
  expect(await text(socket)).toMatch(/^HTTP\/1.1 400 /);
});

test("headers that are too large get a 431", async () => {
  expect(await send({ headers: { padding: "x".repeat(17_000) } })).toMatchObject({ code: 431 });
});

test("a refusal is a 429 with the handler's words", async () => {
  expect(JSON.parse((await send()).body).response).toEqual({
    uid: "1",
    allowed: false,
    status: { code: 429, reason: "TooManyRequests", message: "not yet" },
  });
});

test("a request that cannot be judged is let through, with a warning that says why", async () => {
  expect(JSON.parse((await send({ body: review({ name: "trouble" }) })).body).response).toEqual({
    uid: "1",
    allowed: true,
    warnings: ["lastcall let this through unjudged: cannot reach the API server"],
  });
});

test.for(["/", "/eviction", "/eviction/", `/eviction/${"0".repeat(64)}`, `/eviction/${credential.token.slice(1)}`])(
  "a request to %s is refused before its body is read",
  async (path) => {
    expect(await send({ path, unfinished: true })).toEqual({ code: 403, body: expect.stringContaining("API server") });
    expect(judged).toEqual([]);
  },
);

test.for([
  ["an unknown webhook", { path: `/constructor/${credential.token}` }, 404, "no such webhook"],
  ["another method", { method: "PUT" }, 405, "POST"],
  ["another content type", { headers: { "content-type": "text/plain" } }, 415, "application/json"],
  ["an empty body", { body: "" }, 400, "not JSON"],
  ["half a body", { body: review().slice(0, 40) }, 400, "not JSON"],
  ["deep nesting", { body: `${"[".repeat(1e5)}${"]".repeat(1e5)}` }, 400, "not an AdmissionReview"],
  ["another version", { body: review().replace("/v1", "/v1beta1") }, 400, "not an AdmissionReview"],
  ["no uid", { body: review({ uid: 7 }) }, 400, "request.uid"],
  ["no object", { body: review({ object: null }) }, 400, "request.object"],
  ["no pod for the fence", { path: `/fence/${credential.token}` }, 400, "not a pod"],
  ["a declared length over the limit", { headers: { "content-length": 2 ** 30 }, unfinished: true }, 413, "4 MiB"],
  ["an endless body", { body: " ".repeat(4 * 2 ** 20 + 1), unfinished: true }, 413, "4 MiB"],
] as const)("%s is refused, with the reason", async ([, options, code, reason]) => {
  expect(await send(options)).toEqual({ code, body: expect.stringContaining(reason) });
  expect(judged).toEqual([]);
});

test("a body that stalls is cut off", async () => {
  expect(await send({ body: "{", unfinished: true })).toMatchObject({ code: 408 });
});

test("any JSON is either a review or a bad request", () => {
  const requests = fc.oneof(fc.jsonValue(), fc.record({ uid: fc.jsonValue(), object: fc.jsonValue() }));
  const outcome = (request: unknown) => {
    try {
      const { uid, object } = parseReview(JSON.stringify({ ...JSON.parse(review()), request }));
      return typeof uid === "string" && typeof object === "object" && object !== null;
    } catch (error) {
      return error instanceof BadRequest;
    }
  };
  fc.assert(fc.property(requests, outcome), { seed: 6, numRuns: 1000 });
});

test("a port that is taken gets a clear error", async () => {
  const second = new WebhookServer({} as never, pino({ enabled: false }));
  await expect(second.listen({ host: "127.0.0.1", port })).rejects.toThrow(/cannot serve the webhooks: .*EADDRINUSE/);
});
