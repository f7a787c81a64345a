import { closeSync, constants, fstatSync, mkdirSync, readSync, renameSync } from "node:fs";
import { join } from "node:path";
import { Refusal, unless } from "../../core/errors.ts";
import { newToken } from "../../core/ids.ts";
import { MB } from "../../core/text.ts";
import { ENTRY_CHANGED, Folder, type RawName } from "../../infra/files/folder.ts";

const LARGEST_READ = 16 * MB;

/** Returns undefined if the path leads through anything but folders. */
export function readIn<T>(root: string, names: RawName[], read: (folder: Folder) => T): T | undefined {
  return unless(ENTRY_CHANGED, () => Folder.openBelow(root, names).use(read));
}

/** Returns empty text for anything but a regular file of a sensible size. */
export function textIn(folder: Folder, name: RawName, encoding: BufferEncoding = "utf8"): string {
  const fd = unless([...ENTRY_CHANGED, "ENXIO"], () => folder.openFile(name, constants.O_RDONLY));
  if (fd === undefined) return "";
  try {
    const stats = fstatSync(fd);
    if (!stats.isFile() || stats.size > LARGEST_READ) return "";
    const bytes = Buffer.alloc(stats.size);
    return bytes.toString(encoding, 0, readSync(fd, bytes));
  } finally {
    closeSync(fd);
  }
}

/** Makes the folders on the way, and follows no link. */
export function openToWrite(workdir: string, names: RawName[]): Folder {
  const step = (folder: Folder, name: RawName, depth: number) => {
    unless(["EEXIST"], () => mkdirSync(folder.pathOf(name)));
    if (folder.stat(name)?.isDirectory()) return folder.enter(name);
    throw new Refusal(
      "conflict",
      `${names.slice(0, depth + 1).join("/")} in the workdir is a link or a file, so nothing was installed.`,
      "Remove or rename it, and install again. If a write grant makes it the project's own folder, ask the person to install the package there.",
    );
  };
  return names.reduce(
    (parent, name, depth) => parent.use((folder) => step(folder, name, depth)),
    Folder.open(workdir),
  );
}

/** A rename follows no link, and takes no time however large the tree is. */
export function discard(folder: Folder, name: RawName, trash: string): void {
  unless(["ENOENT"], () => renameSync(folder.pathOf(name), join(trash, newToken())));
}

export function replace(from: Folder, to: Folder, name: RawName, trash: string): void {
  discard(to, name, trash);
  renameSync(from.pathOf(name), to.pathOf(name));
}

/** Folders are joined, since several Python packages can share one. */
export function merge(from: Folder, to: Folder, trash: string): void {
  for (const name of from.names()) {
    if (from.stat(name)?.isDirectory() && to.stat(name)?.isDirectory())
      from.enter(name).use((source) => to.enter(name).use((target) => merge(source, target, trash)));
    else replace(from, to, name, trash);
  }
}
