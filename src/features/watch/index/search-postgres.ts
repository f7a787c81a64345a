import { sql } from "kysely";
import { pacer } from "../../../core/timing.ts";
import type { Term } from "../transcripts/search-text.ts";
import { type Hit, itemsOf, SEARCHED, type SearchEngine, WEIGHT } from "./search-engine.ts";

// A tsvector keeps 255 places of a word, so a long item is indexed in passages that overlap by a phrase.
const PASSAGE_WORDS = 255;
const PHRASE_WORDS = 32;
const LONGEST_WORD = 200;
const ITEMS_AT_ONCE = 500;
const BM25 = { k: sql.lit(1.2), b: sql.lit(0.75) };

/** PostgreSQL's own parser keeps paths and addresses whole, so words are cut here, as FTS5 cuts them. */
export const postgresSearch: SearchEngine = {
  async add(tx, personId, afterItem) {
    const pace = pacer();
    for (let after: number | undefined = afterItem; after !== undefined; ) {
      const { rows: items }: { rows: { item_id: number; text: string }[] } = await sql<never>`
        select item_id, coalesce(search_text, text) as text from watched_items join transcripts t using (transcript_id)
        where item_id > ${after} and t.person_id = ${personId} and ${SEARCHED}
        order by item_id limit ${ITEMS_AT_ONCE}`.execute(tx);
      const rows = [];
      for (const { item_id, text } of items) {
        const words = wordsOf(text);
        for (const passage of passagesOf(words))
          rows.push({ item_id, item_words: words.length, words: vectorOf(passage) });
        await pace();
      }
      await sql`insert into watched_search (item_id, person_id, item_words, words)
        select item_id, ${personId}, item_words, words
        from json_populate_recordset(null::watched_search, ${JSON.stringify(rows)})`.execute(tx);
      after = items[ITEMS_AT_ONCE - 1]?.item_id;
    }
  },

  async forget(tx, transcriptId) {
    await sql`delete from watched_search
      where item_id in (select item_id from watched_items where transcript_id = ${transcriptId})`.execute(tx);
  },

  async frequency(db, personId, term, most) {
    const { rows } = await sql<{ items: number }>`select count(*) as items from (select 1 from watched_search
      where words @@ ${phraseOf(term)}::tsquery and person_id = ${personId} limit ${most}) as found`.execute(
      db,
    );
    return rows[0]?.items ?? 0;
  },

  /** Ranks by BM25 as FTS5 does, over this person's items alone. */
  async bestHits(db, personId, terms, sessionIds) {
    const phrases = terms.map(phraseOf);
    if (phrases.includes("")) return [];
    const { k, b } = BM25;
    // Until a table has statistics, PostgreSQL would work out `everything` and a plain subquery anew for each hit.
    const { rows } = await sql<Hit>`
      with everything as materialized (
        select count(*) as size, avg(item_words)::float8 as usual_words from watched_search where person_id = ${personId}),
      found as (
        select item_id, item_words, sum(ts_rank_cd('{1,1,1,1}', words, phrase)) as times,
          count(*) over (partition by term) as items
        from unnest(${[...new Set(phrases)]}::tsquery[]) with ordinality as asked (phrase, term) join watched_search on words @@ phrase
        where person_id = ${personId} group by term, item_id, item_words),
      hits as (
        select item_id, sum(greatest(ln((size - items + 0.5::float8) / (items + 0.5)), 1e-6)
          * times * (${k} + 1) / (times + ${k} * (1 - ${b} + ${b} * item_words / usual_words))) as score
        from found, everything where ${sessionIds ? sql`item_id = any(array${itemsOf(db, personId, sessionIds)})` : sql`true`}
        group by item_id having count(*) = ${new Set(phrases).size})
      select distinct on (t.session_id) t.session_id, i.item_id, hits.score * ${WEIGHT} as score
      from hits join watched_items i using (item_id) join transcripts t using (transcript_id)
      order by t.session_id, 3 desc, i.item_id`.execute(db);
    return rows;
  },
};

/**
 * The words in lower case, with no accents on Latin letters. A word has only letters and digits, so needs no
 * escaping.
 */
function wordsOf(text: string): string[] {
  const folded = text
    .normalize()
    .toLowerCase()
    .replaceAll(/[\u00c0-\u024f\u1e00-\u1eff]/g, (letter) => letter.normalize("NFD"))
    .replaceAll(/[\u0300-\u036f]/g, "")
    .replaceAll("ς", "σ");
  const words = folded.match(/[\p{L}\p{N}\p{Co}]+/gu) ?? [];
  return words.map((word) =>
    word.length > LONGEST_WORD ? word.slice(0, LONGEST_WORD).toWellFormed() : word,
  );
}

function* passagesOf(words: string[]): Generator<string[]> {
  for (let start = 0; start < words.length; start += PASSAGE_WORDS - PHRASE_WORDS) {
    yield words.slice(start, start + PASSAGE_WORDS);
    if (start + PASSAGE_WORDS >= words.length) return;
  }
}

function vectorOf(words: string[]): string {
  return words.map((word, at) => `'${word}':${at + 1}`).join(" ");
}

function phraseOf({ words, isOpen }: Term): string {
  const quoted = wordsOf(words.join(" ")).map((word) => `'${word}'`);
  return quoted.slice(0, PHRASE_WORDS).join(" <-> ") + (isOpen && quoted.length > 0 ? ":*" : "");
}
