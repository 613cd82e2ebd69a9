// The scenario `retire` on real nodes, where the measure is failed requests.
import { SERVICES } from "../../kube/resources.js";
import type { RealNodes } from "../real/real-nodes.js";
import type { Report } from "../real/request-meter.js";
import { retire } from "./retire.js";
import type { Tone } from "./screen.js";
import { drain, NAMESPACE, openShop } from "./shop.js";
import type { Stage } from "./stage.js";

export async function playOnRealNodes(stage: Stage, nodes: RealNodes): Promise<void> {
  const { screen } = stage;
  stage.startController();
  await openShop(stage);
  const services = (await stage.sandbox.client.list(SERVICES, { namespace: NAMESPACE })).items.map(
    ({ metadata }) => metadata,
  );
  screen.note("Each is a web server with no preStop hook, and gets 25 new connections a second through its Service.");

  const duringRetirement = await nodes.meter(services);
  await retire(stage);
  const withLastcall = await duringRetirement.stop();
  const duringDrain = await nodes.meter(services);
  const { stuck } = await drain(stage);
  const withKubectl = await duringDrain.stop();

  for (const [connection, title] of [
    ["keptAlive", "Failed requests, on kept-alive connections"],
    ["fresh", "Failed requests, on new connections"],
  ] as const) {
    const cell = (report: Report, service: string): { text: string; tone: Tone } => {
      const { failed, sent } = report.services[service]?.[connection] ?? {};
      return { text: `${failed} of ${sent}`, tone: failed === 0 ? "good" : "bad" };
    };
    screen.step(title);
    screen.table(
      ["SERVICE", "LASTCALL", "KUBECTL DRAIN"],
      services.map(({ name }) => [
        { text: name },
        cell(withLastcall, name),
        stuck.includes(name) ? { text: "never moved", tone: "bad" } : cell(withKubectl, name),
      ]),
    );
  }
}
