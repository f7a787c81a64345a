/** On a full disk, even deleting something takes a little room first. The file `reserve` holds that room. */
import { appendFileSync, statSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { asRefusal, DISK_FULL, unless } from "../../core/errors.ts";
import { freeBytes } from "../../core/file-systems.ts";
import { KB, MB } from "../../core/text.ts";

const RESERVE_BYTES = 2 * MB;
// The reserve is given up a little at a time, since whatever filled the disk may take the rest at once.
const SLICE_BYTES = 64 * KB;
const TRANSACTION_BYTES = 3 * SLICE_BYTES;

function sizeOf(path: string): number {
  return statSync(path, { throwIfNoEntry: false })?.size ?? 0;
}

export function keepReserve(home: string): void {
  const path = join(home, "reserve");
  const missing = RESERVE_BYTES - sizeOf(path);
  if (missing <= 0) return;
  if (freeBytes(home) > 4 * RESERVE_BYTES)
    unless(DISK_FULL, () => appendFileSync(path, Buffer.alloc(missing, 1)));
}

/** For work that cannot be repeated, such as a transaction: on a full disk, gives up some of the reserve beforehand. */
export function makeRoom(home: string): void {
  const path = join(home, "reserve");
  const [lacking, left] = [TRANSACTION_BYTES - freeBytes(home), sizeOf(path)];
  if (lacking > 0 && left > 0) truncateSync(path, Math.max(0, left - lacking));
}

/** While `work` finds the disk full, gives up some of the reserve and tries again. */
export function withReserve<T>(home: string, work: () => T): T {
  for (;;) {
    try {
      return work();
    } catch (error) {
      const path = join(home, "reserve");
      const left = asRefusal(error).code === "resource_exhausted" ? sizeOf(path) : 0;
      if (left === 0) throw error;
      truncateSync(path, Math.max(0, left - SLICE_BYTES));
    }
  }
}
