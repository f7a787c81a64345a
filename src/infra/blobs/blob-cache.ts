import { existsSync, linkSync, mkdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { asRefusal, attempt } from "../../core/errors.ts";
import { namesIn } from "../../core/paths.ts";
import { pacer } from "../../core/timing.ts";
import { BlobStore } from "./blob-store.ts";

/**
 * One process's copies of blobs that are kept elsewhere. The least recently used go first, and pinned ones
 * stay, even over the limit. Nothing is synced, since every read checks the hash.
 */
export class BlobCache {
  private readonly files: BlobStore;
  /** The size of each cached blob, the least recently used first. */
  private readonly sizes = new Map<string, number>();
  private readonly pins = new Set<ReadonlySet<string>>();
  private bytes = 0;

  constructor(
    private readonly folder: string,
    private readonly mostBytes: number,
  ) {
    this.files = new BlobStore(folder, mostBytes);
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    const found = namesIn(folder).map((hash) => ({ hash, stats: statSync(join(folder, hash)) }));
    for (const { hash, stats } of found.sort((a, b) => a.stats.mtimeMs - b.stats.mtimeMs))
      this.note(hash, stats.size);
  }

  /** The hashes that `work` adds to the set stay until it ends. */
  async pinning<T>(work: (pinned: Set<string>) => Promise<T>): Promise<T> {
    const pinned = new Set<string>();
    this.pins.add(pinned);
    try {
      return await work(pinned);
    } finally {
      this.pins.delete(pinned);
      this.trim();
    }
  }

  /** Pins all the hashes, and returns those that are not here whole. */
  async lacking(hashes: string[], pinned: Set<string>): Promise<string[]> {
    const pace = pacer();
    const lacking: string[] = [];
    for (const hash of hashes) pinned.add(hash);
    for (const hash of new Set(hashes)) {
      if (!this.sizes.has(hash) || !attempt(() => this.read(hash))) lacking.push(hash);
      await pace();
    }
    return lacking;
  }

  read(hash: string): Buffer {
    const bytes = this.files.read(hash);
    this.note(hash, bytes.length);
    return bytes;
  }

  /** With `file`, which has these bytes and never changes, a hard link spares the writing. */
  put(hash: string, bytes: Buffer, file?: Buffer): void {
    // The blob is noted before it is written, so that a file that is cut short is evicted in its turn.
    this.note(hash, bytes.length);
    try {
      const path = join(this.folder, hash);
      // An earlier copy may be such a link, which must not be written through.
      rmSync(path, { force: true });
      if (file) attempt(() => linkSync(file, path));
      if (!existsSync(path)) writeFileSync(path, bytes, { mode: 0o600 });
    } catch (error) {
      // Left as a system error, this would pass for a fault of the file that a capture is reading.
      throw asRefusal(error);
    }
  }

  private note(hash: string, size: number): void {
    this.bytes += size - (this.sizes.get(hash) ?? 0);
    this.sizes.delete(hash);
    this.sizes.set(hash, size);
  }

  private trim(): void {
    const pins = [...this.pins];
    for (const [hash, size] of this.sizes) {
      if (this.bytes <= this.mostBytes) return;
      if (pins.some((pinned) => pinned.has(hash))) continue;
      rmSync(join(this.folder, hash), { force: true });
      this.sizes.delete(hash);
      this.bytes -= size;
    }
  }
}
