// Runs inside a new network namespace: brings up loopback and the relays, and then starts the program.
import { execFileSync, spawn } from "node:child_process";
import { borrow, offer } from "./relay.mjs";

const { folder, reaches, serves, program, args } = JSON.parse(process.argv[2]);
execFileSync("ip", ["link", "set", "lo", "up"]);
await Promise.all([...reaches.map((port) => borrow(folder, port)), ...serves.map((port) => offer(folder, port))]);
spawn(program, args, { stdio: "inherit" }).on("exit", (code) => process.exit(code ?? 1));
