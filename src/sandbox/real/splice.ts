import type { Socket } from "node:net";

/** Copies bytes both ways. An error on either side closes both. */
export function splice(one: Socket, other: Socket): void {
  one.on("error", () => other.destroy()).pipe(other);
  other.on("error", () => one.destroy()).pipe(one);
}
