import { chmodSync, rmdirSync, unlinkSync } from "node:fs";
import { basename, dirname } from "node:path";
import { unless } from "../../../core/errors.ts";
import { pacer } from "../../../core/timing.ts";
import { CHANGED_UNDERFOOT, Folder, type RawName, rawName } from "./folder.ts";

const BLOCK_BYTES = 512;

/** Follows no link, and gets through read-only folders and paths longer than PATH_MAX. */
export async function removeTree(path: string): Promise<void> {
  const pace = pacer();
  async function remove(parent: Folder, name: RawName): Promise<void> {
    // Always awaited, which also keeps a very deep tree off the call stack.
    await pace();
    if (!parent.stat(name)?.isDirectory()) {
      unless(["ENOENT"], () => unlinkSync(parent.pathOf(name)));
      return;
    }
    if (process.platform !== "linux") chmodSync(parent.pathOf(name), 0o700);
    await unless(["ENOENT"], () => parent.enter(name))?.useAsync(async (folder) => {
      unless(["ENOENT"], () => chmodSync(folder.path, 0o700));
      for (const child of unless(["ENOENT"], () => folder.names()) ?? []) await remove(folder, child);
    });
    unless(["ENOENT"], () => rmdirSync(parent.pathOf(name)));
  }
  const parent = unless(["ENOENT"], () => Folder.open(dirname(path)));
  await parent?.useAsync((folder) => remove(folder, rawName(basename(path))));
}

/** The disk really used: holes are free, and a hard-linked file counts once. */
export async function measureTrees(paths: string[], sliceMs: number): Promise<number> {
  const pace = pacer(sliceMs);
  const counted = new Set<number>();
  let bytes = 0;
  async function measure(folder: Folder): Promise<void> {
    for (const name of unless(CHANGED_UNDERFOOT, () => folder.names()) ?? []) {
      await pace();
      const stats = folder.stat(name);
      if (!stats || counted.has(stats.ino)) continue;
      bytes += stats.blocks * BLOCK_BYTES;
      if (stats.isDirectory()) await unless(CHANGED_UNDERFOOT, () => folder.enter(name))?.useAsync(measure);
      else if (stats.nlink > 1) counted.add(stats.ino);
    }
  }
  for (const path of paths) await unless(CHANGED_UNDERFOOT, () => Folder.open(path))?.useAsync(measure);
  return bytes;
}
