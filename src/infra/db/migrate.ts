import { sql } from "kysely";
import { newerFormat, Refusal } from "../../core/errors.ts";
import { isPostgres } from "./dialect.ts";
import { exclusively } from "./exclusively.ts";
import { MIGRATIONS } from "./migrations.ts";
import { forPostgres } from "./postgres-schema.ts";
import type { Database } from "./schema.ts";

/** Migrates in one transaction, which is both lock and undo. Kysely's own migrator takes no lock on SQLite. */
export async function migrate(db: Database, migrations = MIGRATIONS): Promise<void> {
  if ((await versionOf(db, migrations.length)) === migrations.length) return;
  await changingSchema(db, (tx) => applyDue(tx, migrations));
}

export function changingSchema<T>(db: Database, work: (tx: Database) => Promise<T>): Promise<T> {
  return exclusively(db, "schema", async (tx) => {
    if (isPostgres(tx)) await sql`set local statement_timeout = 0`.execute(tx);
    return work(tx);
  });
}

export async function applyDue(tx: Database, migrations = MIGRATIONS): Promise<void> {
  if (isPostgres(tx)) await requireUnicode(tx);
  await sql`create table if not exists schema_version (version integer not null)`.execute(tx);
  for (const step of migrations.slice(await versionOf(tx, migrations.length)).flat()) {
    const { sqlite = [], postgres = [] } =
      typeof step === "string" ? { sqlite: [step], postgres: [step] } : step;
    for (const statement of isPostgres(tx) ? postgres.map(forPostgres) : sqlite)
      await sql.raw(statement).execute(tx);
  }
  await tx.deleteFrom("schema_version").execute();
  await tx.insertInto("schema_version").values({ version: migrations.length }).execute();
}

async function versionOf(db: Database, known: number): Promise<number> {
  const table = isPostgres(db)
    ? sql`select 1 where to_regclass('schema_version') is not null`
    : sql`select 1 from sqlite_schema where name = 'schema_version'`;
  if ((await table.execute(db)).rows.length === 0) return 0;
  const version = (await db.selectFrom("schema_version").select("version").executeTakeFirst())?.version ?? 0;
  if (version > known) throw newerFormat("The database", version, known);
  return version;
}

async function requireUnicode(db: Database): Promise<void> {
  const { rows } = await sql<{ server_encoding: string }>`show server_encoding`.execute(db);
  const encoding = rows[0]?.server_encoding;
  if (encoding === "UTF8") return;
  throw new Refusal(
    "dependency_missing",
    `The database's encoding is ${encoding}, and Sessionwell needs UTF8.`,
    "Make one with `createdb --encoding UTF8 --template template0`, and name it in SESSIONWELL_DATABASE_URL.",
  );
}
