/** Filing a session stores the columns that lists order, filter and search by, as they will be once it is settled. */

import { sql } from "kysely";
import { jsonElements, textList } from "../../../infra/db/dialect.ts";
import { exclusively } from "../../../infra/db/exclusively.ts";
import type { Database, Filed } from "../../../infra/db/schema.ts";
import { cloudIdOf } from "../agents/registry.ts";
import { changingUntil, isListing, settledActivity } from "../rows/activity.ts";
import { Machines, NOWHERE } from "../rows/machines.ts";
import { rowOf } from "../rows/rows.ts";
import { END_OF_TIME, timeIn, urgencyKey } from "../rows/selection.ts";
import { type Watched, watchedWhere } from "../rows/watched.ts";
import { labelsOf, labelWordsOf } from "../transcripts/search-text.ts";

const COLUMN_TYPES: Record<keyof Filed, string> = {
  list_key: "text",
  active_ms: "double precision",
  started_ms: "double precision",
  lively_until_ms: "double precision",
  resting: "text",
  folder: "text",
  lower_folder: "text",
  bridged_to: "text",
  labels: "text",
  is_listing: "integer",
};
const COLUMNS = Object.keys(COLUMN_TYPES) as (keyof Filed)[];
const eachColumn = (text: (column: keyof Filed, at: number) => string) => sql.raw(COLUMNS.map(text).join());

/** The sessions that have changed since they were filed. `evenNew` adds those that were never filed. */
export async function unfiledSessions(db: Database, personId: string, evenNew = false): Promise<string[]> {
  const { rows } = await sql<{ session_id: string }>`select session_id from watched_sessions
    where person_id = ${personId} and unfiled > 0 and unfiled <= ${evenNew ? 2 : 1}`.execute(db);
  return rows.map(({ session_id }) => session_id);
}

export async function fileSessions(tx: Database, personId: string, sessionIds: string[]): Promise<void> {
  if (sessionIds.length === 0) return;
  const among = (ids: string[]) => sql`person_id = ${personId} and session_id in ${textList(tx, ids)}`;
  const { rows: before } = await sql<{ session_id: string; labels: string | null }>`
    select session_id, labels from watched_sessions where ${among(sessionIds)}`.execute(tx);
  const sessions = await watchedWhere(tx, personId, sql`s.session_id in ${textList(tx, sessionIds)}`);
  const filed = new Map(sessions.map((session) => [session.session_id, filedOf(session)]));
  const rows = before.map(({ session_id }) => [
    session_id,
    ...COLUMNS.map((column) => filed.get(session_id)?.[column] ?? null),
  ]);
  // Every row exists, but this is an upsert: for an update with a join, SQLite may scan all the person's rows.
  await sql`insert into watched_sessions (person_id, session_id, workspace_id, watch_state, added_at, ${eachColumn(String)})
    select ${personId}, value ->> 0, '', '', '', ${eachColumn((column, at) => `cast(value ->> ${at + 1} as ${COLUMN_TYPES[column]})`)}
    from ${jsonElements(tx, JSON.stringify(rows))} where true on conflict (person_id, session_id)
    do update set unfiled = 0, ${eachColumn((column) => `${column} = excluded.${column}`)}`.execute(tx);

  const relabelled = before
    .filter(({ session_id, labels }) => labels !== (filed.get(session_id)?.labels ?? null))
    .map(({ session_id }) => session_id);
  if (relabelled.length === 0) return;
  const words = relabelled.flatMap((id) =>
    labelWordsOf(JSON.parse(filed.get(id)?.labels ?? "[]")).map((word) => [id, word]),
  );
  await sql`delete from watched_label_words where ${among(relabelled)}`.execute(tx);
  await sql`insert into watched_label_words (person_id, session_id, word)
    select ${personId}, value ->> 0, value ->> 1 from ${jsonElements(tx, JSON.stringify(words))}`.execute(tx);
}

function filedOf(session: Watched): Filed {
  const row = rowOf(session, [], new Machines(NOWHERE));
  return {
    list_key: urgencyKey(row, session.added_at),
    active_ms: timeIn(row.last_activity_at),
    started_ms: timeIn(row.started_at),
    // A link's row shows what another session does, so it is never settled.
    lively_until_ms: cloudIdOf(session.session_id) ? END_OF_TIME : changingUntil(session),
    resting: settledActivity(session),
    folder: row.cwd || null,
    lower_folder: row.cwd?.toLowerCase() || null,
    bridged_to: cloudIdOf(session.summary.bridgeId ?? "") ?? null,
    labels: JSON.stringify(labelsOf(row.title, session.summary)),
    is_listing: isListing(session.summary) ? 1 : 0,
  };
}

/**
 * The transaction for every write to a person's transcripts and watched sessions. On PostgreSQL it holds up no
 * other person. Changed sessions are filed before the commit, so no list sees half of a change, and erased text
 * leaves the filed columns too.
 */
export function changingIndex<T>(
  db: Database,
  personId: string,
  work: (tx: Database) => Promise<T>,
): Promise<T> {
  return exclusively(db, `transcripts of ${personId}`, async (tx) => {
    const result = await work(tx);
    await fileSessions(tx, personId, await unfiledSessions(tx, personId));
    return result;
  });
}
