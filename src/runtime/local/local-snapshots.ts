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
import type { Held } from "../link/protocol.ts";
import { byteCounter } from "../snapshots/byte-counter.ts";
import { draftOfArchive, draftOfSession } from "../snapshots/drafts.ts";
import { LastSnapshot } from "../snapshots/last-snapshot.ts";
import type { SnapshotRecord } from "../snapshots/records.ts";
import { TreeReader, TreeWriter } from "../snapshots/tree.ts";
import { Vault } from "../snapshots/vault.ts";
import type { LocalSessions } from "./local-sessions.ts";
import { Restoring } from "./restoring.ts";

/** The files are read and written here, in the server. A supervisor only holds its session still. */
export class LocalSnapshots implements SnapshotDevice {
  private readonly vault: Vault;
  private readonly restoring: Restoring;

  constructor(
    private readonly settings: Settings,
    private readonly sessions: LocalSessions,
  ) {
    this.vault = new Vault(settings.home, settings.snapshotsMb * MB);
    this.restoring = new Restoring(
      sessions,
      (snapshotId, _, use) =>
        this.vault.use(async (staged) => use(await this.vault.open(snapshotId), staged)),
      async (sessionId, held, request, progress) => {
        const { record } = await this.writeTree(sessionId, held, request, progress, async () => Infinity);
        await this.commit(sessionId, record);
      },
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
    const existing = this.vault.records.read(request.snapshotId);
    if (existing) return existing;
    const folder = this.sessions.folderOf(sessionId);
    progress?.("Saving the variables");
    return this.sessions.supervisors.holding(folder, evenIfBusy, (held, checkStillHeld) =>
      this.vault.use(async () => {
        const exemptBytes = () => this.vault.undoBytes();
        const { record, stamps } = await this.writeTree(sessionId, held, request, progress, exemptBytes);
        checkStillHeld();
        await this.commit(sessionId, record);
        new LastSnapshot(folder).write(record.pages, stamps);
        return record;
      }),
    );
  }

  fork(snapshotId: string, sessionId: string, owner: Owner, progress: Progress): Promise<Restored> {
    return this.restoring.fork(snapshotId, sessionId, owner, progress);
  }

  rollBack(
    snapshotId: string,
    sessionId: string,
    progress: Progress,
    request: RollBackRequest,
  ): Promise<Restored> {
    return this.restoring.rollBack(snapshotId, sessionId, progress, request);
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

  exportTo(snapshotId: string, target: ExportTarget, progress: Progress): Promise<{ bytes: number }> {
    return this.vault.use(async () => {
      const { writeArchive } = await import("../snapshots/archive-writer.ts");
      const snapshot = await this.vault.open(snapshotId);
      return {
        bytes: await writeArchive(snapshot, target, byteCounter(progress, "Exported", snapshot.record.bytes)),
      };
    });
  }

  async importFrom(path: string, request: SnapshotRequest, progress: Progress): Promise<Snapshot> {
    const setup = await this.sessions.newSetup(request.snapshotId);
    const source = { path, setup, mostBytes: this.settings.diskMb * MB };
    return this.vault.use(async () => {
      const record = await this.vault.blobs.write(
        async (writer) => {
          const { draft } = await draftOfArchive(new TreeWriter(writer), source, request, progress);
          return { ...draft, addedBytes: writer.addedBytes };
        },
        () => this.vault.undoBytes(),
      );
      await this.vault.records.write(record);
      return record;
    });
  }

  /** Call inside the vault's `use`. */
  private async writeTree(
    sessionId: string,
    held: Held,
    request: SnapshotRequest,
    progress: Progress,
    exemptBytes: () => Promise<number>,
  ): Promise<{ record: SnapshotRecord; stamps: string[] }> {
    const { blobs } = this.vault;
    const folder = this.sessions.folderOf(sessionId);
    const { entries, unchanged } = await new LastSnapshot(folder).read((pages) =>
      new TreeReader(blobs, "").entries(pages),
    );
    const source = {
      session: this.sessions.recordOf(sessionId),
      workdir: folder.workdir,
      held,
      unchanged,
      maskOf: this.sessions.maskOf,
    };
    return blobs.write(async (writer) => {
      const { draft, stamps } = await draftOfSession(
        new TreeWriter(writer, entries),
        source,
        request,
        progress,
      );
      return { record: { ...draft, addedBytes: writer.addedBytes }, stamps };
    }, exemptBytes);
  }

  private async commit(sessionId: string, record: SnapshotRecord): Promise<void> {
    await this.vault.records.write(record);
    if (this.sessions.folderOf(sessionId).exists) return;
    // A stop in the meantime looked for the session's snapshots too early to find this one.
    await this.vault.records.delete([record.snapshotId]);
    throw noSuchSession(sessionId);
  }
}
