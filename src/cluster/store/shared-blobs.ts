import { SettingError } from "../../core/errors.ts";
import type { ClusterSettings } from "../../core/settings/cluster.ts";
import type { Settings } from "../../core/settings/settings.ts";
import { sha256 } from "../../core/sha256.ts";
import { lazy } from "../../core/timing.ts";
import type { BlobCache } from "../../infra/blobs/blob-cache.ts";
import type { Bucket } from "../../infra/blobs/bucket.ts";
import type { Database } from "../../infra/db/schema.ts";
import { type BlobRow, markStored, touch } from "./blob-ledger.ts";
import { claimBucket } from "./stamps.ts";
import { Transfer } from "./transfer.ts";

const RENEWALS_PER_GRACE = 4;

/** The cluster's blobs: their objects in S3, and their rows. The SDK loads with the first use. */
export class SharedBlobs {
  readonly settings: ClusterSettings;
  readonly graceMs: number;
  readonly open = lazy(async () => {
    const { Bucket } = await import("../../infra/blobs/bucket.ts");
    this.bucket ??= await Bucket.open(this.settings.s3);
    return { bucket: this.bucket, folder: await claimBucket(this.db, this.bucket) };
  });
  private bucket: Bucket | undefined;

  constructor(
    { cluster }: Settings,
    readonly db: Database,
  ) {
    if (!cluster) throw new SettingError("SESSIONWELL_S3_URL is not set.");
    this.settings = cluster;
    this.graceMs = cluster.graceSeconds * 1000;
  }

  /** What `work` moves or relies on stays in the cache, and in S3, while it lasts. */
  transfer<T>(cache: BlobCache, work: (transfer: Transfer) => Promise<T>): Promise<T> {
    return cache.pinning(async (pinned) => {
      const transfer = new Transfer(this, cache, pinned);
      const renew = () => touch(this.db, [...transfer.reliedOn]).catch(() => {});
      const renewal = setInterval(renew, this.graceMs / RENEWALS_PER_GRACE).unref();
      return work(transfer).finally(() => clearInterval(renewal));
    });
  }

  async upload({ key }: BlobRow, bytes: Buffer): Promise<void> {
    const { bucket, folder } = await this.open();
    await bucket.put(folder + key, bytes);
  }

  /** Undefined if it is missing or damaged. The next save of the same content then uploads it again. */
  async download(blob: BlobRow): Promise<Buffer | undefined> {
    const { bucket, folder } = await this.open();
    const bytes = await bucket.get(folder + blob.key);
    const isWhole = bytes !== undefined && sha256(bytes) === blob.hash;
    if (Number(isWhole) !== blob.stored) await markStored(this.db, [blob], isWhole ? 1 : 0);
    return isWhole ? bytes : undefined;
  }

  /** Asks S3 now, whatever it answered before. */
  async check(): Promise<void> {
    await claimBucket(this.db, (await this.open()).bucket);
  }

  close(): void {
    this.bucket?.close();
  }
}
