import type { Selectable } from "kysely";
import { newestFirst } from "../db/paging.ts";
import type { Database, Schema } from "../db/schema.ts";

export type SnapshotRow = Selectable<Schema["snapshots"]>;

export class SnapshotStore {
  constructor(private readonly db: Database) {}

  async add(row: SnapshotRow): Promise<void> {
    await this.db
      .insertInto("snapshots")
      .values(row)
      .onConflict((clash) => clash.doNothing())
      .execute();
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
    const { bytes } = await this.within(workspaceIds)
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
      ? this.within(workspaceIds).where("session_id", "=", sessionId)
      : this.within(workspaceIds);
    return newestFirst(rows, "snapshot_id", after, most).execute();
  }

  async remove(snapshotId: string): Promise<void> {
    await this.db.deleteFrom("snapshots").where("snapshot_id", "=", snapshotId).execute();
  }

  private within(workspaceIds: string[]) {
    return this.db.selectFrom("snapshots").selectAll().where("workspace_id", "in", workspaceIds);
  }
}
