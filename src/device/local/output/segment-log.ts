import { closeSync, openSync, readSync, rmSync, statSync, writeSync } from "node:fs";
import { join } from "node:path";
import { unless } from "../../../core/errors.ts";
import { namesIn } from "../../../core/names-in.ts";
import { MB } from "../../../core/text.ts";
import { makeInSession } from "../session-folder.ts";

const SEGMENT_BYTES = 16 * MB;

export interface Range {
  start: number;
  end: number;
}

/** An endless append-only file, of which only the newest part is kept. */
export class SegmentLog {
  size = 0;
  private open: { index: number; fd: number } | undefined;

  constructor(
    private readonly folder: string,
    private readonly keptBytes: number,
    private readonly segmentBytes = SEGMENT_BYTES,
  ) {
    const last = Math.max(...namesIn(folder).map(Number).filter(Number.isInteger));
    if (last >= 0) this.size = last * segmentBytes + statSync(this.pathOf(last)).size;
  }

  /** `guard` gets each write, and may repeat one that failed. */
  append(bytes: Buffer, guard = (write: () => number) => write()): Range {
    const start = this.size;
    while (this.size < start + bytes.length) {
      const done = this.size - start;
      const room = this.segmentBytes - (this.size % this.segmentBytes);
      this.size += guard(() =>
        writeSync(this.currentSegment(), bytes, done, Math.min(room, bytes.length - done)),
      );
    }
    return { start, end: this.size };
  }

  /** Undefined when any of the range is no longer kept. */
  read({ start, end }: Range): Buffer | undefined {
    const bytes = Buffer.allocUnsafe(Math.max(0, end - start));
    for (let at = start; at < end; ) {
      const length = this.readFrom(at, bytes.subarray(at - start));
      if (!length) return undefined;
      at += length;
    }
    return bytes;
  }

  private readFrom(position: number, into: Buffer): number {
    const index = Math.floor(position / this.segmentBytes);
    const isOpen = this.open?.index === index;
    const fd = isOpen ? this.open?.fd : unless(["ENOENT"], () => openSync(this.pathOf(index), "r"));
    if (fd === undefined) return 0;
    try {
      return readSync(fd, into, 0, into.length, position % this.segmentBytes);
    } finally {
      if (!isOpen) closeSync(fd);
    }
  }

  private currentSegment(): number {
    const index = Math.floor(this.size / this.segmentBytes);
    if (this.open?.index === index) return this.open.fd;
    makeInSession(this.folder);
    const fd = openSync(this.pathOf(index), "a+", 0o600);
    if (this.open) closeSync(this.open.fd);
    this.open = { index, fd };
    rmSync(this.pathOf(index - 1 - Math.ceil(this.keptBytes / this.segmentBytes)), { force: true });
    return fd;
  }

  private pathOf(index: number): string {
    return join(this.folder, String(index));
  }
}
