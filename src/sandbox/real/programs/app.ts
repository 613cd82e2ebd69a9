// An ordinary web server with no preStop hook: on SIGTERM it answers what it has accepted, and exits.
import { appendFileSync, readFileSync } from "node:fs";
import { createServer } from "node:http";

const { HOSTNAME: pod, NODE_NAME: node = "", CRASH_ON, CRASH_AFTER_MS = "0", STARTS_FILE } = process.env;

// On a volume, this file shows whether data outlived a restart.
if (STARTS_FILE) appendFileSync(STARTS_FILE, `${pod}\n`);
const starts = STARTS_FILE ? readFileSync(STARTS_FILE, "utf8").trim().split("\n").length : undefined;

const server = createServer((_request, response) => {
  if (!server.listening) response.setHeader("connection", "close");
  response.end(JSON.stringify({ pod, node, starts }));
}).listen(80);
process.on("SIGTERM", () => server.close(() => process.exit(0)));

if (CRASH_ON && new RegExp(CRASH_ON).test(node)) setTimeout(() => process.exit(1), Number(CRASH_AFTER_MS));
