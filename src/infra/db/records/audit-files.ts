import { appendFileSync, readFileSync, statSync, truncateSync } from "node:fs";
import { dirname } from "node:path";
import { syncPathNow } from "../../../core/durable.ts";
import { withReserve } from "../../home/reserve.ts";
import type { Statements } from "../sqlite.ts";
import type { RecordFolder } from "./record-folder.ts";
import { type Row, sealed, sumOf, unsealed } from "./record-format.ts";

const COLUMNS = ["entry_id", "workspace_id", "person_id", "at", "action", "subject", "via", "detail"];
const SELECT = `select ${COLUMNS} from audit`;

export const AUDIT_TRIGGER = `create temp trigger if not exists audit_insert after insert on main.audit
  begin insert into changed values ('audit', new.entry_id); end`;

/**
 * The audit trail's files: one for each day, with a checked line for each entry. Every method needs the folder's
 * lock.
 */
export class AuditFiles {
  constructor(
    private readonly folder: RecordFolder,
    private readonly sql: Statements,
  ) {}

  /** Adds the open transaction's entries, and takes them back if `commit` fails. */
  append(isSynced: boolean, commit: () => void): void {
    const rows = this.sql.all<Row>(
      `${SELECT} where entry_id in (select key from changed where table_name = 'audit') order by at, entry_id`,
    );
    const sizes = new Map<string, number>();
    try {
      for (const day of new Set(rows.map(dayOf))) {
        const path = this.folder.pathOf("audit", `${day}.jsonl`);
        const size = statSync(path, { throwIfNoEntry: false })?.size ?? 0;
        // A line begins with its break, so that one which a crash cut short spoils no other.
        const text = rows
          .flatMap((row) => (dayOf(row) === day ? `\n${sealed({ row }).trimEnd()}` : []))
          .join("");
        this.folder.makeFolder(dirname(path));
        withReserve(this.folder.home, () => {
          appendFileSync(path, "", { mode: 0o600 });
          sizes.set(path, size);
          truncateSync(path, size);
          appendFileSync(path, text, { flush: isSynced });
        });
        if (size === 0) syncPathNow(dirname(path));
      }
      commit();
    } catch (error) {
      for (const [path, size] of sizes) truncateSync(path, size);
      throw error;
    }
  }

  /**
   * Gives the database every whole line, and queues the entries that have no line. Returns the files with damaged
   * lines.
   */
  mend(): string[] {
    const names = new Map(this.folder.names("audit").map((name) => [name.slice(0, 10), name]));
    const indexed = this.sql.all<{ day: string }>("select distinct substr(at, 1, 10) as day from audit");
    const damaged = [...names].filter(([day, name]) => !this.mendDay(day, name));
    for (const { day } of indexed)
      if (!names.has(day) && /^[\d-]{10}$/.test(day)) this.queue(this.rowsOf(day));
    return damaged.map(([, name]) => name);
  }

  private mendDay(day: string, name: string): boolean {
    const path = this.folder.pathOf("audit", name);
    const rows = this.rowsOf(day);
    const lines = readFileSync(path, "utf8").split("\n").filter(Boolean);
    let isWhole = true;
    for (const content of lines.map((line) => unsealed(line, path))) {
      if (content === "damaged") {
        isWhole = false;
        continue;
      }
      const { row } = content;
      if (sumOf(rows.get(row.entry_id) ?? {}) !== sumOf(row)) {
        const values = COLUMNS.map((column) => row[column]);
        this.sql.run(`insert or replace into audit (${COLUMNS}) values (${COLUMNS.map(() => "?")})`, values);
        this.sql.run("delete from changed where rowid = (select max(rowid) from changed)");
      }
      rows.delete(row.entry_id);
    }
    this.queue(rows);
    return isWhole;
  }

  private rowsOf(day: string): Map<unknown, Row> {
    const rows = this.sql.all<Row>(`${SELECT} where at >= ? and at < ?`, [day, `${day}~`]);
    return new Map(rows.map((row) => [row.entry_id, row]));
  }

  private queue(rows: Map<unknown, Row>): void {
    for (const id of rows.keys()) this.sql.run("insert into changed values ('audit', ?)", [id]);
  }
}

function dayOf({ at }: Row): string {
  return String(at).slice(0, 10);
}
