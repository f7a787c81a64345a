/**
 * Which blobs are in S3, and who needs them. A row is made before its object. A blob goes only when no holder
 * refers to it and nobody has touched it for the grace period. Rows are locked in the order of their hashes, so
 * writers never deadlock.
 */
import { sql } from "kysely";
import { Refusal } from "../../core/errors.ts";
import { isSnapshotId, newToken, UNDO_PREFIX } from "../../core/ids.ts";
import { inSlices } from "../../core/text.ts";
import { NOW_MS } from "../../infra/db/dialect.ts";
import type { Database } from "../../infra/db/schema.ts";

const ROWS_AT_ONCE = 2000;
const COLUMNS = sql`hash, key, bytes, stored, snapshots`;

export interface BlobRow {
  hash: string;
  key: string;
  bytes: number;
  stored: 0 | 1;
  snapshots: number;
}

/** Gives the blobs that a holder refers to. A holder is a snapshot, or a session for its backup. */
export async function blobsHeldBy(db: Database, holder: string): Promise<BlobRow[]> {
  const { rows } = await sql<BlobRow>`select ${COLUMNS} from blob_refs join blobs using (hash)
    where holder = ${holder}`.execute(db);
  return rows;
}

/** Starts the grace period again for the blobs that have a row. */
export async function touch(db: Database, hashes: string[]): Promise<BlobRow[]> {
  const touched: BlobRow[] = [];
  for (const batch of inSlices(hashes.toSorted(), ROWS_AT_ONCE)) {
    const { rows } = await sql<BlobRow>`update blobs set touched_ms = ${NOW_MS} where hash in (
        select hash from blobs where hash = any(${batch}) order by hash for no key update)
      returning ${COLUMNS}`.execute(db);
    touched.push(...rows);
  }
  return touched;
}

/** Like `touch`, but also makes a row, with a new key, for each blob that has none. */
export async function announce(db: Database, sizes: Map<string, number>): Promise<BlobRow[]> {
  const announced: BlobRow[] = [];
  for (const batch of inSlices([...sizes.keys()].sort(), ROWS_AT_ONCE)) {
    const { rows } = await sql<BlobRow>`insert into blobs (${COLUMNS}, touched_ms)
      select hash, hash || ${`.${newToken()}`}, bytes, 0, 0, ${NOW_MS}
      from unnest(${batch}::text[], ${batch.map((hash) => sizes.get(hash))}::bigint[]) as new (hash, bytes)
      on conflict (hash) do update set touched_ms = excluded.touched_ms
      returning ${COLUMNS}`.execute(db);
    announced.push(...rows);
  }
  return announced;
}

/** Rows are matched by key, so that a writer that stalled cannot mark a later row of the same content. */
export async function markStored(db: Database, blobs: BlobRow[], stored: 0 | 1): Promise<void> {
  for (const batch of inSlices(blobs, ROWS_AT_ONCE)) {
    await sql`update blobs set stored = ${stored} where hash in (
      select hash from blobs join unnest(${batch.map(({ hash }) => hash)}::text[], ${batch.map(({ key }) => key)}::text[])
        as ours (hash, key) using (hash, key)
      order by hash for no key update of blobs)`.execute(db);
  }
}

/** Makes these blobs the holder's, writing only the difference. No other transaction may be changing this holder. */
export async function hold(tx: Database, holder: string, hashes: ReadonlySet<string>): Promise<void> {
  const rows = await tx.selectFrom("blob_refs").select("hash").where("holder", "=", holder).execute();
  const held = new Set(rows.map(({ hash }) => hash));
  const added = [...hashes].filter((hash) => !held.has(hash));
  const dropped = [...held].filter((hash) => !hashes.has(hash));
  const locked = await touch(tx, [...added, ...dropped]);
  if (locked.filter(({ hash, stored }) => stored && hashes.has(hash)).length < added.length)
    throw overtaken();
  if (added.length + dropped.length === 0) return;
  await sql`with dropped as (delete from blob_refs where holder = ${holder} and hash = any(${dropped}))
    insert into blob_refs (holder, hash) select ${holder}, unnest(${added}::text[])`.execute(tx);
  if (isSnapshotId(holder))
    await countSnapshot(tx, added.length > 0 ? added : dropped, added.length > 0 ? 1 : -1);
}

export function releaseBlobs(tx: Database, holder: string): Promise<void> {
  return hold(tx, holder, new Set());
}

/** Each change of the total is a row of its own, so that no writer waits for another. */
async function countSnapshot(tx: Database, hashes: string[], change: 1 | -1): Promise<void> {
  await sql`with counted as (
      update blobs set snapshots = snapshots + ${change} where hash = any(${hashes}) returning bytes, snapshots)
    insert into snapshot_bytes (bytes)
    select ${change} * coalesce(sum(bytes), 0) from counted where snapshots = ${change > 0 ? 1 : 0}`.execute(
    tx,
  );
}

/** The size of all snapshots, where a shared blob counts once. */
export async function snapshotBytes(db: Database): Promise<number> {
  const { rows } = await sql<{ bytes: number }>`select sum(bytes) as bytes from snapshot_bytes`.execute(db);
  return rows[0]?.bytes ?? 0;
}

/** The part of `snapshotBytes` that only undo snapshots hold. */
export async function undoBytes(db: Database): Promise<number> {
  const { rows } = await sql<{ bytes: number }>`select sum(bytes) as bytes from blobs join (
      select hash, count(*) as holders from blob_refs where holder >= ${UNDO_PREFIX} group by hash) as undos
    using (hash) where snapshots = holders`.execute(db);
  return rows[0]?.bytes ?? 0;
}

export async function bytesHeldBy(db: Database, holders: string[]): Promise<number> {
  const { rows } = await sql<{ bytes: number }>`select sum(bytes) as bytes from blobs
    where hash in (select hash from blob_refs where holder = any(${holders}))`.execute(db);
  return rows[0]?.bytes ?? 0;
}

function overtaken(): Refusal {
  return new Refusal(
    "timeout",
    "The save stalled for so long that what it had uploaded was reclaimed. Nothing was saved, and nothing earlier was lost.",
    "Try again.",
  );
}
