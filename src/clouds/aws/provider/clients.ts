import { AutoScaling, type AutoScalingClientConfig } from "@aws-sdk/client-auto-scaling";
import { EC2Client } from "@aws-sdk/client-ec2";
import { SQS } from "@aws-sdk/client-sqs";
import { SECOND } from "../../../api/time.js";
import { AwsError } from "./errors.js";

/** Credentials, region and endpoint come from the SDK's standard sources: the environment, a profile, the pod's identity. */
export interface AwsSettings {
  /** Runs right before each write to a group goes out, and stops it by throwing. */
  beforeWrite?: () => void;
  /** Aborts the calls that are under way. */
  signal?: AbortSignal;
}

export interface AwsClients {
  region: string;
  /** These retry with backoff and jitter. */
  groups: AutoScaling;
  ec2: EC2Client;
  sqs: SQS;
  /** Sends each request once: the SDK would resend a termination whose reply was lost, and decrement twice. */
  writer: AutoScaling;
  /** Names the IAM action in whatever the request throws. */
  call<T>(action: string, request: (options: { abortSignal?: AbortSignal }) => Promise<T>): Promise<T>;
  close(): void;
}

export async function connect({ beforeWrite, signal }: AwsSettings = {}): Promise<AwsClients> {
  const within = (requestTimeout: number): Pick<AutoScalingClientConfig, "requestHandler"> => ({
    requestHandler: { connectionTimeout: 5 * SECOND, requestTimeout, throwOnRequestTimeout: true },
  });
  const groups = new AutoScaling(within(15 * SECOND));
  const writer = new AutoScaling({ ...within(15 * SECOND), maxAttempts: 1 });
  const ec2 = new EC2Client(within(15 * SECOND));
  // By default a queue's URL would outrank AWS_ENDPOINT_URL.
  const sqs = new SQS({ ...within(30 * SECOND), useQueueUrlAsEndpoint: false });
  writer.middlewareStack.add(
    (next) => (request) => {
      beforeWrite?.();
      return next(request);
    },
    { step: "deserialize", priority: "low" },
  );
  const region = await groups.config.region().catch((cause: unknown) => {
    throw new Error("AWS needs a region; set AWS_REGION to the one that the nodes run in", { cause });
  });
  return {
    region,
    groups,
    ec2,
    sqs,
    writer,
    async call(action, request) {
      try {
        // A signal of its own, so that the listeners of many calls do not pile up on one.
        return await request({ abortSignal: signal && AbortSignal.any([signal]) });
      } catch (error) {
        throw new AwsError(action, error);
      }
    },
    close: () => [groups, writer, ec2, sqs].forEach((client) => client.destroy()),
  };
}

/** Follows NextToken to the end, or to the page for which `isLast` is true. `isLast` sees every page. */
export async function allPages<Page extends { NextToken?: string }>(
  read: (NextToken: string | undefined) => Promise<Page>,
  isLast: (page: Page) => boolean = () => false,
): Promise<Page[]> {
  const pages: Page[] = [];
  let token: string | undefined;
  do {
    const page = await read(token);
    pages.push(page);
    token = isLast(page) ? undefined : page.NextToken;
  } while (token);
  return pages;
}

export function chunks<T>(items: T[], size: number): T[][] {
  return Array.from({ length: Math.ceil(items.length / size) }, (_, at) => items.slice(at * size, (at + 1) * size));
}
