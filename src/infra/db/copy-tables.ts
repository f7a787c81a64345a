/**
 * Copies SQLite's tables to PostgreSQL, where both have the same version. It reads the schema, so it names no
 * table.
 */
import { sql } from "kysely";
import { Refusal } from "../../core/errors.ts";
import { MB } from "../../core/text.ts";
import type { Database } from "./schema.ts";

const BATCH_CHARACTERS = 4 * MB;

/** Returns each table's number of rows. */
export async function copyTables(
  from: Database,
  tx: Database,
  progress: (message: string) => void,
): Promise<Record<string, number>> {
  const { rows: tables } = await sql<{ name: string }>`select name from pragma_table_list
    where type = 'table' and name not like 'sqlite%' and schema = 'main'
    and name not in ('schema_version', 'record_sums') order by name`.execute(from);
  const counts: Record<string, number> = {};
  await withoutForeignKeys(tx, async () => {
    for (const { name } of tables) {
      progress(`Copying ${name}`);
      // The table's triggers are off, since what they would write arrives with the other tables.
      await sql`alter table ${sql.table(name)} disable trigger user`.execute(tx);
      for await (const batch of batchesOf(from, name)) {
        await sql`insert into ${sql.table(name)}
          select * from json_populate_recordset(null::${sql.table(name)}, ${batch})`.execute(tx);
      }
      await sql`alter table ${sql.table(name)} enable trigger user`.execute(tx);
      counts[name] = await verifiedCount(from, tx, name);
    }
  });
  await continueSequences(tx);
  return counts;
}

/** Foreign keys are checked when they are added back, so rows may arrive in any order. */
async function withoutForeignKeys(tx: Database, work: () => Promise<void>): Promise<void> {
  const { rows: keys } = await sql<{ drop: string; add: string }>`
    select format('alter table %s drop constraint %I', conrelid::regclass, conname) as drop,
      format('alter table %s add constraint %I %s', conrelid::regclass, conname, pg_get_constraintdef(k.oid)) as add
    from pg_constraint k join pg_namespace n on n.oid = connamespace
    where contype = 'f' and nspname = current_schema()`.execute(tx);
  for (const { drop } of keys) await sql.raw(drop).execute(tx);
  await work();
  for (const { add } of keys) await sql.raw(add).execute(tx);
}

/** Each batch is a JSON array of rows. */
async function* batchesOf(from: Database, table: string): AsyncGenerator<string> {
  let batch = "";
  for await (const row of from.selectFrom(sql.table(table).as("source")).selectAll().stream()) {
    batch += `${batch && ","}${JSON.stringify(row)}`;
    if (batch.length < BATCH_CHARACTERS) continue;
    yield `[${batch}]`;
    batch = "";
  }
  if (batch) yield `[${batch}]`;
}

async function verifiedCount(from: Database, tx: Database, table: string): Promise<number> {
  const count = sql<{ count: number }>`select count(*) as count from ${sql.table(table)}`;
  const [had, has] = [(await count.execute(from)).rows[0]?.count, (await count.execute(tx)).rows[0]?.count];
  if (had !== undefined && had === has) return had;
  throw new Refusal(
    "internal",
    `The table ${table} has ${had} rows, and ${has} arrived. Nothing was moved.`,
    "Report this message. The home still works on SQLite.",
  );
}

async function continueSequences(tx: Database): Promise<void> {
  const { rows } = await sql<{ table_name: string; column_name: string }>`
    select table_name, column_name from information_schema.columns
    where table_schema = current_schema() and is_identity = 'YES'`.execute(tx);
  for (const { table_name, column_name } of rows) {
    await sql`select setval(pg_get_serial_sequence(${table_name}, ${column_name}), max(${sql.id(column_name)}))
      from ${sql.table(table_name)}`.execute(tx);
  }
}
