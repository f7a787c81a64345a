import type { Call } from "../../core/call.ts";
import { newToken, sessionIdFrom, snapshotIdFrom } from "../../core/ids.ts";
import type { Device } from "../../device/device.ts";
import { ownerOf } from "../sessions/ownership.ts";
import { forkName, type Sessions } from "../sessions/sessions.ts";
import type { HandoffRecord } from "./record.ts";

/** Copies a handoff's sessions by way of snapshots: for a fork, an export, or the resume of an import. */
export class SessionCopies {
  constructor(
    private readonly sessions: Sessions,
    private readonly device: Device,
  ) {}

  /** Gives `use` a snapshot of each session that is left. For a busy session, the last checkpoint serves. */
  async eachSnapshot(
    call: Call,
    handoff: HandoffRecord,
    use: (original: string, snapshotId: string) => Promise<void>,
  ): Promise<void> {
    const { snapshots } = this.device;
    for (const { session_id } of handoff.observed.sessions) {
      const imported = handoff.snapshots?.[session_id];
      if (imported && (await snapshots.read(imported))) await use(session_id, imported);
      if (handoff.snapshots || !(await this.sessions.visible(call, session_id))) continue;
      const request = {
        snapshotId: snapshotIdFrom(newToken()),
        label: `for ${handoff.handoff_id}`,
        owner: ownerOf(call),
      };
      await snapshots.save(session_id, request, call.progress, { evenIfBusy: true });
      await use(session_id, request.snapshotId).finally(() => snapshots.delete([request.snapshotId]));
    }
  }

  /** Returns the id of each new session, by its original's id. After a failure no copy is left. */
  async fork(call: Call, handoff: HandoffRecord): Promise<Record<string, string>> {
    const copies: Record<string, string> = {};
    try {
      await this.eachSnapshot(call, handoff, async (original, snapshotId) => {
        const sessionId = sessionIdFrom(newToken());
        const name = (await this.device.snapshots.read(snapshotId))?.sessionName ?? null;
        // A session that has come from another machine keeps its name, unless one here has it.
        const keepsName = handoff.snapshots && !(name && (await this.sessions.isNameTaken(call, name)));
        const { session } = await this.device.snapshots.fork(
          snapshotId,
          sessionId,
          ownerOf(call),
          call.progress,
          keepsName ? undefined : forkName(name, sessionId),
        );
        copies[original] = session.sessionId;
        await this.sessions.register(session);
      });
      return copies;
    } catch (error) {
      await this.discard(copies);
      throw error;
    }
  }

  async discard(copies: Record<string, string>): Promise<void> {
    for (const sessionId of Object.values(copies)) await this.sessions.remove(sessionId);
  }
}
