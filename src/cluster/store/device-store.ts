import { messageOf } from "../../core/errors.ts";
import type { Settings } from "../../core/settings/settings.ts";
import { MB } from "../../core/text.ts";
import type { Database } from "../../infra/db/schema.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import { DiskStore } from "../../snapshots/disk-store.ts";
import type { Host } from "../wire/host-api.ts";
import { BackupStore } from "./backup-store.ts";
import { Collector } from "./collector.ts";
import { DeviceCache } from "./device-cache.ts";
import { deviceSnapshots } from "./device-snapshots.ts";
import { blobsOfTree, SharedBlobs } from "./shared-blobs.ts";
import type { Fence } from "./shared-records.ts";
import { SharedRecords } from "./shared-records.ts";

const COLLECT_EVERY_MS = 60_000;

/** The shared store, as a device uses it. Only one may be open on a home. */
export class DeviceStore {
  readonly backups: BackupStore;
  private readonly shared: SharedBlobs;
  private readonly cache: DeviceCache;
  private collection: NodeJS.Timeout | undefined;

  constructor(
    private readonly settings: Settings,
    db: Database,
  ) {
    this.shared = new SharedBlobs(settings, db);
    this.cache = new DeviceCache(this.shared, settings.home);
    this.backups = new BackupStore(this.cache);
  }

  snapshots(runtime: Runtime, fenceOf: (sessionId: string) => Fence): Host["snapshots"] {
    const records = new SharedRecords(this.shared.db, this.settings.snapshotsMb * MB);
    return deviceSnapshots(this.cache, records, runtime, fenceOf);
  }

  /** Call it before any other use of the store. */
  async start(log: (message: string) => void): Promise<void> {
    await this.shared.open();
    await this.cache.removeLeftovers();
    await moveHomeSnapshots(this.cache, this.settings.home, log);
    const collector = new Collector(this.shared);
    let lastFault = "";
    const collect = async () => {
      const fault = await collector.collectDue().then(() => "", messageOf);
      if (fault && fault !== lastFault && this.collection) log(`Old blobs were not reclaimed: ${fault}`);
      lastFault = fault;
      this.collection?.refresh();
    };
    this.collection = setTimeout(collect, Math.min(COLLECT_EVERY_MS, this.shared.graceMs)).unref();
  }

  close(): void {
    clearTimeout(this.collection);
    this.collection = undefined;
    this.shared.close();
  }
}

/** Moves the snapshots of a home that has joined the cluster into S3. Each leaves the disk only once S3 has it. */
async function moveHomeSnapshots(
  cache: DeviceCache,
  home: string,
  log: (message: string) => void,
): Promise<void> {
  // These snapshots exist already, so the quota turns none away.
  const diskStore = new DiskStore(home, Infinity);
  const records = new SharedRecords(cache.shared.db, Infinity);
  const snapshotIds = diskStore.records.ids();
  if (snapshotIds.length === 0) return;
  log(`Moving this home's ${snapshotIds.length} snapshots to S3.`);
  const moved: string[] = [];
  for (const snapshotId of snapshotIds) {
    await cache.transfer(async (transfer) => {
      const stage = async () => {
        const { record, entries } = await diskStore.open(snapshotId);
        const blobs = blobsOfTree(record.pages, entries);
        await transfer.relyOn(blobs);
        for (const hash of blobs) if (!transfer.has(hash)) await transfer.put(diskStore.blobs.read(hash));
        return { draft: record, entries };
      };
      const staged = await stage().catch((error: unknown) =>
        log(`The snapshot ${snapshotId} stays on this disk, and cannot be restored: ${messageOf(error)}`),
      );
      if (staged) moved.push((await records.add(transfer, staged, {})).snapshotId);
    });
  }
  await diskStore.delete(moved);
}
