/** Gives a path a new base, after an apply or after one is taken back. */
import { closeSync, fstatSync, openSync, readFileSync } from "node:fs";
import type { Folder, RawName } from "../../infra/files/folder.ts";
import { openFolder } from "./contents.ts";
import { SHELF } from "./departures.ts";
import type { Examiner } from "./examiner.ts";
import type { Layout } from "./layout.ts";
import type { Version } from "./ledger.ts";
import { below, nameOf, parentOf } from "./path-map.ts";
import { removeFromShelf } from "./shelf.ts";
import type { StoredView } from "./stored-view.ts";

/** A path's new base. Its content lies in a file that only we can write. */
export interface NewBase {
  path: RawName;
  base: { file: string; type: "file" | "link"; mode: number } | null;
}

interface Parts {
  stored: StoredView;
  examiner: Examiner;
  layout: Layout;
}

export function setBase(parts: Parts, { path, base: given }: NewBase): void {
  const { stored, examiner } = parts;
  const base = given && keptVersion(parts, path, given);
  stored.ledger.delete(path);
  stored.departures.set(path, { base, isDeleted: false });
  examiner.departedStamps.delete(path);
  if (stored.departures.isShelved(path)) examineOnShelf(parts, path, base);
  else examiner.inWorkdir(parentOf(path), (folder) => examiner.examine(folder, path, false));
  examiner.changed.delete(path);
}

function keptVersion(
  { stored, layout }: Parts,
  path: RawName,
  { file, type, mode }: NonNullable<NewBase["base"]>,
): Version {
  const version = { size: 0, mtimeMs: 0, mode: mode & 0o777 };
  if (type === "link") {
    const content = readFileSync(file, "latin1");
    return { ...version, type, content, target: layout.targetFor(path, content) };
  }
  const fd = openSync(file, "r");
  try {
    const { size } = fstatSync(fd);
    return { ...version, type: "copy", size, content: stored.departures.keepFile(fd, size) };
  } finally {
    closeSync(fd);
  }
}

function examineOnShelf({ stored, examiner }: Parts, path: RawName, base: Version | null): void {
  const { workdir } = stored.folder;
  const isBase = (folder: Folder) => {
    const stats = folder.stat(nameOf(path));
    return stats && base !== null && examiner.matches(folder, path, stats, base);
  };
  const matches = openFolder(workdir, parentOf(below(SHELF, path)))?.use(isBase);
  if (matches) removeFromShelf(workdir, path);
  if (matches || (matches === undefined && !base)) stored.departures.delete(path);
  else stored.departures.set(path, { base, isDeleted: matches === undefined });
}
