/** The transcripts that cannot be read on from a bookmark: packed ones, and those that are one JSON document. */
import { readFileSync } from "node:fs";
import { KB } from "../../../core/text.ts";
import type { Digest } from "../transcripts/digest.ts";
import type { TranscriptFile } from "../transcripts/files.ts";
import { eachLine, LONGEST_LINE } from "../transcripts/lines.ts";

export function readWhole(
  fd: number,
  file: TranscriptFile,
  digest: Digest,
): { offset: number; isLast: true } {
  const { path, size } = file;
  if (path.endsWith(".zst")) eachLine(file, (line, position) => digest.addLine(line, position));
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
