import { sql } from "kysely";
import { newerFormat } from "../core/errors.ts";
import type { Database } from "./schema.ts";

/** One entry per version, in SQL that SQLite and PostgreSQL share. A released entry never changes. */
export const MIGRATIONS: readonly (readonly string[])[] = [
  [
    `create table workspaces (
      workspace_id text primary key,
      name text not null,
      parent_id text references workspaces,
      created_at text not null)`,
    `create table people (
      person_id text primary key,
      workspace_id text not null references workspaces,
      name text not null unique,
      created_at text not null)`,
    `create table conversations (
      conversation_id text primary key,
      workspace_id text not null references workspaces,
      person_id text not null references people,
      host_chat text,
      created_at text not null,
      unique (person_id, host_chat))`,
    `create table idempotency_keys (
      person_id text not null references people,
      tool text not null,
      key text not null,
      workspace_id text not null references workspaces,
      arguments_hash text not null,
      token text not null,
      state text not null,
      heartbeat text not null,
      result text,
      updated_at text not null,
      primary key (person_id, tool, key))`,
    "create index idempotency_keys_by_age on idempotency_keys (updated_at)",
    `create table sessions (
      session_id text primary key,
      workspace_id text not null references workspaces,
      person_id text not null references people,
      conversation_id text,
      name text,
      language text not null,
      project text,
      privileges text not null,
      throw_away integer not null,
      created_at text not null,
      last_used_at text not null)`,
    "create index sessions_by_age on sessions (throw_away, created_at, session_id)",
  ],
  [
    `create table snapshots (
      snapshot_id text primary key,
      workspace_id text not null references workspaces,
      person_id text not null references people,
      session_id text,
      session_name text,
      label text,
      files integer not null,
      bytes bigint not null,
      variable_count integer not null,
      privileges text not null,
      created_at text not null)`,
    "create index snapshots_by_age on snapshots (created_at, snapshot_id)",
    "create index snapshots_by_session on snapshots (session_id, created_at, snapshot_id)",
  ],
];

/** Kysely's own migrator takes no lock on SQLite. One write transaction is both lock and undo. */
export async function migrate(db: Database, migrations = MIGRATIONS): Promise<void> {
  await sql`create table if not exists schema_version (version integer not null)`.execute(db);
  if ((await versionOf(db, migrations.length)) === migrations.length) return;
  await db.transaction().execute(async (tx) => {
    for (const statement of migrations.slice(await versionOf(tx, migrations.length)).flat()) {
      await sql.raw(statement).execute(tx);
    }
    await tx.deleteFrom("schema_version").execute();
    await tx.insertInto("schema_version").values({ version: migrations.length }).execute();
  });
}

async function versionOf(db: Database, known: number): Promise<number> {
  const version = (await db.selectFrom("schema_version").select("version").executeTakeFirst())?.version ?? 0;
  if (version > known) throw newerFormat("The database", version, known);
  return version;
}
