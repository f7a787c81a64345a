/** The few things that the two databases say differently. */

import { PostgresAdapter, type RawBuilder, sql } from "kysely";
import type { Database } from "./schema.ts";

// JSON.stringify escapes a NUL and a lone surrogate, and PostgreSQL reads no JSON that holds either.
const UNREADABLE_ESCAPE = String.raw`(?<!\\)((?:\\\\)*)\\u(?:0000|d[89a-f]..)`;
const REPLACEMENT = String.raw`\1\\ufffd`;

export function isPostgres(db: Database): boolean {
  return db.getExecutor().adapter instanceof PostgresAdapter;
}

/** JSON text, ready for `->> 'key'`. */
export function asJson(db: Database, text: RawBuilder<unknown>): RawBuilder<unknown> {
  return isPostgres(db)
    ? sql`regexp_replace(${text}, ${UNREADABLE_ESCAPE}, ${REPLACEMENT}, 'g')::jsonb`
    : text;
}

/** A table of a JSON array's elements, in the column `value`. */
export function jsonElements(db: Database, array: string): RawBuilder<unknown> {
  return isPostgres(db) ? sql`jsonb_array_elements(${asJson(db, sql`${array}`)})` : sql`jsonb_each(${array})`;
}

/** The elements of the arrays in a JSON object: each is `one.value`, and its array's name is `groups.key`. */
export function jsonGroups(db: Database, object: string): RawBuilder<unknown> {
  return isPostgres(db)
    ? sql`jsonb_each(${asJson(db, sql`${object}`)}) as groups cross join jsonb_array_elements(groups.value) as one`
    : sql`jsonb_each(${object}) as groups cross join jsonb_each(groups.value) as one`;
}

/** A list of any number of ids, for use after `in`. */
export function idList(db: Database, ids: number[]): RawBuilder<unknown> {
  return isPostgres(db)
    ? sql`(select unnest(${ids}::bigint[]))`
    : sql`(select value from json_each(${JSON.stringify(ids)}))`;
}

/** A list of any number of texts, for use after `in`. */
export function textList(db: Database, texts: string[]): RawBuilder<unknown> {
  const stored = texts.map(storable);
  return isPostgres(db)
    ? sql`(select unnest(${stored}::text[]))`
    : sql`(select value from json_each(${JSON.stringify(stored)}))`;
}

/** The SQL function that finds its second text in its first. It counts from 1, and gives 0 for no match. */
export function position(db: Database): RawBuilder<unknown> {
  return isPostgres(db) ? sql`strpos` : sql`instr`;
}

/**
 * A sum that is 0 for no rows, and never more than JavaScript can count. SQLite's `sum` can overflow, and its
 * `total` cannot.
 */
export function total(db: Database, column: string): RawBuilder<number> {
  const most = sql.lit(Number.MAX_SAFE_INTEGER);
  return isPostgres(db)
    ? sql`least(coalesce(sum(${sql.ref(column)}), 0), ${most})`
    : sql`min(total(${sql.ref(column)}), ${most})`;
}

/** A join, with `on`, whose left side is read first. SQLite has no statistics to find that out. */
export function thenJoin(db: Database): RawBuilder<unknown> {
  return isPostgres(db) ? sql`join` : sql`cross join`;
}

/** A migration's step is plain SQL for both databases, or what each says in its own way. */
export type Step = string | { sqlite?: Statement[]; postgres?: Statement[] };
type Statement = string | ((tx: Database) => Promise<void>);

/** Leases and grace periods go by the database's clock, the one that all machines share. */
export const NOW_MS = sql<number>`(extract(epoch from clock_timestamp()) * 1000)::bigint`;

/**
 * SQLite's driver ends a text at a NUL, and PostgreSQL refuses one. It becomes U+FFFD, as a lone
 * surrogate does on its way to UTF-8.
 */
export function storable(value: unknown): unknown {
  return typeof value === "string" ? value.replaceAll("\0", "\ufffd") : value;
}
