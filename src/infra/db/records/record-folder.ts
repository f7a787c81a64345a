/**
 * The folder `records/`, which changes by whole transactions. A transaction writes a draft for each file, and
 * takes effect when the empty file `head.N` is renamed to the drafts' number. The next holder of the lock
 * finishes what a kill cut short.
 */
import { existsSync, mkdirSync, renameSync, rmSync, statSync, truncateSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { syncPathNow } from "../../../core/durable.ts";
import { attempt, unless } from "../../../core/errors.ts";
import { childOf, namesIn } from "../../../core/paths.ts";
import { RECORDS_FOLDER } from "../../home/home.ts";
import { withReserve } from "../../home/reserve.ts";
import { whileLocked } from "../sqlite.ts";

const DRAFT = /^(draft|removal)\.(\d+)\.(\w+)\.(.+)$/;
const HEAD = /^head\.(\d{1,9})$/;

export interface FileChange {
  table: string;
  name: string;
  /** Undefined removes the file. */
  text: string | undefined;
}

export class RecordFolder {
  readonly path: string;

  constructor(readonly home: string) {
    this.path = join(home, RECORDS_FOLDER);
  }

  pathOf(table: string, name: string): string {
    return join(this.path, table, name);
  }

  names(table: string): string[] {
    return namesIn(join(this.path, table)).filter(
      (name) => /^[\w.-]+\.jsonl?$/.test(name) && name[0] !== ".",
    );
  }

  /** The number of the last transaction. */
  head(): number | undefined {
    const heads = namesIn(this.path).flatMap((name) => HEAD.exec(name)?.[1] ?? []);
    return heads.length > 0 ? Math.max(...heads.map(Number)) : undefined;
  }

  isAt(head: number): boolean {
    return existsSync(this.headPath(head));
  }

  hasDrafts(): boolean {
    return namesIn(this.path).some((name) => DRAFT.test(name));
  }

  /**
   * Runs `work` under the folder's lock. The database's lock will not do: after a deletion, two servers can lock
   * two files.
   */
  locked<T>(work: () => T): T {
    this.makeFolder(this.path);
    const lock = join(this.path, "lock");
    if (statSync(lock, { throwIfNoEntry: false })?.size) truncateSync(lock);
    return whileLocked(lock, work);
  }

  /** Commits the changes, under the lock. If `commitIndex` fails, no file has changed. */
  commit(next: number, changes: FileChange[], commitIndex: () => void): void {
    const before = this.head();
    try {
      for (const change of changes) this.draft(next, change);
      if (changes.length > 0) syncPathNow(this.path);
      this.moveHead(before, next);
      commitIndex();
    } catch (error) {
      if (this.isAt(next)) this.moveHead(next, before);
      this.settle(before ?? 0);
      throw error;
    }
    // The transaction stands. If its drafts cannot be put in place now, the next holder of the lock does it.
    attempt(() => this.settle(next));
  }

  /** Puts the drafts of transactions up to `head` in place, and deletes any later ones. The caller holds the lock. */
  settle(head: number): void {
    const folders = new Set<string>();
    const spent: string[] = [];
    for (const entry of namesIn(this.path)) {
      const [, purpose, number, table = "", name = ""] = DRAFT.exec(entry) ?? [];
      if (!purpose) continue;
      const [draft, path] = [join(this.path, entry), this.pathOf(table, name)];
      if (purpose === "removal" || Number(number) > head) spent.push(draft);
      if (Number(number) > head) continue;
      this.makeFolder(dirname(path));
      if (purpose === "draft") withReserve(this.home, () => renameSync(draft, path));
      else rmSync(path, { force: true });
      folders.add(dirname(path));
    }
    for (const folder of folders) syncPathNow(folder);
    for (const draft of spent) rmSync(draft);
  }

  makeFolder(path: string): void {
    if (existsSync(path)) return;
    withReserve(this.home, () => unless(["EEXIST"], () => mkdirSync(path, { mode: 0o700 })));
    syncPathNow(dirname(path));
  }

  private draft(number: number, { table, name, text }: FileChange): void {
    const path = join(this.path, [text === undefined ? "removal" : "draft", number, table, name].join("."));
    withReserve(this.home, () => writeFileSync(path, text ?? "", { mode: 0o600, flush: text !== undefined }));
  }

  private moveHead(from: number | undefined, to: number | undefined): void {
    // A backup that is unpacked over a home leaves a second head, which would pass for the latest.
    for (const name of namesIn(this.path))
      if (HEAD.test(name) && name !== `head.${from}`) rmSync(join(this.path, name));
    if (from !== undefined && to !== undefined) renameSync(this.headPath(from), this.headPath(to));
    else if (to !== undefined) writeFileSync(this.headPath(to), "", { mode: 0o600 });
    else if (from !== undefined) rmSync(this.headPath(from));
    syncPathNow(this.path);
  }

  private headPath(head: number): string {
    return childOf(this.path, `head.${head}`);
  }
}
