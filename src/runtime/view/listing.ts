/** The project's files as the view last saw them, so that a restore can name those that have changed since. */
import { lstatSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { DRAFT_SUFFIX } from "../../core/durable.ts";
import { attempt } from "../../core/errors.ts";
import { MB } from "../../core/text.ts";
import { pacer } from "../../core/timing.ts";
import type { RawName } from "../../infra/files/folder.ts";
import { hashOfBytes, isSameTime } from "./contents.ts";
import { STAYS_INSIDE } from "./departures.ts";
import type { Version } from "./ledger.ts";
import { toRaw, toText } from "./path-map.ts";

export const LISTING_FILE = "listing.gz";
const FORMAT = 1;
const MOST_BYTES = 256 * MB;
const DIGEST_CHARACTERS = 8;

/** `digest` is of the content, where that is known. Another checkout of the same files has other times. */
export type Listing = Map<RawName, { size: number; mtimeMs: number; digest?: string | undefined }>;

export function asListed({
  type,
  size,
  mtimeMs,
  content = "",
}: Partial<Version> & Pick<Version, "size" | "mtimeMs">) {
  const hash = type === "link" ? hashOfBytes(Buffer.from(content, "latin1")) : content;
  return { size, mtimeMs, digest: hash.slice(0, DIGEST_CHARACTERS) };
}

const zlib = () => process.getBuiltinModule("node:zlib");

/** A listing that is missing or damaged is empty. */
export function readListing(viewFolder: string): Listing {
  return parseListing(attempt(() => readFileSync(join(viewFolder, LISTING_FILE))) ?? Buffer.alloc(0));
}

export function parseListing(bytes: Buffer): Listing {
  const read = (): Listing | undefined => {
    const { format, files } = JSON.parse(
      zlib().gunzipSync(bytes, { maxOutputLength: MOST_BYTES }).toString(),
    );
    if (format !== FORMAT) return undefined;
    const rows = (files as [RawName, number, number, string][]).filter(([path]) => STAYS_INSIDE.test(path));
    return new Map(rows.map(([path, size, mtimeMs, digest]) => [path, { size, mtimeMs, digest }]));
  };
  return attempt(read) ?? new Map();
}

/** The same listing gives the same bytes, which snapshots then share. */
export function writeListing(viewFolder: string, listing: Listing): void {
  const files = [...listing]
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([path, { size, mtimeMs, digest }]) => [path, size, Math.floor(mtimeMs), digest]);
  const bytes = zlib().gzipSync(JSON.stringify({ format: FORMAT, files }), { level: 3 });
  const file = join(viewFolder, LISTING_FILE);
  if (attempt(() => readFileSync(file))?.equals(bytes)) return;
  writeFileSync(file + DRAFT_SUFFIX, bytes, { mode: 0o600 });
  renameSync(file + DRAFT_SUFFIX, file);
}

/** The files that were changed, added or deleted between two listings. */
export function differing(a: Listing, b: Listing): string[] {
  const differs = (path: RawName) => !isSame(a.get(path), b.get(path));
  return [...new Set([...a.keys(), ...b.keys()])].filter(differs).sort().map(toText);
}

/** The listed files that the project has since changed or deleted. */
export async function changedSince(listing: Listing, project: string): Promise<string[]> {
  const pace = pacer();
  const changed: string[] = [];
  for (const [path, listed] of listing) {
    await pace();
    const stats = attempt(() => lstatSync(Buffer.from(`${toRaw(project)}/${path}`, "latin1")));
    if (!isSame(listed, stats)) changed.push(toText(path));
  }
  return changed;
}

function isSame(a: ReturnType<Listing["get"]>, b: ReturnType<Listing["get"]>): boolean {
  if (a?.digest && b?.digest) return a.digest === b.digest;
  return a !== undefined && a.size === b?.size && isSameTime(a.mtimeMs, b.mtimeMs);
}
