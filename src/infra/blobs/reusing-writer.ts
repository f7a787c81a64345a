import { join } from "node:path";
import { Worker } from "node:worker_threads";
import { bundled } from "../../core/build.ts";
import { attempt } from "../../core/errors.ts";
import { pacer } from "../../core/timing.ts";
import { BLOB_BYTES, type BlobStore, type BlobWriter } from "./blob-store.ts";
import { type Checks, checksumOf, matchesChecksum } from "./checksums.ts";

// Fewer blobs than this are checked sooner than a thread starts.
const WORTH_A_THREAD = 100;

/**
 * Reads back every blob that a save reuses, since rot changes neither a file's size nor its times. The save takes its
 * last blobs for whole while a thread checks them, and is made again in the rare case that one is not.
 */
export class ReusingWriter {
  /** Of the blobs that this save has written, or found whole. */
  readonly checksums = new Map<string, string>();
  private readonly damaged = new Set<string>();
  private readonly assumed = new Set<string>();

  /** `earlier` has the last save's checksums. It is only a cache: a blob that it gets wrong is checked by its hash. */
  constructor(
    private readonly store: BlobStore,
    private readonly writer: BlobWriter,
    private readonly earlier: Map<string, string>,
  ) {}

  /** Gives the result of a `save` that relied only on whole blobs. */
  async checked<T>(save: () => Promise<T>): Promise<T> {
    const checks: Checks = {
      folder: this.store.folder,
      checksums: [...this.earlier],
      isWhole: new Uint8Array(new SharedArrayBuffer(this.earlier.size)),
      largestBytes: BLOB_BYTES,
    };
    // Whatever the thread has not found whole is checked here, so its failure costs only time.
    const start = () => new Worker(bundled("blob-checker.cjs"), { workerData: checks }).on("error", () => {});
    const thread = this.earlier.size >= WORTH_A_THREAD ? attempt(start) : undefined;
    try {
      const result = await save();
      if (await this.confirmAssumed(checks)) return result;
    } finally {
      void thread?.terminate();
    }
    this.earlier.clear();
    return save();
  }

  has(hash: string): boolean {
    if (!this.earlier.has(hash)) return this.matchesHash(hash);
    this.assumed.add(hash);
    return true;
  }

  async put(bytes: Buffer): Promise<string> {
    const hash = await this.writer.put(bytes);
    if (!this.checksums.has(hash)) this.checksums.set(hash, checksumOf(bytes));
    return hash;
  }

  /** Works from the end of the list, to meet the thread. */
  private async confirmAssumed({ folder, checksums, isWhole }: Checks): Promise<boolean> {
    const pace = pacer();
    const room = Buffer.allocUnsafe(BLOB_BYTES + 1);
    let areAllWhole = true;
    for (const [place, [hash, checksum]] of [...checksums.entries()].reverse()) {
      if (!this.assumed.has(hash)) continue;
      if (Atomics.load(isWhole, place) || matchesChecksum(join(folder, hash), checksum, room))
        this.checksums.set(hash, checksum);
      else if (!this.matchesHash(hash)) areAllWhole = false;
      await pace();
    }
    return areAllWhole;
  }

  private matchesHash(hash: string): boolean {
    if (!this.checksums.has(hash) && !this.damaged.has(hash)) {
      const bytes = attempt(() => this.store.read(hash));
      if (bytes) this.checksums.set(hash, checksumOf(bytes));
      else this.damaged.add(hash);
    }
    return this.checksums.has(hash);
  }
}
