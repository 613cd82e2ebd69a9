import { readdirSync, readFileSync, readlinkSync } from "node:fs";
import { expect, test } from "vitest";
import { prints, startDemo } from "../support/demo.js";
import { eventually } from "../support/eventually.js";

/** The kernel settings that a kubelet and kube-proxy change where they can, and the cgroups that they would make. */
function hostState() {
  const settings = [
    "kernel/panic",
    "kernel/panic_on_oops",
    "vm/overcommit_memory",
    "kernel/hostname",
    "net/ipv4/ip_forward",
  ];
  const cgroups = readdirSync("/sys/fs/cgroup", { recursive: true, encoding: "utf8" });
  return {
    settings: settings.map((name) => readFileSync(`/proc/sys/${name}`, "utf8")),
    cgroups: cgroups.filter((path) => /kubepods|k8s\.io/.test(path)),
    links: readdirSync("/sys/class/net"),
    folders: readdirSync("/var/lib").filter((name) => /kubelet|cni|sandbox/.test(name)),
  };
}

/** Every process of the machine. One may end while it is being read. */
function processes() {
  return readdirSync("/proc")
    .filter((name) => /^\d+$/.test(name))
    .flatMap((pid) => {
      try {
        const parent = /^PPid:\s+(\d+)/m.exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1];
        const command = readFileSync(`/proc/${pid}/cmdline`, "utf8").replaceAll("\0", " ");
        return [{ pid, parent, command, network: readlinkSync(`/proc/${pid}/ns/net`) }];
      } catch {
        return [];
      }
    });
}

function descendants(pid: string, all = processes()): ReturnType<typeof processes> {
  return all.filter(({ parent }) => parent === pid).flatMap((child) => [child, ...descendants(child.pid, all)]);
}

test("the demo on real nodes counts failed requests, changes nothing on the host, and leaves nothing after SIGKILL", async () => {
  const before = hostState();
  const { demo, folder, leavesNothing } = await startDemo("--real", "--keep");
  await prints(demo, /kubectl get nodes/);
  const table = demo.stdout.split("Failed requests, on new connections")[1];
  for (const app of ["api", "reports", "web"])
    expect(table).toMatch(new RegExp(`${app} +0 of [1-9]\\d+ +[1-9]\\d* of`));
  expect(table).toMatch(/checkout +0 of [1-9]\d+ +never moved/);
  expect(hostState()).toEqual(before);
  expect(readFileSync("/proc/self/mounts", "utf8")).not.toContain(folder.replaceAll(" ", "\\040"));

  const started = descendants(String(demo.pid));
  for (const program of ["kubelet", "containerd", "kube-proxy", "/app.mjs"]) {
    expect(started.map(({ command }) => command).join("\n")).toContain(program);
  }
  const apiServer = started.find(({ command }) => command.includes("--etcd-servers"));
  const destinations = readFileSync(`/proc/${apiServer?.pid}/net/route`, "utf8")
    .split("\n")
    .map((line) => line.split("\t")[1]);
  expect(destinations, "the cluster's network has no default route").not.toContain("00000000");

  await demo.stop("SIGKILL");
  await leavesNothing();
  const isOurs = ({ pid, network }) => started.some((each) => each.pid === pid && each.network === network);
  await eventually(() => expect(processes().filter(isOurs)).toEqual([]));
  expect(hostState()).toEqual(before);
});
