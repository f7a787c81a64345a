/** Tells a snapshot, an undo point and a backup which of a workdir's entries are the project's, and not the session's. */
import { existsSync, type Stats, statSync } from "node:fs";
import { Damaged } from "../../core/damage.ts";
import { attempt } from "../../core/errors.ts";
import { KB } from "../../core/text.ts";
import type { RawName } from "../../infra/files/folder.ts";
import type { ProjectCopies } from "../../snapshots/capture.ts";
import type { SessionFolder } from "../files/session-folder.ts";
import { isUnchangedGit } from "./git-private.ts";
import { StoredView } from "./stored-view.ts";
import type { View } from "./view.ts";

const BLOCK_BYTES = 4 * KB;
const COARSEST_CLOCK_MS = 2000;

/** `isWanted` names the repositories to keep even though they are unchanged. */
function copiesOf(stored: StoredView, isWanted?: (path: RawName) => boolean): ProjectCopies {
  const isRepository = (path: RawName, stats: Stats) => stats.isDirectory() && /(^|\/)\.git$/.test(path);
  return {
    isUnchanged: (path, stats) =>
      isRepository(path, stats)
        ? !isWanted?.(path) && isUnchangedGit(stored.folder.workdir, path)
        : stored.isUnchanged(path, stats),
    isProjectFolder: (path) => stored.isProjectFolder(path),
  };
}

/** Runs `read` while the view is still. Settling has just looked at each copy, so `read` need not look again. */
export async function whileSettled<T>(
  view: View | undefined,
  folder: SessionFolder,
  read: (copies: ProjectCopies | undefined) => Promise<T>,
  isWanted?: (path: RawName) => boolean,
): Promise<T> {
  if (!view || !(await settleUnlessDamaged(view))) return read(copiesIn(folder));
  const isKnown = (path: RawName) => view.shownAt(path) === "file";
  return view.alone(() => read({ ...copiesOf(view.stored, isWanted), isKnown }));
}

/** A roll-back is how a damaged view is mended, so damage must not stop the save that comes before it. */
export async function settleUnlessDamaged(view: View | undefined): Promise<boolean> {
  try {
    await view?.settle();
    return true;
  } catch (error) {
    if (error instanceof Damaged) return false;
    throw error;
  }
}

/** About how much of the disk the unchanged copies take. */
export function bytesOfCopies(read: () => StoredView): number {
  const stored = attempt(read);
  let blocks = 0;
  for (const [path, { type, size }] of stored?.ledger.entries ?? [])
    if (!stored?.departures.get(path)) blocks += type === "copy" ? Math.ceil(size / BLOCK_BYTES) : 1;
  return blocks * BLOCK_BYTES;
}

/** For another process than the supervisor, which may bring in more of the project meanwhile. Undefined with no view. */
export function copiesIn(folder: SessionFolder): ProjectCopies | undefined {
  if (!existsSync(folder.view)) return undefined;
  let known: { version: string; copies: ProjectCopies } | undefined;
  let lookedAtMs = Number.NEGATIVE_INFINITY;
  const current = () => {
    lookedAtMs = Date.now();
    const stats = statSync(folder.ledger, { throwIfNoEntry: false });
    const version = `${stats?.ino} ${stats?.size}`;
    if (known?.version !== version) known = { version, copies: readCopies(folder) };
    return known.copies;
  };
  return {
    isUnchanged: (path, stats) =>
      known?.copies.isUnchanged(path, stats) ||
      // Only an entry that has changed since the last look can have been brought in since.
      (stats.ctimeMs > lookedAtMs - COARSEST_CLOCK_MS && current().isUnchanged(path, stats)),
    isProjectFolder: (path) => (known?.copies ?? current()).isProjectFolder(path),
  };
}

/** With the record damaged, any file may be the session's. Saving them all lets a roll-back mend the session. */
function readCopies(folder: SessionFolder): ProjectCopies {
  try {
    return copiesOf(StoredView.read(folder));
  } catch (error) {
    if (error instanceof Damaged) return { isUnchanged: () => false, isProjectFolder: () => false };
    throw error;
  }
}
