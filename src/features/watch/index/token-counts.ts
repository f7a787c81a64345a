/**
 * Forks and side logs repeat a response in other transcripts. A response counts in one only: where its output is
 * greatest, and among equals in the original.
 */
import { type RawBuilder, sql } from "kysely";
import { inSlices } from "../../../core/text.ts";
import { pacer } from "../../../core/timing.ts";
import { asJson, idList, jsonElements, thenJoin, total } from "../../../infra/db/dialect.ts";
import type { Database } from "../../../infra/db/schema.ts";
import { costFrom, PRESUMED, UNKNOWN_MODEL } from "../costs/cost.ts";
import { loadPrices, PRICES_EDITION, type Prices, type Use } from "../costs/prices.ts";
import { addTokens } from "../costs/usage-rows.ts";
import { type Tokens, tokenSums } from "../rows/watched.ts";
import { changingIndex } from "./filing.ts";

const RECOUNTED_AT_ONCE = 100;
const QUARTER_SECONDS = 900;
const LAST_TIME_MS = Date.UTC(9999, 0);

/** When the response `own` was made. One that was indexed without its time counts when its transcript `t` last changed. */
export const RESPONSE_SECONDS = sql`coalesce(own.at_seconds, t.mtime_ms / 1000)`;

/**
 * Whether the response `own` counts in the transcript `t`. The nesting and the offset keep this a look-up by key:
 * as a join, PostgreSQL reads all of a new person's responses for each transcript.
 */
export const COUNTS_HERE = sql`not exists (
  select 1 from watched_responses other
  where other.message_key = own.message_key and other.transcript_id <> own.transcript_id and (
    select holder.person_id = t.person_id
      and (-other.output, holder.precedence, holder.transcript_id) < (-own.output, t.precedence, t.transcript_id)
    from transcripts holder where holder.transcript_id = other.transcript_id)
  limit 1 offset 0)`;

/**
 * A test of the person that uses no index, to go beside a narrower condition. With a plain comparison, SQLite
 * would scan all the person's transcripts.
 */
function isOf(person: string | RawBuilder<unknown>): RawBuilder<boolean> {
  return sql`person_id || '' = ${person}`;
}

/** The transcripts that share a response with these, which may include other people's. */
function sharersOf(db: Database, transcriptIds: number[]): RawBuilder<unknown> {
  return sql`select other.transcript_id from watched_responses own
    ${thenJoin(db)} watched_responses other on other.message_key = own.message_key and other.transcript_id <> own.transcript_id
    where own.transcript_id in ${idList(db, transcriptIds)}`;
}

export async function markSharersStale(tx: Database, transcriptId: number): Promise<void> {
  await sql`update transcripts set counts_stale = 1 where transcript_id in (${sharersOf(tx, [transcriptId])})
    and ${isOf(sql`(select person_id from transcripts where transcript_id = ${transcriptId})`)}`.execute(tx);
}

/** Responses that have the same rates: those of one model, one quarter of an hour and one band of prompt sizes. */
export interface Batch extends Omit<Use, "atMs"> {
  quarter: number;
}

/** What a `Batch` needs of a transcript. Release 0.1.0 kept a chat's last model, and not each response's. */
export function transcriptColumns(db: Database): RawBuilder<unknown> {
  return sql`transcript_id, person_id, precedence, mtime_ms,
    (${asJson(db, sql`summary`)} ->> 'model') || ${sql.lit(PRESUMED)} as presumed_model`;
}

/** The columns of a `Batch` of the responses `own`, where `t` has the `transcriptColumns`. Group by the first three. */
export function batchColumns(db: Database, { thresholds }: Prices): RawBuilder<unknown> {
  const prompt = sql`coalesce(own.prompt, own.input + own.cache_write + own.cache_read)`;
  const bands = thresholds.map((start) => sql`when ${prompt} > ${sql.lit(start)} then ${sql.lit(start + 1)}`);
  return sql`floor(${RESPONSE_SECONDS} / ${sql.lit(QUARTER_SECONDS)}) as quarter,
    coalesce(own.model, t.presumed_model) as model,
    case when ${prompt} <= ${sql.lit(thresholds.at(-1) ?? 0)} then 0 ${sql.join(bands, sql` `)} end as prompt,
    ${tokenSums(db, "own")}, ${total(db, "own.hour_cache_write")} as hour_cache_write`;
}

interface Sum<Row> {
  first: Row;
  atMs: number;
  model: string;
  tokens: Tokens;
  nanoUsd: number;
  unpriced: Set<string>;
}

