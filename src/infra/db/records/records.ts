import { attempt, Refusal } from "../../../core/errors.ts";
import type { Statements } from "../sqlite.ts";
import { AUDIT_TRIGGER, AuditFiles } from "./audit-files.ts";
import { IndexTable, type Key } from "./index-table.ts";
import { KINDS, PARENTS } from "./kinds.ts";
import { type Damage, describeDamage, type IndexPosition, Mending, readOwn } from "./mending.ts";
import type { FileChange, RecordFolder } from "./record-folder.ts";
import { fileNameOf, type Row, readRecord, sealed, sumOf } from "./record-format.ts";

const FOUND_BY_INDEX = [
  "people",
  "workspaces",
  "tokens",
  "conversations",
  "conversation_progress",
  "record_sums",
];

/**
 * Keeps one connection's database an index of the files. Triggers note each change to a kept row, so no store can forget
 * to, and a commit writes those rows' files first. The database's `user_version` is the last transaction that it has.
 */
export class Records {
  /** Counts the times that the database was found to lack a transaction. */
  catchUps = 0;
  private readonly tables: Map<string, IndexTable>;
  private readonly audit: AuditFiles;
  private hasTriggers = false;
  private hasCheckedIndexes = false;

  constructor(
    private readonly folder: RecordFolder,
    private readonly sql: Statements,
    private readonly isReplaced: () => boolean,
  ) {
    this.tables = new Map(KINDS.map((kind) => [kind.table, new IndexTable(kind, sql)]));
    this.audit = new AuditFiles(folder, sql);
  }

  isLevel(): boolean {
    return this.folder.isAt(this.version());
  }

  begin(): void {
    this.addTriggers();
    for (;;) {
      this.sql.run("begin");
      if (this.isLevel()) return;
      this.sql.run("rollback");
      this.mend();
    }
  }

  /** Waits for the write lock, since another server may have written its files and not yet its index. */
  catchUp(): void {
    this.begin();
    this.sql.run("rollback");
  }

  commit(): void {
    const changed = this.sql.all<{ table_name: string; key: string }>("select distinct * from changed");
    const changes = changed.flatMap(({ table_name, key }) => {
      const table = this.tables.get(table_name);
      return table ? this.changeOf(table, JSON.parse(key)) : [];
    });
    if (changes.length === 0 && !changed.some(({ table_name }) => table_name === "audit")) {
      this.commitIndex(changed.length > 0);
      return;
    }
    this.folder.locked(() => {
      if (this.isReplaced() || !this.isLevel()) throw new IndexReplaced();
      this.folder.settle(this.version());
      this.write(changes, changes.length > 0 ? this.version() + 1 : undefined);
    });
  }

  /** Compares the rows whose keys begin with `start` with their files. Any difference mends everything. */
  check(tableName: string, start: Key = []): Damage[] {
    const table = this.tables.get(tableName);
    if (!table) return this.mend(true).filter((one) => one.table === tableName);
    // A store's queries use other indexes than the key's. Checking those reads every row, so calls for one row do
    // it only once.
    const suspects = [
      ...(this.hasCheckedIndexes ? [] : FOUND_BY_INDEX),
      ...(start.length === 0 ? [tableName] : []),
    ];
    this.hasCheckedIndexes = true;
    if (!suspects.every((name) => this.isSound(name)))
      return this.mend().filter((one) => one.table === tableName);
    const key = start.length === table.kind.key.length ? start : undefined;
    const prefix = start.length > 0 ? fileNameOf(start).slice(0, -"json".length) : "";
    const names = key ? [fileNameOf(key)] : this.namesOf(table).filter((name) => name.startsWith(prefix));
    const lost: Damage[] = [];
    for (const name of names) {
      const [file, sum] = [readOwn(this.folder, table, name), table.sum(name)?.sum];
      const isUnwritten = file === "missing" && (!key || table.row(key, table.kind.when) !== undefined);
      const differs =
        typeof file === "object"
          ? sum !== sumOf(file.row) || sum !== sumOf(table.row(table.keyOf(file.row)) ?? {})
          : sum !== undefined || isUnwritten;
      if (differs) return this.mend().filter((one) => one.table === tableName && names.includes(one.name));
      if (file === "damaged")
        lost.push({ table: tableName, name, path: this.folder.pathOf(tableName, name), isMended: false });
    }
    return lost;
  }

  /** The audit trail can be long, so it is read only on request, and when the database is not level with the files. */
  mend(withAudit = false): Damage[] {
    this.addTriggers();
    // Foreign keys are off, since a record stays of use when one that it refers to is lost.
    this.sql.run("pragma foreign_keys = off");
    try {
      this.sql.run("begin");
      const damage = this.folder.locked(() => this.mendLocked(withAudit));
      for (const one of damage) console.error(`sessionwell: ${describeDamage(one)}`);
      return damage;
    } finally {
      this.sql.run("rollback");
      attempt(() => this.sql.run("pragma foreign_keys = on"));
    }
  }

