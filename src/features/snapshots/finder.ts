import type { Call } from "../../core/call.ts";
import { Refusal } from "../../core/errors.ts";
import { isUndoId, isWayBackId } from "../../core/ids.ts";
import type { Settings } from "../../core/settings/settings.ts";
import { noSuchSnapshot } from "../../device/missing.ts";
import { UNDO_HOURS, undoExpiry } from "../../device/snapshot-device.ts";
import type { SnapshotIndex } from "./snapshot-index.ts";
import type { SnapshotRow } from "./store.ts";

/** Finds the snapshots that a caller may see. */
export class SnapshotFinder {
  constructor(
    private readonly index: SnapshotIndex,
    private readonly settings: Pick<Settings, "team">,
  ) {}

  async visible(call: Call, snapshotId: string): Promise<SnapshotRow | undefined> {
    const find = () => this.index.store.find(snapshotId, call.readableWorkspaceIds);
    return (await find()) ?? this.index.lookFor(snapshotId).then(find);
  }

  async find(call: Call, snapshotId: string): Promise<SnapshotRow> {
    refuseWayBack(snapshotId);
    const row = await this.visible(call, snapshotId);
    if (!row) throw (!this.settings.team && this.index.damaged.get(snapshotId)) || noSuchSnapshot(snapshotId);
    if (isUndoId(snapshotId) && row.created_at < undoExpiry(Date.now())) {
      throw new Refusal(
        "not_found",
        `The undo snapshot ${snapshotId} has expired: it lasts ${UNDO_HOURS} hours.`,
        'Restore a saved snapshot instead. session_snapshot with action "list" shows them.',
      );
    }
    return row;
  }
}

export function refuseWayBack(id: string): void {
  if (!isWayBackId(id)) return;
  throw new Refusal(
    "validation",
    `The way back from an undo can only be restored. It goes by itself after ${UNDO_HOURS} hours, or with its session.`,
    "To export or keep that state, restore it without replace, and save the new session.",
  );
}
