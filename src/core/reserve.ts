/** On a full disk, even deleting something takes a little room first. This file is that room. */
import { existsSync, rmSync, statfsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { asRefusal, DISK_FULL, unless } from "./errors.ts";
import { MB } from "./text.ts";

const RESERVE_BYTES = 2 * MB;

export function keepReserve(home: string): void {
  const path = join(home, "reserve");
  if (existsSync(path)) return;
  const { bavail, bsize } = statfsSync(home);
  if (bavail * bsize > 4 * RESERVE_BYTES)
    unless(DISK_FULL, () => writeFileSync(path, Buffer.alloc(RESERVE_BYTES, 1)));
}

/** Where `work` finds the disk full, gives up the reserve and tries once more. */
export function withReserve<T>(home: string, work: () => T): T {
  try {
    return work();
  } catch (error) {
    if (asRefusal(error).code !== "resource_exhausted") throw error;
    rmSync(join(home, "reserve"), { force: true });
    return work();
  }
}
