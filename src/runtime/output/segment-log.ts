import { closeSync, constants, openSync, readSync, rmSync, statSync, writeSync } from "node:fs";
import { dirname, join } from "node:path";
import { crc32 } from "node:zlib";
import { syncPath } from "../../core/durable.ts";
import { errnoOf, unless } from "../../core/errors.ts";
import { namesIn } from "../../core/paths.ts";
import { KB, MB } from "../../core/text.ts";
import { makeInSession } from "../files/session-folder.ts";

const SEGMENT_BYTES = 16 * MB;
const BLOCK_BYTES = 256 * KB;

export interface Range {
  start: number;
  end: number;
  /** The CRC-32 of each `BLOCK_BYTES` from its start. Release 0.1.0 kept none. */
  sums?: number[] | undefined;
}

export type LogReader = Pick<SegmentLog, "read">;

/** An endless append-only file, of which only the newest part is kept. */
export class SegmentLog {
  size = 0;
  /** What has been appended since the last `take`. */
  private fresh = { start: 0, end: 0, sums: [] as number[] };
  private open: { index: number; fd: number } | undefined;
  /** The files and folders that have changed since the last `sync`. */
  private readonly unsynced = new Set<string>();
  private syncedSize: number | undefined;

  constructor(
    private readonly folder: string,
    private readonly keptBytes: number,
    private readonly segmentBytes = SEGMENT_BYTES,
  ) {
    const last = this.indexes().at(-1);
    if (last !== undefined) this.size = last * segmentBytes + statSync(this.pathOf(last)).size;
    this.take();
  }

  get untaken(): Range {
    return { ...this.fresh, sums: [...this.fresh.sums] };
  }

  /** Ends a range, and begins the next. */
  take(): Range {
    const taken = this.fresh;
    this.fresh = { start: this.size, end: this.size, sums: [] };
    return taken;
  }

  /** Call this before any append. What an earlier process wrote after `taken` begins the next range. */
  resume(taken: number): void {
    // The log was cut. New bytes must not land where an old range would find them.
    if (taken > this.size) this.size = Math.ceil(taken / this.segmentBytes) * this.segmentBytes;
    const start = taken > this.fresh.end ? this.size : taken;
    this.fresh = { start, end: start, sums: [] };
    while (this.fresh.end < this.size) {
      const block = { start: this.fresh.end, end: Math.min(this.size, this.fresh.end + BLOCK_BYTES) };
      this.note(this.read(block) ?? Buffer.alloc(block.end - block.start));
    }
  }

  /** `guard` gets each write, and may repeat one that failed. */
  append(bytes: Buffer, guard = (write: () => number) => write()): Range {
    const start = this.size;
    while (this.size < start + bytes.length) {
      const done = this.size - start;
      const position = this.size % this.segmentBytes;
      const length = Math.min(this.segmentBytes - position, bytes.length - done);
      const written = guard(() => writeSync(this.currentSegment(), bytes, done, length, position));
      this.size += written;
      this.note(bytes.subarray(done, done + written));
    }
    return { start, end: this.size };
  }

  /** Puts what has been appended on the disk. */
  async sync(): Promise<void> {
    const { size, open } = this;
    if (open && size !== this.syncedSize) this.unsynced.add(this.pathOf(open.index));
    const paths = [...this.unsynced];
    const syncIfThere = (path: string) =>
      syncPath(path).catch((error: unknown) => {
        if (errnoOf(error) !== "ENOENT") throw error;
      });
    await Promise.all(paths.map(syncIfThere));
    // A segment that filled up meanwhile has more to sync.
    if (this.open === open) for (const path of paths) this.unsynced.delete(path);
    this.syncedSize = size;
  }

  /** The name and size of each file that holds the log now. */
  files(): [name: string, bytes: number][] {
    return this.indexes().map((index) => [
      String(index),
      Math.min(this.segmentBytes, this.size - index * this.segmentBytes),
    ]);
  }

