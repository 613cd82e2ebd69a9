// The main story, for a throwaway cluster that runs lastcall and has two nodes labelled pool=workers.
import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { KubeClient } from "../../dist/kube/client.js";
import { loadEndpoint } from "../../dist/kube/kubeconfig.js";
import { PODS } from "../../dist/kube/resources.js";
import { WatchCache } from "../../dist/kube/watch-cache.js";
import { OutageMeter } from "../../dist/sandbox/outage-meter.js";
import { waitFor } from "../../dist/sandbox/wait.js";

const SERVICES = ["api", "checkout", "reports", "web"].map((name) => ({ namespace: "shop", name }));
const path = (relative) => fileURLToPath(new URL(relative, import.meta.url));

export async function program(command, args, env, input) {
  const running = promisify(execFile)(command, args, { env, maxBuffer: 2 ** 26 });
  running.child.stdin.on("error", () => undefined).end(input);
  return (await running).stdout;
}

/** Puts the demo's apps on `node`, retires it, and returns each Service's outage. */
export async function retireWorker({ kubeconfig, kubectl: binary, node, env: base = process.env }) {
  const env = { ...base, KUBECONFIG: kubeconfig };
  const kubectl = (...args) => program(binary, args, env);
  const wait = (...args) => kubectl("wait", "--timeout=5m", ...args);
  const client = new KubeClient(await loadEndpoint({ kubeconfig }, {}));
  const pods = new WatchCache(client, PODS);
  const meter = new OutageMeter(client, pods);
  const done = new AbortController();
  try {
    await Promise.all([pods.start(done.signal), meter.start(done.signal)]);
    const others = `--selector=kubernetes.io/hostname!=${node}`;
    await kubectl("cordon", others);
    await kubectl("apply", "-f", path("../demo/workloads.yaml"), "-f", path("../demo/policy.yaml"));
    await wait("--namespace=shop", "--for=condition=Available", "deployments", "--all");
    await waitFor("every Service to have an endpoint", () => SERVICES.every((each) => meter.readyEndpoints(each) > 0));
    await kubectl("uncordon", others);

    const retire = [path("../../dist/cli/main.js"), "retire", node, "--name=story"];
    await program(binary, ["apply", "-f", "-"], env, await program(process.execPath, retire, env));
    await wait("--for=condition=Stalled", "noderetirement/story");
    await kubectl("annotate", "pods", "--namespace=shop", "--selector=app=reports", "lastcall.dev/do-not-disrupt-");
    await wait("--for=condition=Ready", "noderetirement/story");
    if (await kubectl("get", "node", node, "--ignore-not-found")) throw new Error(`the node ${node} is still there`);
    return SERVICES.map((service) => ({ service: service.name, outageMs: meter.outageMs(service) }));
  } finally {
    done.abort();
    client.close();
  }
}
