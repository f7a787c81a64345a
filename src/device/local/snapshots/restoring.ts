import type { Owner } from "../../device.ts";
import type { Progress, Restored } from "../../snapshot-device.ts";
import type { LocalSessions } from "../local-sessions.ts";
import { byteCounter } from "./byte-counter.ts";
import { LastSnapshot } from "./last-snapshot.ts";
import { materialise } from "./materialise.ts";
import type { SnapshotRecord } from "./records.ts";
import type { Opened } from "./vault.ts";

const MOST_ANCESTORS = 20;

/** Keeps a snapshot readable while `use` runs, and clears away what it builds at `staged`. */
export type Opener = (
  snapshotId: string,
  progress: Progress,
  use: (snapshot: Opened, staged: string) => Promise<Restored>,
) => Promise<Restored>;

/** Forks and roll-backs, wherever the snapshot is kept. */
export class Restoring {
  constructor(
    private readonly sessions: LocalSessions,
    private readonly opening: Opener,
  ) {}

  fork(snapshotId: string, sessionId: string, owner: Owner, progress: Progress): Promise<Restored> {
    return this.staging(snapshotId, progress, async (snapshot, staged) => {
      const { sessionName: name, language, setup } = snapshot;
      const ancestors = [...setup.ancestors, ...(snapshot.sessionId ? [snapshot.sessionId] : [])].slice(
        -MOST_ANCESTORS,
      );
      const request = { sessionId, name, language, throwAway: false, owner };
      await this.sessions.createFrom(staged, request, { ...setup, ancestors, forkedFrom: snapshotId });
      try {
        return await this.adopt(sessionId, snapshot, staged);
      } catch (error) {
        await this.sessions.remove(sessionId);
        throw error;
      }
    });
  }

  async rollBack(snapshotId: string, sessionId: string, progress: Progress): Promise<Restored> {
    this.sessions.requireApart(this.sessions.recordOf(sessionId));
    return this.staging(snapshotId, progress, (snapshot, staged) => this.adopt(sessionId, snapshot, staged));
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

  private async adopt(sessionId: string, snapshot: SnapshotRecord, staged: string): Promise<Restored> {
    const folder = this.sessions.folderOf(sessionId);
    const adopted = await this.sessions.supervisors.ask(folder, "adopt", staged);
    new LastSnapshot(folder).write(snapshot.pages, []);
    return { ...adopted, workdir: folder.workdir, session: this.sessions.recordOf(sessionId) };
  }
}
