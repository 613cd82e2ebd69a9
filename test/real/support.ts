// The harness for real nodes. It is the ordinary harness, with pods that run and requests that are sent.
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { DEPLOYMENTS, type Resource } from "../../src/kube/resources.js";
import { APP_CONTAINER, APP_IMAGE } from "../../src/sandbox/real/images.js";
import { HOST_FOLDER } from "../../src/sandbox/real/machine.js";
import { REBOOT_FILE } from "../../src/sandbox/real/real-nodes.js";
import type { Connection, MeteredService, Report } from "../../src/sandbox/real/request-meter.js";
import { type Cluster, clusterTest } from "../support/index.js";
import type { PlaneOptions } from "../support/plane.js";
import type { Workload, WorkloadOptions } from "../support/workload.js";

export { APP_IMAGE };

/** `test`, where `cluster.addNode` starts a real node. The controller runs outside the cluster, as in other tests. */
export function realTest(options: PlaneOptions = {}) {
  return clusterTest({ ...options, real: true });
}

export function realNodes({ sandbox }: Cluster) {
  if (!sandbox.real) throw new Error("this file's test must come from realTest()");
  return sandbox.real;
}

export interface AppOptions extends WorkloadOptions {
  /** By default a Deployment. */
  kind?: Resource;
  /** On nodes whose name matches, the server exits `afterMs` after each start. */
  crash?: { on: RegExp; afterMs: number };
  /** A PersistentVolumeClaim, in which the server counts its starts. */
  claim?: string;
}

/** The pod spec of the web server, which has a readiness probe and no preStop hook. */
export function appPodSpec({ crash, claim }: AppOptions = {}) {
  const settings = {
    ...(crash && { CRASH_ON: crash.on.source, CRASH_AFTER_MS: String(crash.afterMs) }),
    ...(claim && { STARTS_FILE: "/data/starts" }),
  };
  const container = {
    ...APP_CONTAINER,
    env: [
      { name: "NODE_NAME", valueFrom: { fieldRef: { fieldPath: "spec.nodeName" } } },
      ...Object.entries(settings).map(([name, value]) => ({ name, value })),
    ],
    volumeMounts: claim ? [{ name: "data", mountPath: "/data" }] : undefined,
  };
  const volumes = claim ? [{ name: "data", persistentVolumeClaim: { claimName: claim } }] : undefined;
  return { containers: [container], volumes };
}

export function deployApp(cluster: Cluster, options: AppOptions = {}) {
  const podSpec = { ...appPodSpec(options), ...options.podSpec };
  return cluster.workload(options.kind ?? DEPLOYMENTS, { ...options, podSpec });
}

/** One answer of the app, through the API server's proxy. */
export function ask(cluster: Cluster, { name }: Workload) {
  const path = `/api/v1/namespaces/${cluster.namespace}/services/${name}:80/proxy/`;
  return cluster.client.transport.json<{ pod: string; node: string; starts?: number }>({ method: "GET", path });
}

/** Sends requests to each app's Service until `stop()`. */
export async function meterRequests(cluster: Cluster, apps: { ref: MeteredService }[]) {
  const meter = await realNodes(cluster).meter(apps.map(({ ref }) => ref));
  cluster.onEnd(() => meter.stop().catch(() => undefined));
  return meter;
}

/** The failures on one kind of connection, as lines, so that a failed assertion shows each one's time and cause. */
export function failed({ failures }: Report, connection: Connection = "fresh") {
  return failures
    .filter((each) => each.connection === connection)
    .map(({ at, service, error }) => `${at} ${service} ${error}`);
}

export function summary({ services }: Report) {
  const total = (connection: Connection, field: "sent" | "failed") =>
    Object.values(services).reduce((sum, counts) => sum + counts[connection][field], 0);
  const of = (connection: Connection) => `${total(connection, "failed")} of ${total(connection, "sent")}`;
  return `${of("fresh")} requests failed on new connections, and ${of("keptAlive")} on kept-alive ones`;
}

/** Makes a local volume on an existing node, and returns the name of its claim. */
export async function localVolume(cluster: Cluster, node: string, claim = "data") {
  const nodeName = cluster.nodeName(node);
  const volumeName = `${cluster.id}-${claim}`;
  mkdirSync(join(realNodes(cluster).hostFolder(nodeName), volumeName));
  const common = { accessModes: ["ReadWriteOnce"], storageClassName: "" };
  const onNode = { matchExpressions: [{ key: "kubernetes.io/hostname", operator: "In", values: [nodeName] }] };
  await cluster.apply([
    {
      apiVersion: "v1",
      kind: "PersistentVolume",
      metadata: { name: volumeName },
      spec: {
        ...common,
        capacity: { storage: "1Mi" },
        local: { path: `${HOST_FOLDER}/${volumeName}` },
        nodeAffinity: { required: { nodeSelectorTerms: [onNode] } },
      },
    },
    {
      apiVersion: "v1",
      kind: "PersistentVolumeClaim",
      metadata: { name: claim },
      spec: { ...common, volumeName, resources: { requests: { storage: "1Mi" } } },
    },
  ]);
  return claim;
}

/** The spec of a pod that has its own node rebooted. `andThen` is a shell command, which the reboot may cut short. */
export function rebootPodSpec(andThen = "sleep 60") {
  const command = ["sh", "-c", `touch /host/${REBOOT_FILE}; ${andThen}`];
  return {
    restartPolicy: "Never",
    containers: [{ name: "reboot", image: APP_IMAGE, command, volumeMounts: [{ name: "host", mountPath: "/host" }] }],
    volumes: [{ name: "host", hostPath: { path: HOST_FOLDER } }],
  };
}
