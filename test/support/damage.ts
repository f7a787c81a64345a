import { readFileSync, rmSync, statSync, truncateSync, utimesSync, writeFileSync } from "node:fs";
import { expect } from "vitest";

/** The ways in which a stored file goes bad. `where` is the fraction of the way into the file. */
export const HARMS = {
  /** Like rot, it leaves the size and the modification time as they were. */
  flipped(path, where = 0.5, bit = 0) {
    const { atime, mtime } = statSync(path);
    const bytes = readFileSync(path);
    bytes[Math.floor(where * bytes.length)] ^= 1 << bit;
    writeFileSync(path, bytes);
    utimesSync(path, atime, mtime);
  },
  cut: (path, where = 0.5) => truncateSync(path, Math.floor(where * statSync(path).size)),
  missing: (path) => rmSync(path),
};

export const DAMAGED = expect.stringContaining("damaged");
