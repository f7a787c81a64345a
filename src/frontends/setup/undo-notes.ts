import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { sha256 } from "../../core/ids.ts";
import { type Content, readContent } from "./config-file.ts";

export const UNDO_FOLDER = "setup-v1";

/** What stood between the `head` first and the `tail` last characters; null if there was no file. */
type Note = { head: number; tail: number; between: string } | null;

/**
 * Removing an entry cannot tell whether its file, or an empty list of servers, was there before. A note holds
 * that difference. Each note is named by the hash of the text that it restores, so it fits no other.
 */
export class UndoNotes {
  private readonly folder: string;

  constructor(home: string) {
    this.folder = join(home, UNDO_FOLDER);
  }

  keep(path: string, stripped: string, original: Content): void {
    const file = this.fileOf(path, stripped);
    if (stripped === original) {
      rmSync(file, { force: true });
      return;
    }
    mkdirSync(this.folder, { recursive: true, mode: 0o700 });
    writeFileSync(file, JSON.stringify(noteOn(stripped, original)), { mode: 0o600 });
  }

  originalOf(path: string, stripped: string): Content {
    const saved = readContent(this.fileOf(path, stripped));
    if (!saved) return stripped;
    const note: Note = JSON.parse(saved);
    return note
      ? stripped.slice(0, note.head) + note.between + stripped.slice(stripped.length - note.tail)
      : undefined;
  }

  private fileOf(path: string, stripped: string): string {
    return join(this.folder, sha256(`${path}\0${stripped}`));
  }
}

function noteOn(stripped: string, original: Content): Note {
  if (original === undefined) return null;
  const most = Math.min(stripped.length, original.length);
  let [head, tail] = [0, 0];
  while (head < most && stripped[head] === original[head]) head++;
  while (head + tail < most && stripped.at(-1 - tail) === original.at(-1 - tail)) tail++;
  return { head, tail, between: original.slice(head, original.length - tail) };
}
