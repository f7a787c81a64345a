/** The saved variables: a header, and a stream of JSON and raw buffers in any order that ends with an index. */
import { Buffer } from "node:buffer";
import { closeSync, fstatSync, openSync, readSync } from "node:fs";
import { basename } from "node:path";
import { messageOf } from "../../../core/errors.ts";
import { type Index, type Piece, TooLarge, Unreadable } from "./format.ts";
import { PieceReader, PieceWriter, readList, SMALLEST_PIECE } from "./pieces.ts";

const MAGIC = "sessionwell node variables\n";
/** In format 1 the stream is the header's own file. */
const FORMAT = 2;
const [FORMAT_AT, START_AT, HEADER_BYTES] = [MAGIC.length, MAGIC.length + 4, MAGIC.length + 10];
const STEP = 4 * 1024 * 1024;

export class Writer {
  private readonly stream: PieceWriter;

  constructor(
    path: string,
    earlier: string | undefined,
    private readonly mostBytes: number,
    onProgress: () => void,
  ) {
    this.stream = new PieceWriter(path, earlier, onProgress);
  }

  get end(): number {
    return this.stream.end;
  }

  putBuffer(buffer: ArrayBufferLike, size: number): Piece {
    const place = this.placeFor(size);
    if (size >= SMALLEST_PIECE) this.stream.appendApart(buffer, size);
    else this.stream.append(Buffer.from(buffer, 0, size));
    return place;
  }

  putText(text: string): Piece {
    const bytes = Buffer.from(text);
    const place = this.placeFor(bytes.length);
    this.stream.append(bytes);
    return place;
  }

  goBack(end: number): void {
    this.stream.goBack(end);
  }

  finish(index: Index): void {
    const header = Buffer.alloc(HEADER_BYTES);
    header.write(MAGIC);
    header.writeUInt32LE(FORMAT, FORMAT_AT);
    header.writeUIntLE(this.end, START_AT, 6);
    if (this.end >= SMALLEST_PIECE) this.stream.cut();
    this.stream.append(Buffer.from(JSON.stringify(index)));
    this.stream.finish(header);
  }

  private placeFor(size: number): Piece {
    if (this.end + size <= this.mostBytes) return [this.end, size];
    const most = this.mostBytes.toLocaleString("en-US");
    throw new TooLarge(`it is too large: saved variables may take ${most} bytes in all`);
  }
}

export class Reader {
  private readonly stream: PieceReader;
  private readonly indexStart: number;

  constructor(
    path: string,
    private readonly onProgress: () => void,
  ) {
    const { header, size } = readHeader(path);
    if (header.toString("latin1", 0, MAGIC.length) !== MAGIC)
      throw new Unreadable("the file does not hold saved variables");
    const format = header.readUInt32LE(FORMAT_AT);
    if (format > FORMAT)
      throw new Unreadable(
        `the variables are in format ${format}, and this version reads ${FORMAT}: upgrade Sessionwell`,
      );
    this.stream = new PieceReader(path, format === 1 ? [{ name: basename(path), size }] : readList(path));
    this.indexStart = header.readUIntLE(START_AT, 6);
  }

  index(): Index {
    return this.json([this.indexStart, this.stream.size - this.indexStart]);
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
      const count = this.stream.readSome(view, start + done);
      if (count === 0) throw new Unreadable("the file of saved variables is incomplete");
      const isNewStep = done === 0 || Math.floor((done + count) / STEP) > Math.floor(done / STEP);
      done += count;
      if (isNewStep) this.onProgress();
    }
  }
}

function readHeader(path: string): { header: Buffer; size: number } {
  const fd = openSync(path, "r");
  try {
    const header = Buffer.alloc(HEADER_BYTES);
    readSync(fd, header, 0, HEADER_BYTES, 0);
    return { header, size: fstatSync(fd).size };
  } finally {
    closeSync(fd);
  }
}
