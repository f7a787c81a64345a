/** Sessions, transcripts and totals by agent. All that was indexed before is Claude Code's. */
import type { Step } from "./dialect.ts";
import { trigger } from "./watch-list-migration.ts";

const KEY = ["person_id", "workspace_id", "agent"];
const TOKENS = ["input", "output", "cache_write", "cache_read"];
const TOTALS = ["sessions", ...TOKENS];
type Version = "old" | "new";

function dropTrigger(name: string): Step {
  return { sqlite: [`drop trigger ${name}`], postgres: [`drop function ${name} cascade`] };
}

function addToTotals(rows: string): string {
  return `insert into watched_totals (${KEY}, ${TOTALS}) ${rows} on conflict (${KEY})
    do update set ${TOTALS.map((column) => `${column} = watched_totals.${column} + excluded.${column}`)}`;
}

const keyOf = (row: Version) => KEY.map((column) => `${row}.${column}`);
const signOf = (row: Version) => (row === "old" ? "-" : "");
const countSession = (row: Version) =>
  addToTotals(`select ${keyOf(row)}, ${signOf(row)}1, 0, 0, 0, 0 where ${row}.watch_state <> 'removed'`);
const countTokens = (row: Version) =>
  addToTotals(`values (${keyOf(row)}, 0, ${TOKENS.map((kind) => `${signOf(row)}${row}.${kind}`)})`);
const hasTokens = (row: Version) => TOKENS.map((kind) => `${row}.${kind} <> 0`).join(" or ");
const differ = (...columns: string[]) => columns.map((name) => `old.${name} <> new.${name}`).join(" or ");

export const AGENTS: Step[] = [
  ...["watched_sessions", "transcripts"].map(
    (table) => `alter table ${table} add column agent text not null default 'claude-code'`,
  ),
  {
    sqlite: [
      "drop index watched_sessions_in_order",
      `create index watched_sessions_in_order on watched_sessions (person_id, list_key, workspace_id, session_id,
        agent, watch_state, laptop_id, resting, active_ms, started_ms, folder, lower_folder)`,
    ],
  },
  ...["session", "tokens"].flatMap((subject) =>
    ["added", "deleted", "recounted"].map((event) => dropTrigger(`${subject}_${event}`)),
  ),
  "create table former_totals as select * from watched_totals",
  "drop table watched_totals",
  `create table watched_totals (
    ${KEY.map((column) => `${column} text not null`)},
    sessions integer not null,
    ${TOKENS.map((kind) => `${kind} numeric not null`)},
    upsets integer not null default 0,
    primary key (${KEY})) without rowid`,
  addToTotals(`select person_id, workspace_id, 'claude-code', ${TOTALS} from former_totals where true`),
  "drop table former_totals",
  {
    sqlite: [
      `create trigger session_added after insert on watched_sessions begin ${countSession("new")}; end`,
    ],
    postgres: [
      `create function session_added() returns trigger language plpgsql as $$ begin ${addToTotals(
        `select ${KEY}, count(*), 0, 0, 0, 0 from added where watch_state <> 'removed' group by 1, 2, 3`,
      )}; return null; end $$`,
      `create trigger session_added after insert on watched_sessions referencing new table as added
        for each statement execute function session_added()`,
    ],
  },
  trigger("session_deleted", "delete on watched_sessions", "true", countSession("old")),
  trigger(
    "session_recounted",
    "update of watch_state, workspace_id, agent on watched_sessions",
    differ("watch_state", "workspace_id", "agent"),
    countSession("old"),
    countSession("new"),
  ),
  trigger("tokens_added", "insert on transcripts", hasTokens("new"), countTokens("new")),
  trigger("tokens_deleted", "delete on transcripts", hasTokens("old"), countTokens("old")),
  trigger(
    "tokens_recounted",
    `update of workspace_id, agent, ${TOKENS} on transcripts`,
    differ("workspace_id", "agent", ...TOKENS),
    countTokens("old"),
    countTokens("new"),
  ),
  // This release reads more from a transcript. With no bookmark, a file that is still there is read afresh, and until
  // then, or if it is gone, its rows stay as they are.
  "update transcripts set size = 0, read_bytes = 0 where path like '/%'",
];
