import { chmodSync, renameSync, rmdirSync, type Stats, unlinkSync } from "node:fs";
import { unlink } from "node:fs/promises";
import { basename, dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { errnoOf, unless } from "../../core/errors.ts";
import { isOnLocalDisk } from "../../core/file-systems.ts";
import { newToken } from "../../core/ids.ts";
import { MB } from "../../core/text.ts";
import { pacer } from "../../core/timing.ts";
import { ENTRY_CHANGED, Folder, type RawName, rawName } from "./folder.ts";

const BLOCK_BYTES = 512;
const LARGE_FILE_BYTES = 4 * MB;
// Each level holds a descriptor, and a process has only so many.
const MOST_DEPTH = 128;
const MOST_TRIES = 50;
const RETRY_MS = 100;
// A path has at most 1,024 bytes on macOS, and the next name may add 255.
const LONGEST_PATH = 750;

export function bytesOnDisk({ blocks }: Stats): number {
  return blocks * BLOCK_BYTES;
}

/** Follows no link, and gets through read-only folders and trees of any depth. */
export async function removeTree(path: string): Promise<void> {
  for (let tries = 1; ; tries++) {
    try {
      return await removeOnce(path);
    } catch (error) {
      // NFS and FUSE keep a deleted file in its folder until the process that has it open has ended.
      const mayBeOpen = ["ENOTEMPTY", "EBUSY"].includes(errnoOf(error) ?? "") && !isOnLocalDisk(path);
      if (!mayBeOpen || tries === MOST_TRIES) throw error;
      await sleep(RETRY_MS);
    }
  }
}

async function removeOnce(path: string): Promise<void> {
  const pace = pacer();
  /** `above` starts with the tree's top, which takes in what lies too deep and removes it in its turn. */
  async function remove(parent: Folder, name: RawName, above: Level[]): Promise<void> {
    await pace();
    const stats = parent.stat(name);
    if (!stats?.isDirectory()) {
      // Freeing a large file's blocks takes long enough to hold up a call.
      if (stats && stats.size > LARGE_FILE_BYTES) await unlink(parent.pathOf(name)).catch(() => {});
      else unless(["ENOENT"], () => unlinkSync(parent.pathOf(name)));
      return;
    }
    // Only Linux can hold a folder that may not be read.
    if (process.platform !== "linux" && !(stats.mode & 0o400))
      unless(["ENOENT"], () => chmodSync(parent.pathOf(name), 0o700));
    await unless(["ENOENT"], () => parent.enter(name))?.useAsync(async (folder) => {
      unless(["ENOENT"], () => chmodSync(folder.path, 0o700));
      const [top] = above;
      const isTooDeep = above.length >= MOST_DEPTH || (above.length > 1 && folder.path.length > LONGEST_PATH);
      if (top && isTooDeep) return moveUp(parent.pathOf(name), top);
      const names = await folder.pacedNames(["ENOENT"]);
      const levels = [...above, { folder, names }];
      for (const child of names) await remove(folder, child, levels);
    });
    unless(["ENOENT"], () => rmdirSync(parent.pathOf(name)));
  }
  const parent = unless(["ENOENT"], () => Folder.open(dirname(path)));
  await parent?.useAsync((folder) => remove(folder, rawName(basename(path)), []));
}

/** A folder that is being emptied, and the names to remove from it. */
interface Level {
  folder: Folder;
  names: RawName[];
}

function moveUp(path: Buffer, top: Level): void {
  const name = newToken();
  unless(["ENOENT"], () => renameSync(path, top.folder.pathOf(name)));
  top.names.push(name);
}

/** The disk really used: holes are free, and a hard-linked file counts once. */
export async function measureTrees(
  paths: string[],
  sliceMs: number,
  leftOut: ReadonlySet<RawName> = new Set(),
  /** Marks what the tree at `root` only shows, and does not own. */
  shown?: { root: string; at(path: RawName): "file" | "folder" | undefined },
): Promise<number> {
  const pace = pacer(sliceMs);
  const counted = new Set<number>();
  let bytes = 0;
  /** `prefix` is the folder's path from the root of `shown`, while it lies there. */
  async function measure(folder: Folder, depth: number, prefix: RawName | undefined): Promise<void> {
    for (const name of await folder.pacedNames(ENTRY_CHANGED)) {
      const kind = prefix === undefined ? undefined : shown?.at(prefix + name);
      if (kind === "file") continue;
      await pace();
      const stats = depth === 0 && leftOut.has(name) ? undefined : folder.stat(name);
      if (!stats || counted.has(stats.ino)) continue;
      if (!kind || !stats.isDirectory()) bytes += bytesOnDisk(stats);
      if (!stats.isDirectory() && stats.nlink > 1) counted.add(stats.ino);
      if (stats.isDirectory() && depth < MOST_DEPTH)
        await measureIn(() => folder.enter(name), depth + 1, kind && `${prefix}${name}/`);
    }
  }
  const measureIn = (open: () => Folder, depth: number, prefix: RawName | undefined) =>
    unless(ENTRY_CHANGED, open)?.useAsync((folder) => measure(folder, depth, prefix));
  for (const path of paths)
    await measureIn(() => Folder.open(path), 0, path === shown?.root ? "" : undefined);
  return bytes;
}
