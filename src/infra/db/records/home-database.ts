/**
 * A home is bound to the database that records its sessions and snapshots. Any other database would find them on
 * disk, and give them to its own person.
 */

import { join } from "node:path";
import { sql } from "kysely";
import { withChecksum } from "../../../core/damage.ts";
import { writeDurably } from "../../../core/durable.ts";
import { Refusal, SettingError } from "../../../core/errors.ts";
import type { Settings } from "../../../core/settings/settings.ts";
import { BINDING_FILE, BINDING_FORMAT, DATABASE_FILE, isOnSqlite, readBinding } from "../../home/home.ts";
import { migrate } from "../migrate.ts";
import type { Database } from "../schema.ts";
import { placeOf } from "../url.ts";

export async function openDatabase({ home, databaseUrl }: Settings): Promise<Database> {
  return databaseUrl ? openBoundPostgres(home, databaseUrl) : openHomeSqlite(home);
}

export async function openHomeSqlite(home: string): Promise<Database> {
  refuseIfBound(home);
  // The binding is checked again, since a move to PostgreSQL may have ended while this process waited for the
  // file.
  return (await import("./driver.ts")).openIndexed(home, () => refuseIfBound(home));
}

async function openBoundPostgres(home: string, url: string): Promise<Database> {
  const binding = readBinding(home);
  if (!binding && isOnSqlite(home)) {
    throw new Refusal(
      "conflict",
      `SESSIONWELL_DATABASE_URL is set, but the records of the home ${home} are in SQLite.`,
      "Run `sessionwell database move` to take them along, unset the variable, or name a new SESSIONWELL_HOME.",
    );
  }
  const db = (await import("../postgres.ts")).openPostgres(url);
  return closedOnFailure(db, async () => {
    if (binding && binding.database_id !== (await identityOf(db))) {
      throw new Refusal(
        "conflict",
        `The database at ${placeOf(url)} is not the one that holds the records of the home ${home}, which was at ${binding.place}.`,
        `Name that one in SESSIONWELL_DATABASE_URL, or restore its backup here. If it is lost for good, delete ${BINDING_FILE} and ${DATABASE_FILE} in the home: its sessions and snapshots then belong to the operator.`,
      );
    }
    await migrate(db);
    if (binding?.place !== placeOf(url)) await bind(home, db, url);
  });
}

export async function bind(home: string, db: Database, url: string): Promise<void> {
  const binding = { format: BINDING_FORMAT, database_id: await identityOf(db), place: placeOf(url) };
  await writeDurably(join(home, BINDING_FILE), withChecksum(binding));
}

async function identityOf(db: Database): Promise<string | undefined> {
  const table = await sql`select 1 where to_regclass('database_identity') is not null`.execute(db);
  if (table.rows.length === 0) return undefined;
  return (await sql<{ id: string }>`select id from database_identity`.execute(db)).rows[0]?.id;
}

function refuseIfBound(home: string): void {
  const binding = readBinding(home);
  if (!binding) return;
  throw new Refusal(
    "conflict",
    `The records of the home ${home} are in PostgreSQL at ${binding.place}, and SESSIONWELL_DATABASE_URL is not set.`,
    "Set it, or name another SESSIONWELL_HOME.",
  );
}

async function closedOnFailure(db: Database, prepare: () => Promise<void>): Promise<Database> {
  try {
    await prepare();
    return db;
  } catch (error) {
    await db.destroy();
    throw error;
  }
}

/**
 * Refuses a cluster's database: a lone machine rebuilds the index from its own disk, and would drop the cluster's
 * rows.
 */
export async function requireNoCluster(db: Database): Promise<void> {
  if (!(await db.selectFrom("blob_store").select("one").where("is_stamped", "=", 1).executeTakeFirst()))
    return;
  throw new SettingError(
    "This database is a cluster's. Set SESSIONWELL_NATS_URL and SESSIONWELL_S3_URL too, as on its other machines.",
  );
}
