import { test as base } from "vitest";
import { Cluster } from "./cluster.js";
import { Plane, type PlaneOptions } from "./plane.js";

export { describe, expect } from "vitest";
export { CRASH_AFTER, NEW_POD_STATE, RUN_FOR, START_AFTER, STATE, STOP_AFTER } from "../../src/sandbox/pod-life.js";
export type { Cluster } from "./cluster.js";
export { consistently, eventually } from "./eventually.js";
export { lastcall, ROOT, sandboxEnv } from "./program.js";

/** `test`, with one control plane for the file and a `cluster` for each case. */
export function clusterTest(options: PlaneOptions = {}) {
  return base.extend<{ plane: Plane; cluster: Cluster }>({
    plane: [
      async ({}, use) => {
        const plane = await Plane.start(options);
        await use(plane);
        await plane.stop();
      },
      { scope: "file" },
    ],
    cluster: async ({ plane, signal, task }, use) => {
      const cluster = await Cluster.open(plane, signal);
      await use(cluster);
      const [error] = task.result?.errors ?? [];
      if (error) error.message += `\n\n${cluster.describe()}`;
      await cluster.close();
    },
  });
}

export const test = clusterTest();
