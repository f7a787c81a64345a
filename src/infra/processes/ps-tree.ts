import type { ProcessStat, SandboxTree } from "./process-table.ts";
import {
  askingForMarks,
  listing,
  markedIn,
  outputOf,
  type Row,
  readableIn,
  SAME_PROCESS_MS,
} from "./ps-listing.ts";

const keyOf = ({ pid, startTime }: ProcessStat) => `${pid} ${startTime}`;

/**
 * A sandbox's processes on a system that gives every orphan to process 1. An orphan still belongs if it was seen
 * here before, is in a member's group, or carries the sandbox's mark.
 */
export class ListedTree implements SandboxTree {
  isCurrent = true;
  private members: ProcessStat[] = [];
  private unmarked = new Set<string>();
  private cpuOfEnded = 0;
  private listedAt = 0;

  constructor(
    private readonly root: number,
    private readonly mark: number,
  ) {}

  list(): ProcessStat[] {
    const rows = listing.rows();
    this.isCurrent = rows !== undefined;
    if (rows) this.update(rows);
    // Callers kill what is listed, and an old pid may be a stranger's by now.
    const known =
      rows || Date.now() - this.listedAt < SAME_PROCESS_MS ? this.members : this.members.slice(0, 1);
    // As on Linux, the time of a process that has ended counts for one that lives on.
    return known.map((stat, at) =>
      at === 0 ? { ...stat, cpuSeconds: stat.cpuSeconds + this.cpuOfEnded } : stat,
    );
  }

  private update(rows: Map<number, Row>): void {
    this.listedAt = Date.now();
    const children = new Map<number, Row[]>();
    for (const row of rows.values()) children.set(row.parent, [...(children.get(row.parent) ?? []), row]);
    const found = new Map<number, ProcessStat>();
    const take = (tops: Row[]) => {
      for (const row of tops) {
        if (found.has(row.pid)) continue;
        found.set(row.pid, { ...row, session: row.session || (found.get(row.parent)?.session ?? 0) });
        tops.push(...(children.get(row.pid) ?? []));
      }
    };
    const others = () => [...rows.values()].filter(({ pid }) => !found.has(pid));
    take(others().filter(({ pid }) => pid === this.root));
    const seen = new Set(this.members.map(keyOf));
    take(others().filter((row) => seen.has(keyOf(row))));
    take(this.markedAmong(others(), rows));
    const groups = new Set([...found.values()].map(({ group }) => group));
    take(others().filter(({ group }) => groups.has(group)));
    for (const before of this.members) {
      const now = found.get(before.pid);
      // Apple's `ps` gives a zombie no time.
      if (now?.startTime === before.startTime) now.cpuSeconds = Math.max(now.cpuSeconds, before.cpuSeconds);
      else this.cpuOfEnded += before.cpuSeconds;
    }
    this.members = [...found.values()];
  }

  /** Only a new process under an older one can be an orphan of the sandbox, and each is asked about once. */
  private markedAmong(others: Row[], rows: Map<number, Row>): Row[] {
    const began = Number(rows.get(this.root)?.startTime);
    const isAdopted = ({ parent, startTime }: Row) =>
      parent !== process.pid && Number(startTime) >= began && !(Number(rows.get(parent)?.startTime) > began);
    const candidates = others.filter(isAdopted);
    const unknown = candidates.filter((row) => !this.unmarked.has(keyOf(row))).map(({ pid }) => pid);
    if (unknown.length === 0) return [];
    // Apple's `ps` can fail with status 0, so only its line for this process shows that it has answered.
    const output = outputOf("ps", askingForMarks([process.pid, ...unknown])) ?? "";
    const read = readableIn(output);
    if (!read.has(process.pid)) this.isCurrent = false;
    this.unmarked = new Set(
      candidates.filter(({ pid }) => read.has(pid) || !unknown.includes(pid)).map(keyOf),
    );
    const marked = markedIn(output, this.mark);
    return candidates.filter(({ pid }) => marked.includes(pid));
  }
}
