import { spawn } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { GIT_ENV } from "../../support/files.js";

/** Serves each repository in `folder` as `/NAME`, read-only, by git's smart HTTP protocol on loopback. */
export async function serveGit(folder: string) {
  const server = createServer((request, response) => {
    const [, name, route] = /^\/([\w-]+)\/(info\/refs|git-upload-pack)/.exec(request.url ?? "") ?? [];
    if (!name) return void response.writeHead(404).end();
    const listing = route === "info/refs";
    const args = ["upload-pack", "--stateless-rpc", ...(listing ? ["--advertise-refs"] : []), join(folder, name)];
    const git = spawn("git", args, { env: GIT_ENV, stdio: ["pipe", "pipe", "ignore"] });
    response.writeHead(200, {
      "content-type": `application/x-git-upload-pack-${listing ? "advertisement" : "result"}`,
    });
    if (listing) response.write("001e# service=git-upload-pack\n0000");
    request.pipe(git.stdin).on("error", () => response.destroy());
    git.stdout.pipe(response);
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  return (server.address() as AddressInfo).port;
}
