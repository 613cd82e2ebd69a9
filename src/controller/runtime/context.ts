import type { Logger } from "pino";
import type { KubeClient } from "../../kube/client.js";
import type { Fleet } from "../../snapshot/fleet.js";
import type { EventRecorder } from "./events.js";

/** What every loop of the acting controller is given. */
export interface ControllerContext {
  client: KubeClient;
  fleet: Fleet;
  log: Logger;
  events: EventRecorder;
  /** Nothing but status may be written. */
  observe: boolean;
  /** Aborts when the controller stops, or stops leading. */
  signal: AbortSignal;
}
