/** The file: a header, pieces of JSON and raw buffers in any order, and an index. */
import { Buffer } from "node:buffer";
import { fstatSync, ftruncateSync, readSync, writeSync } from "node:fs";
import { messageOf } from "../../../core/errors.ts";
import { type Index, type Piece, TooLarge, Unreadable } from "./format.ts";

const MAGIC = "sessionwell node variables\n";
const FORMAT = 1;
const [FORMAT_AT, START_AT, HEADER_BYTES] = [MAGIC.length, MAGIC.length + 4, MAGIC.length + 10];
// The store's unit: a buffer that starts on one is stored once for all saves.
const CHUNK = 512 * 1024;
const LARGE = 1_000_000;
const STEP = 4 * 1024 * 1024;

export class Writer {
  end = HEADER_BYTES;

  constructor(
    private readonly fd: number,
    private readonly mostBytes: number,
    private readonly onProgress: () => void,
  ) {}

  putBuffer(buffer: ArrayBufferLike, size: number): Piece {
    return this.put(buffer, 0, size, size >= LARGE ? Math.ceil(this.end / CHUNK) * CHUNK : this.end);
  }

  putText(text: string): Piece {
    const { buffer, byteOffset, length } = Buffer.from(text);
    return this.put(buffer, byteOffset, length, this.end);
  }

  goBack(end: number): void {
    this.end = end;
    ftruncateSync(this.fd, end);
  }

  finish(index: Index): void {
    const text = Buffer.from(JSON.stringify(index));
    this.write(text.buffer, text.byteOffset, text.length, this.end);
    const header = Buffer.alloc(HEADER_BYTES);
    header.write(MAGIC);
    header.writeUInt32LE(FORMAT, FORMAT_AT);
    header.writeUIntLE(this.end, START_AT, 6);
    this.write(header.buffer, header.byteOffset, HEADER_BYTES, 0);
  }

  private put(buffer: ArrayBufferLike, offset: number, size: number, start: number): Piece {
    if (start + size > this.mostBytes) {
      const most = this.mostBytes.toLocaleString("en-US");
      throw new TooLarge(`it is too large: saved variables may take ${most} bytes in all`);
    }
    this.write(buffer, offset, size, start);
    this.end = start + size;
    return [start, size];
  }

  private write(buffer: ArrayBufferLike, offset: number, size: number, start: number): void {
    for (let done = 0; done < size; ) {
      const view = new Uint8Array(buffer, offset + done, Math.min(STEP, size - done));
      done += writeSync(this.fd, view, 0, view.length, start + done);
      this.onProgress();
    }
  }
}

export class Reader {
  constructor(
    private readonly fd: number,
    private readonly onProgress: () => void,
  ) {}

  index(): Index {
    const header = Buffer.alloc(HEADER_BYTES);
    readSync(this.fd, header, 0, HEADER_BYTES, 0);
    if (header.toString("latin1", 0, MAGIC.length) !== MAGIC)
      throw new Unreadable("the file does not hold saved variables");
    const format = header.readUInt32LE(FORMAT_AT);
    if (format !== FORMAT)
      throw new Unreadable(
        `the variables are in format ${format}, and this version reads ${FORMAT}: upgrade Sessionwell`,
      );
    const start = header.readUIntLE(START_AT, 6);
    return this.json([start, fstatSync(this.fd).size - start]);
  }

  json<T>(piece: Piece): T {
    try {
      const buffer = new ArrayBuffer(piece[1]);
      this.readInto(buffer, piece);
      return JSON.parse(Buffer.from(buffer).toString());
    } catch (error) {
      throw new Unreadable(`the file of saved variables is damaged: ${messageOf(error)}`);
    }
  }

  readInto(buffer: ArrayBufferLike, [start, size]: Piece): void {
    for (let done = 0; done < size; ) {
      const view = new Uint8Array(buffer, done, Math.min(STEP, size - done));
      const count = readSync(this.fd, view, 0, view.length, start + done);
      if (count === 0) throw new Unreadable("the file of saved variables is incomplete");
      done += count;
      this.onProgress();
    }
  }
}
