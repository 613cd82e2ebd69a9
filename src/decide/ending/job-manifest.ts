// The Job that a hand-off makes from its CronJob, and how that Job ended.
import type { Job, KubeObject, Node, StringMap } from "../../api/k8s.js";
import { LIMITS } from "../../api/limits.js";
import { HAND_OFF, RETIREMENT } from "../../api/marks.js";
import { conditionOf, zoneOf } from "../../api/objects.js";
import { plainText } from "../../api/text.js";
import { DAY, SECOND } from "../../api/time.js";
import type { EndingRecord, JobRecord } from "./model.js";

/** CronJob annotation: with "true", the Job's pod runs on the drained node itself. */
export const RUN_ON_NODE = "lastcall.dev/run-on-node";
/** Job finalizer: the Job stays until its result is in the retirement, so an absent Job is one that was never made. */
export const JOB_FINALIZER = "lastcall.dev/hand-off";

interface Template<Spec> {
  metadata?: { labels?: StringMap; annotations?: StringMap };
  spec: Spec;
}
type Containers = { env?: { name: string }[] }[];
type PodTemplate = Template<{ containers: Containers; initContainers?: Containers; tolerations?: object[] }>;

export interface CronJob extends KubeObject {
  spec: { suspend?: boolean; jobTemplate: Template<{ template: PodTemplate }> };
}

export interface HandOffOrder {
  retirementName: string;
  node: Node;
  record: EndingRecord & { job: JobRecord };
}

const KEPT_FOR = 7 * DAY;

/** Why no Job may be made from it. The label is the consent of whoever can write in lastcall's namespace. */
export function cronJobProblem(cronJob: CronJob | undefined): { message: string; remedy: string } | undefined {
  if (!cronJob)
    return { message: "does not exist", remedy: "create it in lastcall's own namespace, or correct handOff.cronJob" };
  const { name, namespace, labels } = cronJob.metadata;
  if (labels?.[HAND_OFF] !== "true") {
    const remedy = `if it is meant for this, kubectl label cronjob -n ${namespace} ${name} --overwrite ${HAND_OFF}=true`;
    return { message: `lacks the label ${HAND_OFF}: "true"`, remedy };
  }
  if (cronJob.spec.suspend) return undefined;
  return {
    message: "is not suspended, so it also runs by itself, with no node",
    remedy: "set its spec.suspend to true",
  };
}

export function jobManifest(
  cronJob: CronJob,
  order: HandOffOrder,
): { metadata: { name: string; namespace?: string } & Record<string, unknown>; spec: object } {
  const { metadata = {}, spec } = cronJob.spec.jobTemplate;
  const { node, record, retirementName } = order;
  const onNode = cronJob.metadata.annotations?.[RUN_ON_NODE] === "true";
  // The reboot kills a pod on that node. If Kubernetes ran the pod again, the node would reboot twice.
  const runsOnce = onNode && record.termination === "Reboot";
  const { containers, initContainers, tolerations = [] } = spec.template.spec;
  const podSpec = {
    ...spec.template.spec,
    containers: withVariables(containers, order),
    initContainers: initContainers && withVariables(initContainers, order),
    ...(onNode && { nodeName: node.metadata.name, tolerations: [...tolerations, { operator: "Exists" }] }),
    ...(runsOnce && { restartPolicy: "Never" }),
  };
  const podLabels = { ...spec.template.metadata?.labels, [HAND_OFF]: "true" };
  return {
    metadata: {
      name: record.job.name,
      namespace: record.job.namespace,
      labels: { ...metadata.labels, [HAND_OFF]: "true" },
      annotations: { ...metadata.annotations, [RETIREMENT]: retirementName },
      finalizers: [JOB_FINALIZER],
    },
    spec: {
      backoffLimit: 0,
      ttlSecondsAfterFinished: KEPT_FOR / SECOND,
      ...spec,
      ...(runsOnce && { backoffLimit: 0, podFailurePolicy: undefined }),
      template: { metadata: { ...spec.template.metadata, labels: podLabels }, spec: podSpec },
    },
  };
}

/** Nothing while the Job runs. */
export function resultOf(job: Job | undefined): Pick<JobRecord, "result" | "succeededAt" | "message"> {
  const success = job && conditionOf(job, "Complete");
  if (success?.status === "True") return { result: "Succeeded", succeededAt: success.lastTransitionTime };
  const failure = job && conditionOf(job, "Failed");
  if (failure?.status === "True") {
    const words = [failure.reason, failure.message].filter(Boolean).join(": ");
    return { result: "Failed", message: plainText(words || "it gave no reason", LIMITS.message) };
  }
  if (job && !job.metadata.deletionTimestamp) return {};
  return { result: "Failed", message: "it was deleted before it was seen to finish" };
}

/** Ours come first, so that the template's own variables can refer to them. */
function withVariables(containers: Containers, { node, record, retirementName }: HandOffOrder): Containers {
  const variables = {
    NODE_NAME: node.metadata.name,
    NODE_PROVIDER_ID: node.spec.providerID,
    NODE_ZONE: zoneOf(node),
    NODE_BOOT_ID: record.bootID,
    LASTCALL_TERMINATION: record.termination,
    LASTCALL_RETIREMENT: retirementName,
  };
  // The kubelet expands $(NAME) in a value, and a node chooses its own providerID and boot ID.
  const ours = Object.entries(variables).map(([name, value = ""]) => ({ name, value: value.split("$").join("$$") }));
  return containers.map((container) => ({
    ...container,
    env: [...ours, ...(container.env ?? []).filter(({ name }) => !Object.hasOwn(variables, name))],
  }));
}
