import { type ChildProcess, spawn } from "node:child_process";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";

export interface ProcessOptions {
  /** The whole environment: nothing is inherited. */
  env?: NodeJS.ProcessEnv;
  cwd?: string;
  input?: string;
  /** What errors call it, if not its command. */
  name?: string;
}

export interface Finished {
  /** Null when a signal ended it. */
  code: number | null;
  stdout: string;
  stderr: string;
}

// The shell becomes the program, and leaves a watcher in their process group that waits on a pipe from us.
// The pipe closes however we end, even by SIGKILL, which no signal handler could see.
const TIED_TO_PARENT = '(read _ <&3; kill -s KILL -- "-$$") >/dev/null 2>&1 & exec "$@" 3<&-';
const KEPT_OUTPUT = 4 * 2 ** 20;

/** A program that cannot outlive this process, and neither can its children. */
export class OwnedProcess {
  readonly name: string;
  readonly finished: Promise<Finished>;
  stdout = "";
  stderr = "";
  running = true;
  private readonly child: ChildProcess;

  constructor(command: string, args: string[], { env = {}, cwd, input, name = command }: ProcessOptions = {}) {
    this.name = basename(name);
    this.child = spawn("/bin/sh", ["-c", TIED_TO_PARENT, "sh", command, ...args], {
      env,
      cwd,
      detached: true,
      stdio: ["pipe", "pipe", "pipe", "pipe"],
    });
    // A program may end without reading its input.
    this.child.stdin?.on("error", () => undefined).end(input);
    for (const stream of ["stdout", "stderr"] as const) {
      this.child[stream]?.setEncoding("utf8").on("data", (chunk: string) => {
        this[stream] += chunk;
        if (this[stream].length > 2 * KEPT_OUTPUT) this[stream] = this[stream].slice(-KEPT_OUTPUT);
      });
    }
    this.child.on("error", (error) => {
      this.stderr += error.message;
    });
    this.child.on("exit", () => this.child.stdio[3]?.destroy());
    this.finished = new Promise((resolve) => {
      this.child.on("close", (code) => {
        this.running = false;
        resolve({ code, stdout: this.stdout, stderr: this.stderr });
      });
    });
  }

  get pid(): number | undefined {
    return this.child.pid;
  }

  signal(signal: NodeJS.Signals): void {
    this.child.kill(signal);
  }

  stop(signal: NodeJS.Signals = "SIGKILL"): Promise<Finished> {
    this.signal(signal);
    return this.finished;
  }

  /** The end of what it printed, which is where a program says why it stopped. */
  lastWords(lines = 5): string {
    return `${this.stdout}${this.stderr}`.trimEnd().split("\n").slice(-lines).join("\n");
  }
}

export function run(command: string, args: string[], options?: ProcessOptions): Promise<Finished> {
  return new OwnedProcess(command, args, options).finished;
}

/** What the program prints. If it fails, the error has its last words. */
export async function output(command: string, args: string[], options?: ProcessOptions): Promise<string> {
  const program = new OwnedProcess(command, args, options);
  const { code, stdout } = await program.finished;
  if (code !== 0) throw new Error(`${program.name} failed: ${program.lastWords(15)}`);
  return stdout;
}

export interface ScratchFolder {
  path: string;
  remove(): Promise<void>;
}

/** A private temporary folder that goes when this process does, however it ends. */
export async function scratchFolder(): Promise<ScratchFolder> {
  const path = await mkdtemp(join(tmpdir(), "lastcall-"));
  // The pause lets the programs that write there die first.
  const janitor = spawn("/bin/sh", ["-c", 'read _; sleep 1; rm -rf -- "$1"', "sh", path], {
    detached: true,
    stdio: ["pipe", "ignore", "ignore"],
  });
  const gone = new Promise((resolve) => janitor.on("close", resolve));
  return {
    path,
    async remove(): Promise<void> {
      await rm(path, { recursive: true, force: true, maxRetries: 3 });
      janitor.kill("SIGKILL");
      await gone;
    },
  };
}
