import type { Statements } from "../sqlite.ts";
import type { Kind } from "./kinds.ts";
import { fileNameOf, type Row, sumOf } from "./record-format.ts";

export type Key = Row[string][];

/** What the database noted of a row as its file was written. */
export interface Sum {
  name: string;
  /** The row's key, as JSON. */
  key: string;
  sum: string;
}

/** One kind's rows in the database, and their sums. */
export class IndexTable {
  private readonly columns: string[];
  private readonly isKeyed: string;

  constructor(
    readonly kind: Kind,
    private readonly sql: Statements,
  ) {
    this.columns = [...kind.key, ...kind.columns];
    this.isKeyed = kind.key.map((column) => `${column} = ?`).join(" and ");
  }

  /**
   * The triggers belong to this connection alone, so what another program writes is never taken into the files as
   * ours.
   */
  triggers(): string[] {
    const { table, key, columns, when = "true" } = this.kind;
    const trigger = (event: string, row: string, condition: string) =>
      `create temp trigger if not exists ${table}_${event.split(" ")[0]} after ${event} on main.${table} when ${condition}
        begin insert into changed values ('${table}', json_array(${key.map((column) => `${row}.${column}`)})); end`;
    const isNew = key.map((column) => `${column} = new.${column}`).join(" and ");
    return [
      trigger("insert", "new", `exists (select 1 from ${table} where ${isNew} and (${when}))`),
      trigger(
        `update of ${columns}`,
        "new",
        columns.map((one) => `old.${one} is not new.${one}`).join(" or "),
      ),
      trigger("delete", "old", "true"),
    ];
  }

  keyOf(row: Row): Key {
    return this.kind.key.map((column) => row[column] ?? null);
  }

  row(key: Key, condition = "true"): Row | undefined {
    const text = `select ${this.columns} from ${this.kind.table} where ${this.isKeyed} and (${condition})`;
    return this.sql.all<Row>(text, key)[0];
  }

  /**
   * The keys of the rows that should have a file. They come from the table itself, since a damaged index may say
   * otherwise.
   */
  keptKeys(): Key[] {
    const { table, key, when = "true" } = this.kind;
    return this.sql
      .all<Row>(`select ${key} from ${table} not indexed where ${when}`)
      .map((row) => this.keyOf(row));
  }

  sums(): Sum[] {
    return this.sql.all("select name, key, sum from record_sums where table_name = ?", [this.kind.table]);
  }

  sum(name: string): Sum | undefined {
    const text = "select name, key, sum from record_sums where table_name = ? and name = ?";
    return this.sql.all<Sum>(text, [this.kind.table, name])[0];
  }

  noteSum(row: Row): void {
    const key = this.keyOf(row);
    const values = [this.kind.table, fileNameOf(key), JSON.stringify(key), sumOf(row)];
    this.sql.run("insert or replace into record_sums values (?, ?, ?, ?)", values);
  }

  dropSum(name: string): void {
    this.sql.run("delete from record_sums where table_name = ? and name = ?", [this.kind.table, name]);
  }

  /** Writes a row, and replaces any other that has the same value in a unique column. */
  put(row: Row): void {
    const { table, key, columns, usedAt } = this.kind;
    const [names, values] = [[...this.columns], this.columns.map((column) => row[column] ?? null)];
    if (usedAt) {
      names.push(usedAt);
      values.push(new Date().toISOString());
    }
    this.sql.run(
      `insert or replace into ${table} (${names}) values (${names.map(() => "?")})
        on conflict (${key}) do update set ${columns.map((column) => `${column} = excluded.${column}`)}`,
      values,
    );
  }

  drop(key: Key): void {
    const { table, reset } = this.kind;
    this.sql.run(
      `${reset ? `update ${table} set ${reset}` : `delete from ${table}`} where ${this.isKeyed}`,
      key,
    );
  }
}
