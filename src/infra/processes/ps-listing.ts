/** Runs `ps`, in the forms that Apple's and procps both take, and keeps its answer for a moment. */
import { KB, MB } from "../../core/text.ts";
import type { ProcessStat } from "./process-table.ts";

// Loaded late: the hook imports this file, and would take 6 ms more of its 37 on every tool call.
const childProcess = () => process.getBuiltinModule("node:child_process");

const OPTIONS = {
  // Only the system's own programs run. Claude Code notes its start in the same locale and zone.
  env: { PATH: "/usr/sbin:/usr/bin:/bin:/sbin", LC_ALL: "C", TZ: "UTC" },
  encoding: "utf8",
  timeout: 5000,
  maxBuffer: 256 * MB,
} as const;
const FRESH_MS = 200;
/** No pid comes round again this soon. */
export const SAME_PROCESS_MS = 10_000;
const COLUMNS = ["pid", "ppid", "pgid", "tpgid", "stat", "rss", "time", "lstart", "args"];
const ROW = /^ *(\d+) +(\d+) +(\d+) +(-?\d+) +(\S+) +(\d+) +([\d:.-]+) +(\w+ \w+ +\d+ [\d:]+ \d+) *(.*)$/gm;
const MARK_VARIABLE = "SESSION_PROCESS_MARK";
const MARKED = new RegExp(`^ *(\\d+) .* ${MARK_VARIABLE}=(\\d+)(?: |$)`, "gm");

export interface Row extends ProcessStat {
  residentBytes: number;
  command: string;
}

/** What a system program prints. Undefined if it could not run to its end; finding nothing is no failure. */
export function outputOf(program: string, args: string[]): string | undefined {
  const { stdout, status, error } = childProcess().spawnSync(program, args, OPTIONS);
  return error || status === null ? undefined : stdout;
}

export function laterOutputOf(program: string, args: string[]): Promise<string> {
  return new Promise<string>((resolve) =>
    childProcess().execFile(program, args, OPTIONS, (error, stdout) => resolve(error?.signal ? "" : stdout)),
  ).catch(() => "");
}

/** Seconds since 1970, for a start as `ps` prints it. NaN for any other text. */
export function secondsAt(start: string): number {
  return /^\w{3} \w{3} +\d+ [\d:]{8} \d{4}$/.test(start) ? Date.parse(`${start} UTC`) / 1000 : Number.NaN;
}

/** Apple's `ps` prints `MINUTES:SS.hh`, and procps prints `[DAYS-]HH:MM:SS`. */
function cpuSecondsIn(time: string): number {
  const parts = time.split(/[-:]/).reverse();
  return [1, 60, 3600, 86_400].reduce((sum, unit, at) => sum + unit * Number(parts[at] ?? 0), 0);
}

export function rowsIn(output: string): Map<number, Row> {
  const rows = new Map<number, Row>();
  for (const match of output.matchAll(ROW)) {
    const [, pid, parent, group, foreground, state = "", kb, time = "", start = "", command = ""] = match;
    rows.set(Number(pid), {
      pid: Number(pid),
      parent: Number(parent),
      group: Number(group),
      // Apple's `ps` has no column for the session or the threads. It only flags a session's leader.
      session: state.includes("s") ? Number(pid) : 0,
      threads: 1,
      foregroundGroup: Number(foreground) || -1,
      isZombie: state.startsWith("Z"),
      startTime: String(secondsAt(start)),
      cpuSeconds: cpuSecondsIn(time),
      residentBytes: Number(kb) * KB,
      command: command.trimEnd(),
    });
  }
  return rows;
}

const chosen = (pids?: number[]) => (pids ? ["-p", pids.join(",")] : ["-U", String(process.getuid?.())]);
const asking = (pids?: number[]) => [
  "-ww",
  ...chosen(pids),
  ...COLUMNS.flatMap((name) => ["-o", `${name}=`]),
];

/** `ps` shows no limits, so here a sandbox's mark is a variable that its processes inherit. */
export function markVariables(mark: number): Record<string, string> {
  return { [MARK_VARIABLE]: String(mark) };
}

/** With no dash before it, `e` adds the environment on both systems. Nothing of that is kept. */
export function askingForMarks(pids?: number[]): string[] {
  return ["eww", ...chosen(pids), "-o", "pid=", "-o", "args="];
}

export function markedIn(output: string, mark: number): number[] {
  return [...output.matchAll(MARKED)].flatMap(([, pid, found]) =>
    Number(found) === mark ? Number(pid) : [],
  );
}

/** Apple's `ps` prints only a name in brackets for a process that it cannot read, as in the middle of an exec. */
export function readableIn(output: string): Set<number> {
  return new Set(output.match(/^ *\d+(?= +[^ (])/gm)?.map(Number));
}

/** One run of `ps` takes tens of milliseconds, so the questions of one moment share it. */
class Listing {
  private all: { at: number; rows: Map<number, Row> } | undefined;
  private readonly single = new Map<number, { at: number; row: Row | undefined }>();
  private reading: Promise<void> | undefined;
  private changes = 0;

  /** The processes of this user. Undefined if `ps` failed, as it does when no process can be made. */
  rows(): Map<number, Row> | undefined {
    if (!this.all || ageOf(this.all) > FRESH_MS) this.keep(outputOf("ps", asking()) ?? "");
    return this.all?.rows;
  }

  row(pid: number, freshMs = FRESH_MS): Row | undefined {
    const listed = this.all && ageOf(this.all) <= freshMs ? this.all.rows.get(pid) : undefined;
    if (listed) return listed;
    const known = this.single.get(pid);
    if (known && ageOf(known) <= freshMs) return known.row;
    const row = rowsIn(outputOf("ps", asking([pid])) ?? "").get(pid);
    for (const [other, entry] of this.single) if (ageOf(entry) > 60_000) this.single.delete(other);
    this.single.set(pid, { at: performance.now(), row });
    return row;
  }

  /** What the last listing said of a process, however long ago. */
  lastRow(pid: number): Row | undefined {
    return this.all?.rows.get(pid);
  }

  readAhead(): Promise<void> {
    const { changes } = this;
    this.reading ??= laterOutputOf("ps", asking()).then((output) => {
      this.reading = undefined;
      if (changes === this.changes) this.keep(output);
    });
    return this.reading;
  }

  forget(): void {
    this.changes++;
    if (this.all) this.all.at = Number.NEGATIVE_INFINITY;
    this.single.clear();
  }

  private keep(output: string): void {
    const rows = rowsIn(output);
    this.all = rows.has(process.pid) ? { at: performance.now(), rows } : undefined;
  }
}

function ageOf({ at }: { at: number }): number {
  return performance.now() - at;
}

export const listing = new Listing();
