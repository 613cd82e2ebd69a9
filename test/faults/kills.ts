import { expect } from "vitest";
import { DAY } from "../../src/api/time.js";
import type { Cluster } from "../support/cluster.js";
import type { SeenRequest } from "../support/fault-proxy.js";
import { isOver } from "./stories.js";
import type { Trial } from "./trial.js";

/** A life ends when each lane has made its write, or when this long has passed since the last one. */
const LULL_MS = 400;
const MOST_LIVES = 150;

/**
 * Gives each lane one write for each life of the controller. No later write of that lane reaches the API server, so the
 * cluster is left as by a kill right after that write, and one restart serves as a fault point in every lane.
 */
export async function killAfterEachWrite(
  trial: Trial,
  betweenLives: (writesOf: (lane: Cluster) => number) => Promise<void> = async () => {},
  isDone = isOver,
) {
  const points: SeenRequest[] = [];
  const served = new Set<Cluster>();
  trial.proxy.intercept((request) => {
    const lane = request.isWrite && !request.query.has("dryRun") ? trial.laneOf(request) : undefined;
    if (!lane) return undefined;
    if (served.has(lane)) return { kind: "answer", code: 503 };
    served.add(lane);
    points.push(request);
    return undefined;
  });
  // On a slow machine the kubelets would restore Ready before a marked pod's turn to be evicted. Such a pod is then
  // annotated and evicted in one go, which takes two writes, so its lane might never finish.
  trial.lanes[0].setKubeletTick(DAY);
  await trial.start();
  for (let lives = 1; ; lives++) {
    const busy = () => trial.lanes.filter((lane) => !isDone(lane));
    const isSpent = () =>
      points.every(({ code }) => code !== undefined) &&
      (busy().every((lane) => served.has(lane)) ||
        (served.size > 0 && Date.now() > (points.at(-1)?.arrivedAt ?? 0) + LULL_MS));
    await trial.plane.waitFor(
      `a write in ${busy()
        .map(({ id }) => id)
        .join(" or ")}`,
      isSpent,
    );
    await trial.controller.kill();
    await betweenLives((lane) => points.filter((request) => trial.laneOf(request) === lane).length);
    served.clear();
    await trial.controller.restart();
    if (busy().length === 0) return { lives, points: points.filter(({ code = 500 }) => code < 300) };
    expect(
      lives,
      `lives, with ${busy()
        .map(({ id }) => id)
        .join()} unfinished`,
    ).toBeLessThan(MOST_LIVES);
  }
}
