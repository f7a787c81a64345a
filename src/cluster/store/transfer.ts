import { sha256 } from "../../core/sha256.ts";
import type { BlobCache } from "../../infra/blobs/blob-cache.ts";
import { blobsOf, type Entry } from "../../runtime/snapshots/entries.ts";
import { type BlobSink, type Page, TreeReader } from "../../runtime/snapshots/tree.ts";
import { announce, type BlobRow, markStored, touch } from "./blob-ledger.ts";
import { inParallel } from "./in-parallel.ts";
import type { SharedBlobs } from "./shared-blobs.ts";

export function blobsOfTree(pages: Page[], entries: Entry[]): Set<string> {
  return new Set([...pages.flat(), ...entries.flatMap(blobsOf)]);
}

/** One save or restore. A tree is written into the cache and uploaded afterwards, or downloaded and then read. */
export class Transfer implements BlobSink {
  /** Those that only this transfer's renewals may be keeping. */
  readonly reliedOn = new Set<string>();
  /** Takes a row's word that S3 has the blob. Only for routine checkpoints, which are too many to read all back. */
  trustsRows = false;
  /** Those that this transfer has downloaded whole. */
  private readonly checked = new Set<string>();
  private readonly rows = new Map<string, BlobRow>();
  private readonly staged = new Map<string, number>();

  constructor(
    private readonly shared: SharedBlobs,
    private readonly cache: BlobCache,
    private readonly pinned: Set<string>,
  ) {}

  /** For those that a holder keeps already. */
  know(rows: BlobRow[]): void {
    for (const row of rows) this.rows.set(row.hash, row);
  }

  /** Afterwards those of them that S3 has stay there. */
  async relyOn(hashes: Iterable<string>): Promise<void> {
    const unknown = [...new Set(hashes)].filter((hash) => !this.rows.has(hash));
    this.keep(await touch(this.shared.db, unknown));
  }

  /** Reads back those that S3 should have. Afterwards `has` says which are whole, and `upload` mends the others. */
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

  async put(bytes: Buffer): Promise<string> {
    const hash = sha256(bytes);
    if (this.has(hash) || this.staged.has(hash)) return hash;
    this.pinned.add(hash);
    this.cache.put(hash, bytes);
    this.staged.set(hash, bytes.length);
    return hash;
  }

  /** Afterwards all that was put has a row. */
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
      // Even after a failure, so that the next try goes on from here.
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

  /** One that S3 has lost is left out, and the reader then names the file that it was for. */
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
