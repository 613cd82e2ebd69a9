import { expect, test } from "vitest";
import { addPreStopSleep } from "../../src/guard/pre-stop.js";

const SLEEP = { preStop: { sleep: { seconds: 20 } } };
const OWN_HOOK = { preStop: { exec: { command: ["drain"] } } };

/** The pod as the API server has it after the webhook's patch, all of whose operations add. */
function admitted(pod, value = "20s") {
  const copy = structuredClone({ metadata: {}, ...pod });
  for (const { path, value: added } of addPreStopSleep({ uid: "1", object: copy }, value).patch ?? []) {
    const keys = path
      .split("/")
      .slice(1)
      .map((key) => key.replace("~1", "/"));
    const last = keys.pop();
    keys.reduce((parent, key) => parent[key], copy)[last] = added;
  }
  return copy;
}

test("containers without a hook get the sleep, and the grace period grows by as much", () => {
  const postStart = { exec: { command: ["warm"] } };
  const { spec } = admitted({
    spec: {
      terminationGracePeriodSeconds: 45,
      initContainers: [{ name: "sidecar", restartPolicy: "Always" }],
      containers: [{}, { lifecycle: OWN_HOOK }, { lifecycle: { postStart } }],
    },
  });
  expect(spec).toEqual({
    terminationGracePeriodSeconds: 65,
    initContainers: [{ name: "sidecar", restartPolicy: "Always" }],
    containers: [{ lifecycle: SLEEP }, { lifecycle: OWN_HOOK }, { lifecycle: { postStart, ...SLEEP } }],
  });
});

test("a second call changes nothing, and one after a container was injected does not lengthen the grace again", () => {
  const once = admitted({ metadata: { annotations: { team: "shop" } }, spec: { containers: [{}] } });
  expect(admitted(once)).toEqual(once);
  once.spec.containers.push({});
  expect(admitted(once)).toEqual({
    metadata: { annotations: { team: "shop", "lastcall.dev/pre-stop-sleep": "20s" } },
    spec: { terminationGracePeriodSeconds: 50, containers: [{ lifecycle: SLEEP }, { lifecycle: SLEEP }] },
  });
});

test("a pod that came with the annotation still gets a grace period that Kubernetes accepts", () => {
  const metadata = { annotations: { "lastcall.dev/pre-stop-sleep": "1s" } };
  const { spec } = admitted({ metadata, spec: { terminationGracePeriodSeconds: 5, containers: [{}] } });
  expect(spec.terminationGracePeriodSeconds).toBe(20);
});

test.for([
  ["1m30s", 90],
  ["1500ms", 2],
] as const)("%s is a sleep of %i seconds", ([value, seconds]) => {
  expect(admitted({ spec: { containers: [{}] } }, value).spec.containers[0].lifecycle.preStop.sleep).toEqual({
    seconds,
  });
});

test.for([
  ["whose containers all have hooks", { spec: { containers: [{ lifecycle: OWN_HOOK }] } }, "20s"],
  [
    "that mirrors a static pod",
    { metadata: { annotations: { "kubernetes.io/config.mirror": "1" } }, spec: { containers: [{}] } },
    "20s",
  ],
  ["in a namespace that says 0s", { spec: { containers: [{}] } }, "0s"],
] as const)("a pod %s is left as it is", ([, object, value]) => {
  expect(addPreStopSleep({ uid: "1", object }, value)).toEqual({ allowed: true });
});

test.for(["", "20", "true", "2h", "1e3s"])("the value %j lets the pod in unchanged, with a warning", (value) => {
  expect(addPreStopSleep({ uid: "1", object: { spec: { containers: [{}] } } }, value)).toEqual({
    allowed: true,
    warning: expect.stringMatching(/pre-stop-sleep is ".*at most 1h, such as 20s/),
  });
});
