import { mkdtempSync } from "node:fs";
import { join } from "node:path";
import type { Settings } from "../../core/settings/settings.ts";
import { MB } from "../../core/text.ts";
import type {
  ExportTarget,
  Progress,
  Snapshot,
  SnapshotDevice,
  SnapshotRequest,
} from "../../device/snapshot-device.ts";
import type { StorageDevice } from "../../device/storage-device.ts";
import { BlobCache } from "../../infra/blobs/blob-cache.ts";
import type { Database } from "../../infra/db/schema.ts";
import { removeTree } from "../../infra/files/trees.ts";
import { byteCounter, draftOfArchive } from "../../snapshots/drafts.ts";
import { TreeWriter } from "../../snapshots/tree.ts";
import type { Host } from "../wire/host-api.ts";
import { bytesHeldBy, snapshotBytes } from "./blob-index.ts";
import { ClusterStorage } from "./cluster-storage.ts";
import { Collector } from "./collector.ts";
import type { Transfer } from "./shared-blobs.ts";
import { SharedBlobs } from "./shared-blobs.ts";
import { SharedRecords } from "./shared-records.ts";

type Devices = Pick<Host, "newSetup"> & Host["storage"];

/** The shared store, as a front end or a command uses it. Paths are on the machine where it runs. */
export class FrontStore {
  readonly snapshots: Omit<SnapshotDevice, keyof Host["snapshots"]>;
  readonly storage: StorageDevice;
  private readonly shared: SharedBlobs;
  private readonly records: SharedRecords;

  constructor(
    private readonly settings: Settings,
    db: Database,
    private readonly devices: Devices,
  ) {
    const quotaBytes = settings.snapshotsMb * MB;
    this.shared = new SharedBlobs(settings, db);
    this.records = new SharedRecords(db, quotaBytes);
    this.storage = new ClusterStorage(db, settings.home, devices);
    this.snapshots = {
      ids: () => this.records.ids(),
      read: (snapshotId) => this.records.read(snapshotId),
      delete: (snapshotIds) => this.records.delete(snapshotIds),
      usage: async () => ({ storedBytes: await snapshotBytes(db), quotaBytes }),
      storedBytes: (snapshotIds) => bytesHeldBy(db, snapshotIds),
      collectGarbage: async () => ({ freedBytes: await new Collector(this.shared).collectAll() }),
      exportTo: (...args) => this.exportTo(...args),
      importFrom: (...args) => this.importFrom(...args),
    };
  }

  /** Refuses unless S3 answers, takes the keys, and has this cluster's bucket. */
  check(): Promise<void> {
    return this.shared.check();
  }

  close(): void {
    this.shared.close();
  }

  private exportTo(snapshotId: string, target: ExportTarget, progress: Progress): Promise<{ bytes: number }> {
    return this.transfer(async (transfer) => {
      const { writeArchive } = await import("../../snapshots/archive-writer.ts");
      const snapshot = await this.records.open(transfer, snapshotId, progress);
      const onBytes = byteCounter(progress, "Exported", snapshot.record.bytes);
      return { bytes: await writeArchive(snapshot, target, onBytes) };
    });
  }

  private async importFrom(path: string, request: SnapshotRequest, progress: Progress): Promise<Snapshot> {
    const setup = await this.devices.newSetup(request.snapshotId);
    const source = { path, setup, mostBytes: setup.limits.disk_mb * MB };
    return this.transfer(async (transfer) => {
      const drafted = await draftOfArchive(new TreeWriter(transfer), source, request, progress);
      return this.records.add(transfer, drafted, { progress });
    });
  }

  /** Each transfer has a cache folder of its own, since the home's cache may belong to a running device. */
  private transfer<T>(work: (transfer: Transfer) => Promise<T>): Promise<T> {
    const folder = mkdtempSync(join(this.settings.home, `transfer-${process.pid}-`));
    return this.shared.transfer(new BlobCache(folder, Infinity), work).finally(() => removeTree(folder));
  }
}
