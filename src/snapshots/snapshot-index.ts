import type { Call } from "../core/call.ts";
import type { Snapshot, SnapshotDevice } from "../device/snapshot-device.ts";
import type { OwnerOrHeir } from "../sessions/ownership.ts";
import { privilegesOf } from "../sessions/privileges.ts";
import type { SessionSnapshots } from "../sessions/sessions.ts";
import type { SnapshotRow, SnapshotStore } from "./store.ts";

/** Keeps the database's list of snapshots true to the device's, which is the one that counts. */
export class SnapshotIndex implements SessionSnapshots {
  constructor(
    readonly store: SnapshotStore,
    private readonly device: SnapshotDevice,
    private readonly ownerOrHeir: OwnerOrHeir,
  ) {}

  async add(snapshot: Snapshot): Promise<void> {
    const { workspaceId, personId } = await this.ownerOrHeir(snapshot.owner);
    return this.store.add({
      snapshot_id: snapshot.snapshotId,
      workspace_id: workspaceId,
      person_id: personId,
      session_id: snapshot.sessionId,
      session_name: snapshot.sessionName,
      forked_from: snapshot.setup.forkedFrom ?? null,
      label: snapshot.label,
      files: snapshot.files,
      bytes: snapshot.bytes,
      variable_count: snapshot.variables.length,
      privileges: JSON.stringify(privilegesOf(snapshot.setup)),
      created_at: snapshot.createdAt,
    });
  }

  /** A server can die between a snapshot's record and its row, either way round. */
  async refresh(): Promise<void> {
    const indexed = new Set(await this.store.ids());
    for (const snapshotId of await this.device.ids()) {
      const snapshot = indexed.delete(snapshotId)
        ? undefined
        : await this.device.read(snapshotId).catch(() => undefined);
      if (snapshot) await this.add(snapshot);
    }
    for (const snapshotId of indexed) await this.store.remove(snapshotId);
  }

  async delete(snapshotIds: string[]): Promise<number> {
    const deleted = await this.device.delete(snapshotIds);
    for (const snapshotId of snapshotIds) await this.store.remove(snapshotId);
    return deleted;
  }

  async of(call: Call, sessionId: string): Promise<SnapshotRow[]> {
    await this.refresh();
    return this.store.ofSession(sessionId, call.readableWorkspaceIds);
  }
}
