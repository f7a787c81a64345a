import {
  chmodSync,
  closeSync,
  constants,
  fchmodSync,
  fsync,
  ftruncateSync,
  futimesSync,
  linkSync,
  lutimesSync,
  mkdirSync,
  openSync,
  symlinkSync,
  utimesSync,
  writeSync,
} from "node:fs";
import { promisify } from "node:util";
import { Refusal } from "../core/errors.ts";
import { ignoresCase } from "../core/letter-case.ts";
import { inSlices, quote } from "../core/text.ts";
import { pacer } from "../core/timing.ts";
import { BLOB_BYTES } from "../infra/blobs/blob-store.ts";
import { Folder, readableName } from "../infra/files/folder.ts";
import { checkEntries, type Entry, type FileEntry } from "./entries.ts";
import { isCodes } from "./layout.ts";
import type { TreeReader } from "./tree.ts";

const { O_CREAT, O_EXCL, O_RDONLY, O_WRONLY } = constants;
const SYNCS_AT_ONCE = 64;
/** The mode bits that the owner needs to open an entry for its sync. An entry that lacks them has them until then. */
const OPENING_BITS = { file: 0o400, folder: 0o500 };

/** Builds a tree in a new folder that no code can reach yet. All of it is on disk on return. */
export async function materialise(
  entries: Entry[],
  reader: TreeReader,
  destination: string,
  onBytes: (bytes: number) => void,
): Promise<void> {
  checkEntries(entries);
  const pace = pacer();
  const hole = Buffer.alloc(BLOB_BYTES);

  async function writeFile(root: Folder, entry: FileEntry): Promise<void> {
    const fd = root.openFile(entry.path, O_WRONLY | O_CREAT | O_EXCL, 0o600);
    try {
      let at = 0;
      for (const chunk of reader.chunksOf(entry)) {
        if (!chunk.equals(hole)) writeAt(fd, chunk, at);
        at += chunk.length;
        onBytes(chunk.length);
        await pace();
      }
      if (entry.size >= BLOB_BYTES) ftruncateSync(fd, entry.size);
      fchmodSync(fd, entry.mode | OPENING_BITS.file);
      futimesSync(fd, ...timesOf(entry));
    } finally {
      closeSync(fd);
    }
  }

  mkdirSync(destination, { recursive: true, mode: 0o700 });
  const mayCollide = ignoresCase(destination);
  await Folder.open(destination).useAsync(async (root) => {
    for (const entry of entries) {
      await pace();
      if (mayCollide && root.stat(entry.path)) throw collision(entry);
      if (entry.type === "folder") mkdirSync(root.pathOf(entry.path), 0o700);
      if (entry.type === "file") await writeFile(root, entry);
      if (entry.type !== "symlink") continue;
      symlinkSync(Buffer.from(entry.target, "latin1"), root.pathOf(entry.path));
      lutimesSync(root.pathOf(entry.path), ...timesOf(entry));
    }
    for (const entry of entries) {
      if (entry.type !== "hardlink") continue;
      if (mayCollide && root.stat(entry.path)) throw collision(entry);
      linkSync(root.pathOf(entry.target), root.pathOf(entry.path));
    }
    // Folders are finished last, from the inside out: filling a folder changes its time, and its mode may forbid that.
    for (const entry of entries.toReversed()) {
      if (entry.type !== "folder" || !isCodes(entry.path)) continue;
      await pace();
      utimesSync(root.pathOf(entry.path), ...timesOf(entry));
      chmodSync(root.pathOf(entry.path), entry.mode | OPENING_BITS.folder);
    }
    await syncEntries(root, entries);
  });
}

function collision({ path }: Entry): Refusal {
  return new Refusal(
    "conflict",
    `The snapshot has ${quote(readableName(path))} under two spellings, which are one name on this file system. Nothing was restored.`,
    "Rename one where the snapshot was made, or set SESSIONWELL_HOME to a folder on a case-sensitive volume.",
  );
}

/** Syncs after all the writing, and many entries at a time, so that the file system commits its journal once for them. */
async function syncEntries(root: Folder, entries: Entry[]): Promise<void> {
  const sync = async (path: Buffer, lockedMode?: number) => {
    const fd = openSync(path, O_RDONLY);
    try {
      if (lockedMode !== undefined) fchmodSync(fd, lockedMode);
      await promisify(fsync)(fd);
    } finally {
      closeSync(fd);
    }
  };
  // Entries are synced from the inside out, so that nothing is opened through a folder that is locked already.
  for (const batch of inSlices(entries.toReversed(), SYNCS_AT_ONCE)) {
    const syncs = batch.map(({ type, path, mode }) => {
      if (type !== "file" && type !== "folder") return undefined;
      const isLocked = isCodes(path) && (mode & OPENING_BITS[type]) !== OPENING_BITS[type];
      return sync(root.pathOf(path), isLocked ? mode : undefined);
    });
    await Promise.all(syncs);
  }
  await sync(root.path);
}

function writeAt(fd: number, bytes: Buffer, position: number): void {
  for (let done = 0; done < bytes.length; )
    done += writeSync(fd, bytes, done, bytes.length - done, position + done);
}

/** Node passes times as fractions of a second, and would round some down into the millisecond before. */
export function timesOf({ mtimeMs }: Entry): [string, string] {
  const seconds = String((mtimeMs + 0.002) / 1000);
  return [seconds, seconds];
}