/** Prices the batches, and adds up those with the same key. A sum's time and model are those of its first batch. */
export function sumsBy<Row extends Batch, Key>(
  batches: Row[],
  prices: Prices,
  keyOf: (batch: Row) => Key,
): Map<Key, Sum<Row>> {
  const sums = new Map<Key, Sum<Row>>();
  for (const batch of batches) {
    if (batch.input + batch.output + batch.cache_write + batch.cache_read === 0) continue;
    const [key, model] = [keyOf(batch), batch.model ?? UNKNOWN_MODEL];
    const atMs = Math.min(batch.quarter * QUARTER_SECONDS * 1000, LAST_TIME_MS);
    const sum = sums.get(key) ?? {
      first: batch,
      atMs,
      model,
      tokens: addTokens([]),
      nanoUsd: 0,
      unpriced: new Set(),
    };
    sums.set(key, sum);
    sum.tokens = addTokens([sum.tokens, batch]);
    const cost = prices.costOf({ ...batch, atMs });
    if (cost === undefined) sum.unpriced.add(model);
    else sum.nanoUsd = Math.min(sum.nanoUsd + cost, Number.MAX_SAFE_INTEGER);
  }
  return sums;
}

/**
 * Recounts the tokens and costs of a person's transcripts that changed or have older prices, and of those that share
 * responses with them.
 */
export async function recount(db: Database, personId: string): Promise<void> {
  const pace = pacer();
  const { rows: stale } = await sql<{ transcript_id: number }>`
    select transcript_id from transcripts where counts_stale = 1 and ${isOf(personId)} union
    select transcript_id from transcripts where person_id = ${personId} and prices_edition < ${PRICES_EDITION}`.execute(
    db,
  );
  for (const some of inSlices(stale, RECOUNTED_AT_ONCE)) {
    const [ids, prices] = [some.map(({ transcript_id }) => transcript_id), await loadPrices()];
    await changingIndex(db, personId, (tx) => recountThese(tx, personId, ids, prices));
    await pace();
  }
}

async function recountThese(
  tx: Database,
  personId: string,
  changed: number[],
  prices: Prices,
): Promise<void> {
  const { rows: touched } = await sql<{ id: number }>`select transcript_id as id from transcripts
    where ${isOf(personId)} and transcript_id in (
      select * from ${idList(tx, changed)} as changed union ${sharersOf(tx, changed)})`.execute(tx);
  const ids = touched.map(({ id }) => id);
  const { rows } = await sql<Batch & { id: number }>`
    with t as materialized (select ${transcriptColumns(tx)} from transcripts where transcript_id in ${idList(tx, ids)})
    select ${batchColumns(tx, prices)}, t.transcript_id as id
    from t ${thenJoin(tx)} watched_responses own on own.transcript_id = t.transcript_id
    where ${COUNTS_HERE} group by 1, 2, 3, t.transcript_id`.execute(tx);
  const sums = sumsBy(rows, prices, ({ id }) => id);
  const counts = ids.map((id) => {
    const { tokens = addTokens([]), nanoUsd = 0, unpriced = [] } = sums.get(id) ?? {};
    const models = costFrom(nanoUsd, unpriced).unpriced_models;
    return { id, ...tokens, cost: nanoUsd, unpriced: models?.join("\n") };
  });
  const columns = ["input", "output", "cache_write", "cache_read", "cost"];
  await sql`update transcripts set
    counts_stale = case when transcript_id in ${idList(tx, changed)} then 0 else counts_stale end,
    prices_edition = ${PRICES_EDITION}, unpriced = counted.value ->> 'unpriced',
    ${sql.raw(columns.map((column) => `${column} = cast(counted.value ->> '${column}' as bigint)`).join())}
    from ${jsonElements(tx, JSON.stringify(counts))} as counted
    where transcript_id = cast(counted.value ->> 'id' as bigint)`.execute(tx);
}

/** The session whose history this transcript copied, where it does not say so itself. */
export async function originalOf(db: Database, transcriptId: number): Promise<string | undefined> {
  const { rows } = await sql<{ session_id: string }>`
    select holder.session_id from transcripts t
    ${thenJoin(db)} watched_responses other on other.message_key = t.first_response
    ${thenJoin(db)} transcripts holder on holder.transcript_id = other.transcript_id
    where t.transcript_id = ${transcriptId} and holder.person_id = t.person_id and holder.session_id <> t.session_id
      and (holder.precedence, holder.transcript_id) < (t.precedence, t.transcript_id)
    order by holder.precedence limit 1`.execute(db);
  return rows[0]?.session_id;
}
