import { readFileSync } from "node:fs";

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
  /** Its own, and that of the children it has waited for. */
  cpuSeconds: number;
}

const TICKS_PER_SECOND = 100;

/** Undefined when the process is gone, and on systems without /proc. */
export function readProcFile(pid: number, name: string): string | undefined {
  try {
    return readFileSync(`/proc/${pid}/${name}`, "utf8");
  } catch {
    return undefined;
  }
}

export function processStat(pid: number): ProcessStat | undefined {
  const text = readProcFile(pid, "stat");
  if (!text) return undefined;
  // The command's name comes before these, and may itself hold spaces and brackets.
  const fields = text.slice(text.lastIndexOf(")") + 2).split(" ");
  return {
    pid,
    parent: Number(fields[1]),
    group: Number(fields[2]),
    session: Number(fields[3]),
    foregroundGroup: Number(fields[5]),
    isZombie: fields[0] === "Z",
    startTime: fields[19] ?? "",
    threads: Number(fields[17]),
    cpuSeconds: fields.slice(11, 15).reduce((sum, ticks) => sum + Number(ticks), 0) / TICKS_PER_SECOND,
  };
}
