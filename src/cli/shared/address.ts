import { InvalidArgumentError } from "commander";

export interface Address {
  /** Absent: every interface. */
  host?: string;
  port: number;
}

/** Parses a flag's `HOST:PORT`, `[IPv6]:PORT` or `:PORT`. */
export function parseAddress(text: string): Address {
  const [, bracketed, plain, port] = /^(?:\[([0-9a-fA-F:.]+)\]|([\w.-]*)):(\d{1,5})$/.exec(text) ?? [];
  if (port === undefined || Number(port) > 65535) {
    throw new InvalidArgumentError("Write HOST:PORT, such as 127.0.0.1:8080, or :8080 for every interface.");
  }
  return { host: bracketed ?? (plain || undefined), port: Number(port) };
}
