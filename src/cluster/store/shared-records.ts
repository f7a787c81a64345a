import { isSnapshotId, isUndoId, UNDO_PREFIX } from "../../core/ids.ts";
import { noSuchSnapshot } from "../../device/missing.ts";
import { type Progress, undoExpiry } from "../../device/snapshot-device.ts";
import { overQuota } from "../../infra/blobs/blob-store.ts";
import { NOW_MS } from "../../infra/db/dialect.ts";
import type { Database } from "../../infra/db/schema.ts";
import type { Opened } from "../../snapshots/disk-store.ts";
import type { Drafted } from "../../snapshots/drafts.ts";
import { byteCounter } from "../../snapshots/drafts.ts";
import { parseRecord, recordText, type SnapshotRecord } from "../../snapshots/records.ts";
import { hold, releaseBlobs, snapshotBytes, undoBytes } from "./blob-index.ts";
import { blobsOfTree, type Transfer } from "./shared-blobs.ts";

/** The cluster's snapshots. A snapshot exists from the moment that its record is committed, with its references. */
export class SharedRecords {
  constructor(
    private readonly db: Database,
    readonly quotaBytes: number,
  ) {}

  async ids(): Promise<string[]> {
    const rows = await this.db.selectFrom("shared_snapshots").select("snapshot_id").execute();
    return rows.map((row) => row.snapshot_id);
  }

  async read(snapshotId: string): Promise<SnapshotRecord | undefined> {
    const row = await this.db
      .selectFrom("shared_snapshots")
      .select("record")
      .where("snapshot_id", "=", snapshotId)
      .executeTakeFirst();
    return row && parseRecord(snapshotId, row.record);
  }

  async open(transfer: Transfer, snapshotId: string, progress: Progress): Promise<Opened> {
    const record = await this.read(snapshotId);
    if (!record) throw noSuchSnapshot(snapshotId);
    return {
      record,
      ...(await transfer.readTree(record.pages, snapshotId, byteCounter(progress, "Fetched"))),
    };
  }

  /** Uploads what `transfer` has staged, and commits. Of two snapshots with one id, the first stands. */
  async add(
    transfer: Transfer,
    { draft, entries }: Drafted,
    { progress, fence }: { progress?: Progress; fence?: Fence },
  ): Promise<SnapshotRecord> {
    await transfer.announce();
    const blobs = blobsOfTree(draft.pages, entries);
    const rows = [...blobs].map((hash) => transfer.rowOf(hash));
    const addedBytes = rows.reduce((sum, row) => sum + (row?.snapshots === 0 ? row.bytes : 0), 0);
    if (addedBytes > 0 && !isUndoId(draft.snapshotId)) await this.requireRoom(addedBytes);
    await transfer.upload(byteCounter(progress, "Uploaded"));
    const record = { addedBytes, ...draft };
    const isFirst = await this.db.transaction().execute(async (tx) => {
      await fence?.(tx);
      const { snapshotId: snapshot_id, owner } = record;
      const { numInsertedOrUpdatedRows } = await tx
        .insertInto("shared_snapshots")
        .values({ snapshot_id, workspace_id: owner.workspaceId, is_indexed: 0, record: recordText(record) })
        .onConflict((clash) => clash.doNothing())
        .executeTakeFirstOrThrow();
      if (numInsertedOrUpdatedRows) await hold(tx, snapshot_id, blobs);
      return numInsertedOrUpdatedRows;
    });
    return isFirst ? record : ((await this.read(record.snapshotId)) ?? record);
  }

  /** Each snapshot goes together with its row in the index, so that no list shows a deleted one. */
  async delete(snapshotIds: string[]): Promise<number> {
    let deleted = 0;
    for (const snapshotId of snapshotIds.filter(isSnapshotId)) {
      deleted += await this.db.transaction().execute(async (tx) => {
        const remove = (table: "shared_snapshots" | "snapshots") =>
          tx.deleteFrom(table).where("snapshot_id", "=", snapshotId).executeTakeFirstOrThrow();
        if (!(await remove("shared_snapshots")).numDeletedRows) return 0;
        await remove("snapshots");
        await releaseBlobs(tx, snapshotId);
        return 1;
      });
    }
    return deleted;
  }

  /** Undo snapshots expire by the database's clock, which all machines share. */
  async deleteExpired(): Promise<void> {
    const expired = await this.db
      .selectFrom("snapshots")
      .select("snapshot_id")
      .where("snapshot_id", ">=", UNDO_PREFIX)
      .where("created_at", "<", undoExpiry(await this.now()))
      .execute();
    await this.delete(expired.map((row) => row.snapshot_id));
  }

  private async now(): Promise<number> {
    const { now } = await this.db.selectNoFrom(NOW_MS.as("now")).executeTakeFirstOrThrow();
    return Number(now);
  }

  /** Nobody asked for the undo snapshots, so they must not use up the quota. */
  private async requireRoom(addedBytes: number): Promise<void> {
    const surplus = (await snapshotBytes(this.db)) + addedBytes - this.quotaBytes;
    if (surplus > 0 && surplus > (await undoBytes(this.db))) throw overQuota(this.quotaBytes);
  }
}

/** Throws `NotOwner` unless the session is still this device's, and keeps it so until the transaction ends. */
export type Fence = (tx: Database) => Promise<void>;