  /** Gives all that is on the disk, oldest first, one segment at a time. */
  *stretches(): Generator<{ start: number; bytes: Buffer }> {
    for (const [name, most] of this.files()) {
      const start = Number(name) * this.segmentBytes;
      const bytes = Buffer.allocUnsafe(Math.max(0, most));
      yield { start, bytes: bytes.subarray(0, this.readFrom(start, bytes)) };
    }
  }

  /** Whether the range's start is old enough to have been deleted. */
  hasExpired({ start }: Range): boolean {
    const newest = Math.floor((this.size - 1) / this.segmentBytes);
    return Math.floor(start / this.segmentBytes) < newest - Math.ceil(this.keptBytes / this.segmentBytes);
  }

  /** Reads parts of `whole`, and gives undefined for one that does not match its sums. */
  checking(whole: Range): LogReader {
    const { sums } = whole;
    if (!sums) return this;
    const read = ({ start, end }: Range) => {
      if (end <= start) return Buffer.alloc(0);
      const first = Math.floor((start - whole.start) / BLOCK_BYTES);
      const from = whole.start + first * BLOCK_BYTES;
      const to = Math.min(whole.end, from + Math.ceil((end - from) / BLOCK_BYTES) * BLOCK_BYTES);
      const bytes = this.read({ start: from, end: to });
      for (let at = 0; bytes && at < bytes.length; at += BLOCK_BYTES)
        if (crc32(bytes.subarray(at, at + BLOCK_BYTES)) !== sums[first + at / BLOCK_BYTES]) return undefined;
      return bytes?.subarray(start - from, end - from);
    };
    return { read };
  }

  /** Undefined when any of the range is not there. */
  read({ start, end }: Range): Buffer | undefined {
    const bytes = Buffer.allocUnsafe(Math.max(0, end - start));
    for (let at = start; at < end; ) {
      const length = this.readFrom(at, bytes.subarray(at - start));
      if (!length) return undefined;
      at += length;
    }
    return bytes;
  }

  private note(bytes: Buffer): void {
    const { fresh } = this;
    for (let done = 0; done < bytes.length; ) {
      const length = fresh.end - fresh.start;
      const block = Math.floor(length / BLOCK_BYTES);
      const part = bytes.subarray(done, done + BLOCK_BYTES - (length % BLOCK_BYTES));
      fresh.sums[block] = crc32(part, fresh.sums[block] ?? 0);
      fresh.end += part.length;
      done += part.length;
    }
  }

  private readFrom(position: number, into: Buffer): number {
    const index = Math.floor(position / this.segmentBytes);
    const isOpen = this.open?.index === index;
    const fd = isOpen ? this.open?.fd : unless(["ENOENT"], () => openSync(this.pathOf(index), "r"));
    if (fd === undefined) return 0;
    try {
      return unless(["EIO"], () => readSync(fd, into, 0, into.length, position % this.segmentBytes)) ?? 0;
    } finally {
      if (!isOpen) closeSync(fd);
    }
  }

  private currentSegment(): number {
    const index = Math.floor(this.size / this.segmentBytes);
    if (this.open?.index === index) return this.open.fd;
    makeInSession(this.folder);
    const fd = openSync(this.pathOf(index), constants.O_RDWR | constants.O_CREAT, 0o600);
    if (this.open) closeSync(this.open.fd);
    for (const path of [dirname(this.folder), this.folder, this.pathOf(this.open?.index ?? index)])
      this.unsynced.add(path);
    this.open = { index, fd };
    rmSync(this.pathOf(index - 1 - Math.ceil(this.keptBytes / this.segmentBytes)), { force: true });
    return fd;
  }

  private indexes(): number[] {
    return namesIn(this.folder)
      .filter((name) => /^(0|[1-9]\d*)$/.test(name))
      .map(Number)
      .sort((a, b) => a - b);
  }

  private pathOf(index: number): string {
    return join(this.folder, String(index));
  }
}
