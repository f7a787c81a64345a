/** SQLite's full-text index. It stores no text of its own, so it is given the text to forget as well. */
import { sql } from "kysely";
import type { Database } from "../../db/schema.ts";

const SEARCHED = sql`kind in ('prompt', 'reply', 'aside', 'file')`;

export interface Hit {
  session_id: string;
  item_id: number;
  score: number;
}

/** The items that a transaction has added and not indexed yet. The index writes a segment for each statement. */
export class SearchBacklog {
  private afterItem: number | undefined;

  constructor(private readonly tx: Database) {}

  /** Call before adding items. */
  async begin(): Promise<void> {
    if (this.afterItem !== undefined) return;
    const { rows } = await sql<{
      last: number | null;
    }>`select max(item_id) as last from watched_items`.execute(this.tx);
    this.afterItem = rows[0]?.last ?? 0;
  }

  async flush(): Promise<void> {
    if (this.afterItem === undefined) return;
    await sql`insert into watched_search (rowid, text) select item_id, coalesce(search_text, text)
      from watched_items where item_id > ${this.afterItem} and ${SEARCHED}`.execute(this.tx);
    this.afterItem = undefined;
  }
}

export async function forgetSearchText(tx: Database, transcriptId: number): Promise<void> {
  await sql`insert into watched_search (watched_search, rowid, text)
    select 'delete', item_id, coalesce(search_text, text) from watched_items
    where transcript_id = ${transcriptId} and ${SEARCHED} order by item_id`.execute(tx);
}

/** Each session's best item. A person's own words count for more than the model's. */
export async function bestHits(db: Database, personId: string, match: string): Promise<Hit[]> {
  const { rows } = await sql<Hit>`
    with hits as materialized (select rowid, -rank as score from watched_search where watched_search match ${match})
    select t.session_id, i.item_id, max(hits.score * iif(i.kind = 'prompt', 1.5, iif(i.kind = 'aside', 0.7, 1))) as score
    from hits cross join watched_items i on i.item_id = hits.rowid join transcripts t using (transcript_id)
    where t.person_id = ${personId} group by t.session_id`.execute(db);
  return rows;
}

/** For a query with no words in it, such as `=>` or an emoji. */
export async function literalHits(db: Database, personId: string, text: string): Promise<Hit[]> {
  const { rows } = await sql<Hit>`
    select t.session_id, max(i.item_id) as item_id, count(*) as score from watched_items i join transcripts t using (transcript_id)
    where t.person_id = ${personId} and ${SEARCHED} and instr(i.text, ${text}) > 0 group by t.session_id`.execute(
    db,
  );
  return rows;
}
