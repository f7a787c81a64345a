/** PostgreSQL's own parser keeps paths and addresses whole, so words are cut here, as FTS5 cuts them. */
import { type RawBuilder, sql } from "kysely";
import { pacer } from "../../core/timing.ts";
import type { Database } from "./schema.ts";

// A tsvector keeps 255 places of a word, so a long item is indexed in passages that overlap by a phrase.
const PASSAGE_WORDS = 255;
export const PHRASE_WORDS = 32;
const LONGEST_WORD = 200;
const ITEMS_AT_ONCE = 500;

/** Indexes the items after `afterItem` that meet the condition, in which their transcript is `t`. */
export async function addWordVectors(
  tx: Database,
  condition: RawBuilder<unknown>,
  afterItem = 0,
): Promise<void> {
  const pace = pacer();
  for (let after: number | undefined = afterItem; after !== undefined; ) {
    const { rows: items }: { rows: { item_id: number; person_id: string; text: string }[] } =
      await sql<never>`
      select item_id, t.person_id, coalesce(search_text, text) as text from watched_items join transcripts t using (transcript_id)
      where item_id > ${after} and ${condition}
      order by item_id limit ${ITEMS_AT_ONCE}`.execute(tx);
    const rows = [];
    for (const { item_id, person_id, text } of items) {
      const words = wordsOf(text);
      for (const passage of passagesOf(words))
        rows.push({ item_id, person_id, item_words: words.length, words: vectorOf(passage) });
      await pace();
    }
    await sql`insert into watched_search (item_id, person_id, item_words, words)
      select item_id, person_id, item_words, words
      from json_populate_recordset(null::watched_search, ${JSON.stringify(rows)})`.execute(tx);
    after = items[ITEMS_AT_ONCE - 1]?.item_id;
  }
}

/**
 * The words in lower case, with no accents on Latin letters. A word has only letters and digits, so needs no
 * escaping.
 */
export function wordsOf(text: string): string[] {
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
