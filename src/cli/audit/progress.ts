import { SECOND } from "../../api/time.js";

/** Says on standard error how far a long command has got: in one line on a terminal, and in a few lines in a log. */
export class Progress {
  private shownAt = performance.now();
  private isOnScreen = false;

  constructor(private readonly stream: { write(text: string): unknown; isTTY?: boolean } = process.stderr) {}

  /** Cheap enough to call for every object, because the text is made only when it is shown. */
  show(text: () => string): void {
    const { isTTY = false } = this.stream;
    if (performance.now() - this.shownAt < (isTTY ? 0.2 : 2) * SECOND) return;
    this.shownAt = performance.now();
    this.isOnScreen = isTTY;
    this.stream.write(isTTY ? `\r\u001b[K${text()}` : `${text()}\n`);
  }

  end(): void {
    if (this.isOnScreen) this.stream.write("\r\u001b[K");
  }
}
