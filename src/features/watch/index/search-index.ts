/** The full-text index of the items. Each database keeps it in its own way. */
import { type RawBuilder, sql } from "kysely";
import { isPostgres, position } from "../../../infra/db/dialect.ts";
import type { Database } from "../../../infra/db/schema.ts";
import type { Term } from "../transcripts/query.ts";
import { type Hit, SEARCHED, type SearchEngine } from "./search-engine.ts";
import { postgresSearch } from "./search-postgres.ts";
import { sqliteSearch } from "./search-sqlite.ts";

const COMMON_ITEMS = 2000;

function engineOf(db: Database): SearchEngine {
  return isPostgres(db) ? postgresSearch : sqliteSearch;
}

/** Indexes the items that `add` adds. Add many at once, since SQLite writes a segment for each statement. */
export async function addingSearchText(
  tx: Database,
  personId: string,
  add: () => Promise<unknown>,
): Promise<void> {
  const { rows } = await sql<{ last: number | null }>`select max(item_id) as last from watched_items`.execute(
    tx,
  );
  await add();
  await engineOf(tx).add(tx, personId, rows[0]?.last ?? 0);
}

/** Indexes the items that were copied into an empty database. */
export async function indexEverything(tx: Database): Promise<void> {
  const people = await tx.selectFrom("transcripts").select("person_id").distinct().execute();
  for (const { person_id } of people) await postgresSearch.add(tx, person_id, 0);
}

/** Erases the items that meet the condition, and their words. */
export async function eraseItems(tx: Database, isDoomed: RawBuilder<unknown>): Promise<void> {
  await engineOf(tx).forget(tx, isDoomed);
  await sql`delete from watched_items where ${isDoomed}`.execute(tx);
}

/** Each session's best item among those with all the terms. `sessionIds` leaves out the other sessions, and changes no score. */
export function bestHits(
  db: Database,
  personId: string,
  terms: Term[],
  sessionIds?: string[],
): Promise<Hit[]> {
  return engineOf(db).bestHits(db, personId, terms, sessionIds);
}

export async function rarestFirst(db: Database, personId: string, terms: Term[]): Promise<Term[]> {
  if (terms.length < 2) return terms;
  const counted = [];
  for (const term of terms)
    counted.push({ term, items: await engineOf(db).frequency(db, personId, term, COMMON_ITEMS) });
  return counted.sort((a, b) => a.items - b.items).map(({ term }) => term);
}

/** The sessions whose title, branches or id may hold the term. */
export async function labelledWith(db: Database, personId: string, term: Term): Promise<string[]> {
  const starting = (
    table: string,
    column: string,
    start: string,
  ) => sql`select session_id from ${sql.table(table)}
    where person_id = ${personId} and ${sql.ref(column)} >= ${start} and ${sql.ref(column)} < ${`${start}\u{10ffff}`}`;
  const queries = term.labelWords.map((word) => starting("watched_label_words", "word", word));
  if (term.idStart) queries.push(starting("watched_sessions", "session_id", term.idStart));
  const { rows } = await sql<{ session_id: string }>`${sql.join(queries, sql` union all `)}`.execute(db);
  return rows.map(({ session_id }) => session_id);
}

/** Searches for a query with no words in it, such as `=>` or an emoji. */
export async function literalHits(db: Database, personId: string, text: string): Promise<Hit[]> {
  const { rows } = await sql<Hit>`
    select t.session_id, max(i.item_id) as item_id, count(*) as score from watched_items i join transcripts t using (transcript_id)
    where t.person_id = ${personId} and ${SEARCHED} and ${position(db)}(i.text, ${text}) > 0 group by t.session_id`.execute(
    db,
  );
  return rows;
}
