import { closeSync, openSync, readSync } from "node:fs";
import { basename, dirname } from "node:path";
import { attempt } from "../../../core/errors.ts";
import { MB } from "../../../core/text.ts";
import { projectFolderName } from "./files.ts";
import { safe } from "./words.ts";

const LONGEST_FOLDER = 4096;
// Room for a folder that a chunk's end cuts, were each of its characters escaped.
const OVERLAP = 7 * LONGEST_FOLDER;
const FOLDER = /"cwd": ?("(?:[^"\\]|\\.){1,4096}")/g;
const found = new Map<string, string>();

/** The folder that was masked as `masked`, read again from the transcript so that the name is never stored. */
export function exactFolder(transcript: string, masked: string): string | undefined {
  const key = `${transcript}\0${masked}`;
  const folder = found.get(key) ?? attempt(() => search(transcript, masked));
  if (folder) found.set(key, folder);
  return folder;
}

/** Like the index, this takes the folder that the transcript is filed under, or else the first one. */
function search(transcript: string, masked: string): string | undefined {
  const fd = openSync(transcript, "r");
  const chunk = Buffer.allocUnsafe(MB + OVERLAP);
  const seen = new Set<string>();
  let first: string | undefined;
  try {
    for (let at = 0, size = chunk.length; size === chunk.length; at += MB) {
      size = readSync(fd, chunk, 0, chunk.length, at);
      for (const [, quoted = ""] of chunk.toString("utf8", 0, size).matchAll(FOLDER)) {
        if (seen.has(quoted)) continue;
        seen.add(quoted);
        const folder: string | undefined = attempt(() => JSON.parse(quoted));
        if (!folder || safe(folder, LONGEST_FOLDER) !== masked) continue;
        if (projectFolderName(folder) === basename(dirname(transcript))) return folder;
        first ??= folder;
      }
    }
    return first;
  } finally {
    closeSync(fd);
  }
}
