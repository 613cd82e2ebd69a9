import type { AwsClients } from "./clients.js";

export interface QueueMessage {
  body: string;
  receipt: string;
}

/** Every call that lastcall makes to SQS. */
export class Queue {
  constructor(
    private readonly aws: AwsClients,
    private readonly QueueUrl: string,
  ) {}

  /** Waits up to 20 seconds. A message that is not deleted comes again after `hideSeconds`. */
  async receive(hideSeconds: number): Promise<QueueMessage[]> {
    const input = { MaxNumberOfMessages: 10, WaitTimeSeconds: 20, VisibilityTimeout: hideSeconds };
    const { Messages = [] } = await this.aws.call("sqs:ReceiveMessage", (options) =>
      this.aws.sqs.receiveMessage({ QueueUrl: this.QueueUrl, ...input }, options),
    );
    return Messages.map(({ Body = "", ReceiptHandle = "" }) => ({ body: Body, receipt: ReceiptHandle }));
  }

  async delete({ receipt }: QueueMessage): Promise<void> {
    await this.aws.call("sqs:DeleteMessage", (options) =>
      this.aws.sqs.deleteMessage({ QueueUrl: this.QueueUrl, ReceiptHandle: receipt }, options),
    );
  }
}
