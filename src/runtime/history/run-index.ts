/** One row of fixed width for each place in the history, so that a page costs the same at any length. The log can rebuild it. */
import { readSync } from "node:fs";
import { crc32 } from "node:zlib";
import { Damaged } from "../../core/damage.ts";
import {
  type Ended,
  type Entry,
  MARKS,
  type Mark,
  type RunLog,
  type Span,
  type Submitted,
} from "./run-log.ts";

export const INDEX_FILE = "runs.index";
export const ROW_BYTES = 32;
const AT = { idHash: 0, run: 4, end: 14, mark: 24, hasUpdates: 25, isInDoubt: 26, sum: 28 };
const ROWS_AT_ONCE = 2048;
/** No run's line is shorter, which bounds the places that a log of some size can have. */
const SHORTEST_RUN_BYTES = 64;
/** An import can leave gaps of any size between its files, and must not fill the memory with empty places. */
const MOST_MISSING = 200_000;

export interface Row {
  idHash: number;
  run?: Span | undefined;
  end?: Span | undefined;
  mark: Mark;
  /** Whether the run updated a display, which may be an earlier run's. */
  hasUpdates: boolean;
  /** A later line of the log is damaged or lost, and may have had this run's end or mark. */
  isInDoubt?: boolean;
}

/** So many places in a row that have one mark. */
export type MarkSpan = [mark: Mark, count: number];

export class DamagedIndex extends Damaged {
  constructor() {
    super(
      "The index of the session's history is damaged.",
      "Try again: it is rebuilt when it is next needed.",
    );
  }
}

export function emptyRow(): Row {
  return { idHash: 0, mark: "standing", hasUpdates: false };
}

/** The row once the entry at `span` has been applied to it. */
export function rowAfter(row: Row, entry: Entry, span: Span): Row {
  const marked = { ...row, mark: entry.mark ?? row.mark };
  if ("places" in entry) return marked;
  if (entry.run) Object.assign(marked, { idHash: crc32(entry.run.id), run: span });
  if (entry.end) Object.assign(marked, { end: span, hasUpdates: Boolean(entry.end.rich?.hasUpdates) });
  return marked;
}

export function bytesOf(rows: Row[]): Buffer {
  const bytes = Buffer.allocUnsafe(rows.length * ROW_BYTES).fill(0);
  for (const [place, row] of rows.entries()) {
    const at = place * ROW_BYTES;
    bytes.writeUInt32LE(row.idHash, at + AT.idHash);
    for (const part of ["run", "end"] as const) {
      bytes.writeUIntLE(row[part]?.start ?? 0, at + AT[part], 6);
      bytes.writeUInt32LE(row[part]?.length ?? 0, at + AT[part] + 6);
    }
    bytes[at + AT.mark] = MARKS.indexOf(row.mark);
    bytes[at + AT.hasUpdates] = Number(row.hasUpdates);
    bytes[at + AT.isInDoubt] = Number(row.isInDoubt ?? false);
    bytes.writeUInt32LE(crc32(bytes.subarray(at, at + AT.sum)), at + AT.sum);
  }
  return bytes;
}

/** Reads a whole log. `visit` gets each run with its place. */
export function replay(
  log: RunLog,
  visit: (run: Submitted, place: number) => void = () => {},
): { rows: Row[]; endsDamaged: boolean } {
  const rows: Row[] = [];
  let endsDamaged = false;
  let wholeBytes = 0;
  let mayMiss = MOST_MISSING;
  let placesInDoubt = 0;
  for (const { span, entry } of log.lines()) {
    const missing = entry && "place" in entry ? Math.max(0, entry.place - rows.length) : 0;
    if (!entry || missing > Math.min(mayMiss, (span.start - wholeBytes) / SHORTEST_RUN_BYTES)) {
      endsDamaged = true;
      placesInDoubt = rows.length;
      continue;
    }
    wholeBytes = span.start + span.length;
    mayMiss -= missing;
    if ("places" in entry) {
      for (const place of entry.places.filter(Number.isInteger)) {
        const row = rows[place];
        if (row) rows[place] = rowAfter(row, entry, span);
      }
      continue;
    }
    if (entry.place >= rows.length) endsDamaged = false;
    while (rows.length <= entry.place) rows.push(emptyRow());
    rows[entry.place] = rowAfter(rows[entry.place] as Row, entry, span);
    if (entry.run) visit(entry.run, entry.place);
    else if (!entry.end && !entry.mark) placesInDoubt = rows.length;
  }
  for (const row of rows.slice(0, placesInDoubt)) row.isInDoubt = true;
  return { rows, endsDamaged };
}

