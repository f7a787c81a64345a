import { sql } from "kysely";
import { phrasesOf, type Term } from "../transcripts/query.ts";
import { type Hit, itemsOf, SEARCHED, type SearchEngine, WEIGHT } from "./search-engine.ts";

/** Search with FTS5, which stores no text of its own and so must be given the text that it is to forget. */
export const sqliteSearch: SearchEngine = {
  async add(tx, _personId, afterItem) {
    await sql`insert into watched_search (rowid, text) select item_id, coalesce(search_text, text)
      from watched_items where item_id > ${afterItem} and ${SEARCHED}`.execute(tx);
  },

  async forget(tx, isDoomed) {
    await sql`insert into watched_search (watched_search, rowid, text)
      select 'delete', item_id, coalesce(search_text, text) from watched_items
      where ${isDoomed} and ${SEARCHED} order by item_id`.execute(tx);
  },

  async frequency(db, _personId, term, most) {
    const { rows } = await sql<{ items: number }>`select count(*) as items
      from (select 1 from watched_search where watched_search match ${matchOf(term)} limit ${most})`.execute(
      db,
    );
    return rows[0]?.items ?? 0;
  },

  async bestHits(db, personId, terms, sessionIds) {
    // Without the plus, FTS5 would search anew for each item.
    const isWanted = sessionIds ? sql`+rowid in ${itemsOf(db, personId, sessionIds)}` : sql`true`;
    const match = terms.map(matchOf).join(" AND ");
    const { rows } = await sql<Hit>`
      with hits as materialized (
        select rowid, -rank as score from watched_search where watched_search match ${match} and ${isWanted})
      select t.session_id, i.item_id, max(hits.score * ${WEIGHT}) as score
      from hits cross join watched_items i on i.item_id = hits.rowid join transcripts t using (transcript_id)
      where t.person_id = ${personId} group by t.session_id`.execute(db);
    return rows;
  },
};

/** A term is always quoted, so that FTS5 never takes it for an operator. */
function matchOf(term: Term): string {
  const phrases = phrasesOf(term).map(({ words, isOpen }) => `"${words.join(" ")}"${isOpen ? " *" : ""}`);
  return `(${phrases.join(" OR ")})`;
}
