import { existsSync } from "node:fs";
import type { Settings } from "../../../core/settings.ts";
import { formatBytes, MB } from "../../../core/text.ts";
import type { Owner, SessionRecord } from "../../device.ts";
import { noSuchSession } from "../../missing.ts";
import type { Progress, Restored, Snapshot, SnapshotDevice, SnapshotRequest } from "../../snapshot-device.ts";
import type { LocalSessions } from "../local-sessions.ts";
import { Capture } from "./capture.ts";
import { totalsOf } from "./entries.ts";
import { LastSnapshot } from "./last-snapshot.ts";
import { materialise } from "./materialise.ts";
import type { SnapshotRecord } from "./records.ts";
import { TreeWriter } from "./tree.ts";
import { Vault } from "./vault.ts";

const PROGRESS_EVERY_MS = 500;
const MOST_ANCESTORS = 20;
const MOST_SKIPPED_FILES = 1000;
// A workdir can be a little over its limit, and sparse files are far larger than the disk they use.
const SIZE_PER_DISK_LIMIT = 4;

/** The files are read and written here, in the server. A supervisor only holds its session still. */
export class LocalSnapshots implements SnapshotDevice {
  private readonly vault: Vault;

  constructor(
    private readonly settings: Settings,
    private readonly sessions: LocalSessions,
  ) {
    this.vault = new Vault(settings.home, settings.snapshotsMb * MB);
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
        const { entries: earlier, unchanged } = await last.read(blobs);
        const { capture, pages, addedBytes } = await blobs.write(async (writer) => {
          const tree = new TreeWriter(writer, earlier);
          const capture = new Capture(tree, {
            unchanged,
            mappedInodes: new Set(held.mappedInodes),
            mostBytes: SIZE_PER_DISK_LIMIT * session.limits.disk_mb * MB,
            onBytes: byteCounter(progress, "Saved"),
          });
          await capture.addSession(folder.workdir, held.checkpoints);
          return { capture, pages: await tree.finish(capture.entries), addedBytes: writer.addedBytes };
        });
        checkStillHeld();
        const record: SnapshotRecord = {
          ...request,
          sessionId,
          sessionName: session.name,
          language: session.language,
          createdAt: new Date().toISOString(),
          ...totalsOf(capture.entries),
          addedBytes,
          variables: held.variables,
          skipped_variables: held.skipped_variables,
          skipped_files: capture.skipped.slice(0, MOST_SKIPPED_FILES),
          note: held.note,
          setup: setupOf(session),
          pages,
        };
        await records.write(record);
        // A stop in the meantime looked for the session's snapshots too early to find this one.
        if (!existsSync(folder.recordFile)) {
          await records.delete([record.snapshotId]);
          throw noSuchSession(sessionId);
        }
        last.write(pages, capture.stamps);
        return record;
      }),
    );
  }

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
    const { readArchive } = await import("./archive-reader.ts");
    const setup = await this.sessions.newSetup(request.snapshotId);
    const options = { mostBytes: this.settings.diskMb * MB, onBytes: byteCounter(progress, "Imported") };
    return this.vault.use(async () => {
      const record = await this.vault.blobs.write(async (writer): Promise<SnapshotRecord> => {
        const tree = new TreeWriter(writer);
        const { description, entries } = await readArchive(path, tree, options);
        const pages = await tree.finish(entries);
        const { snapshotId, owner } = request;
        const here = { snapshotId, owner, sessionId: null, createdAt: new Date().toISOString(), setup };
        return { ...description, ...here, ...totalsOf(entries), addedBytes: writer.addedBytes, pages };
      });
      await this.vault.records.write(record);
      return record;
    });
  }

  /** Every byte is read and checked before any session is touched. */
  private staging<T>(
    snapshotId: string,
    progress: Progress,
    use: (snapshot: SnapshotRecord, staged: string) => Promise<T>,
  ): Promise<T> {
    return this.vault.use(async (staged) => {
      const { record, entries, reader } = await this.vault.open(snapshotId);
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

function setupOf({
  sessionId,
  name,
  language,
  throwAway,
  owner,
  format,
  createdAt,
  ...setup
}: SessionRecord): Snapshot["setup"] {
  return setup;
}

function byteCounter(progress: Progress, verb: string, total?: number): (bytes: number) => void {
  let done = 0;
  let nextAt = performance.now() + PROGRESS_EVERY_MS;
  return (bytes) => {
    done += bytes;
    if (!progress || performance.now() < nextAt) return;
    nextAt = performance.now() + PROGRESS_EVERY_MS;
    progress(`${verb} ${formatBytes(done)}${total ? ` of ${formatBytes(total)}` : ""}`);
  };
}
