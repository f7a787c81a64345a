/** Looks at the person's real files, and follows no link. */

import { closeSync, constants, fstatSync, readFileSync, readlinkSync, type Stats } from "node:fs";
import { MB } from "../../core/text.ts";
import { entryChanged, Folder, type RawName, readableName } from "../../infra/files/folder.ts";
import { spellingOf } from "../../infra/files/spelling.ts";
import { LINK, modeOf, type Version } from "./versions.ts";

export const LARGEST_CHANGE_BYTES = 128 * MB; // @limit changeBytes

export function splitPath(path: RawName): { folders: RawName[]; name: RawName } {
  const folders = path.split("/");
  return { name: folders.pop() ?? "", folders };
}

/** Calls `work` in the deepest real folder on the way to `path`, with the names that are left, the last included. */
export function inNearestFolder<T>(
  project: string,
  path: RawName,
  work: (folder: Folder, next: RawName, rest: RawName[]) => T,
  /** Stops at a folder that the project spells in another way. */
  { exactly = false } = {},
): T {
  function descend(folder: Folder, [next = "", ...rest]: RawName[]): T {
    if (rest.length === 0 || !folder.stat(next)?.isDirectory()) return work(folder, next, rest);
    if (exactly && spellingOf(folder, next) !== next) return work(folder, next, rest);
    return folder.enter(next).use((inner) => descend(inner, rest));
  }
  return Folder.open(project).use((root) => descend(root, path.split("/")));
}

export function statsIn(project: string, path: RawName): Stats | undefined {
  const statsOf = (folder: Folder, name: RawName, rest: RawName[]) =>
    rest.length > 0 || spellingOf(folder, name) !== name ? undefined : folder.stat(name);
  return inNearestFolder(project, path, statsOf, { exactly: true });
}

export interface Found {
  version?: Version;
  stats?: Stats;
  /** Why nothing can be written at the path. */
  obstacle?: string;
}

/** What the project has at a path. What is `going` is deleted first, and so is in nothing's way. */
export function findInProject(
  project: string,
  path: RawName,
  going: ReadonlySet<RawName> = new Set(),
): Found {
  function find(folder: Folder, name: RawName, rest: RawName[]): Found {
    const stats = folder.stat(name);
    if (!stats) return {};
    const reached = path.split("/").slice(0, -rest.length - 1);
    const spelling = spellingOf(folder, name);
    const actual = [...reached, spelling].join("/");
    if (rest.length > 0 || spelling !== name) {
      const what = spelling !== name ? "the same name" : stats.isSymbolicLink() ? "a link" : "not a folder";
      return going.has(actual) ? {} : { obstacle: `in the project, ${readableName(actual)} is ${what}` };
    }
    if (stats.isDirectory())
      return isEmptied(folder, name, path, going) ? {} : { obstacle: "the project has a folder there" };
    if (stats.isSymbolicLink())
      return { stats, version: { mode: LINK, bytes: readlinkSync(folder.pathOf(name), "buffer") } };
    if (!stats.isFile()) return { obstacle: "the project has a special file there" };
    if (stats.size > LARGEST_CHANGE_BYTES) return { obstacle: "the project's file is too large to compare" };
    return { stats, version: { mode: modeOf(stats.mode), bytes: readWhole(folder, name) } };
  }
  return inNearestFolder(project, path, find, { exactly: true });
}

function readWhole(folder: Folder, name: RawName): Buffer {
  const fd = folder.openFile(name, constants.O_RDONLY);
  try {
    if (!fstatSync(fd).isFile()) throw entryChanged();
    return readFileSync(fd);
  } finally {
    closeSync(fd);
  }
}

function isEmptied(parent: Folder, name: RawName, path: RawName, going: ReadonlySet<RawName>): boolean {
  return parent
    .enter(name)
    .use((folder) =>
      folder
        .names()
        .every((child) =>
          folder.stat(child)?.isDirectory()
            ? isEmptied(folder, child, `${path}/${child}`, going)
            : going.has(`${path}/${child}`),
        ),
    );
}
