import { existsSync } from "node:fs";
import type { Settings } from "../../../core/settings.ts";
import { MB } from "../../../core/text.ts";
import type { Owner } from "../../device.ts";
import { noSuchSession } from "../../missing.ts";
import type { Progress, Restored, Snapshot, SnapshotDevice, SnapshotRequest } from "../../snapshot-device.ts";
import type { LocalSessions } from "../local-sessions.ts";
import { byteCounter } from "./byte-counter.ts";
import { draftOfArchive, draftOfSession } from "./drafts.ts";
import { LastSnapshot } from "./last-snapshot.ts";
import { Restoring } from "./restoring.ts";
import { TreeReader, TreeWriter } from "./tree.ts";
import { Vault } from "./vault.ts";

/** The files are read and written here, in the server. A supervisor only holds its session still. */
export class LocalSnapshots implements SnapshotDevice {
  private readonly vault: Vault;
  private readonly restoring: Restoring;

  constructor(
    private readonly settings: Settings,
    private readonly sessions: LocalSessions,
  ) {
    this.vault = new Vault(settings.home, settings.snapshotsMb * MB);
    this.restoring = new Restoring(sessions, (snapshotId, _, use) =>
      this.vault.use(async (staged) => use(await this.vault.open(snapshotId), staged)),
    );
  }

  async ids(): Promise<string[]> {
    return this.vault.records.ids();
  }

  async read(snapshotId: string): Promise<Snapshot | undefined> {
    return this.vault.records.read(snapshotId);
  }

  async save(
    sessionId: string,
    request: SnapshotRequest,
    progress: Progress,
    { evenIfBusy = false } = {},
  ): Promise<Snapshot> {
    const { blobs, records } = this.vault;
    const existing = records.read(request.snapshotId);
    if (existing) return existing;
    const session = this.sessions.recordOf(sessionId);
    const folder = this.sessions.folderOf(sessionId);
    const last = new LastSnapshot(folder);
    progress?.("Saving the variables");
    return this.sessions.supervisors.holding(folder, evenIfBusy, (held, checkStillHeld) =>
      this.vault.use(async () => {
        const { entries: earlier, unchanged } = await last.read((pages) =>
          new TreeReader(blobs, "").entries(pages),
        );
        const { record, stamps } = await blobs.write(async (writer) => {
          const source = { session, workdir: folder.workdir, held, unchanged };
          const { draft, stamps } = await draftOfSession(
            new TreeWriter(writer, earlier),
            source,
            request,
            progress,
          );
          return { record: { ...draft, addedBytes: writer.addedBytes }, stamps };
        });
        checkStillHeld();
        await records.write(record);
        // A stop in the meantime looked for the session's snapshots too early to find this one.
        if (!existsSync(folder.recordFile)) {
          await records.delete([record.snapshotId]);
          throw noSuchSession(sessionId);
        }
        last.write(record.pages, stamps);
        return record;
      }),
    );
  }

  fork(snapshotId: string, sessionId: string, owner: Owner, progress: Progress): Promise<Restored> {
    return this.restoring.fork(snapshotId, sessionId, owner, progress);
  }

  rollBack(snapshotId: string, sessionId: string, progress: Progress): Promise<Restored> {
    return this.restoring.rollBack(snapshotId, sessionId, progress);
  }

  delete(snapshotIds: string[]): Promise<number> {
    return this.vault.delete(snapshotIds);
  }

  async collectGarbage(): Promise<{ freedBytes: number }> {
    await this.sessions.emptyTrash();
    return { freedBytes: await this.vault.collectGarbage() };
  }

  async usage(): Promise<{ storedBytes: number; quotaBytes: number }> {
    return { storedBytes: await this.vault.blobs.storedBytes(), quotaBytes: this.vault.blobs.quotaBytes };
  }

  storedBytes(snapshotIds: string[]): Promise<number> {
    return this.vault.storedBytes(snapshotIds);
  }

  exportTo(snapshotId: string, path: string, progress: Progress): Promise<{ bytes: number }> {
    return this.vault.use(async () => {
      const { writeArchive } = await import("./archive-writer.ts");
      const snapshot = await this.vault.open(snapshotId);
      return {
        bytes: await writeArchive(snapshot, path, byteCounter(progress, "Exported", snapshot.record.bytes)),
      };
    });
  }

  async importFrom(path: string, request: SnapshotRequest, progress: Progress): Promise<Snapshot> {
    const setup = await this.sessions.newSetup(request.snapshotId);
    const source = { path, setup, mostBytes: this.settings.diskMb * MB };
    return this.vault.use(async () => {
      const record = await this.vault.blobs.write(async (writer) => {
        const { draft } = await draftOfArchive(new TreeWriter(writer), source, request, progress);
        return { ...draft, addedBytes: writer.addedBytes };
      });
      await this.vault.records.write(record);
      return record;
    });
  }
}
