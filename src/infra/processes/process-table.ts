/**
 * What the system tells of its processes, and lets us change about them. Outside the sandbox, only the two
 * implementations of this interface read /proc or run `ps`. A process that is gone reads as empty, and is no error.
 */
export interface ProcessTable {
  /**
   * False where each look runs a program, and misses threads, compressed memory and the time of short-lived
   * children. The limits are then held as far as they are seen, and are not promised.
   */
  readonly isExact: boolean;
  /** Where a look is slow, takes one without blocking. The next questions are answered from it. */
  readAhead(): Promise<void>;
  /** Says that processes may just have begun or ended, so that no earlier look is used again. */
  noteChange(): void;

  /** Every process of this user, and perhaps others. */
  pids(): number[];
  /** The pid that was handed out last, which changes whenever a process is made. */
  newestPid(): number | undefined;
  /** A process's place in the tree and its use of the CPU. */
  stat(pid: number): ProcessStat | undefined;
  /** The parent's pid, or 0. */
  parentOf(pid: number): number;
  /** Whether the process lives. With a `startTime`, a later one of the same pid does not count, where that can be told. */
  isRunning(pid: number, startTime?: string): boolean;
  /** Whether a start that we or an agent noted is this `startTime`. True where that cannot be told. */
  isSameStart(startTime: string, noted: string): boolean;
  /** Whether this process has a terminal whose input goes to another job. */
  isInBackground(): boolean;
  /** A process's arguments, each ended by a NUL. */
  commandLine(pid: number): string;
  /** The folders that these processes stand in, by the names that they have for them. */
  foldersOf(pids: number[]): string[];
  /** The command lines of all processes, as one text to search. */
  allCommandLines(): Promise<string>;
  /** The process that holds each of these files locked with `flock`. Undefined where that cannot be told. */
  lockHolders(paths: string[]): Map<string, number> | undefined;
  /** The living processes that carry a sandbox's mark: see `processMark`. */
  marked(mark: number): Promise<number[]>;
  /** The variables that a sandbox needs for `marked` to find its processes. */
  markVariables(mark: number): Record<string, string>;

  /** Bytes of memory, read quickly. Pages that forked processes share count once for each. */
  roughMemory(pid: number): number;
  /** Bytes of memory, with shared pages split among their users. It walks the page tables, which is slow. */
  exactMemory(pid: number): number;
  /** The inodes of the files that these processes have mapped so that their writes reach them. */
  mappedInodes(pids: number[]): Promise<number[]>;
  /** The bytes that this Node has reserved for compiled code, and that RLIMIT_DATA counts. */
  reservedForCode(): number;
  /** Whether the machine, or the part of it that this process may use, is short of memory. */
  isShortOfMemory(): boolean;

  /** The ids of a process's threads, each of which has a priority of its own. */
  threadsOf(pid: number): number[];
  /** Sets how readily the kernel kills a process when the machine runs out of memory, from 0 to 1000. */
  setOomScore(pid: number, score: number): void;
  /** Sets the niceness of a process's whole terminal session, where the kernel schedules by session. */
  setSessionNiceness(pid: number, niceness: number): void;

  /** Whether any process in our network listens on a TCP port. */
  hasListenerOn(port: number): boolean;
  /** Follows who listens in the network of a process that has one of its own. */
  listenersBeside(pid: number): Listeners | undefined;
  /** The absolute names by which Unix sockets are bound in our network. */
  socketNames(): string[];
  /** A name that changes each time the machine starts. */
  bootId(): string | undefined;
  /** A Linux kernel setting by its path, such as `fs/inotify/max_user_watches`. */
  kernelSetting(path: string): string | undefined;
}

export interface Listeners {
  /** How many TCP sockets listen or are connected. This takes microseconds. */
  sockets(): number;
  /** The TCP ports that answer at 127.0.0.1 or ::1, lowest first. This takes milliseconds. */
  ports(): number[];
  close(): void;
}

/** A sandbox's processes as seen from outside. */
export interface SandboxTree {
  /** The root first, and each parent before its children. */
  list(): ProcessStat[];
  /** False if the system did not answer the last `list`, which may then lack a process. */
  readonly isCurrent: boolean;
}

export interface ProcessStat {
  pid: number;
  parent: number;
  group: number;
  session: number;
  /** The group that its terminal's input goes to, or -1 with no terminal. */
  foregroundGroup: number;
  isZombie: boolean;
  /** A number that grows with time. With the pid, it tells one process from a later one. */
  startTime: string;
  threads: number;
  /** The time of the process, and of the children it has waited for. */
  cpuSeconds: number;
}
