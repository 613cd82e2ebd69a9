import { type Command, InvalidArgumentError, Option } from "commander";
import { MINUTE, SECOND, tryParseDuration } from "../../api/time.js";

export function withAwsFlags(command: Command): Command {
  return command
    .option("--aws", "replace and end Auto Scaling instances, and follow AWS's hooks and events")
    .addOption(
      new Option("--sqs-queue-url <url>", "read Spot notices, Health events and hooks from this queue; implies --aws")
        .argParser(parseQueueUrl)
        .implies({ aws: true }),
    )
    .addOption(
      new Option("--aws-poll-interval <duration>", "how often to read the groups; events are read a sixth as often")
        .argParser(parsePollInterval)
        .default(10 * SECOND, "10s"),
    );
}

function parseQueueUrl(text: string): string {
  if (/^https?:\/\/[^/\s]+\/\S+$/.test(text)) return text;
  throw new InvalidArgumentError("Give the queue's URL, such as https://sqs.REGION.amazonaws.com/ACCOUNT/NAME.");
}

function parsePollInterval(text: string): number {
  const interval = tryParseDuration(text) ?? 0;
  if (interval >= SECOND / 10 && interval <= 10 * MINUTE) return interval;
  throw new InvalidArgumentError("Give a duration between 100ms and 10m, such as 10s.");
}
