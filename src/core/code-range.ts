import { MB } from "./text.ts";

/**
 * Newer versions of Node reserve 512 MB for compiled code. That takes no memory, but RLIMIT_DATA counts it.
 * `maps` is Linux's list of a Node's mappings, which each side of the sandbox reads for itself.
 */
export function reservedForCode(maps: string): number {
  const sizes = [...maps.matchAll(/^(\w+)-(\w+) rwxp/gm)].map(
    ([, start, end]) => Number(`0x${end}`) - Number(`0x${start}`),
  );
  // Neighbouring ranges of two threads show as one, so the size is not read from here.
  return sizes.some((size) => size >= 256 * MB) ? 512 * MB : 0;
}
