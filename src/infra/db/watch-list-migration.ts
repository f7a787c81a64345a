/**
 * The columns and totals that let a list cost no more than its page. Triggers keep them, so no writer can forget
 * to.
 */
import type { Step } from "./dialect.ts";

const TOKENS = ["input", "output", "cache_write", "cache_read"];
const TOTALS = ["sessions", ...TOKENS];
type Version = "old" | "new";

export function trigger(name: string, event: string, when: string, ...statements: string[]): Step {
  const body = statements.map((statement) => `${statement};`).join(" ");
  return {
    sqlite: [`create trigger ${name} after ${event} when ${when} begin ${body} end`],
    postgres: [
      `create function ${name}() returns trigger language plpgsql as $$ begin ${body} return null; end $$`,
      `create trigger ${name} after ${event} for each row when (${when}) execute function ${name}()`,
    ],
  };
}

function addToTotals(rows: string): string {
  return `insert into watched_totals (person_id, workspace_id, ${TOTALS}) ${rows} on conflict (person_id, workspace_id)
    do update set ${TOTALS.map((column) => `${column} = watched_totals.${column} + excluded.${column}`)}`;
}

const signOf = (row: Version) => (row === "old" ? "-" : "");
const countSession = (row: Version) =>
  addToTotals(
    `select ${row}.person_id, ${row}.workspace_id, ${signOf(row)}1, 0, 0, 0, 0 where ${row}.watch_state <> 'removed'`,
  );
const countSessionsIn = (table: string) =>
  addToTotals(
    `select person_id, workspace_id, count(*), 0, 0, 0, 0 from ${table} where watch_state <> 'removed' group by 1, 2`,
  );
const countTokens = (row: Version) =>
  addToTotals(
    `values (${row}.person_id, ${row}.workspace_id, 0, ${TOKENS.map((kind) => `${signOf(row)}${row}.${kind}`)})`,
  );
const countAllTokens = (sum: string) =>
  addToTotals(
    `select person_id, workspace_id, 0, ${TOKENS.map((kind) => `${sum}(${kind})`)} from transcripts where true group by 1, 2`,
  );
const hasTokens = (row: Version) => TOKENS.map((kind) => `${row}.${kind} <> 0`).join(" or ");
const differ = (...columns: string[]) => columns.map((name) => `old.${name} <> new.${name}`).join(" or ");
const markChanged = (row: Version) =>
  `update watched_sessions set unfiled = 1 where person_id = ${row}.person_id and session_id = ${row}.session_id and unfiled <> 1`;

export const WATCH_LIST: Step[] = [
  ...[
    "unfiled integer not null default 2",
    "list_key text",
    "active_ms double precision",
    "started_ms double precision",
    "lively_until_ms double precision",
    "resting text",
    "folder text",
    "lower_folder text",
    "bridged_to text",
    "labels text",
    "is_listing integer",
  ].map((column) => `alter table watched_sessions add column ${column}`),
  "create index watched_sessions_unfiled on watched_sessions (person_id, unfiled) where unfiled > 0",
  {
    // SQLite's index holds all that a filter reads, which spares a look-up for each row. PostgreSQL takes no
    // entry as long as a folder can be.
    sqlite: [
      `create index watched_sessions_in_order on watched_sessions (person_id, list_key, workspace_id, session_id,
        watch_state, laptop_id, resting, active_ms, started_ms, folder, lower_folder)`,
    ],
    postgres: ["create index watched_sessions_in_order on watched_sessions (person_id, list_key)"],
  },
  "create index watched_sessions_lively on watched_sessions (person_id, lively_until_ms)",
  "create index watched_sessions_bridged on watched_sessions (person_id, bridged_to) where bridged_to is not null",
  "create index transcripts_by_inode on transcripts (person_id, inode)",
  `create table watched_label_words (
    person_id text not null,
    session_id text not null,
    word text not null,
    primary key (person_id, session_id, word),
    foreign key (person_id, session_id) references watched_sessions on delete cascade) without rowid`,
  "create index watched_label_words_by_word on watched_label_words (person_id, word)",
  `create table watched_totals (
    person_id text not null,
    workspace_id text not null,
    sessions integer not null,
    ${TOKENS.map((kind) => `${kind} numeric not null`)},
    upsets integer not null default 0,
    primary key (person_id, workspace_id)) without rowid`,
  countSessionsIn("watched_sessions"),
  { sqlite: [countAllTokens("total")], postgres: [countAllTokens("sum")] },
  {
    sqlite: [
      `create trigger session_added after insert on watched_sessions begin ${countSession("new")}; end`,
    ],
    // This trigger runs once a statement. Run for each row, a large insert would leave a chain of versions for
    // each next row to walk.
    postgres: [
      `create function session_added() returns trigger language plpgsql
        as $$ begin ${countSessionsIn("added")}; return null; end $$`,
      `create trigger session_added after insert on watched_sessions referencing new table as added
        for each statement execute function session_added()`,
    ],
  },
  trigger("session_deleted", "delete on watched_sessions", "true", countSession("old")),
  trigger(
    "session_recounted",
    "update of watch_state, workspace_id on watched_sessions",
    differ("watch_state", "workspace_id"),
    countSession("old"),
    countSession("new"),
  ),
  trigger("session_changed", "update of watch_state, title on watched_sessions", "true", markChanged("new")),
  trigger("tokens_added", "insert on transcripts", hasTokens("new"), countTokens("new")),
  trigger("tokens_deleted", "delete on transcripts", hasTokens("old"), countTokens("old")),
  trigger(
    "tokens_recounted",
    `update of workspace_id, ${TOKENS} on transcripts`,
    differ("workspace_id", ...TOKENS),
    countTokens("old"),
    countTokens("new"),
  ),
  trigger("transcript_added", "insert on transcripts", "new.summary is not null", markChanged("new")),
  trigger("transcript_deleted", "delete on transcripts", "true", markChanged("old")),
  trigger(
    "transcript_changed",
    "update of session_id, present, is_main, last_at, summary on transcripts",
    "true",
    markChanged("old"),
    markChanged("new"),
  ),
];
