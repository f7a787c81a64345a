import { sql } from "kysely";
import { newerFormat, Refusal } from "../core/errors.ts";
import { isPostgres } from "./dialect.ts";
import { exclusively } from "./exclusively.ts";
import { forPostgres } from "./postgres-schema.ts";
import type { Database } from "./schema.ts";

/** Plain SQL for both databases, or what each says in its own way. */
type Step = string | { sqlite?: string[]; postgres?: string[] };

/** One entry per version. A released entry's effect never changes. */
export const MIGRATIONS: readonly (readonly Step[])[] = [
  [
    { postgres: ["create table database_identity as select gen_random_uuid()::text as id"] },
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
  [
    `create table connections (
      workspace_id text not null references workspaces,
      name text not null,
      connected_at text not null,
      told integer not null,
      primary key (workspace_id, name))`,
    `create table watched_sessions (
      person_id text not null references people,
      session_id text not null,
      workspace_id text not null references workspaces,
      watch_state text not null,
      title text,
      added_at text not null,
      primary key (person_id, session_id))`,
    `create table transcripts (
      transcript_id integer primary key,
      person_id text not null references people,
      workspace_id text not null references workspaces,
      session_id text not null,
      path text not null,
      inode text not null,
      revision integer not null default 0,
      present integer not null default 1,
      size bigint not null default 0,
      mtime_ms double precision not null default 0,
      read_bytes bigint not null default 0,
      fingerprint text not null default '',
      is_main integer not null default 0,
      last_at text,
      precedence bigint not null default 0,
      first_response bigint,
      counts_stale integer not null default 0,
      input bigint not null default 0,
      output bigint not null default 0,
      cache_write bigint not null default 0,
      cache_read bigint not null default 0,
      summary text,
      unique (person_id, path))`,
    "create index transcripts_by_session on transcripts (person_id, session_id)",
    "create index transcripts_to_recount on transcripts (transcript_id) where counts_stale = 1",
    `create table watched_responses (
      transcript_id integer not null,
      workspace_id text not null,
      message_key bigint not null,
      input bigint not null,
      output bigint not null,
      cache_write bigint not null,
      cache_read bigint not null,
      primary key (transcript_id, message_key)) without rowid`,
    "create index watched_responses_by_message on watched_responses (message_key)",
    `create table watched_items (
      item_id integer primary key,
      transcript_id integer not null,
      workspace_id text not null,
      kind text not null,
      key text not null,
      at text not null,
      detail text,
      text text not null,
      search_text text,
      unique (transcript_id, kind, key))`,
    {
      postgres: [
        // A key can be a path, and longer than an index takes.
        "alter table watched_items drop constraint watched_items_transcript_id_kind_key_key",
        "create unique index watched_items_by_key on watched_items (transcript_id, kind, md5(key))",
        `create table watched_search (
          item_id integer not null,
          person_id text not null,
          item_words integer not null,
          words tsvector not null)`,
        "create index watched_search_by_words on watched_search using gin (words)",
        "create index watched_search_by_item on watched_search (item_id)",
        "create index watched_search_by_person on watched_search (person_id, item_words)",
      ],
      sqlite: [
        "create virtual table watched_search using fts5 (text, content = '', tokenize = 'unicode61 remove_diacritics 2')",
        // Otherwise a deleted text's words stay in the index until its segments are merged.
        "insert into watched_search (watched_search, rank) values ('secure-delete', 1)",
        // Merging sixteen segments at a time, and not four, halves the rewriting during a first index.
        "insert into watched_search (watched_search, rank) values ('automerge', 16)",
        "insert into watched_search (watched_search, rank) values ('crisismerge', 64)",
      ],
    },
  ],
  [
    `create table conversation_progress (
      conversation_id text primary key references conversations,
      workspace_id text not null references workspaces,
      person_id text not null references people,
      workflow_id text not null,
      action_id text not null,
      task_count integer not null default 0,
      last_run_id text not null default '',
      trigger_count integer,
      handed_off integer not null default 0,
      rules text not null default '[]')`,
    `create table conversation_checks (
      conversation_id text not null references conversations,
      workspace_id text not null references workspaces,
      command text not null,
      run_id text not null,
      verdict text,
      at text not null,
      primary key (conversation_id, command))`,
    `create table handoffs (
      handoff_id text primary key,
      workspace_id text not null references workspaces,
      person_id text not null references people,
      conversation_id text references conversations,
      action_id text not null unique,
      revises text unique references handoffs,
      worktree text,
      created_at text not null,
      record text not null)`,
    "create index handoffs_by_age on handoffs (created_at)",
    "create index handoffs_by_author on handoffs (conversation_id)",
    `create table handoff_claims (
      handoff_id text not null references handoffs,
      conversation_id text not null references conversations,
      workspace_id text not null references workspaces,
      person_id text not null references people,
      is_fork integer not null,
      copies text not null,
      claimed_at text not null,
      primary key (handoff_id, conversation_id))`,
    "create unique index handoff_claims_one_successor on handoff_claims (handoff_id) where is_fork = 0",
    "create index sessions_by_holder on sessions (conversation_id)",
  ],
  ["alter table conversations add column last_used_at text"],
  ["alter table handoffs add column imported_at text"],
  [
    "alter table watched_responses add column at_seconds integer",
    "alter table sessions add column forked_from text",
    "alter table snapshots add column forked_from text",
  ],
  [
    `create table members (
      person_id text not null references people,
      workspace_id text not null references workspaces,
      added_at text not null,
      primary key (person_id, workspace_id))`,
    `create table tokens (
      token_id text primary key,
      workspace_id text not null references workspaces,
      person_id text not null references people,
      hash text not null unique,
      label text,
      read_only integer not null,
      created_at text not null,
      expires_at text,
      revoked_at text)`,
    `create table token_workspaces (
      token_id text not null references tokens,
      workspace_id text not null references workspaces,
      place integer not null,
      primary key (token_id, workspace_id))`,
    `create table audit (
      entry_id text primary key,
      workspace_id text not null,
      person_id text not null,
      at text not null,
      action text not null,
      subject text not null,
      via text not null,
      detail text)`,
    "create index audit_by_age on audit (at, entry_id)",
    "alter table conversations add column chosen_workspace_id text",
  ],
  [
    "alter table idempotency_keys add column workspace_ids text",
    "alter table connections add column arrival_id text not null default ''",
    "update connections set arrival_id = workspace_id || name",
    "create index connections_untold on connections (arrival_id) where told = 0",
    {
      postgres: [
        `create function audit_is_append_only() returns trigger language plpgsql
          as $$ begin raise exception 'the audit trail is append-only'; end $$`,
        `create trigger audit_append_only before update or delete or truncate on audit
          for each statement execute function audit_is_append_only()`,
      ],
      sqlite: [
        "create trigger audit_no_update before update on audit begin select raise(abort, 'the audit trail is append-only'); end",
        "create trigger audit_no_delete before delete on audit begin select raise(abort, 'the audit trail is append-only'); end",
      ],
    },
  ],
  [
    "alter table watched_sessions add column laptop_id text not null default ''",
    `create table laptops (
      person_id text not null references people,
      laptop_id text not null,
      workspace_id text not null references workspaces,
      name text not null,
      sends_text integer not null,
      revision text not null,
      live text,
      seen_at text not null,
      listens integer not null,
      primary key (person_id, laptop_id))`,
    `create table laptop_questions (
      question_id text primary key,
      person_id text not null references people,
      laptop_id text not null,
      asked_at text not null,
      taken integer not null,
      question text not null,
      answer text)`,
  ],
  [
    "create index sessions_by_person on sessions (person_id)",
    "create index snapshots_by_person on snapshots (person_id)",
  ],
  [
    `create table devices (
      device_id text primary key,
      name text not null,
      lease_until_ms bigint not null,
      lease_ms bigint not null,
      draining integer not null,
      status text not null,
      first_seen_at text not null)`,
    `create table placements (
      session_id text primary key,
      workspace_id text not null,
      device_id text,
      fence bigint not null,
      record text not null,
      checkpoint text,
      disk_bytes bigint not null default 0,
      lost_device text)`,
    "create index sessions_by_workspace on sessions (workspace_id, throw_away, created_at, session_id)",
    "create index placements_by_device on placements (device_id) where device_id is not null",
    `create table placed_runs (
      session_id text not null references placements on delete cascade,
      run_id text not null,
      workspace_id text not null,
      fence bigint not null,
      run text not null,
      primary key (session_id, run_id))`,
    `create table blobs (
      hash text primary key,
      key text not null,
      bytes bigint not null,
      stored integer not null,
      snapshots integer not null,
      touched_ms bigint)`,
    "create index blobs_by_touch on blobs (touched_ms) where touched_ms is not null",
    "create table snapshot_bytes (bytes bigint not null)",
    `create table blob_store (
      one integer primary key,
      cluster_id text not null,
      is_stamped integer not null,
      listed_ms bigint not null)`,
    `create table blob_refs (
      holder text not null,
      hash text not null references blobs,
      primary key (holder, hash))`,
    "create index blob_refs_by_hash on blob_refs (hash)",
    `create table shared_snapshots (
      snapshot_id text primary key,
      workspace_id text not null,
      is_indexed integer not null,
      record text not null)`,
    "create index shared_snapshots_to_index on shared_snapshots (snapshot_id) where is_indexed = 0",
  ],
];

/** Kysely's own migrator takes no lock on SQLite. One transaction is both lock and undo. */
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
