import { type RawBuilder, sql } from "kysely";
import { textList, thenJoin } from "../../../infra/db/dialect.ts";
import type { Database } from "../../../infra/db/schema.ts";
import type { Term } from "../transcripts/query.ts";

export const SEARCHED = sql`kind in ('prompt', 'reply', 'aside', 'file', 'command', 'cell', 'id')`;
/** The weight of the item `i`. A person's own words count for more than the model's. */
export const WEIGHT = sql`case i.kind when 'prompt' then 1.5 when 'reply' then 1 when 'file' then 1 else 0.7 end`;

export function itemsOf(db: Database, personId: string, sessionIds: string[]): RawBuilder<unknown> {
  return sql`(select item_id from transcripts t ${thenJoin(db)} watched_items using (transcript_id)
    where t.person_id = ${personId} and t.session_id in ${textList(db, sessionIds)})`;
}

export interface Hit {
  session_id: string;
  item_id: number;
  score: number;
}

export interface SearchEngine {
  /** Indexes the items that this transaction has added for the person, which all follow `afterItem`. */
  add(tx: Database, personId: string, afterItem: number): Promise<void>;
  /** Takes the items that meet the condition out of the index. Call it while the items are still there. */
  forget(tx: Database, isDoomed: RawBuilder<unknown>): Promise<void>;
  /** How many items have the term, counted up to `most`. The count may include other people's items. */
  frequency(db: Database, personId: string, term: Term, most: number): Promise<number>;
  bestHits(db: Database, personId: string, terms: Term[], sessionIds?: string[]): Promise<Hit[]>;
}
