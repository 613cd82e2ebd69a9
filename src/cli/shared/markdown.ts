// Markdown for a pull request comment.
import { count, plainText } from "../../api/text.js";

/** As many of the items as fit, and how many did not. */
export function within(budget: number, items: string[], separator: string, noun: string, command = "plan"): string {
  let left = budget;
  const shown = items.filter((item) => (left -= item.length + separator.length) >= 0);
  const rest = items.length - shown.length;
  return shown.join(separator) + (rest > 0 ? `\n\n${omitted(rest, noun, command)}` : "");
}

export function omitted(amount: number, noun: string, command = "plan"): string {
  return `_${count(amount, `more ${noun}`)} not shown; \`lastcall ${command}\` in a terminal lists them._`;
}

export function header(...names: string[]): string {
  return `${row(names)}\n${row(names.map(() => "---"))}`;
}

export function row(cells: string[]): string {
  return `| ${cells.join(" | ")} |`;
}

/** For text with no backtick, bar or backslash in it. */
export function code(text: string): string {
  return `\`${text}\``;
}

/** Text stays text. No escape stops a forge from making links and mentions, so those words are set as code. */
export function escaped(text: string): string {
  const words = plainText(text, 2000).split(" ");
  const safe = words.map((word) =>
    word.replace(/[^`|\\]+|./g, (part) => {
      if (/@|:\/\/|www\.|[#!]\d|:[a-z_+-]+:/i.test(part)) return code(part);
      return part === "`" ? "&#96;" : part.replace(/[\\|*_[\]<>&~$]/g, "\\$&");
    }),
  );
  return safe.join(" ").replace(/^[#+=-]|(?<=^\d+)[.)](?= )/, "\\$&");
}
