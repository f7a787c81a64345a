/**
 * A stream of bytes as pieces, of which only those are written that the session's store lacks. A piece is reused only
 * after all its bytes were compared with the stored ones. The earlier list and the checksums only say where to look.
 */
import { Buffer } from "node:buffer";
import {
  closeSync,
  fchmodSync,
  openSync,
  readdirSync,
  readFileSync,
  readSync,
  unlinkSync,
  writeSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { crc32 } from "node:zlib";
import { attempt } from "../../../core/errors.ts";
import { LARGEST_PIECE, PIECE_LIST_SUFFIX, type Piece, parsePieceList, pieceListOf } from "../../protocol.ts";

/** A piece has at least this size, unless the stream is cut sooner. */
export const SMALLEST_PIECE = 128 * 1024;
const ANCHOR_BITS = 17;
const MIXER = 0x9e3779b1;

export function readList(path: string): Piece[] {
  return parsePieceList(readFileSync(path + PIECE_LIST_SUFFIX, "latin1"));
}

/** Where a piece ends depends on the 32 bytes before, so the pieces after a shift are the same. */
function naturalEnd(bytes: Buffer): number {
  let [hash, least, leastEnd] = [0, Number.POSITIVE_INFINITY, bytes.length];
  for (let at = SMALLEST_PIECE - 32; at < bytes.length; at++) {
    hash = ((hash << 1) + Math.imul((bytes[at] as number) + 1, MIXER)) | 0;
    const mixed = Math.imul(hash, MIXER) >>> (32 - ANCHOR_BITS);
    if (mixed >= least || at < SMALLEST_PIECE) continue;
    if (mixed === 0) return at + 1;
    [least, leastEnd] = [mixed, at + 1];
  }
  // Bytes that repeat themselves may hold no anchor.
  return bytes.length === LARGEST_PIECE ? leastEnd : bytes.length;
}

function usingFile<T>(path: string, flags: string, work: (fd: number) => T): T {
  const fd = openSync(path, flags, 0o600);
  try {
    return work(fd);
  } finally {
    closeSync(fd);
  }
}

function writeFile(path: string, bytes: Buffer): void {
  usingFile(path, "w", (fd) => {
    // Cells may have set any umask.
    fchmodSync(fd, 0o600);
    for (let done = 0; done < bytes.length; ) done += writeSync(fd, bytes, done);
  });
}

/** Finds stored pieces by their bytes. `earlier` is the last checkpoint, which lies among them. */
class Store {
  readonly folder: string;
  private readonly earlier: Piece[];
  private readonly places = new Map<string, number>();
  private place = 0;
  private byChecksum: Map<string, string[]> | undefined;
  private readonly room = Buffer.allocUnsafeSlow(LARGEST_PIECE + 1);

  constructor(earlier: string | undefined) {
    this.folder = earlier ? dirname(earlier) : "";
    this.earlier = (earlier && attempt(() => readList(earlier))) || [];
    for (const [place, { name }] of this.earlier.entries()) this.places.set(name, place);
  }

  get expectedSize(): number {
    return this.earlier[this.place]?.size ?? 0;
  }

  /** Most often, what comes next is what came next the last time. */
  takeExpected(bytes: Buffer): string | undefined {
    const expected = this.earlier[this.place];
    if (expected?.size !== bytes.length || !this.holds(join(this.folder, expected.name), bytes))
      return undefined;
    this.place++;
    return expected.name;
  }

  search(bytes: Buffer, checksum: string): string | undefined {
    const name = this.namesWith(checksum).find((one) => this.holds(join(this.folder, one), bytes));
    this.place = (this.places.get(name ?? "") ?? this.place) + 1;
    return name;
  }

  holds(path: string, bytes: Buffer): boolean {
    const size = attempt(() => usingFile(path, "r", (fd) => readSync(fd, this.room)));
    return size === bytes.length && bytes.equals(this.room.subarray(0, size));
  }

  private namesWith(checksum: string): string[] {
    if (!this.byChecksum) {
      this.byChecksum = new Map();
      for (const name of attempt(() => readdirSync(this.folder)) ?? [])
        this.byChecksum.set(name.slice(0, 8), [...this.namesWith(name.slice(0, 8)), name]);
    }
    return this.byChecksum.get(checksum) ?? [];
  }
}

/** New pieces get numbers, and lie beside `path` until the supervisor takes them into the store. */
export class PieceWriter {
  end = 0;
  private readonly store: Store;
  private readonly pieces: Piece[] = [];
  /** The new pieces, by their checksums. */
  private readonly written = new Map<string, string>();
  private readonly pending = Buffer.allocUnsafeSlow(LARGEST_PIECE);
  private pendingBytes = 0;

  constructor(
    private readonly path: string,
    earlier: string | undefined,
    private readonly onProgress: () => void,
  ) {
    this.store = new Store(earlier);
  }

  /** For bytes that may shift from one save to the next. */
  append(bytes: Buffer): void {
    for (let done = 0; done < bytes.length; ) {
      const count = bytes.copy(this.pending, this.pendingBytes, done);
      done += count;
      this.pendingBytes += count;
      this.end += count;
      if (this.pendingBytes === LARGEST_PIECE) this.takePending();
      this.onProgress();
    }
  }

  /** For a buffer whose bytes keep their places. It is not copied. */
  appendApart(buffer: ArrayBufferLike, size: number): void {
    this.cut();
    for (let done = 0; done < size; done += LARGEST_PIECE) {
      const bytes = Buffer.from(buffer, done, Math.min(LARGEST_PIECE, size - done));
      this.pieces.push({
        name: this.store.takeExpected(bytes) ?? this.findOrWrite(bytes),
        size: bytes.length,
      });
      this.end += bytes.length;
      this.onProgress();
    }
  }

  cut(): void {
    while (this.pendingBytes > 0) this.takePending();
  }

  goBack(end: number): void {
    let start = this.end - this.pendingBytes;
    while (start > end) {
      const { name, size } = this.pieces.pop() as Piece;
      start -= size;
      if (start < end) readFileSync(this.pathOf(name)).copy(this.pending);
      if (name === String(this.pieces.length)) unlinkSync(this.pathOf(name));
    }
    [this.end, this.pendingBytes] = [end, end - start];
  }

  finish(header: Buffer): void {
    this.cut();
    writeFile(this.path + PIECE_LIST_SUFFIX, Buffer.from(pieceListOf(this.pieces)));
    writeFile(this.path, header);
  }

  private takePending(): void {
    const bytes = this.pending.subarray(0, this.pendingBytes);
    const { expectedSize } = this.store;
    // Reusing a short piece from the end of what has since grown would make ever more pieces.
    const expected =
      expectedSize >= Math.min(SMALLEST_PIECE, bytes.length) &&
      this.store.takeExpected(bytes.subarray(0, expectedSize));
    const size = expected ? expectedSize : naturalEnd(bytes);
    this.pieces.push({ name: expected || this.findOrWrite(bytes.subarray(0, size)), size });
    this.pendingBytes = bytes.copy(this.pending, 0, size);
  }

  private findOrWrite(bytes: Buffer): string {
    const checksum = crc32(bytes).toString(16).padStart(8, "0");
    const stored = this.store.search(bytes, checksum);
    if (stored) return stored;
    const twin = this.written.get(checksum);
    if (twin && this.store.holds(this.pathOf(twin), bytes)) return twin;
    const name = String(this.pieces.length);
    writeFile(this.pathOf(name), bytes);
    this.written.set(checksum, name);
    return name;
  }

  private pathOf(name: string): string {
    return join(name.includes("-") ? this.store.folder : dirname(this.path), name);
  }
}

/** Reads the pieces that lie beside `path` as one file. */
export class PieceReader {
  readonly size: number;
  private readonly starts = [0];

  constructor(
    private readonly path: string,
    private readonly pieces: Piece[],
  ) {
    for (const { size } of pieces) this.starts.push((this.starts.at(-1) as number) + size);
    this.size = this.starts.at(-1) as number;
  }

  readSome(view: Uint8Array, start: number): number {
    let [place, above] = [0, this.starts.length];
    while (above - place > 1) {
      const middle = (place + above) >> 1;
      if ((this.starts[middle] as number) <= start) place = middle;
      else above = middle;
    }
    const piece = this.pieces[place];
    if (!piece) return 0;
    const offset = start - (this.starts[place] as number);
    const length = Math.min(view.length, piece.size - offset);
    return usingFile(join(dirname(this.path), piece.name), "r", (fd) =>
      readSync(fd, view, 0, length, offset),
    );
  }
}
