import { describe, expect, test } from "vitest";
import { timestamp } from "../../src/api/time.js";
import { explainRefusal } from "../../src/decide/drain/attempts.js";
import { apply, decide, firstMoves } from "./world/driver.js";
import { addVolume, fateOf, story, worldOf, ZONE } from "./world/harm.js";
import { START } from "./world/world.js";

describe("remedies", () => {
  const waitOf = async (world) => (await firstMoves(world, "old")).steps[0].waits[0];

  test.for([
    ["a StatefulSet", () => ({ kind: "StatefulSet" }), true],
    ["a Recreate Deployment", () => ({ spec: { strategy: { type: "Recreate" } } }), false],
    ["an operator's pod", () => ({ kind: "Database" }), false],
    [
      "a StatefulSet with one shared claim",
      (world) => ({ kind: "StatefulSet", podSpec: addVolume(world, { key: ZONE, values: ["a"], source: {} }) }),
      false,
    ],
    [
      "a StatefulSet whose standby is never Ready",
      () => ({ kind: "StatefulSet", on: ["old", "b"], broken: true }),
      false,
    ],
  ])("a replica is advised for %s only if it would help", async ([, appIn, advised]) => {
    const world = worldOf();
    world.addApp({ name: "api", on: ["old"], ...appIn(world) });
    for (const standby of world.pods.slice(1)) standby.status.conditions[0].status = "False";
    world.retire("old");
    const { reason, remedy } = await waitOf(world);
    expect([reason, remedy.includes("add a replica")]).toEqual(["DowntimeRequired", advised]);
  });

  test.for([
    [{ minAvailable: 2 }, "waiting cannot help: relax the budget, or scale StatefulSet shop/api to 3"],
    [{ maxUnavailable: 0 }, "waiting cannot help: relax the budget"],
  ])("the budget %j is passed by scaling only if it does not grow too", async ([budget, remedy]) => {
    expect((await waitOf(story({ kind: "StatefulSet", on: ["old", "b"], budget }).world)).remedy).toBe(remedy);
  });

  test("a looser budget is not advised while replacements crash", async () => {
    const { world } = story(
      { on: ["old", "old", "b"], budget: { maxUnavailable: 1 }, broken: true },
      { rollout: { watchFor: "0s" } },
    );
    apply(world, "old", await firstMoves(world, "old"));
    world.tick(1000);
    world.pods.at(-1).status.containerStatuses = [{ name: "main", state: { waiting: { reason: "CrashLoopBackOff" } } }];
    expect(await waitOf(world)).toMatchObject({
      reason: "PodDisruptionBudget",
      remedy: expect.stringMatching(/^fix (?!.*relax)/),
    });
  });

  test("a budget that still books an eviction says so, and until when", async () => {
    const { world } = story({ on: ["old", "b"], budget: { maxUnavailable: 1 } });
    const disruptedPods = { [world.pods[0].metadata.name]: timestamp(START) };
    await firstMoves(world, "old");
    Object.assign(world.budgets[0].status, { disruptedPods, currentHealthy: 1, disruptionsAllowed: 0 });
    const [step] = (await decide(world, "old")).steps;
    expect(fateOf(step)).toBe("PodDisruptionBudget");
    expect(step.waits[0].message).toMatch(/still books an eviction of shop\/api-\d+ .* ends at 2027-03-01T12:02:00Z/);
  });

  test.for([
    ['poddisruptionbudget.policy "api" is forbidden: pdb disruptions allowed is negative', "PodDisruptionBudget"],
    [
      'poddisruptionbudget.policy "api" is forbidden: DisruptedPods map too big - too many evictions not confirmed by PDB controller',
      "PodDisruptionBudget",
    ],
    ['poddisruptionbudgets.policy "api" is forbidden: User "lastcall" cannot get resource', "Forbidden"],
  ])("the 403 %s", ([message, reason]) => {
    expect(explainRefusal("evict", story({}).world.pods[0], { code: 403, message, causes: [] }).reason).toBe(reason);
  });
});
