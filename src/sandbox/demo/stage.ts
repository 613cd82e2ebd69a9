import { readFileSync } from "node:fs";
import type { Pod } from "../../api/k8s.js";
import { isReady } from "../../api/objects.js";
import { formatDuration } from "../../api/time.js";
import type { NodeRetirement } from "../../api/types.js";
import { PODS, RETIREMENTS, SERVICES } from "../../kube/resources.js";
import { WatchCache } from "../../kube/watch-cache.js";
import { type Manifest, parseManifests } from "../apply.js";
import { type Finished, OwnedProcess } from "../process.js";
import { APP_CONTAINER } from "../real/images.js";
import type { Sandbox } from "../sandbox.js";
import { waitFor } from "../wait.js";
import { narrateNode, narratePod, narrateRetirement } from "./narrator.js";
import type { Screen, Tone } from "./screen.js";

/** Milliseconds of outage, by the name of the Service. */
export type Outages = Map<string, number>;

const EXAMPLES = new URL("../../../examples/", import.meta.url);

/** What a scenario plays on: the sandbox, the real controller, and a screen that follows the cluster. */
export class Stage {
  readonly pods: WatchCache<Pod>;
  readonly retirements: WatchCache<NodeRetirement>;
  private readonly cleanups: (() => unknown)[] = [];
  private controller?: OwnedProcess;
  private narrating = false;

  constructor(
    readonly sandbox: Sandbox,
    readonly screen: Screen,
    /** The path of lastcall's own entry point. */
    private readonly main: string,
  ) {
    this.pods = new WatchCache(sandbox.client, PODS);
    this.retirements = new WatchCache(sandbox.client, RETIREMENTS);
    this.pods.onChange((...change) => this.narrating && narratePod(screen, ...change));
    this.retirements.onChange((...change) => this.narrating && narrateRetirement(screen, ...change));
    sandbox.kubelets.nodes.onChange((...change) => this.narrating && narrateNode(screen, ...change));
  }

  async open(): Promise<void> {
    await Promise.all([this.pods.start(this.sandbox.signal), this.retirements.start(this.sandbox.signal)]);
  }

  /** From now on, or no longer, shows what happens to pods, nodes and retirements. */
  narrate(on = true): void {
    this.narrating = on;
  }

  /** `lastcall controller`, as its own process, with no environment but `env`. */
  startController(args: string[] = [], env: NodeJS.ProcessEnv = {}): void {
    const command = [this.main, "controller", "--kubeconfig", this.sandbox.kubeconfig, ...args];
    const controller = new OwnedProcess(process.execPath, command, { env });
    this.controller = controller;
    this.onEnd(() => controller.stop());
  }

  /** Applies a file of the package's `examples/`, such as `demo/policy.yaml`. */
  async apply(example: string): Promise<void> {
    this.screen.note(`$ kubectl apply -f examples/${example}`, "quiet");
    const manifests = parseManifests(readFileSync(new URL(example, EXAMPLES), "utf8"));
    await this.sandbox.apply(this.sandbox.real ? manifests.map(withWebServer) : manifests);
  }

  kubectl(...args: string[]): Promise<Finished> {
    this.screen.note(`$ kubectl ${args.join(" ")}`, "quiet");
    return this.sandbox.kubectl(args);
  }

  /** The first truthy answer. It fails at once if the controller or the control plane has stopped. */
  waitFor<T>(what: string, ask: () => T | undefined | false): Promise<T> {
    const askWhileRunning = (): T | undefined | false => {
      this.sandbox.assertRunning();
      if (this.controller?.running === false) throw new Error(`the controller stopped: ${this.controller.lastWords()}`);
      return ask();
    };
    return waitFor(what, askWhileRunning, { signal: this.sandbox.signal });
  }

  /** Waits for the node's retirement to be in this phase. */
  reaches(nodeName: string, phase: string): Promise<NodeRetirement> {
    return this.waitFor(`the retirement of ${nodeName} to be ${phase}`, () =>
      this.retirements.list().find(({ spec, status }) => spec.nodeName === nodeName && status?.phase === phase),
    );
  }

  /** Waits until the namespace has this many pods, all Ready, and each of its Services is up. */
  async serving(namespace: string, pods: number): Promise<void> {
    const { items: services } = await this.sandbox.client.list(SERVICES, { namespace });
    await this.waitFor(`the pods in ${namespace} to be Ready`, () => {
      const present = this.pods.list().filter(({ metadata }) => metadata.namespace === namespace);
      const allReady =
        present.length === pods && present.every((pod) => isReady(pod) && !pod.metadata.deletionTimestamp);
      return allReady && services.every(({ metadata }) => this.sandbox.meter.readyEndpoints(metadata) > 0);
    });
  }

  /** Each Service's outage since the last call, or since it first came up. */
  async takeOutages(namespace: string): Promise<Outages> {
    const { items: services } = await this.sandbox.client.list(SERVICES, { namespace });
    const outages = new Map(services.map(({ metadata }) => [metadata.name, this.sandbox.meter.outageMs(metadata)]));
    for (const { metadata } of services) this.sandbox.meter.reset(metadata);
    return outages;
  }

  onEnd(cleanup: () => unknown): void {
    this.cleanups.unshift(cleanup);
  }

  async close(): Promise<void> {
    this.narrate(false);
    for (const cleanup of this.cleanups) await cleanup();
    await this.sandbox.stop();
  }
}

/** Real nodes pull no images, so each workload runs the web server that they have. */
function withWebServer(manifest: Manifest & { spec?: { template?: { spec: object } } }): Manifest {
  const template = manifest.spec?.template;
  if (template) template.spec = { ...template.spec, containers: [APP_CONTAINER] };
  return manifest;
}

/** A table's cell for an outage. */
export function outageCell(milliseconds = 0): { text: string; tone: Tone } {
  if (milliseconds === 0) return { text: "0 ms", tone: "good" };
  return { text: milliseconds < 60_000 ? `${milliseconds} ms` : formatDuration(milliseconds), tone: "bad" };
}
