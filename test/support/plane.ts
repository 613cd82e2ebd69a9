import type { KubeObject } from "../../src/api/k8s.js";
import type { DrainPolicy, NodeRetirement } from "../../src/api/types.js";
import { PODS, POLICIES, RETIREMENTS } from "../../src/kube/resources.js";
import { WatchCache } from "../../src/kube/watch-cache.js";
import { Sandbox, type SandboxOptions } from "../../src/sandbox/sandbox.js";
import { waitFor } from "../../src/sandbox/wait.js";
import { CONTROLLER_ACCOUNT, Controller, type ControllerOptions, installControllerAccount } from "./controller.js";
import { PATIENCE_MS } from "./eventually.js";
import { policyBreaches, retirementBreaches } from "./invariants.js";

export interface PlaneOptions extends Omit<SandboxOptions, "env"> {
  /** The controller that the file's cases share. False starts none. */
  controller?: ControllerOptions | false;
  /** Values for the chart, whose service account and roles the controllers run with. */
  chartValues?: object;
}

/** One test file's control plane, its controllers, and the watch that holds every status to the invariants. */
export class Plane {
  readonly retirements: WatchCache<NodeRetirement>;
  readonly policies: WatchCache<DrainPolicy>;
  readonly pods;
  /** Every version of every retirement, in order, deleted ones too. */
  readonly history: NodeRetirement[] = [];
  readonly controllers: Controller[] = [];
  private breaches: { about: string; text: string }[] = [];
  private token?: Promise<string>;
  private cases = 0;

  private constructor(
    readonly sandbox: Sandbox,
    private readonly chartValues?: object,
  ) {
    this.retirements = new WatchCache(sandbox.client, RETIREMENTS, { optional: true });
    this.policies = new WatchCache(sandbox.client, POLICIES, { optional: true });
    this.pods = new WatchCache(sandbox.client, PODS, {
      trim: (pod) => ({ ...pod, metadata: { ...pod.metadata, managedFields: undefined } }),
    });
    this.retirements.onChange((retirement) => retirement && this.history.push(retirement));
    this.enforce(this.retirements, retirementBreaches);
    this.enforce(this.policies, policyBreaches);
  }

  static async start({ controller = {}, chartValues, ...options }: PlaneOptions = {}) {
    const plane = new Plane(
      await Sandbox.start({ env: process.env, startMs: 300, stopMs: 50, ...options }),
      chartValues,
    );
    const caches = [plane.retirements, plane.policies, plane.pods];
    await Promise.all(caches.map((cache) => cache.start(plane.sandbox.signal)));
    if (controller) await plane.startController(controller);
    return plane;
  }

  /** The controller that was started last. */
  get controller() {
    const controller = this.controllers.at(-1);
    if (!controller) throw new Error("no controller has been started");
    return controller;
  }

  async controllerKubeconfig(server?: string) {
    this.token ??= installControllerAccount(this.sandbox, this.chartValues);
    const identity = { token: await this.token, namespace: CONTROLLER_ACCOUNT.namespace, server };
    return this.sandbox.controlPlane.writeKubeconfig(identity);
  }

  /** It runs until the file ends, or until it is killed. */
  async startController(options: ControllerOptions = {}) {
    const controller = new Controller(await this.controllerKubeconfig(options.server), options);
    this.controllers.push(controller);
    return controller;
  }

  nextCaseId() {
    return `c${String(++this.cases).padStart(3, "0")}`;
  }

  /** Waits for a truthy answer, and fails at once if a controller or the control plane has crashed. */
  waitFor<T>(what: string, ask: () => T, signal?: AbortSignal) {
    const askWhileAlive = () => {
      const answer = ask();
      if (!answer) this.assertAlive();
      return answer;
    };
    return waitFor(what, askWhileAlive, { timeoutMs: PATIENCE_MS, signal }) as Promise<NonNullable<T>>;
  }

  /** Throws the breaches of objects whose name, or node's name, holds `id`. Each is thrown once. */
  assertInvariants(id = "") {
    const found = this.breaches.filter(({ about }) => about.includes(id));
    this.breaches = this.breaches.filter((breach) => !found.includes(breach));
    const texts = found.slice(0, 3).map(({ text }) => text);
    if (found.length > 0) throw new Error(`a status broke an invariant:\n${texts.join("\n")}`);
  }

  async stop() {
    try {
      this.assertAlive();
      this.assertInvariants();
      const refusal = this.controllers
        .flatMap((controller) => controller.refusals)
        .find((line) => !this.sandbox.controlPlane.wasStarting(Date.parse(/"time":"(.*?)"/.exec(line)?.[1] ?? "")));
      if (refusal) throw new Error(`the chart's roles lack a permission:\n${refusal}`);
    } finally {
      await Promise.all(this.controllers.map((controller) => controller.kill()));
      await this.sandbox.stop();
    }
  }

  private assertAlive() {
    this.sandbox.assertRunning();
    const crashed = this.controllers.find((controller) => controller.crashed);
    if (crashed) throw new Error(`the controller exited:\n${crashed.process.lastWords(15)}`);
  }

  private enforce<T extends KubeObject & { spec: object; status?: object }>(
    cache: WatchCache<T>,
    breachesOf: (object: T, previous?: T) => string[],
  ) {
    cache.onChange((object, previous) => {
      if (!object) return;
      const rules = breachesOf(object, previous?.metadata.uid === object.metadata.uid ? previous : undefined);
      if (rules.length === 0) return;
      const { name } = object.metadata;
      this.breaches.push({
        about: `${name} ${"nodeName" in object.spec ? String(object.spec.nodeName) : ""}`,
        text: `${cache.resource.kind} ${name}: ${rules.join("; ")}\n  ${JSON.stringify(object.status)}`,
      });
    });
  }
}
