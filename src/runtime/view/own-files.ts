/** Tells the session's own entries from those that the view only shows, for listings. */
import type { Stats } from "node:fs";
import { unless } from "../../core/errors.ts";
import { ENTRY_CHANGED, type Folder, OUR_PREFIX, type RawName } from "../../infra/files/folder.ts";
import { below, nameOf } from "./path-map.ts";
import type { StoredView } from "./stored-view.ts";

/** A folder of the project counts if the session has written something in it, other than Python's cache. */
export function isOwn(stored: StoredView, parent: Folder, path: RawName, stats: Stats): boolean {
  if (nameOf(path) === ".git") return false;
  if (!stats.isDirectory()) return !stored.isUnchanged(path, stats);
  if (!stored.isProjectFolder(path)) return true;
  const holdsOwn = (folder: Folder) =>
    folder.names().some((name) => {
      const inside = name !== "__pycache__" && !name.startsWith(OUR_PREFIX) && folder.stat(name);
      return inside && isOwn(stored, folder, below(path, name), inside);
    });
  return unless(ENTRY_CHANGED, () => parent.enter(nameOf(path)).use(holdsOwn)) ?? true;
}
