import type { Blocked, Limits, Verdict } from "../../device/device.ts";

/** A reason to end a run early. */
export interface Stop {
  verdict: Verdict;
  /** Completes "after ...". */
  occasion: string;
  blocked?: Blocked;
}

function raise(setting: string, value: number): string {
  return `the person can set SESSIONWELL_${setting}=${value * 2} for new sessions`;
}

export const CANCELLED: Stop = { verdict: "CANCELLED", occasion: "the run was cancelled" };

export function timeStop(seconds: number, limits: Limits): Stop {
  const most = limits.max_run_seconds;
  const remedy =
    seconds < most
      ? `Pass a larger timeout, up to ${most} s, or background=true.`
      : `Split the work, or ${raise("MAX_RUN_SECONDS", most)}.`;
  return {
    verdict: "TLE",
    occasion: "its timeout",
    blocked: { what: `the time limit of ${seconds} s`, remedy },
  };
}

export function cpuStop(seconds: number): Stop {
  const blocked = { what: `the limit of ${seconds} CPU seconds`, remedy: "Pass a larger max_cpu, or none." };
  return { verdict: "TLE", occasion: "its CPU limit", blocked };
}

/** A run's own limit only ever tightens the session's. */
export function memoryMbOf(limits: Limits, runMb: number | undefined): number {
  return Math.min(limits.memory_mb, runMb ?? Number.POSITIVE_INFINITY);
}

export function memoryStop(limits: Limits, runMb: number | undefined): Stop {
  const mb = memoryMbOf(limits, runMb);
  const remedy =
    mb < limits.memory_mb
      ? "Pass a larger max_memory_mb, or none."
      : `Delete large variables or work in chunks, or ${raise("MEMORY_MB", mb)}.`;
  return {
    verdict: "MLE",
    occasion: "its memory limit",
    blocked: { what: `the memory limit of ${mb} MB`, remedy },
  };
}

export function diskStop({ disk_mb }: Limits): Stop & { blocked: Blocked } {
  const remedy = `Delete files from the workdir or the temp folder, or ${raise("DISK_MB", disk_mb)}.`;
  return {
    verdict: "OLE",
    occasion: "the disk limit",
    blocked: { what: `the disk limit of ${disk_mb} MB`, remedy },
  };
}

export function personMemoryStop(mb: number): Stop {
  const what = `the limit of ${mb} MB of memory for all of one person's sessions`;
  const remedy = `Delete large variables, stop another session, or ask the server's operator to raise SESSIONWELL_PERSON_MEMORY_MB.`;
  return { verdict: "MLE", occasion: "its person's memory limit", blocked: { what, remedy } };
}

export function personDiskStop(mb: number): Stop & { blocked: Blocked } {
  const what = `the limit of ${mb} MB of disk for all of one person's sessions and snapshots`;
  const remedy = `Delete files or snapshots, stop another session, or ask the server's operator to raise SESSIONWELL_PERSON_DISK_MB.`;
  return { verdict: "OLE", occasion: "its person's disk limit", blocked: { what, remedy } };
}

export const DEVICE_FULL: Stop = {
  verdict: "OLE",
  occasion: "the disk filled up",
  blocked: { what: "a full disk", remedy: "Delete files from the workdir, or free space on the machine." },
};

export function outputStop({ output_mb }: Limits): Stop {
  const blocked = { what: `the output limit of ${output_mb} MB`, remedy: "Print less, or write to a file." };
  return { verdict: "OLE", occasion: "its output limit", blocked };
}

export function processStop({ processes }: Limits): Stop {
  const remedy = "Use a pool of fewer workers, and end the processes that earlier runs left.";
  const blocked = { what: `the limit of ${processes} processes and threads`, remedy };
  return { verdict: "RTE", occasion: "the process limit", blocked };
}
