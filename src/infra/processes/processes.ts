/** This system's process table, and what is built on it: a sandbox's tree of processes, and its strays. */
import { setTimeout as sleep } from "node:timers/promises";
import { unless } from "../../core/errors.ts";
import { procTable } from "./proc.ts";
import type { ProcessStat, ProcessTable, SandboxTree } from "./process-table.ts";
import { psTable } from "./ps.ts";
import { ListedTree } from "./ps-tree.ts";

export type { ProcessStat, SandboxTree };

export const processTable: ProcessTable = process.platform === "linux" ? procTable : psTable;

const MOST_SWEEPS = 100;
const SEARCH_EVERY_MS = 10_000;

export function kill(pid: number): void {
  unless(["ESRCH", "EPERM"], () => process.kill(pid, "SIGKILL"));
}

export function sandboxTree(root: number, sessionId: string): SandboxTree {
  return processTable.isExact ? new ProcessTree(root) : new ListedTree(root, processMark(sessionId));
}

/** The processes below one, as seen from outside, where code cannot falsify them. */
export class ProcessTree implements SandboxTree {
  readonly isCurrent = true;
  /** No process ever moves into the tree, so each outsider is read only once. */
  private outsiders = new Set<number>();
  private searched = { lastPid: 0, times: 0, at: 0, members: [] as number[] };

  constructor(private readonly root: number) {}

  /** A search costs as much as the machine has processes, and finds nothing new until one is made. */
  list(): ProcessStat[] {
    const lastPid = processTable.newestPid() ?? 0;
    const times = lastPid && lastPid === this.searched.lastPid ? this.searched.times : 0;
    // The search is made twice, since a process has its number a moment before it is listed.
    if (times >= 2 && performance.now() - this.searched.at < SEARCH_EVERY_MS)
      return this.membersAmong(this.searched.members.flatMap((pid) => processTable.stat(pid) ?? []));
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
    const pids = processTable.pids();
    const stats = pids.flatMap((pid) => (this.outsiders.has(pid) ? [] : (processTable.stat(pid) ?? [])));
    const members = this.membersAmong(stats);
    const ours = new Set(members.map(({ pid }) => pid));
    // A process whose parent ended during this reading may be ours, and is read again next time.
    const known = new Set([0, ...this.outsiders]);
    for (const { pid, parent } of stats) if (!ours.has(pid) && known.has(parent)) known.add(pid);
    this.outsiders = new Set(pids.filter((pid) => known.has(pid)));
    return members;
  }
}

/** Without a pid namespace a process can outlive its launcher. It is found by this number, which it inherits. */
export function processMark(sessionId: string): number {
  return 2 ** 52 + (Number.parseInt(sessionId.slice(-10), 36) % 2 ** 52);
}

export async function killStrays(sessionId: string): Promise<void> {
  const mark = processMark(sessionId);
  for (let sweep = 0; sweep < MOST_SWEEPS; sweep++) {
    const strays = await processTable.marked(mark);
    if (strays.length === 0) return;
    strays.forEach(kill);
    await sleep(10);
  }
}
