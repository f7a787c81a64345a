/** Puts one of the project's entries into a folder of the workdir, under a name that is free. */
import {
  closeSync,
  constants,
  copyFileSync,
  fchmodSync,
  fstatSync,
  futimesSync,
  lstatSync,
  renameSync,
  type Stats,
  symlinkSync,
  unlinkSync,
  writeFileSync,
} from "node:fs";
import { attempt } from "../../core/errors.ts";
import { newToken } from "../../core/ids.ts";
import { descriptorPath } from "../../core/paths.ts";
import { type Folder, OUR_PREFIX, type RawName } from "../../infra/files/folder.ts";
import { isSettled } from "../../snapshots/capture.ts";
import { hashOfBytes, hashOfFile, isSameTime, stampOf, targetOf, withFile } from "./contents.ts";
import { LARGE_BYTES } from "./layout.ts";
import { type Entry, FOLDER, type Version } from "./ledger.ts";

const { COPYFILE_EXCL, COPYFILE_FICLONE_FORCE, O_CREAT, O_EXCL, O_WRONLY } = constants;

// Node offers clones only on Linux.
let canClone = process.platform === "linux";

export function entryOf(type: Version["type"], source: Stats, content = "", stamp = ""): Entry {
  const { size, mtimeMs, mode } = source;
  return {
    type,
    size,
    mtimeMs,
    mode: mode & 0o777,
    content,
    source: isSettled(source) ? stampOf(source) : "",
    stamp,
  };
}

/** Whether the project still has that version. */
export function isVersion(from: Folder, name: RawName, source: Stats, version: Version): boolean {
  if (version.type === "link") return targetOf(from, name) === version.content;
  if (version.type === "folder" || version.type === "linkedFolder") return source.isDirectory();
  if (!source.isFile() || source.size !== version.size || (source.mode & 0o777) !== version.mode)
    return false;
  if (!version.content) return isSameTime(source.mtimeMs, version.mtimeMs);
  if (version.size > LARGE_BYTES && source.mtimeMs === version.mtimeMs) return true;
  return withFile(from, name, (fd) => hashOfFile(fd, source.size)) === version.content;
}

/** `original` is an open file, or the content to put in its stead. */
export function placeCopy(to: Folder, name: RawName, original: number | Buffer, source: Stats): Entry {
  const copy = to.openFile(name, O_WRONLY | O_CREAT | O_EXCL, source.mode & 0o777);
  try {
    if (typeof original !== "number") writeFileSync(copy, original);
    const content =
      typeof original === "number" ? hashOfFile(original, source.size, copy) : hashOfBytes(original);
    const stats = finish(copy, source);
    return { ...entryOf("copy", source, content, stampOf(stats)), size: stats.size };
  } catch (error) {
    attempt(() => unlinkSync(to.pathOf(name)));
    throw error;
  } finally {
    closeSync(copy);
  }
}

/** Gives undefined where the file system cannot share a file's blocks. */
export function placeClone(to: Folder, name: RawName, original: number, source: Stats): Entry | undefined {
  const flags = COPYFILE_EXCL | COPYFILE_FICLONE_FORCE;
  canClone &&= attempt(() => copyFileSync(descriptorPath(original), to.pathOf(name), flags) ?? true) ?? false;
  return canClone
    ? withFile(to, name, (copy) => entryOf("copy", source, "", stampOf(finish(copy, source))))
    : undefined;
}

export function placeLink(to: Folder, name: RawName, target: RawName, entry: Partial<Entry>): Entry {
  const path = to.pathOf(name);
  symlinkSync(Buffer.from(target, "latin1"), path);
  return { ...FOLDER, ...entry, stamp: stampOf(lstatSync(path)) };
}

/** Replaces a file or a link in one step, so that a process which is reading it finds one version or the other. */
export function replacing(
  to: Folder,
  name: RawName,
  place: (draft: RawName) => Entry | undefined,
): Entry | undefined {
  const draft = OUR_PREFIX + newToken();
  const entry = place(draft);
  if (!entry) return undefined;
  try {
    const placed = lstatSync(to.pathOf(draft));
    renameSync(to.pathOf(draft), to.pathOf(name));
    const stats = lstatSync(to.pathOf(name));
    // A rename moves the stamp. If code has written meanwhile, the old stamp shows that.
    return stats.ino === placed.ino && stats.mtimeMs === placed.mtimeMs
      ? { ...entry, stamp: stampOf(stats) }
      : entry;
  } catch (error) {
    attempt(() => unlinkSync(to.pathOf(draft)));
    throw error;
  }
}

function finish(copy: number, source: Stats): Stats {
  futimesSync(copy, Date.now() / 1000, Math.max(0, source.mtimeMs) / 1000);
  const stats = fstatSync(copy);
  if ((stats.mode & 0o7777) === (source.mode & 0o777)) return stats;
  fchmodSync(copy, source.mode & 0o777);
  return fstatSync(copy);
}
