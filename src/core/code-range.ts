import { readFileSync } from "node:fs";
import { unless } from "./errors.ts";
import { MB } from "./text.ts";

/** Newer versions of Node reserve 512 MB for compiled code. It takes no memory, but RLIMIT_DATA counts it. */
export function reservedForCode(): number {
  const maps = unless(["ENOENT", "EACCES", "EMFILE"], () => readFileSync("/proc/self/maps", "latin1")) ?? "";
  const sizes = [...maps.matchAll(/^(\w+)-(\w+) rwxp/gm)].map(
    ([, start, end]) => Number(`0x${end}`) - Number(`0x${start}`),
  );
  // Neighbouring ranges of two threads show as one, so the size is not read from here.
  return sizes.some((size) => size >= 256 * MB) ? 512 * MB : 0;
}
