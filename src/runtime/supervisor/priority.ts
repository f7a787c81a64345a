import { getPriority, setPriority } from "node:os";
import { attempt } from "../../core/errors.ts";
import { type ProcessStat, processTable } from "../../infra/processes/processes.ts";

const NICENESS = 10; // @limit niceness
const GROUP_NICENESS = { least: 5, most: 19 };
// Linux gives each step of niceness this much less of the CPU.
const WEIGHT_PER_STEP = 1.25;
const FIRST_TO_BE_KILLED = 500;

/** Puts a sandbox behind the server and the supervisors, for the CPU and when the machine runs out of memory. */
export class Priority {
  private lowered = new Set<number>();

  /** A process that ends meanwhile, or a write that the kernel puts off, is left to the next time. */
  apply(processes: ProcessStat[], busySessions: number): void {
    for (const { pid } of processes) if (!this.lowered.has(pid)) lower(pid);
    this.lowered = new Set(processes.map(({ pid }) => pid));
    // Where Linux schedules by terminal session, only that group's niceness counts against other groups.
    // Unlike a process's niceness, a group's can be taken back without privileges.
    const groups = new Map(processes.map(({ session, pid }) => [session, pid]));
    for (const pid of groups.values()) processTable.setSessionNiceness(pid, groupNiceness(busySessions));
  }
}

function lower(pid: number): void {
  processTable.setOomScore(pid, FIRST_TO_BE_KILLED);
  for (const thread of processTable.threadsOf(pid))
    attempt(() => getPriority(thread) < NICENESS && setPriority(thread, NICENESS));
}

/** A person's busy sessions together weigh what one would alone. */
export function groupNiceness(busySessions: number): number {
  const steps = Math.round(Math.log(Math.max(1, busySessions)) / Math.log(WEIGHT_PER_STEP));
  return Math.min(GROUP_NICENESS.most, GROUP_NICENESS.least + steps);
}
