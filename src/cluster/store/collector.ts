import { sql } from "kysely";
import { NOW_MS } from "../../infra/db/dialect.ts";
import type { BlobRow } from "./blob-index.ts";
import { requireCollector } from "./bucket-claim.ts";
import type { SharedBlobs } from "./shared-blobs.ts";
import { inParallel } from "./shared-blobs.ts";
import { SharedRecords } from "./shared-records.ts";

const ROWS_AT_ONCE = 500;
const LIST_EVERY_MS = 24 * 3600 * 1000;

/**
 * Reclaims unused blobs. Any number of collectors may run at once, and stall anywhere: each step is one statement
 * that skips locked rows, and an object is deleted only after its row, whose key no later upload has.
 */
export class Collector {
  constructor(private readonly shared: SharedBlobs) {}

  /** Returns the bytes freed. */
  async collectAll(): Promise<number> {
    return (await this.removeUnheld()) + (await this.removeOrphans());
  }

  /** The routine collection that devices make. When no blob is due, it asks nothing of S3. */
  async collectDue(): Promise<void> {
    const { db } = this.shared;
    await sql`with folded as (delete from snapshot_bytes where ctid in (
        select ctid from snapshot_bytes for update skip locked) and (select count(*) from snapshot_bytes) > 1
        returning bytes)
      insert into snapshot_bytes select sum(bytes) from folded having count(*) > 0`.execute(db);
    await this.removeUnheld();
    const { numUpdatedRows: isOurTurn } = await db
      .updateTable("blob_store")
      .set({ listed_ms: NOW_MS })
      .where("listed_ms", "<", sql<number>`${NOW_MS} - ${LIST_EVERY_MS}`)
      .executeTakeFirstOrThrow();
    if (isOurTurn) await this.removeOrphans();
  }

  private async removeUnheld(): Promise<number> {
    const { db, graceMs } = this.shared;
    await new SharedRecords(db, Infinity).deleteExpired();
    const isDue = sql<boolean>`touched_ms < (select ${NOW_MS} - ${graceMs})`;
    const anyDue = db.selectFrom("blobs").select("hash").where(isDue).orderBy("touched_ms").limit(1);
    let freed = 0;
    while (await anyDue.executeTakeFirst()) {
      // Asking S3 first keeps rows from being deleted while their objects cannot be.
      const { bucket, folder } = await this.shared.open();
      await requireCollector(db, bucket);
      const { rows } = await sql<BlobRow & { is_held: boolean }>`with due as (
          select hash, key, bytes, stored, exists (select from blob_refs where hash = blobs.hash) as is_held
          from blobs where ${isDue} order by touched_ms limit ${ROWS_AT_ONCE} for update skip locked),
        kept as (update blobs set touched_ms = null where hash in (select hash from due where is_held)),
        gone as (delete from blobs where hash in (select hash from due where not is_held))
        select * from due`.execute(db);
      const gone = rows.filter((row) => !row.is_held);
      await inParallel(gone, ({ key }) => bucket.delete(folder + key));
      freed += gone.reduce((sum, { bytes, stored }) => sum + stored * bytes, 0);
      if (rows.length < ROWS_AT_ONCE) break;
    }
    return freed;
  }

  /** Deletes objects that have no row: those of a collector that died half way, or of a writer that stalled past the grace period. */
  private async removeOrphans(): Promise<number> {
    const { db, graceMs } = this.shared;
    const { bucket, folder } = await this.shared.open();
    await requireCollector(db, bucket);
    let freed = 0;
    for await (const page of bucket.list(folder)) {
      const old = page.filter(({ writtenAtMs }) => writtenAtMs < Date.now() - graceMs);
      const hashes = old.map(({ key }) => key.slice(folder.length).split(".")[0]);
      const { rows } = await sql<BlobRow>`select key from blobs where hash = any(${hashes})`.execute(db);
      const known = new Set(rows.map(({ key }) => folder + key));
      const orphans = old.filter(({ key }) => !known.has(key));
      await inParallel(orphans, ({ key }) => bucket.delete(key));
      freed += orphans.reduce((sum, { bytes }) => sum + bytes, 0);
    }
    return freed;
  }
}
