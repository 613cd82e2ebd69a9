// Karpenter's own drain against lastcall's, on the same work. It needs the programs that docs/neighbours.md lists.
import { NODE_CLAIMS, nodePool, startKarpenter, KARPENTER_FILES } from "../test/peers/support/karpenter.mjs";
import { peerFiles, Peers } from "../test/peers/support/peers.mjs";
import { median, range, repeat, RUNS, say, until, withRig } from "./rig.mjs";

const PODS = Number(process.env.LASTCALL_BENCH_PODS ?? 20);

const WORKS = {
  [`${PODS} single replicas`]: (namespace) =>
    range(PODS).map((index) => ({ namespace, name: `app-${index}`, replicas: 1 })),
  [`${PODS} replicas under maxUnavailable: 1`]: (namespace) => [
    { namespace, name: "app", replicas: PODS, budget: { maxUnavailable: 1 } },
  ],
};

const DRAINS = {
  async Karpenter({ client }, node) {
    const { items } = await client.list(NODE_CLAIMS);
    await client.delete(NODE_CLAIMS, items.find(({ status }) => status?.nodeName === node.metadata.name).metadata);
  },
  async lastcall(rig, node) {
    await rig.addPolicy(node.metadata.labels.pool, { termination: "Auto" });
    await rig.retire(node);
  },
};

export async function karpenter() {
  peerFiles(...KARPENTER_FILES);
  return withRig(async (rig) => {
    const peers = new Peers(rig.sandbox);
    try {
      await startKarpenter(peers);
      await rig.startController();
      return await compare(rig);
    } finally {
      await peers.stop();
    }
  });
}

async function compare(rig) {
  const rows = [];
  let pools = 0;
  for (const [work, appsIn] of Object.entries(WORKS)) {
    const results = {};
    for (const [who, drain] of Object.entries(DRAINS)) {
      say(`${work}, drained by ${who}`);
      const runs = await repeat(RUNS, () => measure(rig, `pool-${++pools}`, appsIn, drain));
      results[who] = {
        seconds: median(runs.map(({ seconds }) => seconds)),
        down: Math.max(...runs.map(({ down }) => down)),
      };
    }
    const said = Object.entries(results).map(
      ([who, { seconds, down }]) => `${who} ${seconds.toFixed(1)} s, ${down} Services down`,
    );
    rows.push({
      work: `A Karpenter node with ${work}`,
      result: said.join("; "),
      target: "lastcall: none down",
      holds: results.lastcall.down === 0,
    });
  }
  return rows;
}

/** From the request until the node is gone and every app is whole, on a node that Karpenter launches meanwhile. */
async function measure(rig, pool, appsIn, drain) {
  const { kubelets } = rig.sandbox;
  const apps = appsIn(pool);
  await rig.addNamespace(pool);
  await rig.sandbox.apply(nodePool(pool));
  await rig.deploy(pool, apps);
  const nodes = kubelets.nodes.list().filter(({ metadata }) => metadata.labels.pool === pool);
  if (nodes.length !== 1)
    throw new Error(`Karpenter spread the work over ${nodes.length} nodes, and it must be on one`);
  const began = performance.now();
  await drain(rig, nodes[0]);
  await until("the node to go", () => !kubelets.nodes.get(nodes[0].metadata.name));
  await rig.allServing(apps);
  return { seconds: (performance.now() - began) / 1000, down: rig.servicesDown(apps) };
}
