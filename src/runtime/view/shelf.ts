/** A write grant shows the real folder, so the session's private files in that place wait on a shelf until it is revoked. */
import { mkdirSync, renameSync, rmdirSync, unlinkSync } from "node:fs";
import { attempt, unless } from "../../core/errors.ts";
import { ENTRY_CHANGED, Folder, type RawName } from "../../infra/files/folder.ts";
import { MOST_DEPTH } from "../../snapshots/capture.ts";
import { openFolder } from "./contents.ts";
import { SHELF } from "./departures.ts";
import { below, nameOf, namesOf, parentOf } from "./path-map.ts";

export function shelve(workdir: string, path: RawName): void {
  move(workdir, path, below(SHELF, path));
}

export function unshelve(workdir: string, path: RawName): void {
  move(workdir, below(SHELF, path), path);
  removeEmpty(workdir, parentOf(below(SHELF, path)));
}

export function removeFromShelf(workdir: string, path: RawName): void {
  const place = below(SHELF, path);
  openFolder(workdir, parentOf(place))?.use((folder) =>
    attempt(() => unlinkSync(folder.pathOf(nameOf(place)))),
  );
  removeEmpty(workdir, parentOf(place));
}

/** Opens a folder of the workdir, and makes those on the way that are missing. */
export function makeFolders(workdir: string, path: RawName): Folder | undefined {
  const enter = (parent: Folder, name: RawName) =>
    parent.use((folder) => {
      unless(["EEXIST"], () => mkdirSync(folder.pathOf(name)));
      return folder.enter(name);
    });
  return unless(ENTRY_CHANGED, () => namesOf(path).reduce(enter, Folder.open(workdir)));
}

function removeEmpty(workdir: string, path: RawName): void {
  for (let place = path; place; place = parentOf(place))
    openFolder(workdir, parentOf(place))?.use((folder) =>
      attempt(() => rmdirSync(folder.pathOf(nameOf(place)))),
    );
}

function move(workdir: string, from: RawName, to: RawName): void {
  openFolder(workdir, parentOf(from))?.use((source) => {
    if (source.stat(nameOf(from)))
      makeFolders(workdir, parentOf(to))?.use((target) => merge(source, target, nameOf(from), 0));
  });
}

/** Of two files at one path, the one that moves is the later write. What cannot move stays. */
function merge(from: Folder, to: Folder, name: RawName, depth: number): void {
  if (!from.stat(name)?.isDirectory() || !to.stat(name)?.isDirectory() || depth > MOST_DEPTH) {
    attempt(() => renameSync(from.pathOf(name), to.pathOf(name)));
    return;
  }
  from.enter(name).use((source) =>
    to.enter(name).use((target) => {
      for (const child of source.names()) merge(source, target, child, depth + 1);
    }),
  );
  attempt(() => rmdirSync(from.pathOf(name)));
}
