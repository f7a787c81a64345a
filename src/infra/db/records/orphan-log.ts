/**
 * SQLite applies a `-wal` file to whatever database lies beside it, also to one that has been moved there since.
 * The name of an empty file in `records/` says which database the log was written for.
 */
import { rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { attempt } from "../../../core/errors.ts";
import { namesIn } from "../../../core/paths.ts";
import { DATABASE_FILE } from "../../home/home.ts";
import type { RecordFolder } from "./record-folder.ts";

/** Makes a missing database, and deletes the log of one that is gone. True for the first process to find it gone. */
export function clearOrphanLog(folder: RecordFolder): boolean {
  const path = join(folder.home, DATABASE_FILE);
  function isGone(): boolean {
    const [main, log] = identitiesIn(folder);
    if (main === undefined) return true;
    return notesIn(folder).some((note) => note.endsWith(`.${log}`) && note !== `log.${main}.${log}`);
  }
  if (!isGone()) return false;
  return folder.locked(() => {
    if (!isGone()) return false;
    for (const ending of ["-wal", "-shm"]) rmSync(path + ending, { force: true });
    if (identitiesIn(folder)[0] === undefined) writeFileSync(path, "", { mode: 0o600, flag: "a" });
    return true;
  });
}

/** Without the note, a replaced database can at worst be found damaged, so a failure here refuses nothing. */
export function noteLog(folder: RecordFolder): void {
  const note = `log.${identitiesIn(folder).join(".")}`;
  const notes = notesIn(folder);
  attempt(() => {
    if (!notes.includes(note)) writeFileSync(join(folder.path, note), "", { mode: 0o600 });
    for (const old of notes) if (old !== note) rmSync(join(folder.path, old), { force: true });
  });
}

function notesIn(folder: RecordFolder): string[] {
  return namesIn(folder.path).filter((name) => name.startsWith("log."));
}

/**
 * A restored log can get its old inode number back, but not its time of birth. The database goes by its number alone:
 * some systems give the time of the last change for that of birth, and a live log must never be taken for an orphan.
 */
function identitiesIn({ home }: RecordFolder): (string | undefined)[] {
  return ["", "-wal"].map((ending) => {
    const stats = statSync(join(home, DATABASE_FILE + ending), { bigint: true, throwIfNoEntry: false });
    return stats && (ending ? `${stats.ino}-${stats.birthtimeNs}` : `${stats.ino}`);
  });
}
