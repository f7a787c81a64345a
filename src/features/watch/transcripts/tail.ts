import { closeSync, openSync, readSync } from "node:fs";
import { unless } from "../../../core/errors.ts";
import { KB } from "../../../core/text.ts";
import type { TranscriptFile } from "./files.ts";
import { type Loose, parseLoose } from "./loose.ts";

// How much of a transcript's end to read. The smaller size is nearly always enough.
const TAIL_BYTES = [64 * KB, 2048 * KB];
const OUTER_BYTES = { start: 128 * KB, end: 1024 * KB };
const OUTER_LINES = { start: 12, end: 40 };

/** A transcript's last records, the newest first. Once the smaller size is used up, they start again. */
export function* lastRecordsOf(file: TranscriptFile): Generator<Loose> {
  for (const bytes of TAIL_BYTES) {
    for (const line of tailOf(file, bytes).split("\n").reverse()) {
      const record = parseLoose(line);
      if (record) yield record;
    }
  }
}

/** A transcript's first and last lines, in order. A line that is cut is no record. */
export function outerLinesOf(file: TranscriptFile): string[] {
  const linesOf = (text: string) => text.split("\n").filter(Boolean);
  const last = linesOf(tailOf(file, OUTER_BYTES.end));
  const isWhole = file.size <= OUTER_BYTES.end;
  const first = isWhole ? last.splice(0, OUTER_LINES.start) : linesOf(partOf(file, 0, OUTER_BYTES.start));
  return [...first.slice(0, OUTER_LINES.start), ...last.slice(-OUTER_LINES.end)];
}

function tailOf(file: TranscriptFile, most: number): string {
  return partOf(file, Math.max(0, file.size - most), most);
}

function partOf({ path, size }: TranscriptFile, from: number, most: number): string {
  const fd = unless(["ENOENT", "EACCES"], () => openSync(path, "r"));
  if (fd === undefined) return "";
  try {
    const bytes = Buffer.allocUnsafe(Math.min(size, most));
    return bytes.toString("utf8", 0, readSync(fd, bytes, 0, bytes.length, from));
  } finally {
    closeSync(fd);
  }
}
