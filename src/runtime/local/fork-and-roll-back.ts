import { asRefusal, Refusal } from "../../core/errors.ts";
import type { Owner } from "../../device/device.ts";
import type { Progress, Restored, RollBackRequest, SnapshotRequest } from "../../device/snapshot-device.ts";
import type { Opened } from "../../snapshots/disk-store.ts";
import type { HeldSession } from "../../snapshots/drafts.ts";
import { byteCounter } from "../../snapshots/drafts.ts";
import { LastSnapshot } from "../../snapshots/last-snapshot.ts";
import { materialise } from "../../snapshots/materialise.ts";
import type { SnapshotRecord } from "../../snapshots/records.ts";
import { keepFingerprints } from "../files/stored-fingerprints.ts";
import type { Answer } from "../link/protocol.ts";
import type { LocalSessions } from "./local-sessions.ts";

const MOST_ANCESTORS = 20;

/** Keeps a snapshot readable while `use` runs, and clears away what it builds at `staged`. */
export type Opener = (
  snapshotId: string,
  progress: Progress,
  use: (snapshot: Opened, staged: string) => Promise<Restored>,
) => Promise<Restored>;

/** Saves a held session, in the place of any snapshot of that id and whatever the quota. Runs inside an `Opener`. */
export type UndoSaver = (
  source: HeldSession,
  request: SnapshotRequest,
  progress: Progress,
) => Promise<unknown>;

/** Restores a snapshot into a new session or over an existing one, wherever the snapshot is stored. */
export class ForkAndRollBack {
  constructor(
    private readonly sessions: LocalSessions,
    private readonly opening: Opener,
    private readonly saveUndo: UndoSaver,
  ) {}

  fork(
    snapshotId: string,
    sessionId: string,
    owner: Owner,
    progress: Progress,
    name?: string,
  ): Promise<Restored> {
    return this.staging(snapshotId, progress, async (snapshot, staged) => {
      const { sessionName, language, setup } = snapshot;
      const ancestors = [...setup.ancestors, ...(snapshot.sessionId ? [snapshot.sessionId] : [])].slice(
        -MOST_ANCESTORS,
      );
      const request = { sessionId, name: name ?? sessionName, language, throwAway: false, owner };
      await this.sessions.createFrom(
        staged,
        request,
        { ...setup, ancestors, forkedFrom: snapshot.pointId ?? snapshotId },
        snapshot.fingerprints,
      );
      try {
        const folder = this.sessions.folderOf(sessionId);
        return this.restored(
          sessionId,
          snapshot,
          await this.sessions.supervisors.ask(folder, "adopt", staged),
        );
      } catch (error) {
        await this.sessions.remove(sessionId);
        throw error;
      }
    });
  }

  /** No run comes between the undo snapshot and the swap, since one connection holds the session for both. */
  async rollBack(
    snapshotId: string,
    sessionId: string,
    progress: Progress,
    { undo, by }: RollBackRequest,
  ): Promise<Restored> {
    const { supervisors } = this.sessions;
    this.sessions.requireApart(this.sessions.recordOf(sessionId));
    return this.staging(snapshotId, progress, async (snapshot, staged) => {
      // The snapshot may come from a related session that was granted other values, which must be masked here too.
      await keepFingerprints(this.sessions.folderOf(sessionId), snapshot.fingerprints);
      const origin = { sessionId: snapshot.sessionId, createdAt: snapshot.createdAt };
      const adopted = await supervisors.during(
        this.sessions.folderOf(sessionId),
        (connection) =>
          connection.ask("holdForRollBack", {
            snapshotId: snapshot.pointId ? `before ${snapshot.pointId}` : snapshotId,
            origin,
            undoId: undo.snapshotId,
            by,
          }),
        async (held, _, connection) => {
          if (held)
            await this.saveUndo(this.sessions.asHeld(sessionId, held), undo, progress).catch(
              refuseWithoutUndo,
            );
          return supervisors.askOn(connection, "adopt", staged);
        },
      );
      return this.restored(sessionId, snapshot, adopted);
    });
  }

  /** Every byte is read and checked before any session is touched. */
  private staging(
    snapshotId: string,
    progress: Progress,
    use: (snapshot: SnapshotRecord, staged: string) => Promise<Restored>,
  ): Promise<Restored> {
    return this.opening(snapshotId, progress, async ({ record, entries, reader }, staged) => {
      this.sessions.requireApart(record.setup);
      await materialise(entries, reader, staged, byteCounter(progress, "Restored", record.bytes));
      progress?.("Loading the variables");
      return use(record, staged);
    });
  }

  private restored(sessionId: string, snapshot: SnapshotRecord, adopted: Answer<"adopt">): Restored {
    const folder = this.sessions.folderOf(sessionId);
    new LastSnapshot(folder).write(snapshot.pages, []);
    return { ...this.sessions.described(sessionId, adopted), session: this.sessions.recordOf(sessionId) };
  }
}

function refuseWithoutUndo(error: unknown): never {
  const { code, message, remedy } = asRefusal(error);
  if (code !== "resource_exhausted") throw error;
  throw new Refusal(
    code,
    `${message} Nothing was rolled back, since what it would discard could not be kept for an undo.`,
    `${remedy} To give that work up instead, stop the session with keep_snapshots, and restore without replace.`,
  );
}
