// Runs in the cluster's network, and sends requests until SIGTERM or its time limit. Its argument is a `Load` as JSON.
// It prints "started" once every target answers, and a `Report` as JSON when it ends.
import { Agent, get } from "node:http";
import { setTimeout as delay } from "node:timers/promises";
import type { Connection, Load, Report, Target } from "../request-meter.js";

const TIMEOUT_MS = 10_000;
const PER_SECOND = { fresh: 25, keptAlive: 10 };
const WARM_UP = { answersInARow: 10, tries: 600 };
const KEPT_FAILURES = 1000;

const { targets, limitMs } = JSON.parse(process.argv[2] ?? "") as Load;
const report: Report = { services: {}, failures: [] };
const inFlight = new Set<Promise<void>>();

/** Why the request failed, or undefined. It is never retried. */
function send({ host, port, path }: Target, agent: Agent | false, timeout = TIMEOUT_MS): Promise<string | undefined> {
  return new Promise((resolve) => {
    const fail = (error: NodeJS.ErrnoException): void => resolve(error.code ?? error.message);
    const request = get({ host, port, path, agent, timeout }, (response) => {
      response.on("error", fail).resume();
      response.on("end", () => resolve(response.statusCode === 200 ? undefined : `HTTP ${response.statusCode}`));
    });
    request.on("error", fail).on("timeout", () => request.destroy(new Error("timed out")));
  });
}

/** kube-proxy learns of a new Service a moment after it exists. */
async function warmUp(target: Target): Promise<void> {
  let inARow = 0;
  for (let tries = 0; inARow < WARM_UP.answersInARow; tries++) {
    const error = await send(target, false, 500);
    if (error && tries > WARM_UP.tries) throw new Error(`the Service ${target.name} does not answer: ${error}`);
    inARow = error ? 0 : inARow + 1;
    if (error) await delay(100);
  }
}

function stream(target: Target, connection: Connection): NodeJS.Timeout {
  const agent = connection === "keptAlive" && new Agent({ keepAlive: true });
  const counts = (report.services[target.name] ??= {
    fresh: { sent: 0, failed: 0 },
    keptAlive: { sent: 0, failed: 0 },
  });
  return setInterval(() => {
    const at = new Date().toISOString();
    counts[connection].sent++;
    const answered = send(target, agent).then((error) => {
      inFlight.delete(answered);
      if (!error) return;
      counts[connection].failed++;
      if (report.failures.length < KEPT_FAILURES) report.failures.push({ at, service: target.name, connection, error });
    });
    inFlight.add(answered);
  }, 1000 / PER_SECOND[connection]);
}

await Promise.all(targets.map(warmUp));
const timers = targets.flatMap((target) => [stream(target, "fresh"), stream(target, "keptAlive")]);
const stopped = new Promise((resolve) => process.once("SIGTERM", resolve));
console.log("started");
await Promise.race([stopped, delay(limitMs)]);
for (const timer of timers) clearInterval(timer);
await Promise.all(inFlight);
process.stdout.write(JSON.stringify(report), () => process.exit(0));
