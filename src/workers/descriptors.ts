/** All that the supervisor and the launcher know of each worker. Other code reads these and compares no names. */
import { join } from "node:path";
import type { Operation } from "./protocol.ts";
import { PROGRAM_OUT_OF_MEMORY } from "./run-once.ts";

/** What a session's sandbox offers its workers. */
export interface WorkerHost {
  /** The folder with the workers' own files. */
  runtime: string;
  node: string;
  bash: string | undefined;
  memoryMb: number;
  /** Address space that this Node reserves for compiled code. It takes no memory, but RLIMIT_DATA counts it. */
  nodeReservedBytes: number;
}

/** How the launcher starts a worker. */
export type WorkerStart = { reservedBytes?: number } & (
  | {
      /** A module of `_sessionwell`. A fork of the launcher calls its `main`, which saves a Python's start. */
      module: string;
      /** Whether the fork starts a Python of its own all the same. `fresh_start.py` says why. */
      startsFresh?: boolean;
      /** The commands of the other programs that the worker runs. */
      programs?: Record<string, string[]>;
    }
  | {
      /** A program that reads requests from descriptor 3 and writes replies to descriptor 4. */
      command: string[];
    }
);

export interface WorkerDescriptor {
  /** The requests that the worker answers. */
  operations: readonly Operation[];
  /** Whether variables last from run to run. Such a worker's name also names its checkpoint and its folder in a snapshot. */
  keepsState: boolean;
  start(host: WorkerHost): WorkerStart;
  /** Who signals the processes of an interrupted run: the launcher, or the worker when it is told to. */
  interruptedBy: "launcher" | "worker";
  /** The last words on stderr that mean "out of memory": of the worker as it dies, or of a run that fails. */
  outOfMemory?: { atDeath?: RegExp; atFailure?: RegExp };
  /** How the command line ends of a child that is part of the worker, and not something that code started. */
  childCommandEnding?: string;
}

/** Bash begins its messages with the name of the file that holds the cell, which tells a reader nothing. */
export function withShellNamed(stderr: string): string {
  return stderr.replace(/^\/dev\/fd\/240: /gm, "bash: ");
}

const STATEFUL_OPERATIONS = ["run", "describe", "save", "load"] as const;

const DESCRIPTORS = {
  python3: {
    operations: [...STATEFUL_OPERATIONS, "imported"],
    keepsState: true,
    start: (host) => ({
      module: "worker",
      startsFresh: process.platform === "darwin",
      programs: { shrinkPng: shrinkPngCommand(host) },
    }),
    interruptedBy: "launcher",
  },
  node: {
    operations: STATEFUL_OPERATIONS,
    keepsState: true,
    start: (host) => ({ command: nodeCommand(host), reservedBytes: host.nodeReservedBytes }),
    interruptedBy: "launcher",
    // V8 cannot throw when its heap is full. It prints one of these, and aborts.
    outOfMemory: { atDeath: /Allocation failed - |Fatal \w+ (out of memory|OOM)|std::bad_alloc/i },
  },
  bash: {
    operations: STATEFUL_OPERATIONS,
    keepsState: true,
    start: ({ bash }) => ({ module: "shell", programs: { bash: bash ? [bash] : [] } }),
    // The shell is older than the run, so the launcher would spare it and all that it starts.
    interruptedBy: "worker",
    outOfMemory: { atFailure: PROGRAM_OUT_OF_MEMORY },
    childCommandEnding: "\0/dev/fd/240\0",
  },
  commands: {
    operations: ["runProgram"],
    keepsState: false,
    start: () => ({ module: "commands" }),
    interruptedBy: "launcher",
    outOfMemory: { atFailure: PROGRAM_OUT_OF_MEMORY },
  },
} satisfies Record<string, WorkerDescriptor>;

export type WorkerName = keyof typeof DESCRIPTORS;
export const WORKERS: Record<WorkerName, WorkerDescriptor> = DESCRIPTORS;
export const WORKER_NAMES = Object.keys(WORKERS) as WorkerName[];
export const STATEFUL_WORKERS = WORKER_NAMES.filter((name) => WORKERS[name].keepsState);

/** Takes any string, because a worker's name may come from a stored journal. */
export function descriptorOf(name: string): WorkerDescriptor | undefined {
  return Object.hasOwn(WORKERS, name) ? WORKERS[name as WorkerName] : undefined;
}

/** The `workers` part of the launcher's configuration. */
export function launcherEntries(
  host: WorkerHost,
): Record<string, WorkerStart & Pick<WorkerDescriptor, "interruptedBy">> {
  return Object.fromEntries(
    Object.entries(WORKERS).map(([name, { start, interruptedBy }]) => [
      name,
      { ...start(host), interruptedBy },
    ]),
  );
}

function nodeCommand({ node, runtime, memoryMb, nodeReservedBytes }: WorkerHost): string[] {
  return [
    node,
    `--max-old-space-size=${memoryMb}`,
    // This flag lets the worker answer a cell's `import()`.
    "--experimental-vm-modules",
    // Breaking into a callback leaves Node's record of callbacks unbalanced, and Node would abort on that.
    "--no-force-async-hooks-checks",
    join(runtime, "node/worker.cjs"),
    String(nodeReservedBytes),
  ];
}

function shrinkPngCommand({ node, runtime, nodeReservedBytes }: WorkerHost): string[] {
  // The program inherits Python's memory limit, which has no room for a reserve for compiled code.
  const flags = nodeReservedBytes > 0 ? ["--jitless"] : [];
  return [node, "--v8-pool-size=1", ...flags, join(runtime, "node/shrink-png.cjs")];
}
