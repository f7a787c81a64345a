/** Brings the files and their index to agree. A whole file wins, and a row that fits its sum stands in for a spoilt one. */
import { attempt } from "../../../core/errors.ts";
import type { IndexTable, Key, Sum } from "./index-table.ts";
import type { RecordFolder } from "./record-folder.ts";
import { type Content, fileNameOf, readRecord, sumOf } from "./record-format.ts";

export interface Damage {
  table: string;
  name: string;
  path: string;
  /** Whether a checked copy took the damaged one's place, so that nothing was lost. */
  isMended: boolean;
}

/**
 * How the database compares with the files. It is `alone` where they have no head, as after a backup that took
 * only the database. It is `unrelated` when it is behind them and has never been compared with any.
 */
export type IndexPosition = "alone" | "unrelated" | "behind" | "level" | "ahead";

export class Mending {
  readonly damage: Damage[] = [];
  /** The rows whose files must be written. */
  readonly unwritten: [IndexTable, Key][] = [];
  private readonly isBehind: boolean;

  constructor(
    private readonly folder: RecordFolder,
    private readonly tables: Map<string, IndexTable>,
    private readonly position: IndexPosition,
  ) {
    this.isBehind = position === "behind" || position === "unrelated";
    for (const table of tables.values()) this.compare(table);
    for (const table of tables.values()) this.adopt(table);
  }

  private compare(table: IndexTable): void {
    const sums = new Map(table.sums().map((sum) => [sum.name, sum]));
    const names = new Set(this.folder.names(table.kind.table));
    if (this.position === "unrelated")
      for (const key of table.keptKeys()) if (!names.has(fileNameOf(key))) table.drop(key);
    for (const name of new Set([...names, ...sums.keys()])) {
      const file = readOwn(this.folder, table, name);
      if (typeof file === "object") this.restore(table, file, sums.get(name));
      else this.replace(table, name, file, sums.get(name));
    }
  }

  private restore(table: IndexTable, { row, parents = [] }: Content, sum: Sum | undefined): void {
    for (const [name, parent] of parents) {
      const its = this.tables.get(name);
      if (its && !its.row(its.keyOf(parent))) its.put(parent);
    }
    const key = table.keyOf(row);
    const [wanted, indexed] = [sumOf(row), sumOf(table.row(key) ?? {})];
    const isLater = sum ? indexed === sum.sum : table.kind.grants && !table.row(key);
    if (indexed !== wanted && isLater && this.position === "ahead") {
      if (!sum) table.noteSum(row);
      this.unwritten.push([table, key]);
      return;
    }
    if (indexed !== wanted) table.put(row);
    if (sum?.sum !== wanted || sum.key !== JSON.stringify(key)) table.noteSum(row);
  }

  private replace(table: IndexTable, name: string, fault: "damaged" | "missing", sum: Sum | undefined): void {
    const key = sum && keyIn(sum);
    const fits = key !== undefined && sumOf(table.row(key) ?? {}) === sum?.sum;
    // A database that is behind may hold what has been removed since, or a token from before its revocation.
    const isMended = fits && (!this.isBehind || (fault === "damaged" && table.kind.isFixed === true));
    if (isMended) this.unwritten.push([table, key]);
    else {
      if (key) table.drop(key);
      table.dropSum(name);
    }
    const isExpected = this.isBehind || (isMended && this.position === "alone");
    if (fault === "damaged" || !isExpected) {
      const { table: kind } = table.kind;
      this.damage.push({ table: kind, name, path: this.folder.pathOf(kind, name), isMended });
    }
  }

  /** Rows without a file are those of an earlier release, and parents that came from their children's files. */
  private adopt(table: IndexTable): void {
    for (const key of table.keptKeys()) {
      const name = fileNameOf(key);
      if (table.sum(name)) continue;
      const damage = this.damage.find((one) => one.table === table.kind.table && one.name === name);
      if (damage && !table.kind.isFixed) continue;
      if (damage) damage.isMended = true;
      this.unwritten.push([table, key]);
    }
  }
}

/** A whole file under another record's name is damage too. */
export function readOwn(
  folder: RecordFolder,
  table: IndexTable,
  name: string,
): ReturnType<typeof readRecord> {
  const file = readRecord(folder.pathOf(table.kind.table, name));
  return typeof file === "object" && fileNameOf(table.keyOf(file.row)) !== name ? "damaged" : file;
}

function keyIn({ key, name }: Sum): Key | undefined {
  const parsed: unknown = attempt(() => JSON.parse(key));
  return Array.isArray(parsed) && fileNameOf(parsed) === name ? parsed : undefined;
}

export function describeDamage({ table, path, isMended }: Damage): string {
  if (table === "audit")
    return `${path} has a damaged line. Its entry is listed only if the database still has it.`;
  return isMended
    ? `${path} was damaged or missing, and has been written again from a checked copy.`
    : `${path} is damaged, and what it held is not used.`;
}
