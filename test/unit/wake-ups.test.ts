import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { WakeUps } from "../../src/snapshot/wake-ups.js";

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

function afterReading(pods: number) {
  const woken = vi.fn();
  const wakeUps = new WakeUps(woken);
  wakeUps.restAfterReading("node", pods);
  return { wakeUps, woken };
}

test("a holder of few pods is woken at once", () => {
  const { wakeUps, woken } = afterReading(110);
  wakeUps.wake("node");
  expect(woken).toHaveBeenCalledOnce();
});

test("many changes to a large workload wake its holder once, although it reads again meanwhile", () => {
  const { wakeUps, woken } = afterReading(960);
  for (let change = 0; change < 100; change++) wakeUps.wake("node");
  wakeUps.restAfterReading("node", 12);
  expect(woken).not.toHaveBeenCalled();
  vi.runAllTimers();
  expect(woken).toHaveBeenCalledOnce();
});

test("the first change after a quiet spell wakes at once", () => {
  const { wakeUps, woken } = afterReading(960);
  vi.advanceTimersByTime(1000);
  wakeUps.wake("node");
  expect(woken).toHaveBeenCalledOnce();
});
