import { closeSync, openSync, readSync } from "node:fs";
import { Decompress } from "fzstd";
import { KB, MB } from "../../../core/text.ts";
import type { TranscriptFile } from "./files.ts";

export const LONGEST_LINE = 32 * MB; // @limit transcriptLineBytes
export const NEWLINE = 0x0a;
const CHUNK = 64 * KB;

/** Visits a transcript's lines from its start. A packed one's positions are those that it had before it was packed. */
export function eachLine(
  { path, size }: TranscriptFile,
  visit: (line: Buffer, position: number) => void,
  isDone = () => false,
): void {
  /** The pieces of the line that has not ended yet, which lies between `start` and `end`. */
  let pieces: Uint8Array[] = [];
  let [start, end] = [0, 0];
  const extend = (piece: Uint8Array) => {
    end += piece.length;
    if (end - start < LONGEST_LINE) pieces.push(piece);
    else pieces = [];
  };
  const endLine = () => {
    visit(Buffer.concat(pieces), start);
    pieces = [];
    start = ++end;
  };
  const split = (block: Uint8Array) => {
    const bytes = Buffer.from(block);
    let from = 0;
    for (let at = bytes.indexOf(NEWLINE); at >= 0; at = bytes.indexOf(NEWLINE, from)) {
      extend(bytes.subarray(from, at));
      endLine();
      from = at + 1;
    }
    extend(bytes.subarray(from));
  };
  const sink = path.endsWith(".zst") ? new Decompress(split) : { push: split };
  const fd = openSync(path, "r");
  try {
    for (let at = 0; at < size && !isDone(); at += CHUNK) {
      const chunk = Buffer.allocUnsafeSlow(Math.min(CHUNK, size - at));
      sink.push(chunk.subarray(0, readSync(fd, chunk, 0, chunk.length, at)), at + CHUNK >= size);
    }
  } finally {
    closeSync(fd);
  }
  if (end > start) endLine();
}

export function firstLine(file: TranscriptFile): Buffer | undefined {
  const lines: Buffer[] = [];
  eachLine(
    file,
    (line) => lines.push(line),
    () => lines.length > 0,
  );
  return lines[0];
}
