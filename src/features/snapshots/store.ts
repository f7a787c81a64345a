import type { Selectable } from "kysely";
import { isUndoId, UNDO_PREFIX } from "../../core/ids.ts";
import { newestFirst } from "../../infra/db/paging.ts";
import type { Database, Schema } from "../../infra/db/schema.ts";
import { SnapshotSteps } from "./steps.ts";

export type SnapshotRow = Selectable<Schema["snapshots"]>;

export class SnapshotStore {
  readonly steps: SnapshotSteps;

  constructor(private readonly db: Database) {
    this.steps = new SnapshotSteps(db);
  }

  async add(row: SnapshotRow): Promise<void> {
    await this.db
      .insertInto("snapshots")
      .values(row)
      .onConflict((clash) => clash.doNothing())
      .execute();
  }

  /** The record's row is locked meanwhile, so that a deletion at this moment leaves no row behind. */
  addShared(row: SnapshotRow): Promise<void> {
    return this.db.transaction().execute(async (tx) => {
      const { numUpdatedRows } = await tx
        .updateTable("shared_snapshots")
        .set({ is_indexed: 1 })
        .where("snapshot_id", "=", row.snapshot_id)
        .executeTakeFirstOrThrow();
      if (numUpdatedRows) await new SnapshotStore(tx).add(row);
    });
  }

  async sharedWithoutRow(): Promise<string[]> {
    const waiting = this.db.selectFrom("shared_snapshots").select("snapshot_id");
    return (await waiting.where("is_indexed", "=", 0).execute()).map((row) => row.snapshot_id);
  }

  async has(snapshotId: string): Promise<boolean> {
    const row = this.db.selectFrom("snapshots").select("snapshot_id").where("snapshot_id", "=", snapshotId);
    return (await row.executeTakeFirst()) !== undefined;
  }

  find(snapshotId: string, workspaceIds: string[]): Promise<SnapshotRow | undefined> {
    return this.within(workspaceIds).where("snapshot_id", "=", snapshotId).executeTakeFirst();
  }

  async ids(): Promise<string[]> {
    return (await this.db.selectFrom("snapshots").select("snapshot_id").execute()).map(
      (row) => row.snapshot_id,
    );
  }

  async bytesIn(workspaceIds: string[]): Promise<number> {
    const { bytes } = await this.listed(workspaceIds)
      .clearSelect()
      .select(({ fn }) => fn.sum("bytes").as("bytes"))
      .executeTakeFirstOrThrow();
    return Number(bytes);
  }

  ofSession(sessionId: string, workspaceIds: string[]): Promise<SnapshotRow[]> {
    return this.within(workspaceIds).where("session_id", "=", sessionId).execute();
  }

  list(
    workspaceIds: string[],
    sessionId: string | undefined,
    after: string | undefined,
    most: number,
  ): Promise<SnapshotRow[]> {
    const rows = sessionId
      ? this.listed(workspaceIds).where("session_id", "=", sessionId)
      : this.listed(workspaceIds);
    return newestFirst(rows, "snapshot_id", after, most).execute();
  }

  oldestFirst(workspaceIds: string[]): Promise<SnapshotRow[]> {
    return this.listed(workspaceIds).orderBy("created_at").execute();
  }

  /** Enters a save as its session's step, unless it is there. */
  async noteSaved(snapshotId: string): Promise<void> {
    const row = await this.db
      .selectFrom("snapshots")
      .selectAll()
      .where("snapshot_id", "=", snapshotId)
      .executeTakeFirst();
    if (!row?.session_id || isUndoId(snapshotId)) return;
    const { session_id, workspace_id, created_at } = row;
    await this.steps.add(
      { step_id: snapshotId, workspace_id, session_id, stands_on: snapshotId },
      created_at,
    );
  }

  async remove(snapshotId: string): Promise<void> {
    // A snapshot of release 0.1.0 has no step yet, and its descendants need one to stay in the tree.
    await this.noteSaved(snapshotId);
    await this.db.deleteFrom("snapshots").where("snapshot_id", "=", snapshotId).execute();
  }

  async undoIdsBefore(time: string): Promise<string[]> {
    const undos = this.db
      .selectFrom("snapshots")
      .select("snapshot_id")
      .where("snapshot_id", ">=", UNDO_PREFIX);
    return (await undos.where("created_at", "<", time).execute()).map((row) => row.snapshot_id);
  }

  /** The ids of undo snapshots sort after all others. */
  private listed(workspaceIds: string[]) {
    return this.within(workspaceIds).where("snapshot_id", "<", UNDO_PREFIX);
  }

  private within(workspaceIds: string[]) {
    return this.db.selectFrom("snapshots").selectAll().where("workspace_id", "in", workspaceIds);
  }
}
