/** Opens and dates files whose modes and times code has chosen. */
import { chmodSync, constants, lstatSync, openSync, type Stats } from "node:fs";
import { attempt } from "../core/errors.ts";
import { isInMemory } from "../core/file-systems.ts";
import type { Folder, RawName } from "../infra/files/folder.ts";

/** On tmpfs and ramfs, a write through a mapping changes none of a file's times. */
export function timesTellChangesIn(folder: string): boolean {
  return !isInMemory(folder);
}

/** Gives the exact time, since a float rounds the last 0.1 µs of a millisecond up. Whole seconds are common, and exact already. */
export function modifiedMs(folder: Folder, name: RawName, { mtimeMs }: Stats): number {
  const mayBeRoundedUp = mtimeMs > 0 && Number.isInteger(mtimeMs) && mtimeMs % 1000 !== 0;
  const exact = mayBeRoundedUp ? attempt(() => lstatSync(folder.pathOf(name), { bigint: true })) : undefined;
  return exact ? Number(exact.mtimeMs) : Math.floor(mtimeMs);
}

/** Gives the owner `bits` where code has taken them away. Returns the function that restores the mode. */
export function unlock(heldPath: Buffer | string, { mode }: Stats, bits: number): () => void {
  if ((mode & bits) === bits) return () => {};
  chmodSync(heldPath, (mode & 0o7777) | bits);
  return () => chmodSync(heldPath, mode & 0o7777);
}

export function openLocked(folder: Folder, name: RawName): number {
  return whileReadable(folder, name, (path) => openSync(path, constants.O_RDONLY | constants.O_NONBLOCK));
}

/** Only Linux can hold a folder that may not be read. */
export function enterLocked(folder: Folder, name: RawName): Folder {
  return whileReadable(folder, name, () => folder.enter(name));
}

function whileReadable<T>(folder: Folder, name: RawName, open: (path: Buffer | string) => T): T {
  return folder.withLocked(name, (path, stats) => {
    const relock = unlock(path, stats, 0o400);
    try {
      return open(path);
    } finally {
      relock();
    }
  });
}
