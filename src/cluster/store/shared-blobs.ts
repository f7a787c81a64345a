import pLimit from "p-limit";
import { SettingError } from "../../core/errors.ts";
import { sha256 } from "../../core/ids.ts";
import type { Settings } from "../../core/settings/settings.ts";
import { lazy } from "../../core/timing.ts";
import type { BlobCache } from "../../infra/blobs/blob-cache.ts";
import type { Bucket } from "../../infra/blobs/bucket.ts";
import type { Database } from "../../infra/db/schema.ts";
import { blobsOf, type Entry } from "../../snapshots/entries.ts";
import { type BlobSink, type Page, TreeReader } from "../../snapshots/tree.ts";
import type { ClusterSettings } from "../settings.ts";
import { announce, type BlobRow, markStored, touch } from "./blob-index.ts";
import { claimBucket } from "./bucket-claim.ts";

const TRANSFERS_AT_ONCE = 16;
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

  /** The blobs that `work` moves or relies on stay in the cache, and in S3, until it ends. */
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

  /** Gives undefined if the blob is missing or damaged. The next save of the same content then uploads it again. */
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

export function blobsOfTree(pages: Page[], entries: Entry[]): Set<string> {
  return new Set([...pages.flat(), ...entries.flatMap(blobsOf)]);
}

/** One save or restore. A tree is written into the cache and uploaded afterwards, or downloaded and then read. */
export class Transfer implements BlobSink {
  /** The blobs that may have no holder, so that only this transfer's renewals keep them. */
  readonly reliedOn = new Set<string>();
  /** Takes a row's word that S3 has the blob. Only routine backups do so, since they are too many to read everything back. */
  trustsRows = false;
  /** The blobs that this transfer has downloaded whole. */
  private readonly checked = new Set<string>();
  private readonly rows = new Map<string, BlobRow>();
  private readonly staged = new Map<string, number>();

  constructor(
    private readonly shared: SharedBlobs,
    private readonly cache: BlobCache,
    private readonly pinned: Set<string>,
  ) {}

  /** Notes blobs that a holder keeps already, which need no renewal. */
  know(rows: BlobRow[]): void {
    for (const row of rows) this.rows.set(row.hash, row);
  }

  /** Keeps those of these blobs that S3 has from being reclaimed during the transfer. */
  async relyOn(hashes: Iterable<string>): Promise<void> {
    const unknown = [...new Set(hashes)].filter((hash) => !this.rows.has(hash));
    this.keep(await touch(this.shared.db, unknown));
  }

  /** Reads back the blobs that S3 should have. Afterwards `has` says which are whole, and `upload` mends the others. */
  async check(hashes: Iterable<string>): Promise<void> {
    const doubted = [...new Set(hashes)].filter((hash) => this.rows.get(hash)?.stored && !this.has(hash));
    await inParallel(doubted, async (hash) => void (await this.fetch(hash)));
  }

  has(hash: string): boolean {
    return this.rows.get(hash)?.stored === 1 && (this.trustsRows || this.checked.has(hash));
  }

  rowOf(hash: string): BlobRow | undefined {
    return this.rows.get(hash);
  }

  async put(bytes: Buffer, file?: Buffer): Promise<string> {
    const hash = sha256(bytes);
    if (this.has(hash) || this.staged.has(hash)) return hash;
    this.pinned.add(hash);
    this.cache.put(hash, bytes, file);
    this.staged.set(hash, bytes.length);
    return hash;
  }

  /** Gives a row to every blob that was `put`. */
  async announce(): Promise<void> {
    this.keep(await announce(this.shared.db, this.staged));
    await this.check(this.staged.keys());
  }

  /** Call after `announce`. */
  async upload(onBytes: (bytes: number) => void = () => {}): Promise<void> {
    const lacking = [...this.rows.values()].filter(({ hash, stored }) => !stored && this.staged.has(hash));
    const uploaded: BlobRow[] = [];
    try {
      await inParallel(lacking, async (blob) => {
        await this.shared.upload(blob, this.cache.read(blob.hash));
        uploaded.push(blob);
        onBytes(blob.bytes);
      });
    } finally {
      // The uploads are noted even after a failure, so that the next try goes on from here.
      await markStored(this.shared.db, uploaded, 1);
    }
  }

  /** `name` is what a refusal calls the tree. */
  async readEntries(pages: Page[], name: string): Promise<Entry[]> {
    await this.download(pages.flat());
    return this.reader(name).entries(pages);
  }

  async readTree(pages: Page[], name: string, onBytes?: (bytes: number) => void) {
    const entries = await this.readEntries(pages, name);
    await this.download(entries.flatMap(blobsOf), onBytes);
    return { entries, reader: this.reader(name) };
  }

  /** A blob that S3 has lost is left out, and the reader then names the file that it was for. */
  private async download(hashes: string[], onBytes?: (bytes: number) => void): Promise<void> {
    const lacking = await this.cache.lacking(hashes, this.pinned);
    await this.relyOn(lacking);
    await inParallel(lacking, async (hash) => {
      const bytes = await this.fetch(hash);
      if (!bytes) return;
      this.cache.put(hash, bytes);
      onBytes?.(bytes.length);
    });
  }

  private async fetch(hash: string): Promise<Buffer | undefined> {
    const blob = this.rows.get(hash);
    if (!blob) return undefined;
    const bytes = await this.shared.download(blob);
    this.rows.set(hash, { ...blob, stored: bytes ? 1 : 0 });
    if (bytes) this.checked.add(hash);
    return bytes;
  }

  private reader(name: string): TreeReader {
    return new TreeReader(this.cache, name, "An object in S3 was lost or changed.");
  }

  private keep(rows: BlobRow[]): void {
    this.know(rows);
    for (const { hash } of rows) this.reliedOn.add(hash);
  }
}

/** After a failure nothing more starts, and what has started is waited for. */
export async function inParallel<T>(items: T[], work: (item: T) => Promise<void>): Promise<void> {
  const failures: unknown[] = [];
  await pLimit(TRANSFERS_AT_ONCE).map(items, async (item) => {
    if (failures.length === 0) await work(item).catch((error: unknown) => failures.push(error));
  });
  if (failures.length > 0) throw failures[0];
}
