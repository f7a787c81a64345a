import { sql } from "kysely";
import { addWordVectors, PHRASE_WORDS, wordsOf } from "../../../infra/db/word-vectors.ts";
import { phrasesOf, type Term } from "../transcripts/query.ts";
import { type Hit, itemsOf, SEARCHED, type SearchEngine, WEIGHT } from "./search-engine.ts";

const BM25 = { k: sql.lit(1.2), b: sql.lit(0.75) };

export const postgresSearch: SearchEngine = {
  add: (tx, personId, afterItem) =>
    addWordVectors(tx, sql`t.person_id = ${personId} and ${SEARCHED}`, afterItem),

  async forget(tx, isDoomed) {
    await sql`delete from watched_search
      where item_id in (select item_id from watched_items where ${isDoomed})`.execute(tx);
  },

  async frequency(db, personId, term, most) {
    const { rows } = await sql<{ items: number }>`select count(*) as items from (select 1 from watched_search
      where words @@ ${queriesOf(term).join(" | ")}::tsquery and person_id = ${personId} limit ${most}) as found`.execute(
      db,
    );
    return rows[0]?.items ?? 0;
  },

  /** Ranks by BM25 as FTS5 does, over this person's items alone. */
  async bestHits(db, personId, terms, sessionIds) {
    const phrases = terms.flatMap(queriesOf);
    const termNumbers = terms.flatMap((term, at) => phrasesOf(term).map(() => at));
    if (phrases.includes("")) return [];
    const { k, b } = BM25;
    // Until a table has statistics, PostgreSQL would work out `everything` and a plain subquery anew for each hit.
    const { rows } = await sql<Hit>`
      with everything as materialized (
        select count(*) as size, avg(item_words)::float8 as usual_words from watched_search where person_id = ${personId}),
      found as (
        select term, item_id, item_words, sum(ts_rank_cd('{1,1,1,1}', words, phrase)) as times,
          count(*) over (partition by place) as items
        from unnest(${phrases}::tsquery[], ${termNumbers}::integer[]) with ordinality as asked (phrase, term, place)
        join watched_search on words @@ phrase
        where person_id = ${personId} group by place, term, item_id, item_words),
      hits as (
        select item_id, sum(greatest(ln((size - items + 0.5::float8) / (items + 0.5)), 1e-6)
          * times * (${k} + 1) / (times + ${k} * (1 - ${b} + ${b} * item_words / usual_words))) as score
        from found, everything where ${sessionIds ? sql`item_id = any(array${itemsOf(db, personId, sessionIds)})` : sql`true`}
        group by item_id having count(distinct term) = ${terms.length})
      select distinct on (t.session_id) t.session_id, i.item_id, hits.score * ${WEIGHT} as score
      from hits join watched_items i using (item_id) join transcripts t using (transcript_id)
      order by t.session_id, 3 desc, i.item_id`.execute(db);
    return rows;
  },
};

function queriesOf(term: Term): string[] {
  return phrasesOf(term).map(({ words, isOpen }) => {
    const quoted = wordsOf(words.join(" ")).map((word) => `'${word}'`);
    return quoted.slice(0, PHRASE_WORDS).join(" <-> ") + (isOpen && quoted.length > 0 ? ":*" : "");
  });
}
