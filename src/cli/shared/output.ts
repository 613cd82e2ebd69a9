import { styleText } from "node:util";
import { type Command, Option } from "commander";
import { plainText, unicodeEscape } from "../../api/text.js";

export type Colour = "bold" | "dim" | "red" | "yellow" | "green" | "cyan";

/** Text that may be coloured. Whatever is in it is printed as plain text. */
export type Span = string | { text: string; colour?: Colour };

/** Where a command reports. Every line passes through here, so that no text from a cluster or a file steers a terminal. */
export class Output {
  private readonly coloured: boolean;

  constructor(
    readonly stream: { write(text: string): unknown; isTTY?: boolean } = process.stdout,
    env: NodeJS.ProcessEnv = process.env,
  ) {
    this.coloured = Boolean(stream.isTTY) && !env.NO_COLOR && env.TERM !== "dumb";
  }

  /** The spans, two spaces apart. */
  line(spans: Span | Span[] = [], indent = 0): void {
    const shown = [spans].flat().filter((span) => textOf(span) !== "");
    this.write(" ".repeat(indent) + shown.map((span) => this.paint(span)).join("  "));
  }

  /** With no header, only the rows. */
  table(header: string[], rows: Span[][], indent = 0): void {
    const all = [header.map((text): Span => ({ text, colour: "bold" })), ...rows].filter((row) => row.length > 0);
    const widths = (all[0] ?? []).map((_, column) =>
      all.reduce((most, row) => Math.max(most, textOf(row[column] ?? "").length), 0),
    );
    for (const row of all) {
      const cells = row.map(
        (cell, column) => this.paint(cell) + " ".repeat((widths[column] ?? 0) - textOf(cell).length),
      );
      this.write(" ".repeat(indent) + cells.join("   "));
    }
  }

  json(value: unknown, indent = 2): void {
    // JSON.stringify escapes only the first 32 control characters.
    this.write(JSON.stringify(value, undefined, indent).replace(/[\u007f-\u009f\u2028\u2029\p{Cf}]/gu, escapeUnits));
  }

  private write(line: string): void {
    this.stream.write(`${line.trimEnd()}\n`);
  }

  private paint(span: Span): string {
    const colour = this.coloured && typeof span !== "string" ? span.colour : undefined;
    return colour ? styleText(colour, textOf(span), { validateStream: false }) : textOf(span);
  }
}

function escapeUnits(character: string): string {
  return character.split("").map(unicodeEscape).join("");
}

function textOf(span: Span): string {
  return plainText(typeof span === "string" ? span : span.text);
}

/** With a capital and a full stop, unless it holds a command that someone will copy. */
export function sentence(text: string): string {
  const capital = text.replace(/^(?!kubectl|lastcall)[a-z](?=[a-z]*([ ,:;]|$))/, (letter) => letter.toUpperCase());
  return /^$|[.!?]$|kubectl [^,;()]*$|kubectl .*'$/.test(capital) ? capital : `${capital}.`;
}

/** Advice goes to standard error, so that a report can be piped. */
export function advise(text: string): void {
  new Output(process.stderr).line({ text, colour: "yellow" });
}

/** The first format is the default. */
export function outputOption(...formats: [string, ...string[]]): Option {
  return new Option("-o, --output <format>", "how to print the result").choices(formats).default(formats[0]);
}

/** Ends the command's help with examples, each as what it does and what follows the command's name. */
export function withExamples(command: Command, examples: Record<string, string>, footer?: string): Command {
  return command.addHelpText("after", () => {
    const name = `${command.parent?.name()} ${command.name()}`;
    const lines = Object.entries(examples).map(([purpose, rest]) => `  # ${purpose}\n  ${name} ${rest}`.trimEnd());
    return `\nExamples:\n${lines.join("\n\n")}${footer ? `\n\n${footer}` : ""}`;
  });
}
