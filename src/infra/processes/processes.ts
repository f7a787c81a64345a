import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { attempt, unless } from "../../core/errors.ts";
import { namesIn } from "../../core/names-in.ts";
import { type ProcessStat, processStat, readProcFile } from "../../core/process-stat.ts";
import { KB } from "../../core/text.ts";

const MOST_SWEEPS = 100;
const LAST_PID = "/proc/sys/kernel/ns_last_pid";
const SEARCH_EVERY_MS = 10_000;

function allPids(): number[] {
  return namesIn("/proc").map(Number).filter(Number.isInteger);
}

export function kill(pid: number): void {
  unless(["ESRCH", "EPERM"], () => process.kill(pid, "SIGKILL"));
}

/** A sandbox's processes as seen from outside, where code cannot falsify them. */
export class ProcessTree {
  /** No process ever moves into the tree, so each stranger is read only once. */
  private strangers = new Set<number>();
  private searched = { lastPid: "", times: 0, at: 0, members: [] as number[] };

  constructor(private readonly root: number) {}

  /** Searching /proc costs as much as the machine has processes, and finds nothing new until one is made. */
  list(): ProcessStat[] {
    const lastPid = attempt(() => readFileSync(LAST_PID, "latin1")) ?? "";
    const times = lastPid && lastPid === this.searched.lastPid ? this.searched.times : 0;
    // Twice, since a process has its number a moment before it is listed.
    if (times >= 2 && performance.now() - this.searched.at < SEARCH_EVERY_MS)
      return this.membersAmong(this.searched.members.flatMap((pid) => processStat(pid) ?? []));
    const members = this.search();
    this.searched = {
      lastPid,
      times: times + 1,
      at: performance.now(),
      members: members.map(({ pid }) => pid),
    };
    return members;
  }

  private membersAmong(stats: ProcessStat[]): ProcessStat[] {
    const children = new Map<number, ProcessStat[]>();
    for (const stat of stats) children.set(stat.parent, [...(children.get(stat.parent) ?? []), stat]);
    const members = stats.filter(({ pid }) => pid === this.root);
    for (const member of members) members.push(...(children.get(member.pid) ?? []));
    return members;
  }

  private search(): ProcessStat[] {
    const pids = allPids();
    const stats = pids.flatMap((pid) => (this.strangers.has(pid) ? [] : (processStat(pid) ?? [])));
    const members = this.membersAmong(stats);
    const ours = new Set(members.map(({ pid }) => pid));
    // One whose parent ended during this reading may be ours, and is read again next time.
    const known = new Set([0, ...this.strangers]);
    for (const { pid, parent } of stats) if (!ours.has(pid) && known.has(parent)) known.add(pid);
    this.strangers = new Set(pids.filter((pid) => known.has(pid)));
    return members;
  }
}

function sumOfFields(text: string | undefined, fields: RegExp): number {
  return [...(text ?? "").matchAll(fields)].reduce((sum, [, kb]) => sum + Number(kb) * KB, 0);
}

/** Quick, but counts the pages that forked processes share once for each. */
export function roughMemory(pid: number): number {
  return sumOfFields(readProcFile(pid, "status"), /^(?:RssAnon|RssShmem|VmSwap):\s+(\d+)/gm);
}

/** Splits shared pages among their users, at the cost of walking the page tables. */
export function exactMemory(pid: number): number {
  const exact = sumOfFields(readProcFile(pid, "smaps_rollup"), /^(?:Pss_Anon|Pss_Shmem|SwapPss):\s+(\d+)/gm);
  return exact || roughMemory(pid);
}

/** The files that a process has mapped so that its writes reach them. */
export function mappedInodes(pid: number): number[] {
  return [...(readProcFile(pid, "maps") ?? "").matchAll(/^\S+ .w.s \S+ \S+ (\d+)/gm)].map(([, inode]) =>
    Number(inode),
  );
}

/**
 * Without a pid namespace a process can outlive its launcher. It is found by this number, which it
 * inherits as its limit on file locks: Linux has long ignored that limit, and no exec resets it.
 */
export function processMark(sessionId: string): number {
  return 2 ** 52 + (Number.parseInt(sessionId.slice(-10), 36) % 2 ** 52);
}

export async function killStrays(sessionId: string): Promise<void> {
  const mark = new RegExp(`^Max file locks +\\S+ +${processMark(sessionId)} `, "m");
  const isStray = (pid: number) =>
    mark.test(readProcFile(pid, "limits") ?? "") && !processStat(pid)?.isZombie;
  for (let sweep = 0; sweep < MOST_SWEEPS; sweep++) {
    const strays = allPids().filter(isStray);
    if (strays.length === 0) return;
    strays.forEach(kill);
    await sleep(10);
  }
}
