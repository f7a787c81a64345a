/** The items and responses that the index keeps of each transcript. */
import { type Selectable, sql } from "kysely";
import { idList, jsonGroups } from "../../../infra/db/dialect.ts";
import type { Database, Schema } from "../../../infra/db/schema.ts";
import type { Segment } from "../reading/reader.ts";
import type { Item } from "../transcripts/summary.ts";
import type { ListOwner } from "./index-store.ts";
import { addingSearchText, eraseItems } from "./search-index.ts";
import { markSharersStale } from "./token-counts.ts";

export type Content = Pick<Segment, "items" | "responses" | "lateOutcomes">;

/** Adds to several transcripts at once, by their ids, and makes the new items searchable. */
export async function addContent(
  tx: Database,
  { person_id, workspace_id }: ListOwner,
  contents: Map<number, Content>,
): Promise<void> {
  const all = (field: keyof Content) =>
    jsonGroups(tx, `{${[...contents].map(([id, content]) => `"${id}":${content[field]}`).join()}}`);
  const numbers = sql.raw([0, 1, 2, 3, 4, 5, 7, 8].map((at) => `cast(one.value ->> ${at} as bigint)`).join());
  await sql`insert into watched_responses (transcript_id, workspace_id, model,
      message_key, input, output, cache_write, cache_read, at_seconds, hour_cache_write, prompt)
    select cast(groups.key as bigint), ${workspace_id}, one.value ->> 6, ${numbers} from ${all("responses")} where true
    on conflict (transcript_id, message_key) do update set input = excluded.input, output = excluded.output,
      cache_write = excluded.cache_write, cache_read = excluded.cache_read,
      model = excluded.model, hour_cache_write = excluded.hour_cache_write, prompt = excluded.prompt
    where excluded.output >= watched_responses.output`.execute(tx);
  const texts = sql.raw([0, 1, 2, 3, 4, 5].map((at) => `one.value ->> ${at}`).join());
  await addingSearchText(tx, person_id, () =>
    sql`insert into watched_items (transcript_id, workspace_id, kind, key, at, text, detail, search_text)
      select cast(groups.key as bigint), ${workspace_id}, ${texts} from ${all("items")} where true on conflict do nothing`.execute(
      tx,
    ),
  );
  for (const [transcript_id, { lateOutcomes }] of contents) {
    for (const [key, detail] of JSON.parse(lateOutcomes)) {
      await tx
        .updateTable("watched_items")
        .set({ detail })
        .where((where) => where.and({ transcript_id, kind: "command", key }))
        .execute();
    }
  }
}

export async function eraseContent(tx: Database, transcriptId: number): Promise<void> {
  await eraseResponses(tx, transcriptId);
  await eraseItems(tx, sql`transcript_id = ${transcriptId}`);
}

/**
 * Makes way for a transcript that was read afresh. The items that it still has stay, since SQLite takes over ten times
 * as long to wipe a text from the search index as to add it.
 */
export async function eraseOutdated(tx: Database, transcriptId: number, fresh: Content): Promise<void> {
  await eraseResponses(tx, transcriptId);
  const { rows } = await sql<Selectable<Schema["watched_items"]>>`
    select item_id, kind, key, at, text, detail from watched_items where transcript_id = ${transcriptId}`.execute(
    tx,
  );
  const items = new Map((JSON.parse(fresh.items) as Item[]).map((item) => [`${item[0]} ${item[1]}`, item]));
  const outdated = rows.filter(({ kind, key, at, text, detail }) => {
    const item = items.get(`${kind} ${key}`);
    return !(item?.[2] === at && item[3] === text && item[4] === detail);
  });
  const ids = outdated.map(({ item_id }) => item_id);
  if (ids.length > 0) await eraseItems(tx, sql`item_id in ${idList(tx, ids)}`);
}

async function eraseResponses(tx: Database, transcriptId: number): Promise<void> {
  await markSharersStale(tx, transcriptId);
  await tx.deleteFrom("watched_responses").where("transcript_id", "=", transcriptId).execute();
}
