import { messageOf } from "../../../api/text.js";
import type { Wait } from "../../../api/waits.js";

/** Only after `unclear` may a write have happened. */
export type Failure = "denied" | "throttled" | "refused" | "unclear";

const DENIED =
  /AccessDenied|Unauthorized|AuthFailure|InvalidClientTokenId|ExpiredToken|SignatureDoesNotMatch|CredentialsProvider/;
const THROTTLED = /Throttl|RequestLimitExceeded|TooManyRequests/;
// Auto Scaling turns a request away with this, though its status is 500.
const BUSY = /ResourceContention/;

/** A call to AWS that failed. */
export class AwsError extends Error {
  readonly code: string;
  readonly failure: Failure;
  /** The HTTP status, or 0 if no answer came. */
  readonly status: number;

  constructor(
    /** As IAM names it, such as `autoscaling:SetDesiredCapacity`. */
    readonly action: string,
    cause: unknown,
  ) {
    const { name = "Error", $metadata } = (cause ?? {}) as { name?: string; $metadata?: { httpStatusCode?: number } };
    const status = $metadata?.httpStatusCode ?? 0;
    const failure = failureOf(name, status);
    const verb = { denied: "was denied", throttled: "was throttled", refused: "was refused", unclear: "failed" };
    // The encoded part differs each time, and would make each failure a new status.
    const said = messageOf(cause).replace(/ ?Encoded authorization failure message.*/s, "") || "no answer";
    const words = said.includes("Deserialization error") ? `an unreadable answer with HTTP status ${status}` : said;
    super(`${action} ${verb[failure]}: ${name === "Error" ? words : `${name}: ${words}`}`, { cause });
    this.code = name;
    this.failure = failure;
    this.status = status;
  }
}

function failureOf(code: string, status: number): Failure {
  if (THROTTLED.test(code) || status === 429) return "throttled";
  if (DENIED.test(code) || status === 401 || status === 403) return "denied";
  return BUSY.test(code) || (status >= 400 && status < 500 && status !== 408) ? "refused" : "unclear";
}

/** Lets anything but a failed AWS call pass on. */
export function asAwsError(error: unknown): AwsError {
  if (error instanceof AwsError) return error;
  throw error;
}

export function waitOn({ action, failure, message }: AwsError): Wait {
  const remedies: Record<Failure, string> = {
    denied: `allow ${action} in the controller's IAM role, or fix its credentials; examples/aws has the policy`,
    throttled: "lastcall tries again with backoff; if it lasts, find what else calls this API in the account",
    refused: "lastcall tries again with backoff; if it lasts, fix what AWS names",
    unclear: "lastcall reads what happened and then tries again; if it lasts, check the network path to AWS",
  };
  return {
    reason: failure === "denied" ? "Forbidden" : "ProviderError",
    object: { kind: "AWSService", name: action.replace(/:.*/, "") },
    message,
    remedy: remedies[failure],
  };
}
