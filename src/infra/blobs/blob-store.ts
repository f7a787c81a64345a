import { mkdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { Damaged } from "../../core/damage.ts";
import { syncPath, writeWhole } from "../../core/durable.ts";
import { attempt, Refusal, unless } from "../../core/errors.ts";
import { sha256 } from "../../core/ids.ts";
import { namesIn } from "../../core/paths.ts";
import { formatBytes, KB } from "../../core/text.ts";
import { pacer } from "../../core/timing.ts";

/** The largest blob. It is under half of the megabyte that a small change may cost. */
export const BLOB_BYTES = 512 * KB;
const HASH_LENGTH = 64;
const MOST_WRITES_AT_ONCE = 16;

export class DamagedBlob extends Damaged {
  constructor(readonly fault: string) {
    super(`Stored content is damaged: ${fault}.`, "Try again. If it repeats, the disk may be failing.");
  }
}

/** Files named by the SHA-256 of their content. A file gets its name once it is on disk, and can rot later. */
export class BlobStore {
  /** The sizes of the blobs last measured. A name always stands for the same bytes, and only a draft grows. */
  private sizes = new Map<string, number>();

  constructor(
    readonly folder: string,
    readonly quotaBytes: number,
  ) {}

  read(hash: string): Buffer {
    const path = join(this.folder, hash);
    const bytes = unless(["ENOENT", "EIO"], () => readFileSync(path));
    if (!bytes) throw new DamagedBlob(`the blob ${hash} is missing or unreadable`);
    if (sha256(bytes) === hash) return bytes;
    throw new DamagedBlob(`the blob ${hash} does not match its hash`);
  }

  /**
   * Nothing may be swept until `work` is done with the writer. All that it put is on disk on return.
   * `exemptBytes` gives what does not count against the quota, and is asked only near it.
   */
  async write<T>(work: (writer: BlobWriter) => Promise<T>, exemptBytes = async () => 0): Promise<T> {
    mkdirSync(this.folder, { recursive: true });
    const writer = new BlobWriter(this, this.folder, new Set(this.names()), exemptBytes);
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

  /** Removes every blob that is not in `kept`, and the drafts of writers that died. Returns the bytes freed. */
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
  /** For each blob that this writer has read or written: whether it is whole. */
  private readonly checked = new Map<string, boolean>();
  private bytesAtStart: number | undefined;
  private failure: { error: unknown } | undefined;

  constructor(
    private readonly store: BlobStore,
    private readonly folder: string,
    private readonly namesAtStart: ReadonlySet<string>,
    private readonly exemptBytes: () => Promise<number>,
  ) {}

  /** Whether the blob is stored whole. It is read, once, since rot changes neither a file's size nor its times. */
  has(hash: string): boolean {
    if (!this.checked.has(hash)) this.checked.set(hash, attempt(() => this.store.read(hash)) !== undefined);
    return this.checked.get(hash) === true;
  }

  /** Stores a blob, and replaces a damaged copy of it. The bytes must not change afterwards. */
  async put(bytes: Buffer): Promise<string> {
    const hash = sha256(bytes);
    const isStored = this.namesAtStart.has(hash);
    const isWhole =
      this.checked.get(hash) ??
      (isStored && attempt(() => readFileSync(join(this.folder, hash)).equals(bytes)));
    this.checked.set(hash, true);
    if (isWhole) return hash;
    if (!isStored) {
      this.addedBytes += bytes.length;
      await this.checkQuota();
    }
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
    if (this.namesAtStart.size * BLOB_BYTES + this.addedBytes <= quotaBytes) return;
    this.bytesAtStart ??= (await this.store.storedBytes([...this.namesAtStart])) - (await this.exemptBytes());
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
