// Carries TCP between network namespaces through Unix sockets, which every namespace can reach by their path.
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { join } from "node:path";

const tcp = (port) => ({ host: "127.0.0.1", port });
const unix = (folder, port) => ({ path: join(folder, `${port}.sock`) });

/** Offers a loopback port of this namespace to the others. */
export const offer = (folder, port) => relay(unix(folder, port), tcp(port));

/** Makes a port that another namespace offers answer on this one's loopback. */
export const borrow = (folder, port) => relay(tcp(port), unix(folder, port));

async function relay(from, to) {
  const server = createServer({ noDelay: true }, (near) => {
    const far = connect({ ...to, noDelay: true });
    near.on("error", () => far.destroy()).pipe(far);
    far.on("error", () => near.destroy()).pipe(near);
  });
  await once(server.listen(from).unref(), "listening");
  return server;
}
