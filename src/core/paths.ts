import { type Dirent, lstatSync, readdirSync, readFileSync, realpathSync, statSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { attempt, unless } from "./errors.ts";
import { MB } from "./text.ts";

/** Both paths are absolute and normalised. A folder is within itself. */
export function isWithin(path: string, folder: string): boolean {
  return path === folder || path.startsWith(folder.endsWith("/") ? folder : `${folder}/`);
}

/** `join` for one plain name. A new process makes hundreds, and `join` takes milliseconds over them. */
export function childOf(folder: string, name: string): string {
  return folder === "/" ? `/${name}` : `${folder}/${name}`;
}

/** Resolves links in as much of the path as exists. */
export function canonical(path: string): string {
  const absolute = resolve(path);
  try {
    return realpathSync.native(absolute);
  } catch {
    const parent = dirname(absolute);
    return parent === absolute ? absolute : join(canonical(parent), basename(absolute));
  }
}

export function expandTilde(path: string, home: string): string {
  return path.replace(/^~(?=\/|$)/, () => home);
}

export function isSocket(path: string): boolean {
  return attempt(() => lstatSync(path).isSocket()) ?? false;
}

export function isFolder(path: string): boolean {
  try {
    return statSync(path).isDirectory();
  } catch {
    return false;
  }
}

/** A path that leads to what an open descriptor holds, since Node has no `openat`. Linux only. */
export function descriptorPath(fd: number): string {
  return `/proc/self/fd/${fd}`;
}

/** A folder that is not there holds no names. */
export function namesIn(folder: string): string[] {
  return unless(["ENOENT"], () => readdirSync(folder)) ?? [];
}

/** Reads a project's file, which may be a link to a device that never ends. Empty when it cannot be read. */
export function smallText(path: string): string {
  return (
    attempt(() => {
      const stats = statSync(path);
      return stats.isFile() && stats.size <= 16 * MB ? readFileSync(path, "utf8") : "";
    }) ?? ""
  );
}

/** A folder's entries. Empty when it cannot be listed. */
export function entriesOf(folder: string): Dirent[] {
  return attempt(() => readdirSync(folder, { withFileTypes: true })) ?? [];
}

/** All but the folders in a tree. No link is followed. */
export function filesBelow(folder: string): string[] {
  return entriesOf(folder).flatMap((entry) => {
    const path = childOf(folder, entry.name);
    return entry.isDirectory() ? filesBelow(path) : [path];
  });
}
