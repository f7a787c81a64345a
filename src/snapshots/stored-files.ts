/** The files of an undo point: a tree in a store of the session's own. */
import { Damaged } from "../core/damage.ts";
import type { Snapshot } from "../device/snapshot-device.ts";
import type { RawName } from "../infra/files/folder.ts";
import type { Entry } from "./entries.ts";
import { FILES, TEMP, VIEW } from "./layout.ts";
import { DamagedTree, type Page, type TreeReader } from "./tree.ts";

export interface StoredFiles {
  /** The folder of the blobs. */
  blobs: string;
  /** A new session's point has none. */
  pages: Page[];
  skipped: Snapshot["skipped_files"];
  /** The sockets and FIFOs, which the tree lacks. */
  specialPaths: RawName[];
}

export async function entriesOfPoint(reader: TreeReader, pages: Page[], hasView = false): Promise<Entry[]> {
  return pages.length > 0 ? reader.entries(pages) : emptyTops(hasView);
}

export function emptyTops(hasView: boolean): Entry[] {
  return [FILES, TEMP, ...(hasView ? [VIEW] : [])].map((path) => ({
    path,
    type: "folder",
    mode: 0o700,
    mtimeMs: 0,
  }));
}

export function damagedPoint(how: string): Damaged {
  return new Damaged(
    `That undo point is damaged: ${how}. No session was changed.`,
    "Go back to before another run, or restore a snapshot. The disk may be failing.",
  );
}

export function refuseDamagedPoint(error: unknown): never {
  throw error instanceof DamagedTree ? damagedPoint(error.how) : error;
}