  private mendLocked(withAudit: boolean): Damage[] {
    if (this.isReplaced()) throw new IndexReplaced();
    const [version, head] = [this.version(), this.folder.head()];
    this.folder.settle(head ?? version);
    this.requireSameHome();
    // An altered byte can leave a table and its own indexes at odds.
    for (const table of withAudit ? [] : [...this.tables.keys(), "record_sums"])
      this.sql.run(`reindex ${table}`);
    const { damage, unwritten } = new Mending(this.folder, this.tables, positionOf(version, head));
    this.sql.run("delete from changed");
    for (const name of withAudit || version !== head ? this.audit.mend() : [])
      damage.push({ table: "audit", name, path: this.folder.pathOf("audit", name), isMended: false });
    const changes = unwritten.flatMap(([table, key]) => this.changeOf(table, key, "true"));
    const latest = Math.max(version, head ?? 0);
    if (latest !== version) this.sql.run(`pragma user_version = ${latest}`);
    this.write(changes, changes.length > 0 || latest !== head ? latest + 1 : undefined);
    if (version !== head) this.catchUps++;
    return damage;
  }

  /** With no `next`, only the audit trail grows. */
  private write(changes: FileChange[], next: number | undefined): void {
    const commitRest = () => this.audit.append(next !== undefined, () => this.commitIndex(true));
    if (next === undefined) commitRest();
    else {
      this.sql.run(`pragma user_version = ${next}`);
      this.folder.commit(next, changes, commitRest);
    }
  }

  private commitIndex(hasChanged: boolean): void {
    if (hasChanged) this.sql.run("delete from changed");
    this.sql.run("commit");
  }

  private changeOf(index: IndexTable, key: Key, when = index.kind.when): FileChange[] {
    const [table, name, row] = [index.kind.table, fileNameOf(key), index.row(key, when)];
    if (row) index.noteSum(row);
    else if (index.sum(name)) index.dropSum(name);
    else return [];
    return [{ table, name, text: row && sealed({ row, parents: this.parentsOf(table, row) }) }];
  }

  private parentsOf(ownTable: string, row: Row): [string, Row][] {
    const parents: [string, Row][] = [];
    const children = [row];
    for (const [column, table] of Object.entries(PARENTS)) {
      for (const id of table === ownTable ? [] : new Set(children.map((child) => child[column]))) {
        const parent = id ? this.tables.get(table)?.row([id]) : undefined;
        if (!parent) continue;
        parents.unshift([table, parent]);
        children.push(parent);
      }
    }
    return parents;
  }

  /** The file names to check. A table whose rows mostly have no file is not searched for a row that lacks one. */
  private namesOf(table: IndexTable): string[] {
    const rows = table.kind.when ? [] : table.keptKeys().map(fileNameOf);
    const sums = table.sums().map(({ name }) => name);
    return [...new Set([...this.folder.names(table.kind.table), ...sums, ...rows])];
  }

  /** Mending would empty the database of another home. */
  private requireSameHome(): void {
    const people = this.tables.get("people") as IndexTable;
    const indexed = [...people.keptKeys().map(fileNameOf), ...people.sums().map(({ name }) => name)];
    const names = this.folder.names("people");
    if (indexed.length === 0 || indexed.some((name) => names.includes(name))) return;
    if (names.every((name) => readRecord(this.folder.pathOf("people", name)) === "damaged")) return;
    throw new Refusal(
      "conflict",
      `The database in ${this.folder.home} belongs to another home than the records in ${this.folder.path}. Both were left untouched.`,
      "To keep the records, move sessionwell.db aside. To keep the database, move that folder aside.",
    );
  }

  /** Triggers are added at the first write, so a process that only reads does without them. */
  private addTriggers(): void {
    if (this.hasTriggers) return;
    const triggers = [...this.tables.values()].flatMap((table) => table.triggers());
    const all = [
      "create temp table if not exists changed (table_name text, key text)",
      ...triggers,
      AUDIT_TRIGGER,
    ];
    this.sql.exec(all.join(";"));
    this.hasTriggers = true;
  }

  private isSound(table: string): boolean {
    const [first] = this.sql.all<{ integrity_check: string }>(`pragma integrity_check(${table})`);
    return first?.integrity_check === "ok";
  }

  private version(): number {
    return this.sql.all<{ user_version: number }>("pragma user_version")[0]?.user_version ?? 0;
  }
}

function positionOf(version: number, head: number | undefined): IndexPosition {
  if (head === undefined) return "alone";
  if (version === head) return "level";
  if (version > head) return "ahead";
  return version === 0 ? "unrelated" : "behind";
}

export class IndexReplaced extends Refusal {
  constructor() {
    super("timeout", "The database was replaced during this call.", "Try again.");
  }
}
