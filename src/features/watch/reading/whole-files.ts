/** The transcripts that cannot be read on from a bookmark: packed ones, and those that are one JSON document. */
import { readFileSync, readSync } from "node:fs";
import { Decompress } from "fzstd";
import { KB, MB } from "../../../core/text.ts";
import type { Digest } from "../transcripts/digest.ts";
import type { TranscriptFile } from "../transcripts/files.ts";

export const LONGEST_LINE = 32 * MB; // @limit transcriptLineBytes
export const NEWLINE = 0x0a;
const PACKED_CHUNK = 64 * KB;

export function readWhole(
  fd: number,
  { path, size }: TranscriptFile,
  digest: Digest,
): { offset: number; isLast: true } {
  if (path.endsWith(".zst")) readPacked(fd, size, digest);
  else readDocument(fd, size, digest);
  return { offset: size, isLast: true };
}

/** A document that is being rewritten fails, so that the index keeps what it has. */
function readDocument(fd: number, size: number, digest: Digest): void {
  if (size > LONGEST_LINE) throw new Error("The document is too large.");
  const bytes = readFileSync(fd);
  if (!/\n\}\s*$|^[^\n]*\}\s*$/.test(bytes.subarray(-KB).toString("latin1")))
    throw new Error("The document is cut short.");
  digest.addLine(bytes, 0);
}

function readPacked(fd: number, size: number, digest: Digest): void {
  /** The pieces of the line that has not ended yet, which lies between `start` and `end`. */
  let pieces: Uint8Array[] = [];
  let [start, end] = [0, 0];
  const extend = (piece: Uint8Array) => {
    end += piece.length;
    if (end - start < LONGEST_LINE) pieces.push(piece);
    else pieces = [];
  };
  const endLine = () => {
    digest.addLine(Buffer.concat(pieces), start);
    pieces = [];
    start = ++end;
  };
  const unpacker = new Decompress((block) => {
    const bytes = Buffer.from(block);
    let from = 0;
    for (let at = bytes.indexOf(NEWLINE); at >= 0; at = bytes.indexOf(NEWLINE, from)) {
      extend(bytes.subarray(from, at));
      endLine();
      from = at + 1;
    }
    extend(bytes.subarray(from));
  });
  for (let at = 0; at < size; at += PACKED_CHUNK) {
    const chunk = Buffer.allocUnsafeSlow(Math.min(PACKED_CHUNK, size - at));
    unpacker.push(chunk.subarray(0, readSync(fd, chunk, 0, chunk.length, at)), at + PACKED_CHUNK >= size);
  }
  if (end > start) endLine();
}
