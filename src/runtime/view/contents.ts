/** Reads, compares and copies files through open descriptors, so that no link is followed. */
import { createHash, hash } from "node:crypto";
import { closeSync, constants, fstatSync, readlinkSync, readSync, type Stats, writeSync } from "node:fs";
import { unless } from "../../core/errors.ts";
import { KB } from "../../core/text.ts";
import { ENTRY_CHANGED, Folder, type RawName } from "../../infra/files/folder.ts";
import { namesOf } from "./path-map.ts";

/** The errors for a path that no longer holds what it was listed with. */
export const NOT_AS_LISTED = [...ENTRY_CHANGED, "EINVAL", "ENXIO", "EPERM", "EOPNOTSUPP"];
const CHUNK_BYTES = 256 * KB;
const HASH_CHARACTERS = 32;

const chunk = Buffer.allocUnsafeSlow(CHUNK_BYTES);

export function stampOf({ ino, size, mtimeMs, ctimeMs }: Stats): string {
  return [ino, size, Math.round(mtimeMs * 1000), Math.round(ctimeMs * 1000)].join(" ");
}

/** A copy's time is set to the microsecond, and a snapshot keeps it to the millisecond. */
export function isSameTime(aMs: number, bMs: number): boolean {
  return Math.abs(aMs - bMs) < 1;
}

export function openFolder(root: string, path: RawName): Folder | undefined {
  return unless(ENTRY_CHANGED, () => Folder.openBelow(root, namesOf(path)));
}

export function targetOf(folder: Folder, name: RawName): RawName | undefined {
  return unless(NOT_AS_LISTED, () => readlinkSync(folder.pathOf(name), "latin1"));
}

/** Gives undefined where there is no regular file that can be read. */
export function withFile<T>(
  folder: Folder,
  name: RawName,
  work: (fd: number, stats: Stats) => T,
): T | undefined {
  const fd = unless(NOT_AS_LISTED, () => folder.openFile(name, constants.O_RDONLY));
  if (fd === undefined) return undefined;
  try {
    const stats = fstatSync(fd);
    return stats.isFile() ? work(fd, stats) : undefined;
  } finally {
    closeSync(fd);
  }
}

export function hashOfBytes(bytes: Buffer): string {
  return hash("sha256", bytes).slice(0, HASH_CHARACTERS);
}

/** Hashes a file's first `size` bytes, and writes them to `copy` on the way. */
export function hashOfFile(fd: number, size: number, copy?: number): string {
  const read = (at: number) => {
    const bytes = chunk.subarray(0, readSync(fd, chunk, 0, Math.min(CHUNK_BYTES, size - at), at));
    if (copy !== undefined) for (let done = 0; done < bytes.length; ) done += writeSync(copy, bytes, done);
    return bytes;
  };
  let bytes = read(0);
  if (bytes.length === size) return hashOfBytes(bytes);
  const whole = createHash("sha256");
  for (let at = bytes.length; bytes.length > 0; at += bytes.length) {
    whole.update(bytes);
    bytes = read(at);
  }
  return whole.digest("hex").slice(0, HASH_CHARACTERS);
}

export function haveSameBytes(a: number, b: number): boolean {
  const other = Buffer.allocUnsafe(CHUNK_BYTES);
  for (let at = 0; ; at += CHUNK_BYTES) {
    const length = readSync(a, chunk, 0, CHUNK_BYTES, at);
    const theirs = other.subarray(0, readSync(b, other, 0, CHUNK_BYTES, at));
    if (!theirs.equals(chunk.subarray(0, length))) return false;
    if (length < CHUNK_BYTES) return true;
  }
}
