/** Git's index file, as gitformat-index(5) states it. Names are raw. */
import { createHash } from "node:crypto";
import type { RawName } from "../../infra/files/folder.ts";

export type HashName = "sha1" | "sha256";

const HASH_BYTES = { sha1: 20, sha256: 32 };
const HEADER_BYTES = 12;
const STAT_BYTES = 40;
const MODE_AT = 24;
const NAME_LENGTH = 0xfff;
const STAGE = 0x3000;
const EXTENDED = 0x4000;
const INTENT_TO_ADD = 0x2000;
const SKIP_WORKTREE = 0x4000;
const SUBMODULE_MODE = 0o160000;
/** The others hold offsets, or what git knew of another folder. */
const KEPT_EXTENSIONS = ["TREE", "REUC"];

export interface IndexEntry {
  name: RawName;
  /** The file's times, mode and size, and then its object's id. */
  fixed: Buffer;
  flags: number;
  moreFlags: number;
}

export interface Index {
  hash: HashName;
  entries: IndexEntry[];
  extensions: Buffer[];
}

/** Undefined for an index that is damaged, split or sparse. No file at all is an empty index. */
export function parseIndex(bytes: Buffer | undefined, hash: HashName): Index | undefined {
  const index: Index = { hash, entries: [], extensions: [] };
  if (!bytes) return index;
  const end = bytes.length - HASH_BYTES[hash];
  const version =
    end >= HEADER_BYTES && bytes.toString("latin1", 0, 4) === "DIRC" ? bytes.readUInt32BE(4) : 0;
  if (version < 2 || version > 4) return undefined;
  let at = HEADER_BYTES;
  let name = "";
  for (let left = bytes.readUInt32BE(8); left > 0; left--) {
    const start = at;
    at += STAT_BYTES + HASH_BYTES[hash];
    if (at >= end) return undefined;
    const fixed = bytes.subarray(start, at);
    const flags = bytes.readUInt16BE(at);
    const moreFlags = flags & EXTENDED ? bytes.readUInt16BE(at + 2) : 0;
    at += flags & EXTENDED ? 4 : 2;
    // Version 4 says how much of the last name to drop, and then gives the rest.
    let dropped = version === 4 ? -1 : name.length;
    for (let hasMore = version === 4; hasMore; at++) {
      dropped = (dropped + 1) * 128 + ((bytes[at] ?? 0) & 127);
      hasMore = (bytes[at] ?? 0) > 127;
    }
    const nul = bytes.indexOf(0, at);
    if (nul < 0 || dropped > name.length) return undefined;
    name = name.slice(0, name.length - dropped) + bytes.toString("latin1", at, nul);
    if (version === 4 && name.length > NAME_LENGTH) return undefined;
    at = version === 4 ? nul + 1 : start + padded(nul - start);
    index.entries.push({ name, fixed, flags: flags & ~(NAME_LENGTH | EXTENDED), moreFlags });
  }
  while (at < end) {
    const kind = bytes.toString("latin1", at, at + 4);
    if (!/^[A-Z]/.test(kind)) return undefined;
    const next = at + 8 + bytes.readUInt32BE(at + 4);
    if (KEPT_EXTENSIONS.includes(kind)) index.extensions.push(bytes.subarray(at, next));
    at = next;
  }
  return at === end ? index : undefined;
}

/** From `git ls-files -t --stage`, with raw names. It has no times, so git's first look reads each file. */
export function indexFromListing(lines: string[], hash: HashName): Index {
  const entries = lines.flatMap((line) => {
    const [, tag, mode = "", id = "", stage, name] = /^(.) (\d+) (\w+) (\d)\t(.+)$/s.exec(line) ?? [];
    if (!name) return [];
    const fixed = Buffer.concat([Buffer.alloc(STAT_BYTES), Buffer.from(id, "hex")]);
    fixed.writeUInt32BE(Number.parseInt(mode, 8), MODE_AT);
    return [{ name, fixed, flags: Number(stage) << 12, moreFlags: tag === "S" ? SKIP_WORKTREE : 0 }];
  });
  return { hash, entries, extensions: [] };
}

export function indexBytes({ hash, entries, extensions }: Index): Buffer {
  const sizeOf = ({ fixed, moreFlags, name }: IndexEntry) =>
    padded(fixed.length + (moreFlags ? 4 : 2) + name.length);
  const bytes = Buffer.alloc(entries.reduce((sum, entry) => sum + sizeOf(entry), HEADER_BYTES));
  bytes.write("DIRC");
  bytes.writeUInt32BE(3, 4);
  let start = bytes.writeUInt32BE(entries.length, 8);
  for (const entry of entries) {
    const { name, fixed, flags, moreFlags } = entry;
    bytes.set(fixed, start);
    const allFlags = flags | (moreFlags ? EXTENDED : 0) | Math.min(name.length, NAME_LENGTH);
    let at = bytes.writeUInt16BE(allFlags, start + fixed.length);
    if (moreFlags) at = bytes.writeUInt16BE(moreFlags, at);
    bytes.write(name, at, "latin1");
    start += sizeOf(entry);
  }
  const body = Buffer.concat([bytes, ...extensions]);
  return Buffer.concat([body, createHash(hash).update(body).digest()]);
}

/** What is staged, without the times and marks that a mere `git status` changes. */
export function stagedDigest({ entries }: Index): string {
  const lines = entries.map(
    ({ name, fixed, flags, moreFlags }) =>
      `${fixed.readUInt32BE(MODE_AT)} ${fixed.toString("latin1", STAT_BYTES)} ${flags & STAGE} ${moreFlags & INTENT_TO_ADD} ${name}`,
  );
  return createHash("sha256").update(lines.join("\0"), "latin1").digest("hex");
}

/**
 * Has git pass over the files that `isSkipped` names, and look again at those in `skippedBefore` that it no longer does.
 * Returns the names that are skipped on our account now, and whether any mark moved.
 */
export function markSkipped(
  { entries }: Index,
  isSkipped: (name: RawName) => boolean,
  skippedBefore: RawName[],
): { skipped: RawName[]; hasChanged: boolean } {
  const ours = new Set(skippedBefore);
  const skipped: RawName[] = [];
  let hasChanged = false;
  for (const entry of entries) {
    const { name, flags, moreFlags } = entry;
    // A sparse checkout has marks of its own, and a file in conflict can have none.
    if (flags & STAGE || (moreFlags & SKIP_WORKTREE && !ours.has(name))) continue;
    const skips = isSkipped(name);
    if (skips) skipped.push(name);
    entry.moreFlags = skips ? moreFlags | SKIP_WORKTREE : moreFlags & ~SKIP_WORKTREE;
    hasChanged ||= entry.moreFlags !== moreFlags;
  }
  return { skipped, hasChanged };
}

export function submodulesIn({ entries }: Index): RawName[] {
  return entries
    .filter(({ fixed }) => fixed.readUInt32BE(MODE_AT) === SUBMODULE_MODE)
    .map(({ name }) => name);
}

/** An entry ends in one to eight NULs. */
function padded(length: number): number {
  return (length + 8) & ~7;
}
