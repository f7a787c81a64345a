import { messageOf } from "../../core/errors.ts";
import { DiskStore } from "../../snapshots/disk-store.ts";
import type { DeviceCache } from "./device-cache.ts";
import { blobsOfTree } from "./shared-blobs.ts";
import { SharedRecords } from "./shared-records.ts";

/** Moves the snapshots of a home that has joined the cluster into S3. Each leaves the disk only once S3 has it. */
export async function moveHomeSnapshots(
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
