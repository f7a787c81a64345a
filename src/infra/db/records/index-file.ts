import { renameSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import type { SqliteStatement } from "kysely";
import { asRefusal, attempt } from "../../../core/errors.ts";
import { DATABASE_FILE } from "../../home/home.ts";
import { withReserve } from "../../home/reserve.ts";
import { migrate } from "../migrate.ts";
import { connect, connectToRead, kyselyOn, type Statements } from "../sqlite.ts";
import { KINDS } from "./kinds.ts";
import { clearOrphanLog, noteLog } from "./orphan-log.ts";
import type { RecordFolder } from "./record-folder.ts";
import type { Row } from "./record-format.ts";
import { Records } from "./records.ts";

const ENDINGS = ["", "-wal", "-shm"];
const WRITES_KEPT = new RegExp(
  `^\\s*(insert into|update|delete from) "?(audit|${KINDS.map(({ table }) => table).join("|")})\\b`,
);
/** The small tables with work under way, such as task counts and keys, which have no files. */
const WORKING_TABLES = [
  ...["workspaces", "people", "conversations", "conversation_progress", "conversation_checks"],
  ...["sessions", "snapshot_steps", "idempotency_keys", "connections"],
];

/** What a connection hands to the next, once its file is gone. */
export type WorkingRows = [table: string, rows: Row[]][];

/** One connection to the home's `sessionwell.db`, for as long as that name leads to the same file. */
export class IndexFile {
  readonly records: Records;
  private readonly paths: string[];
  private readonly inodes: (number | undefined)[];

  private constructor(
    private readonly folder: RecordFolder,
    private readonly sql: Statements,
    /** True when the disk was too full to open the file for writing. */
    readonly onlyReads: boolean,
  ) {
    this.paths = ENDINGS.map((ending) => join(folder.home, DATABASE_FILE + ending));
    this.inodes = this.paths.map(inodeOf);
    this.records = new Records(folder, sql, () => this.isReplaced());
  }

  /** `beforeMigrating` may refuse the home, once the file is open. */
  static async open(
    folder: RecordFolder,
    beforeMigrating: () => void,
    before?: WorkingRows,
  ): Promise<IndexFile> {
    const path = join(folder.home, DATABASE_FILE);
    const isFirst = clearOrphanLog(folder);
    let onlyReads = false;
    const sql = await connect(path).catch((error: unknown) => {
      if (asRefusal(error).code !== "resource_exhausted") throw error;
      onlyReads = true;
      return connectToRead(path);
    });
    try {
      beforeMigrating();
      await migrate(kyselyOn(sql));
      const file = new IndexFile(folder, sql, onlyReads);
      if (onlyReads) return file;
      if (!file.records.isLevel()) file.records.catchUp();
      if (folder.hasDrafts()) file.records.mend();
      noteLog(folder);
      if (isFirst && before?.length) file.takeOver(before);
      return file;
    } catch (error) {
      sql.close();
      throw error;
    }
  }

  isReplaced(): boolean {
    return this.paths.some((path, at) => inodeOf(path) !== this.inodes[at]);
  }

  prepare(text: string): SqliteStatement {
    if (text === "begin") return command(() => this.records.begin());
    if (text === "commit") return command(() => this.records.commit());
    const statement = this.sql.prepare(text);
    if (this.sql.isInTransaction() || !WRITES_KEPT.test(text)) return statement;
    return {
      ...statement,
      all: (values) => this.inTransaction(() => statement.all(values)),
      run: (values) => this.inTransaction(() => statement.run(values)),
    };
  }

  /**
   * Reads the working rows from a deleted file, and closes it. They are worth having only if it missed no
   * transaction.
   */
  handOver(): WorkingRows {
    const read = (table: string): [string, Row[]] => [table, this.sql.all(`select * from ${table}`)];
    if (this.onlyReads) return [];
    this.outliveLog();
    const rows = attempt(() => (this.records.isLevel() ? WORKING_TABLES.map(read) : []));
    attempt(() => this.close());
    return rows ?? [];
  }

  close(): void {
    this.sql.close();
  }

  /** A file whose log was deleted lacks what the log held. This connection still sees both, and writes a whole file. */
  private outliveLog(): void {
    const path = join(this.folder.home, DATABASE_FILE);
    this.folder.locked(() => {
      if (inodeOf(path) !== this.inodes[0]) return;
      const draft = this.folder.pathOf("", DATABASE_FILE);
      try {
        rmSync(draft, { force: true });
        this.sql.run("vacuum into ?", [draft]);
        for (const ending of ENDINGS.slice(1)) rmSync(path + ending, { force: true });
        renameSync(draft, path);
      } finally {
        rmSync(draft, { force: true });
      }
    });
  }

  /**
   * Writes the rows of the previous connection. They bypass the record files, which then have the last word on
   * them.
   */
  private takeOver(tables: WorkingRows): void {
    try {
      this.sql.exec("pragma foreign_keys = off; begin immediate");
      for (const [table, rows] of tables) {
        for (const values of rows.map(Object.values))
          this.sql.run(`insert or replace into ${table} values (${values.map(() => "?")})`, values);
      }
      this.sql.run("commit");
    } finally {
      this.sql.run("rollback");
      this.records.mend();
    }
  }

  private inTransaction<T>(work: () => T): T {
    return withReserve(this.folder.home, () => {
      this.records.begin();
      try {
        const result = work();
        this.records.commit();
        return result;
      } finally {
        if (this.sql.isInTransaction()) this.sql.run("rollback");
      }
    });
  }
}

function command(work: () => void): SqliteStatement {
  const run = () => {
    work();
    return { changes: 0, lastInsertRowid: 0 };
  };
  return { reader: false, run, all: () => [], iterate: () => [].values() };
}

function inodeOf(path: string): number | undefined {
  return statSync(path, { throwIfNoEntry: false })?.ino;
}
