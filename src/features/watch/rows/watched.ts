import { type RawBuilder, type Selectable, sql } from "kysely";
import { total } from "../../../infra/db/dialect.ts";
import type { Database, Schema, TokenKind } from "../../../infra/db/schema.ts";
import { type Cost, costFrom } from "../costs/cost.ts";
import { emptySummary, type Summary } from "../transcripts/summary.ts";
import { addResumedTitles } from "./resumed-titles.ts";

export type Tokens = Record<TokenKind, number>;

type Chosen = Pick<
  Selectable<Schema["watched_sessions"]>,
  "person_id" | "session_id" | "workspace_id" | "laptop_id" | "agent" | "watch_state" | "title" | "added_at"
>;

/** A session on the list, with what its transcripts add up to. */
export interface Watched extends Chosen {
  summary: Summary;
  /** The title of the handoff that the chat has resumed, unless the person has named the chat in its agent. */
  resumedTitle?: string | undefined;
  transcriptId: number | null;
  /** The path begins with a slash only if the transcript is on this machine. */
  transcriptPath: string | null;
  hasTranscript: boolean;
  lastAt: string | null;
  tokens: Tokens;
  cost: Cost;
}

/** The person's sessions that are not removed and meet the condition, in which the table is `s`. In order of id. */
export async function watchedWhere(
  db: Database,
  personId: string,
  condition: RawBuilder<unknown>,
): Promise<Watched[]> {
  type Row = Chosen &
    Tokens & {
      cost: number;
      unpriced: string | null;
      last_at: string | null;
      main: number | null;
      path: string | null;
      summary: string | null;
      present: number | null;
    };
  const { rows } = await sql<Row>`
    select sums.*, main.path, main.summary, main.present from (
      select s.person_id, s.session_id, s.workspace_id, s.laptop_id, s.agent, s.watch_state, s.title, s.added_at,
        ${tokenSums(db, "t")}, ${total(db, "t.cost")} as cost, string_agg(t.unpriced, ${"\n"}) as unpriced,
        max(t.last_at) as last_at, (
        select transcript_id from transcripts where person_id = s.person_id and session_id = s.session_id and is_main = 1
        order by present desc, last_at desc nulls last limit 1) as main
      from watched_sessions s left join transcripts t on t.person_id = s.person_id and t.session_id = s.session_id
      where s.person_id = ${personId} and s.watch_state <> 'removed' and ${condition}
      group by s.person_id, s.session_id) as sums
    left join transcripts main on main.transcript_id = sums.main order by sums.session_id`.execute(db);
  // Rows are copied field by field, since spreading thousands of them costs as much as the query.
  const sessions = rows.map((row) => ({
    person_id: row.person_id,
    session_id: row.session_id,
    workspace_id: row.workspace_id,
    laptop_id: row.laptop_id,
    watch_state: row.watch_state,
    agent: row.agent,
    title: row.title,
    added_at: row.added_at,
    summary: row.summary ? JSON.parse(row.summary) : emptySummary(),
    transcriptId: row.main,
    transcriptPath: row.path,
    hasTranscript: row.present === 1,
    lastAt: row.last_at,
    tokens: {
      input: row.input,
      output: row.output,
      cache_write: row.cache_write,
      cache_read: row.cache_read,
    },
    cost: costFrom(row.cost, row.unpriced?.split("\n") ?? []),
  }));
  await addResumedTitles(db, personId, sessions);
  return sessions;
}

const TOKEN_KINDS: TokenKind[] = ["input", "output", "cache_write", "cache_read"];

export function tokenSums(db: Database, table: string): RawBuilder<unknown> {
  return sql.join(TOKEN_KINDS.map((kind) => sql`${total(db, `${table}.${kind}`)} as ${sql.ref(kind)}`));
}
