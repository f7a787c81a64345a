import type { Settings } from "../../core/settings/settings.ts";
import { MB } from "../../core/text.ts";
import type { Owner } from "../../device/device.ts";
import { noSuchSession } from "../../device/missing.ts";
import type {
  ExportTarget,
  Progress,
  Restored,
  RollBackRequest,
  Snapshot,
  SnapshotDevice,
  SnapshotRequest,
} from "../../device/snapshot-device.ts";
import { DiskStore } from "../../snapshots/disk-store.ts";
import type { HeldSession } from "../../snapshots/drafts.ts";
import { byteCounter, draftOfArchive, draftOfSession } from "../../snapshots/drafts.ts";
import { LastSnapshot } from "../../snapshots/last-snapshot.ts";
import type { SnapshotRecord } from "../../snapshots/records.ts";
import { TreeReader, TreeWriter } from "../../snapshots/tree.ts";
import { freeExpiredPoints } from "./expired-points.ts";
import { ForkAndRollBack } from "./fork-and-roll-back.ts";
import type { LocalSessions } from "./local-sessions.ts";

/** Snapshots on this machine's disk. The server reads and writes the files, while the supervisor only holds its session still. */
export class LocalSnapshots implements SnapshotDevice {
  private readonly store: DiskStore;
  private readonly restores: ForkAndRollBack;

  constructor(
    private readonly settings: Settings,
    private readonly sessions: LocalSessions,
  ) {
    this.store = new DiskStore(settings.home, settings.snapshotsMb * MB);
    this.restores = new ForkAndRollBack(
      sessions,
      (snapshotId, _, use) =>
        this.store.use(async (staged) => use(await this.store.open(snapshotId), staged)),
      async (source, request, progress) => {
        const { record } = await this.writeTree(source, request, progress, async () => Infinity);
        await this.commit(source.session.sessionId, record);
      },
    );
  }

  async ids(): Promise<string[]> {
    return this.store.records.ids();
  }

  async read(snapshotId: string): Promise<Snapshot | undefined> {
    return this.store.records.read(snapshotId);
  }

  async save(
    sessionId: string,
    request: SnapshotRequest,
    progress: Progress,
    { evenIfBusy = false } = {},
  ): Promise<Snapshot> {
    const existing = this.store.records.read(request.snapshotId);
    if (existing) return existing;
    const folder = this.sessions.folderOf(sessionId);
    progress?.("Saving the variables");
    const { pointId } = request;
    return this.sessions.supervisors.whileHeld(folder, { evenIfBusy, pointId }, (held, checkStillHeld) =>
      this.store.use(async () => {
        const exemptBytes = async () => (pointId ? Infinity : this.store.undoBytes());
        const source = this.sessions.asHeld(sessionId, held);
        const { record, stamps, checksums } = await this.writeTree(source, request, progress, exemptBytes);
        checkStillHeld();
        await this.commit(sessionId, record);
        if (!pointId) new LastSnapshot(folder).write(record.pages, stamps, checksums);
        return record;
      }),
    );
  }

  fork(
    snapshotId: string,
    sessionId: string,
    owner: Owner,
    progress: Progress,
    name?: string,
  ): Promise<Restored> {
    return this.restores.fork(snapshotId, sessionId, owner, progress, name);
  }

  rollBack(
    snapshotId: string,
    sessionId: string,
    progress: Progress,
    request: RollBackRequest,
  ): Promise<Restored> {
    return this.restores.rollBack(snapshotId, sessionId, progress, request);
  }

  delete(snapshotIds: string[]): Promise<number> {
    return this.store.delete(snapshotIds);
  }

  async collectGarbage(): Promise<{ freedBytes: number }> {
    await this.sessions.emptyTrash();
    return { freedBytes: (await this.store.collectGarbage()) + (await freeExpiredPoints(this.sessions)) };
  }

  async usage(): Promise<{ storedBytes: number; quotaBytes: number }> {
    return { storedBytes: await this.store.blobs.storedBytes(), quotaBytes: this.store.blobs.quotaBytes };
  }

  storedBytes(snapshotIds: string[]): Promise<number> {
    return this.store.storedBytes(snapshotIds);
  }

  exportTo(snapshotId: string, target: ExportTarget, progress: Progress): Promise<{ bytes: number }> {
    return this.store.use(async () => {
      const { writeArchive } = await import("../../snapshots/archive-writer.ts");
      const snapshot = await this.store.open(snapshotId);
      return {
        bytes: await writeArchive(snapshot, target, byteCounter(progress, "Exported", snapshot.record.bytes)),
      };
    });
  }

  async importFrom(path: string, request: SnapshotRequest, progress: Progress): Promise<Snapshot> {
    const setup = await this.sessions.newSetup(request.snapshotId);
    const source = { path, setup, mostBytes: this.settings.diskMb * MB };
    return this.store.use(async () => {
      const record = await this.store.blobs.write(
        async (writer) => {
          const { draft } = await draftOfArchive(new TreeWriter(writer), source, request, progress);
          return { ...draft, addedBytes: writer.addedBytes };
        },
        () => this.store.undoBytes(),
      );
      await this.store.records.write(record);
      return record;
    });
  }

  /** Call inside the store's `use`. */
  private async writeTree(
    source: HeldSession,
    request: SnapshotRequest,
    progress: Progress,
    exemptBytes: () => Promise<number>,
  ): Promise<{ record: SnapshotRecord; stamps: string[]; checksums: Map<string, string> }> {
    const { blobs } = this.store;
    const { ReusingWriter } = await import("../../infra/blobs/reusing-writer.ts");
    const { entries, unchanged, checksums } = await new LastSnapshot(source.folder).read((pages) =>
      new TreeReader(blobs, "").entries(pages),
    );
    return blobs.write(async (writer) => {
      const reusing = new ReusingWriter(blobs, writer, checksums);
      const { draft, stamps } = await reusing.checked(() =>
        draftOfSession(new TreeWriter(reusing, entries), source, unchanged, request, progress),
      );
      return { record: { ...draft, addedBytes: writer.addedBytes }, stamps, checksums: reusing.checksums };
    }, exemptBytes);
  }

  private async commit(sessionId: string, record: SnapshotRecord): Promise<void> {
    await this.store.records.write(record);
    if (this.sessions.folderOf(sessionId).exists) return;
    // A stop in the meantime looked for the session's snapshots too early to find this one.
    await this.store.records.delete([record.snapshotId]);
    throw noSuchSession(sessionId);
  }
}
