import { closeSync, openSync, readSync } from "node:fs";
import { unless } from "../../../core/errors.ts";
import { KB } from "../../../core/text.ts";
import type { TranscriptFile } from "./files.ts";
import { type Loose, parseLoose } from "./loose.ts";

// How much of a transcript's end to read. The smaller size is nearly always enough.
const TAIL_BYTES = [64 * KB, 2048 * KB];

/** A transcript's last records, the newest first. Once the smaller size is used up, they start again. */
export function* lastRecordsOf(file: TranscriptFile): Generator<Loose> {
  for (const bytes of TAIL_BYTES) {
    for (const line of tailOf(file, bytes).split("\n").reverse()) {
      const record = parseLoose(line);
      if (record) yield record;
    }
  }
}

function tailOf({ path, size }: TranscriptFile, most: number): string {
  const fd = unless(["ENOENT", "EACCES"], () => openSync(path, "r"));
  if (fd === undefined) return "";
  try {
    const bytes = Buffer.allocUnsafe(Math.min(size, most));
    return bytes.toString("utf8", 0, readSync(fd, bytes, 0, bytes.length, size - bytes.length));
  } finally {
    closeSync(fd);
  }
}
