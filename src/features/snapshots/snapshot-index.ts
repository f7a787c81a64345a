import type { Call } from "../../core/call.ts";
import { Damaged } from "../../core/damage.ts";
import { unlessDiskFull } from "../../core/errors.ts";
import type { Settings } from "../../core/settings/settings.ts";
import { type Snapshot, type SnapshotDevice, undoExpiry } from "../../device/snapshot-device.ts";
import { Clock } from "../../infra/home/clock.ts";
import type { OwnerOrHeir } from "../sessions/ownership.ts";
import { privilegesOf } from "../sessions/privileges.ts";
import type { SessionSnapshots } from "../sessions/sessions.ts";
import type { SnapshotRow, SnapshotStore } from "./store.ts";

/** Keeps the database's list of snapshots true to the device's, which is the one that counts. */
export class SnapshotIndex implements SessionSnapshots {
  private comparison: Promise<void> | undefined;
  /** The snapshots that have no row, and whose record is too damaged to make one from. */
  readonly damaged = new Map<string, Damaged>();

  constructor(
    readonly store: SnapshotStore,
    private readonly device: SnapshotDevice,
    private readonly ownerOrHeir: OwnerOrHeir,
    private readonly settings: Pick<Settings, "team" | "cluster" | "home">,
  ) {}

  add(snapshot: Snapshot): Promise<void> {
    return this.orCompareAgain(this.insert(snapshot));
  }

  /**
   * A server can die between writing a snapshot's record and its row, in either order. One person's few snapshots
   * are compared each time. A cluster marks those that lack a row, and a team server compares once.
   */
  async refresh(): Promise<void> {
    if (this.settings.cluster) {
      for (const snapshotId of await this.store.sharedWithoutRow()) await this.lookFor(snapshotId);
    } else if (this.settings.team) {
      this.comparison ??= this.orCompareAgain(this.compareAll());
      await unlessDiskFull(this.comparison);
    } else await unlessDiskFull(this.compareAll());
  }

  /** Adds a snapshot's row, if the device has the snapshot whole. */
  async lookFor(snapshotId: string): Promise<void> {
    this.damaged.delete(snapshotId);
    const snapshot = await this.device.read(snapshotId).catch((error: unknown) => {
      if (error instanceof Damaged) this.damaged.set(snapshotId, error);
    });
    if (snapshot) await this.add(snapshot);
  }

  async delete(snapshotIds: string[]): Promise<number> {
    const deleted = await this.orCompareAgain(this.device.delete(snapshotIds));
    for (const snapshotId of snapshotIds)
      await unlessDiskFull(this.orCompareAgain(this.store.remove(snapshotId)));
    return deleted;
  }

  async deleteExpired(): Promise<void> {
    await this.delete(await this.store.undoIdsBefore(undoExpiry(new Clock(this.settings.home).earliest())));
  }

  async of(call: Call, sessionId: string): Promise<SnapshotRow[]> {
    await this.refresh();
    return this.store.ofSession(sessionId, call.readableWorkspaceIds);
  }

  private async insert(snapshot: Snapshot): Promise<void> {
    const { workspaceId, personId } = await this.ownerOrHeir(snapshot.owner);
    const row = {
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
    };
    await (this.settings.cluster ? this.store.addShared(row) : this.store.add(row));
  }

  private async compareAll(): Promise<void> {
    this.damaged.clear();
    const indexed = new Set(await this.store.ids());
    for (const snapshotId of await this.device.ids())
      if (!indexed.delete(snapshotId)) await this.lookFor(snapshotId);
    for (const snapshotId of indexed) await this.store.remove(snapshotId);
  }

  private orCompareAgain<T>(change: Promise<T>): Promise<T> {
    return change.catch((error: unknown) => {
      this.comparison = undefined;
      throw error;
    });
  }
}
