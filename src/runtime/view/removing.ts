/** Takes what the view has made out of the workdir. */
import { rmdirSync, unlinkSync } from "node:fs";
import { attempt, unless } from "../../core/errors.ts";
import { ENTRY_CHANGED, type Folder, OUR_PREFIX, type RawName } from "../../infra/files/folder.ts";
import { openFolder } from "./contents.ts";
import { below, nameOf, parentOf } from "./path-map.ts";
import type { StoredView } from "./stored-view.ts";

/** Removes what a crash may have left half made at a path, and the drafts beside it. */
export function removeUnfinished({ departures, folder: session }: StoredView, top: RawName): void {
  const remove = (folder: Folder, path: RawName) => {
    const name = nameOf(path);
    if (departures.get(path)) return;
    if (!folder.stat(name)?.isDirectory()) return attempt(() => unlinkSync(folder.pathOf(name)));
    unless(ENTRY_CHANGED, () => folder.enter(name))?.use((child) => {
      for (const inside of child.names()) remove(child, below(path, inside));
    });
    return attempt(() => rmdirSync(folder.pathOf(name)));
  };
  openFolder(session.workdir, parentOf(top))?.use((folder) => {
    remove(folder, top);
    for (const name of folder.names())
      if (name.startsWith(OUR_PREFIX)) attempt(() => unlinkSync(folder.pathOf(name)));
  });
}

/** Python's cache does not keep a folder, which would otherwise still import as an empty package. */
export function removeUnlessUsed(parent: Folder, name: RawName): void {
  attempt(() =>
    parent.enter(name).use((folder) => {
      if (folder.names().join("/") !== "__pycache__") return;
      folder.enter("__pycache__").use((cache) => {
        for (const file of cache.names()) unlinkSync(cache.pathOf(file));
      });
      rmdirSync(folder.pathOf("__pycache__"));
    }),
  );
  attempt(() => rmdirSync(parent.pathOf(name)));
}
