import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { newToken } from "../../core/ids.ts";
import { namesIn } from "../../core/paths.ts";
import { MB } from "../../core/text.ts";
import { BlobCache } from "../../infra/blobs/blob-cache.ts";
import { removeStaged } from "../../snapshots/disk-store.ts";
import type { SharedBlobs, Transfer } from "./shared-blobs.ts";

/** A device's own disk space for S3: its cache of blobs, and the trees that it is building. */
export class DeviceCache {
  private readonly cache: BlobCache;
  private readonly scratch: string;

  constructor(
    readonly shared: SharedBlobs,
    home: string,
  ) {
    this.cache = new BlobCache(join(home, "cache", "blobs"), shared.settings.cacheMb * MB);
    this.scratch = join(home, "cache", "scratch");
  }

  transfer<T>(work: (transfer: Transfer) => Promise<T>): Promise<T> {
    return this.shared.transfer(this.cache, work);
  }

  async staging<T>(work: (transfer: Transfer, staged: string) => Promise<T>): Promise<T> {
    const folder = join(this.scratch, newToken());
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    return this.transfer((transfer) => work(transfer, join(folder, "staged"))).finally(() =>
      removeStaged(folder),
    );
  }

  /** Call it only before any transfer has begun. */
  async removeLeftovers(): Promise<void> {
    for (const name of namesIn(this.scratch)) await removeStaged(join(this.scratch, name));
  }
}
