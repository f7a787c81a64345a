import { rm } from "node:fs/promises";
import { join } from "node:path";
import { sql } from "kysely";
import { asRefusal, Refusal } from "../../core/errors.ts";
import { copyTables } from "../../infra/db/copy-tables.ts";
import { applyDue, changingSchema } from "../../infra/db/migrate.ts";
import { openPostgres } from "../../infra/db/postgres.ts";
import { checkAllRecords, requireWhole } from "../../infra/db/records/checks.ts";
import { bind, openHomeSqlite } from "../../infra/db/records/home-database.ts";
import type { Database } from "../../infra/db/schema.ts";
import { placeOf } from "../../infra/db/url.ts";
import { isOnSqlite, RECORDS_FOLDER, readBinding } from "../../infra/home/home.ts";
import { indexEverything } from "../watch/index/search-index.ts";

/** Moves all of the home's SQLite records to PostgreSQL, in one transaction. Returns each table's number of rows. */
export async function moveDatabase(
  home: string,
  url: string,
  progress: (message: string) => void,
): Promise<Record<string, number>> {
  requireSqliteHome(home);
  const source = await openHomeSqlite(home);
  const target = openPostgres(url);
  try {
    await keepOthersOut(source);
    const damage = await checkAllRecords(source);
    requireWhole(
      damage.filter(({ table }) => table !== "audit"),
      "A record to be moved",
    );
    const counts = await changingSchema(target, async (tx) => {
      await requireEmpty(tx, placeOf(url));
      await applyDue(tx);
      const copied = await copyTables(source, tx, progress);
      progress("Indexing the transcripts' words");
      await indexEverything(tx);
      for (const table of [...Object.keys(copied), "watched_search"])
        await sql`analyze ${sql.table(table)}`.execute(tx);
      return copied;
    });
    await bind(home, target, url);
    // The record files would go stale, and bring back what is removed from now on. The SQLite file can write them
    // again.
    await rm(join(home, RECORDS_FOLDER), { recursive: true });
    return counts;
  } finally {
    await Promise.all([source.destroy(), target.destroy()]);
  }
}

function requireSqliteHome(home: string): void {
  const binding = readBinding(home);
  if (binding) {
    throw new Refusal(
      "conflict",
      `The records of the home ${home} are already in PostgreSQL, at ${binding.place}.`,
      "To change to another PostgreSQL server, use pg_dump and pg_restore.",
    );
  }
  if (isOnSqlite(home)) return;
  throw new Refusal(
    "not_found",
    `The home ${home} has no SQLite database.`,
    "Check SESSIONWELL_HOME. A new home needs no move.",
  );
}

/**
 * Takes SQLite's exclusive lock until the file is closed. Any other process that has it open, even an idle one,
 * prevents that.
 */
async function keepOthersOut(source: Database): Promise<void> {
  await sql`pragma busy_timeout = 300`.execute(source);
  await sql`pragma locking_mode = exclusive`.execute(source);
  try {
    await source.transaction().execute(async () => {});
  } catch (error) {
    if (asRefusal(error).code !== "timeout") throw error;
    throw new Refusal(
      "conflict",
      "Another process has this home's database open, and its later writes would be left behind. Nothing was moved.",
      "Stop `sessionwell serve`, the page and the MCP clients that use this home, and try again. Sessions may keep running.",
    );
  }
}

async function requireEmpty(tx: Database, place: string): Promise<void> {
  const { rows } = await sql`select 1 from pg_tables where schemaname = current_schema()`.execute(tx);
  if (rows.length === 0) return;
  throw new Refusal(
    "conflict",
    `The database at ${place} has tables already. Nothing was moved.`,
    "Make an empty one with createdb, and name it in SESSIONWELL_DATABASE_URL.",
  );
}
