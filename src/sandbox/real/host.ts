// What real nodes need from the machine that they run on.
import { dirname, join } from "node:path";
import type { Binaries } from "../binaries.js";
import { output } from "../process.js";
import { downloadKubernetes, KUBERNETES_VERSION } from "../releases.js";
import { cached, findConda, installFromCondaForge, onPath } from "../tools.js";

export const SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
const CNI_PATH = "/usr/lib/cni:/opt/cni/bin:/usr/libexec/cni";

/** Each program, with the Debian package that has it. */
const PACKAGES = {
  buildah: "buildah",
  busybox: "busybox-static",
  conntrack: "conntrack",
  containerd: "containerd",
  ip: "iproute2",
  jq: "jq",
  nft: "nftables",
  ptp: "containernetworking-plugins",
  runc: "runc",
};

export type SystemProgram = keyof typeof PACKAGES;
export const NODE_PROGRAMS: SystemProgram[] = ["busybox", "conntrack", "containerd", "ip", "jq", "nft", "ptp", "runc"];

export function requireRoot(): void {
  if (process.platform !== "linux") throw new Error("real nodes need Linux, because they run in its namespaces");
  if (process.getuid?.() !== 0)
    throw new Error("real nodes need root, to make namespaces and run containers; run this with sudo");
}

export function systemProgram(program: SystemProgram): string {
  const path = findSystemProgram(program);
  if (!path) throw new Error(`${program} is not installed; on Debian it is in the package ${PACKAGES[program]}`);
  return path;
}

function findSystemProgram(program: SystemProgram): string | undefined {
  return onPath(program, program === "ptp" ? CNI_PATH : SYSTEM_PATH);
}

/** Installs the programs that are missing with apt-get, or says which packages to install. */
export async function installPrograms(
  programs: SystemProgram[],
  env: NodeJS.ProcessEnv,
  say?: (line: string) => void,
): Promise<void> {
  const missing = programs.filter((program) => !findSystemProgram(program)).map((program) => PACKAGES[program]);
  if (missing.length === 0) return;
  if (process.getuid?.() !== 0 || !onPath("apt-get", SYSTEM_PATH)) {
    throw new Error(`install these packages first (the names are Debian's): ${missing.join(" ")}`);
  }
  say?.(`Installing ${missing.join(", ")} with apt-get (once)`);
  const options = { env: { ...env, PATH: SYSTEM_PATH, DEBIAN_FRONTEND: "noninteractive" } };
  await output("apt-get", ["update"], options);
  await output("apt-get", ["install", "--yes", "--no-remove", "--no-install-recommends", ...missing], options);
}

export interface NodeBinaries {
  kubelet: string;
  kubeProxy: string;
}

/** The kubelet and kube-proxy from beside the API server, or else from the cache, which is filled if need be. */
export async function findNodeBinaries(binaries: Binaries, env: NodeJS.ProcessEnv): Promise<NodeBinaries> {
  const programs = ["kubelet", "kube-proxy"];
  let folder = dirname(binaries["kube-apiserver"]);
  if (!programs.every((program) => onPath(program, folder))) {
    const prefix = await cached(`kubelet-${KUBERNETES_VERSION}`, env, (into) => {
      const conda = findConda(env);
      if (conda) return installFromCondaForge(conda, [`kubernetes-server=${KUBERNETES_VERSION}`], into, env);
      return downloadKubernetes(programs, join(into, "bin"), env);
    });
    folder = join(prefix, "bin");
  }
  return { kubelet: join(folder, "kubelet"), kubeProxy: join(folder, "kube-proxy") };
}
