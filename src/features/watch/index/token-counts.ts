/**
 * Forks and side logs repeat a response in other transcripts. A response counts in one only: where its output is
 * greatest, and among equals in the original.
 */
import { type RawBuilder, sql } from "kysely";
import { pacer } from "../../../core/timing.ts";
import { asJson, idList, thenJoin } from "../../../infra/db/dialect.ts";
import type { Database, TokenKind } from "../../../infra/db/schema.ts";
import { tokenSums } from "../rows/watched.ts";
import { changingIndex } from "./filing.ts";

const RECOUNTED_AT_ONCE = 25;
const QUARTER_SECONDS = 900;

/**
 * Whether the response `own` counts in the transcript `t`. The nesting and the offset keep this a look-up by key:
 * as a join, PostgreSQL reads all of a new person's responses for each transcript.
 */
const COUNTS_HERE = sql`not exists (
  select 1 from watched_responses other
  where other.message_key = own.message_key and other.transcript_id <> own.transcript_id and (
    select holder.person_id = t.person_id
      and (-other.output, holder.precedence, holder.transcript_id) < (-own.output, t.precedence, t.transcript_id)
    from transcripts holder where holder.transcript_id = other.transcript_id)
  limit 1 offset 0)`;

/**
 * A test of the person that uses no index, to go beside a narrower condition. With a plain comparison, SQLite
 * would scan all the person's transcripts.
 */
function isOf(person: string | RawBuilder<unknown>): RawBuilder<boolean> {
  return sql`person_id || '' = ${person}`;
}

/** The transcripts that share a response with these, which may include other people's. */
function sharersOf(db: Database, transcriptIds: number[]): RawBuilder<unknown> {
  return sql`select other.transcript_id from watched_responses own
    ${thenJoin(db)} watched_responses other on other.message_key = own.message_key and other.transcript_id <> own.transcript_id
    where own.transcript_id in ${idList(db, transcriptIds)}`;
}

export async function markSharersStale(tx: Database, transcriptId: number): Promise<void> {
  await sql`update transcripts set counts_stale = 1 where transcript_id in (${sharersOf(tx, [transcriptId])})
    and ${isOf(sql`(select person_id from transcripts where transcript_id = ${transcriptId})`)}`.execute(tx);
}

/** Recounts the tokens of a person's changed transcripts, and of those that share responses with them. */
export async function recount(db: Database, personId: string): Promise<void> {
  const pace = pacer();
  const stale = await db
    .selectFrom("transcripts")
    .select("transcript_id")
    .where("counts_stale", "=", sql.lit(1))
    .where(isOf(personId))
    .execute();
  for (let at = 0; at < stale.length; at += RECOUNTED_AT_ONCE) {
    const ids = stale.slice(at, at + RECOUNTED_AT_ONCE).map(({ transcript_id }) => transcript_id);
    await changingIndex(db, personId, (tx) =>
      sql`update transcripts as t set
        counts_stale = case when transcript_id in ${idList(tx, ids)} then 0 else counts_stale end,
        (input, output, cache_write, cache_read) = (
          select ${tokenSums(tx, "own")} from watched_responses own
          where own.transcript_id = t.transcript_id and ${COUNTS_HERE})
        where ${isOf(personId)} and transcript_id in (
          select * from ${idList(tx, ids)} as changed union ${sharersOf(tx, ids)})`.execute(tx),
    );
    await pace();
  }
}

/** The session whose history this transcript copied, where it does not say so itself. */
export async function originalOf(db: Database, transcriptId: number): Promise<string | undefined> {
  const { rows } = await sql<{ session_id: string }>`
    select holder.session_id from transcripts t
    ${thenJoin(db)} watched_responses other on other.message_key = t.first_response
    ${thenJoin(db)} transcripts holder on holder.transcript_id = other.transcript_id
    where t.transcript_id = ${transcriptId} and holder.person_id = t.person_id and holder.session_id <> t.session_id
      and (holder.precedence, holder.transcript_id) < (t.precedence, t.transcript_id)
    order by holder.precedence limit 1`.execute(db);
  return rows[0]?.session_id;
}

export async function useSince(
  db: Database,
  personId: string,
  workspaceIds: string[],
  since: Date,
): Promise<{ at: string; project: string | null; tokens: Record<TokenKind, number> }[]> {
  // A response that was indexed without its time counts when its transcript last changed.
  const seconds = sql`coalesce(own.at_seconds, t.mtime_ms / 1000)`;
  const { rows } = await sql<{ quarter: number; project: string | null } & Record<TokenKind, number>>`
    with t as materialized (
      select transcript_id, person_id, precedence, mtime_ms, ${asJson(db, sql`summary`)} ->> 'cwd' as project from transcripts
      where person_id = ${personId} and workspace_id in (${sql.join(workspaceIds)}) and mtime_ms >= ${since.getTime()})
    select floor(${seconds} / ${QUARTER_SECONDS}) as quarter, t.project, ${tokenSums(db, "own")}
    from t ${thenJoin(db)} watched_responses own using (transcript_id)
    where ${seconds} between ${since.getTime() / 1000} and ${Date.now() / 1000 + QUARTER_SECONDS} and ${COUNTS_HERE}
    group by 1, 2 order by 1, 2 nulls first`.execute(db);
  return rows.map(({ quarter, project, ...tokens }) => ({
    at: new Date(quarter * QUARTER_SECONDS * 1000).toISOString(),
    project,
    tokens,
  }));
}
