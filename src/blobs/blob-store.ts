import { mkdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { syncPath, writeWhole } from "../core/durable.ts";
import { Refusal, unless } from "../core/errors.ts";
import { namesIn } from "../core/names-in.ts";
import { sha256 } from "../core/sha256.ts";
import { formatBytes, KB } from "../core/text.ts";
import { pacer } from "../core/timing.ts";

/** No blob is larger. Under half of the megabyte that a small change may cost. */
export const BLOB_BYTES = 512 * KB;
const HASH_LENGTH = 64;
const MOST_WRITES_AT_ONCE = 16;

export class DamagedBlob extends Error {
  constructor(
    readonly hash: string,
    how: string,
  ) {
    super(`the blob ${hash} ${how}`);
  }
}

/** Files named by the SHA-256 of their content. One that has its name is whole and on disk. */
export class BlobStore {
  /** Of those last weighed. A name always stands for the same bytes, and only a draft grows. */
  private sizes = new Map<string, number>();

  constructor(
    private readonly folder: string,
    readonly quotaBytes: number,
  ) {}

  read(hash: string): Buffer {
    const path = join(this.folder, hash);
    const bytes = unless(["ENOENT"], () => readFileSync(path));
    if (!bytes) throw new DamagedBlob(hash, "is missing");
    if (sha256(bytes) === hash) return bytes;
    // Otherwise every later save of the same content would rely on it too.
    rmSync(path, { force: true });
    throw new DamagedBlob(hash, "does not match its hash");
  }

  /** Nothing may be swept until `work` is done with the writer. All that it put is on disk on return. */
  async write<T>(work: (writer: BlobWriter) => Promise<T>): Promise<T> {
    mkdirSync(this.folder, { recursive: true });
    const writer = new BlobWriter(this, this.folder, new Set(this.names()));
    const result = await work(writer).finally(() => writer.settle());
    writer.throwIfFailed();
    await syncPath(this.folder);
    return result;
  }

  async storedBytes(names = this.names()): Promise<number> {
    const pace = pacer();
    const sizes = new Map<string, number>();
    let bytes = 0;
    for (const name of names) {
      const size = this.sizes.get(name) ?? statSync(join(this.folder, name), { throwIfNoEntry: false })?.size;
      if (size !== undefined && name.length === HASH_LENGTH) sizes.set(name, size);
      bytes += size ?? 0;
      const pause = pace();
      if (pause) await pause;
    }
    this.sizes = sizes;
    return bytes;
  }

  /** Removes every other blob, and the drafts of writers that died. Returns the bytes freed. */
  async sweep(kept: Set<string>): Promise<number> {
    const pace = pacer();
    const garbage = this.names().filter((name) => !kept.has(name));
    const bytes = await this.storedBytes(garbage);
    for (const name of garbage) {
      rmSync(join(this.folder, name), { force: true });
      await pace();
    }
    return bytes;
  }

  private names(): string[] {
    return namesIn(this.folder);
  }
}

/** Writes in the background, so that waiting for the disk overlaps with reading and hashing. */
export class BlobWriter {
  addedBytes = 0;
  private readonly writes = new Set<Promise<void>>();
  private readonly namesAtStart: string[];
  private bytesAtStart: number | undefined;
  private failure: { error: unknown } | undefined;

  constructor(
    private readonly store: BlobStore,
    private readonly folder: string,
    private readonly present: Set<string>,
  ) {
    this.namesAtStart = [...present];
  }

  has(hash: string): boolean {
    return this.present.has(hash);
  }

  /** The bytes must not change afterwards. */
  async put(bytes: Buffer): Promise<string> {
    const hash = sha256(bytes);
    if (this.present.has(hash)) return hash;
    this.present.add(hash);
    this.addedBytes += bytes.length;
    await this.checkQuota();
    if (this.writes.size >= MOST_WRITES_AT_ONCE) await Promise.race(this.writes);
    this.throwIfFailed();
    const write: Promise<void> = writeWhole(join(this.folder, hash), bytes)
      .catch((error: unknown) => {
        this.failure ??= { error };
      })
      .finally(() => this.writes.delete(write));
    this.writes.add(write);
    return hash;
  }

  async settle(): Promise<void> {
    await Promise.all(this.writes);
  }

  throwIfFailed(): void {
    if (this.failure) throw this.failure.error;
  }

  /** Counting the blobs is enough until the store could be near its quota. */
  private async checkQuota(): Promise<void> {
    const { quotaBytes } = this.store;
    if (this.namesAtStart.length * BLOB_BYTES + this.addedBytes <= quotaBytes) return;
    this.bytesAtStart ??= await this.store.storedBytes(this.namesAtStart);
    if (this.bytesAtStart + this.addedBytes <= quotaBytes) return;
    throw overQuota(quotaBytes);
  }
}

export function overQuota(quotaBytes: number): Refusal {
  return new Refusal(
    "resource_exhausted",
    `That would take the snapshots past their quota of ${formatBytes(quotaBytes)}. None was deleted.`,
    "Delete snapshots that are no longer needed, or ask the person to raise SESSIONWELL_SNAPSHOTS_MB.",
  );
}