/** A history's runs by place, through its index. */
export class RunIndex {
  /** `read` fills a buffer from a position in the index, and gives how much it read. */
  constructor(
    readonly log: RunLog,
    public count: number,
    private readonly read: (into: Buffer, position: number) => number,
  ) {}

  static inFile(log: RunLog, count: number, fd: number): RunIndex {
    return new RunIndex(log, count, (into, position) => readSync(fd, into, 0, into.length, position));
  }

  static inMemory(log: RunLog, rows: Row[]): RunIndex {
    const bytes = bytesOf(rows);
    return new RunIndex(log, rows.length, (into, position) => bytes.copy(into, 0, position));
  }

  rowAt(place: number): Row {
    const bytes = Buffer.allocUnsafe(ROW_BYTES);
    const isWhole = this.read(bytes, place * ROW_BYTES) === ROW_BYTES;
    if (!isWhole || crc32(bytes.subarray(0, AT.sum)) !== bytes.readUInt32LE(AT.sum)) throw new DamagedIndex();
    const spanAt = (at: number) => {
      const length = bytes.readUInt32LE(at + 6);
      return length > 0 ? { start: bytes.readUIntLE(at, 6), length } : undefined;
    };
    return {
      idHash: bytes.readUInt32LE(AT.idHash),
      run: spanAt(AT.run),
      end: spanAt(AT.end),
      mark: MARKS[bytes.readUInt8(AT.mark)] as Mark,
      hasUpdates: bytes[AT.hasUpdates] === 1,
      isInDoubt: bytes[AT.isInDoubt] === 1,
    };
  }

  /** Every place's mark, as its position in `MARKS`. It reads neither the log nor whole rows, so it takes no time. */
  marks(): Uint8Array {
    const marks = new Uint8Array(this.count);
    const bytes = Buffer.allocUnsafe(Math.min(this.count, ROWS_AT_ONCE) * ROW_BYTES);
    for (let first = 0; first < this.count; first += ROWS_AT_ONCE) {
      const rows = Math.min(ROWS_AT_ONCE, this.count - first);
      if (this.read(bytes, first * ROW_BYTES) < rows * ROW_BYTES) throw new DamagedIndex();
      for (let row = 0; row < rows; row++) marks[first + row] = bytes[row * ROW_BYTES + AT.mark] as number;
    }
    return marks;
  }

  runOf({ run }: Row): Submitted | undefined {
    const entry = run && this.log.read(run);
    return entry && "place" in entry ? entry.run : undefined;
  }

  endOf({ end }: Row): Ended | undefined {
    const entry = end && this.log.read(end);
    return entry && "place" in entry ? entry.end : undefined;
  }

  /** The places, newest first, whose run may have this id. */
  placesOf(runId: string): Generator<number> {
    const hash = Buffer.alloc(4);
    hash.writeUInt32LE(crc32(runId));
    return this.placesWith(AT.idHash, hash);
  }

  /** The places of the standing runs that updated a display, newest first. */
  *placesWithUpdates(): Generator<number> {
    // The runs that are in doubt are the oldest.
    for (const isInDoubt of [0, 1])
      yield* this.placesWith(AT.mark, Buffer.of(MARKS.indexOf("standing"), 1, isInDoubt, 0));
  }

  private *placesWith(field: number, wanted: Buffer): Generator<number> {
    const words = new Int32Array((Math.min(this.count, ROWS_AT_ONCE) * ROW_BYTES) / 4);
    const [word] = new Int32Array(Uint8Array.from(wanted).buffer);
    for (let end = this.count; end > 0; end -= ROWS_AT_ONCE) {
      const first = Math.max(0, end - ROWS_AT_ONCE);
      this.read(Buffer.from(words.buffer), first * ROW_BYTES);
      for (let at = ((end - first) * ROW_BYTES) / 4; at > 0; ) {
        at = words.lastIndexOf(word as number, at - 1);
        if (at >= 0 && (at * 4) % ROW_BYTES === field) yield first + Math.floor((at * 4) / ROW_BYTES);
      }
    }
  }
}
