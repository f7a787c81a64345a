/** A session's last backup and last snapshot hold mostly the same files, so each save builds on both. */
import { blobsOf, type Entry } from "../../snapshots/entries.ts";
import { type Earlier, LastSnapshot } from "../../snapshots/last-snapshot.ts";
import { FILES } from "../../snapshots/layout.ts";
import type { Transfer } from "./shared-blobs.ts";

export const LAST_BACKUP = "last-checkpoint.json";
/** Where the workdir lies in each kind of tree. */
const WORKDIR = { snapshot: `${FILES}/`, backup: `${FILES}/work/` };

export function lastTreesOf(path: string): Record<keyof typeof WORKDIR, LastSnapshot> {
  return { snapshot: new LastSnapshot({ path }), backup: new LastSnapshot({ path }, LAST_BACKUP) };
}

export async function earlierTrees(
  transfer: Transfer,
  folder: string,
  kind: keyof typeof WORKDIR,
): Promise<Earlier> {
  const last = lastTreesOf(folder);
  const otherKind = kind === "snapshot" ? "backup" : "snapshot";
  const read = (tree: LastSnapshot) => tree.read((pages) => transfer.readEntries(pages, ""));
  const own = await read(last[kind]);
  if (last[otherKind].writtenAtMs >= last[kind].writtenAtMs) {
    const other = await read(last[otherKind]);
    // The last entry for a small file wins. The tree's own entries come last, since reusing those rewrites no page.
    own.entries = [...other.entries, ...own.entries];
    for (const [otherPath, { stamp, entry }] of other.unchanged) {
      const path = WORKDIR[kind] + otherPath.slice(WORKDIR[otherKind].length);
      if (otherPath.startsWith(WORKDIR[otherKind]) && own.unchanged.get(path)?.stamp !== stamp)
        own.unchanged.set(path, { stamp, entry: { ...entry, path } });
    }
  }
  await transfer.relyOn(own.entries.flatMap(blobsOf));
  const kept = withoutSparseBundles(own, transfer);
  await transfer.check(kept.entries.flatMap(blobsOf));
  return kept;
}

/** Stops reusing bundles that are mostly unused. A run's few bytes of output would otherwise keep a whole old bundle for ever. */
function withoutSparseBundles({ entries, unchanged }: Earlier, transfer: Transfer): Earlier {
  const usedBytes = new Map<string, number>();
  const counted = new Set<string>();
  for (const entry of entries) {
    if (entry.type !== "file" || !entry.bundle) continue;
    const { blob, offset } = entry.bundle;
    if (!counted.has(blob + offset)) usedBytes.set(blob, (usedBytes.get(blob) ?? 0) + entry.size);
    counted.add(blob + offset);
  }
  const isWorthKeeping = (entry: Entry) => {
    const blob = entry.type === "file" && entry.bundle?.blob;
    return !blob || 2 * (usedBytes.get(blob) ?? 0) >= (transfer.rowOf(blob)?.bytes ?? 0);
  };
  return {
    entries: entries.filter(isWorthKeeping),
    unchanged: new Map([...unchanged].filter(([, { entry }]) => isWorthKeeping(entry))),
  };
}
