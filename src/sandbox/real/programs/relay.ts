// Runs in the cluster's network, and passes connections from a Unix socket to the API server. Arguments: socket, port.
import { connect, createServer } from "node:net";
import { splice } from "../splice.js";

const [socket, port] = process.argv.slice(2);
createServer((client) => splice(client, connect({ host: "127.0.0.1", port: Number(port), noDelay: true }))).listen(
  socket,
  () => console.log("listening"),
);
