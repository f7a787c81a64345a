/** A supervisor leaves this note when it exits in order. While the note holds, the history needs no supervisor to be read. */
import { readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { parseChecked, withChecksum } from "../../core/damage.ts";
import { attempt } from "../../core/errors.ts";
import { JOURNAL_FILE } from "../files/session-folder.ts";

const NOTE_FILE = "runs.closed";

export interface ClosingNote {
  places: number;
  logBytes: number;
  lastNumber: number;
  /** Release 0.1.0 writes only the journal, so this shows whether it has had the session since. */
  journalBytes: number | undefined;
}

export function writeClosingNote(folder: string, note: Omit<ClosingNote, "journalBytes">): void {
  const text = withChecksum({ ...note, journalBytes: journalBytesIn(folder) });
  writeFileSync(join(folder, NOTE_FILE), text, { mode: 0o600 });
}

/** Undefined unless the folder is as its last supervisor left it. */
export function readClosingNote(folder: string, logBytes: number): ClosingNote | undefined {
  const note = parseChecked<ClosingNote>(attempt(() => readFileSync(join(folder, NOTE_FILE), "utf8")) ?? "");
  return note?.logBytes === logBytes && note.journalBytes === journalBytesIn(folder) ? note : undefined;
}

export function removeClosingNote(folder: string): void {
  rmSync(join(folder, NOTE_FILE), { force: true });
}

function journalBytesIn(folder: string): number | undefined {
  return statSync(join(folder, JOURNAL_FILE), { throwIfNoEntry: false })?.size;
}
