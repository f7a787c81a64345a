import { closeSync, openSync, readSync } from "node:fs";
import { attempt } from "../../../core/errors.ts";
import { MB } from "../../../core/text.ts";
import { safe } from "./words.ts";

const LONGEST_FOLDER = 4096;
// Room for a folder that a chunk's end cuts, were each of its characters escaped.
const OVERLAP = 7 * LONGEST_FOLDER;
const FOLDER = /"cwd": ?("(?:[^"\\]|\\.){1,4096}")/g;
const found = new Map<string, string>();

/** Of the transcript's `cwd` fields that were masked as `masked`, the first preferred one, or else the first. */
export function unmaskedFolder(
  transcript: string,
  masked: string,
  isPreferred = (_folder: string) => true,
): string | undefined {
  const key = `${transcript}\0${masked}`;
  const folder = found.get(key) ?? attempt(() => search(transcript, masked, isPreferred));
  if (folder) found.set(key, folder);
  return folder;
}

function search(
  transcript: string,
  masked: string,
  isPreferred: (folder: string) => boolean,
): string | undefined {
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
        if (isPreferred(folder)) return folder;
        first ??= folder;
      }
    }
    return first;
  } finally {
    closeSync(fd);
  }
}
