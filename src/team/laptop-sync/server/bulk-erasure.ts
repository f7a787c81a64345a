import { setImmediate } from "node:timers/promises";
import { sql } from "kysely";
import { KB } from "../../../core/text.ts";
import { WatchStore } from "../../../features/watch/index/watch-store.ts";
import { isPostgres } from "../../../infra/db/dialect.ts";
import type { Database } from "../../../infra/db/schema.ts";

const MUCH_TEXT = 64 * KB;
const PAGES_AT_ONCE = 200;

/**
 * SQLite's search index takes seconds a megabyte to wipe words in place, while the whole server waits. A large
 * text is therefore only marked as deleted, and then merged away in steps that let other calls through.
 */
export class BulkErasure {
  private hasErased = false;
  private needsMerge = false;

  constructor(private readonly db: Database) {}

  async within(tx: Database, characters: number, erase: () => Promise<void>): Promise<void> {
    this.hasErased = true;
    if (isPostgres(tx) || characters < MUCH_TEXT) return erase();
    this.needsMerge = true;
    await command(tx, "secure-delete", 0);
    await erase();
    await command(tx, "secure-delete", 1);
  }

  /** Completes the erasure. Call it after the transaction. */
  async finish(): Promise<void> {
    // A negative count begins a merge of every segment, and a positive one carries it on.
    for (let pages = -PAGES_AT_ONCE; this.needsMerge; pages = PAGES_AT_ONCE) {
      this.needsMerge = await this.db.transaction().execute(async (tx) => {
        const before = await changes(tx);
        await command(tx, "merge", pages);
        return (await changes(tx)) - before > 1;
      });
      await setImmediate();
    }
    if (this.hasErased) await new WatchStore(this.db).scrubLog();
  }
}

function command(tx: Database, name: string, value: number): Promise<unknown> {
  return sql`insert into watched_search (watched_search, rank) values (${sql.lit(name)}, ${sql.lit(value)})`.execute(
    tx,
  );
}

async function changes(tx: Database): Promise<number> {
  const { rows } = await sql<{ count: number }>`select total_changes() as count`.execute(tx);
  return rows[0]?.count ?? 0;
}
