/**
 * What the system tells of its processes, and lets us change about them. Outside the sandbox, only the two
 * implementations of this interface read /proc or run `ps`. A process that is gone reads as empty, and is no error.
 */
export interface ProcessTable {
  /** Whether `pids`, `stat` and the memory figures answer. Without them, no limit holds for a sandbox as a whole. */
  readonly canMeasure: boolean;

  /** Every process on the machine. */
  pids(): number[];
  /** The pid that was handed out last, which changes whenever a process is made. */
  newestPid(): number | undefined;
  /** A process's place in the tree and its use of the CPU. */
  stat(pid: number): ProcessStat | undefined;
  /** The parent's pid, or 0. */
  parentOf(pid: number): number;
  /** Whether the process lives. With a `startTime`, a later one of the same pid does not count, where that can be told. */
  isRunning(pid: number, startTime?: string): boolean;
  /** Whether this process has a terminal whose input goes to another job. */
  isInBackground(): boolean;
  /** A process's arguments, each ended by a NUL. */
  commandLine(pid: number): string;
  /** The folder that a process stands in, by the name that it has for that folder. */
  folderOf(pid: number): string | undefined;
  /** The command lines of all processes, as one text to search. */
  allCommandLines(): Promise<string>;
  /** The process that holds each of these files locked with `flock`. Undefined where that cannot be told. */
  lockHolders(paths: string[]): Map<string, number> | undefined;
  /** The hard limit on file locks, which carries a sandbox's mark: see `processMark`. */
  markOf(pid: number): number | undefined;

  /** Bytes of memory, read quickly. Pages that forked processes share count once for each. */
  roughMemory(pid: number): number;
  /** Bytes of memory, with shared pages split among their users. It walks the page tables, which is slow. */
  exactMemory(pid: number): number;
  /** The inodes of the files that a process has mapped so that its writes reach them. */
  mappedInodes(pid: number): number[];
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
  /** The absolute names by which Unix sockets are bound in our network. */
  socketNames(): string[];
  /** A Linux kernel setting by its path, such as `kernel/random/boot_id`. */
  kernelSetting(path: string): string | undefined;
}

export interface ProcessStat {
  pid: number;
  parent: number;
  group: number;
  session: number;
  /** The group that its terminal's input goes to, or -1 with no terminal. */
  foregroundGroup: number;
  isZombie: boolean;
  /** Clock ticks since boot. With the pid, it tells one process from a later one. */
  startTime: string;
  threads: number;
  /** The time of the process, and of the children it has waited for. */
  cpuSeconds: number;
}
