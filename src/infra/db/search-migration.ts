import { sql } from "kysely";
import type { Step } from "./dialect.ts";
import { addWordVectors } from "./word-vectors.ts";

/** Commands were stored and not searched. Their transcripts may be gone, so the stored text is indexed. */
export const SEARCHED_COMMANDS: Step[] = [
  {
    sqlite: [
      `insert into watched_search (rowid, text)
        select item_id, coalesce(search_text, text) from watched_items where kind = 'command'`,
    ],
    postgres: [(tx) => addWordVectors(tx, sql`kind = 'command'`)],
  },
];
