import {
  chmodSync,
  closeSync,
  constants,
  fchmodSync,
  ftruncateSync,
  futimesSync,
  linkSync,
  lutimesSync,
  mkdirSync,
  symlinkSync,
  utimesSync,
  writeSync,
} from "node:fs";
import { join } from "node:path";
import { BLOB_BYTES } from "../../../blobs/blob-store.ts";
import { syncPath } from "../../../core/durable.ts";
import { pacer } from "../../../core/timing.ts";
import { Folder } from "../files/folder.ts";
import { checkEntries, type Entry, type FileEntry } from "./entries.ts";
import { FILES, VARIABLES } from "./layout.ts";
import type { TreeReader } from "./tree.ts";

const { O_CREAT, O_EXCL, O_WRONLY } = constants;

/** Builds a tree in a new folder that no code can reach yet. */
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
      fchmodSync(fd, entry.mode);
      futimesSync(fd, ...timesOf(entry));
    } finally {
      closeSync(fd);
    }
  }

  mkdirSync(destination, { recursive: true, mode: 0o700 });
  await Folder.open(destination).useAsync(async (root) => {
    for (const entry of entries) {
      await pace();
      if (entry.type === "folder") mkdirSync(root.pathOf(entry.path), 0o700);
      if (entry.type === "file") await writeFile(root, entry);
      if (entry.type !== "symlink") continue;
      symlinkSync(Buffer.from(entry.target, "latin1"), root.pathOf(entry.path));
      lutimesSync(root.pathOf(entry.path), ...timesOf(entry));
    }
    for (const entry of entries)
      if (entry.type === "hardlink") linkSync(root.pathOf(entry.target), root.pathOf(entry.path));
    // Last, and from the inside out: filling a folder changes its time, and its mode may forbid that.
    for (const entry of entries.toReversed()) {
      if (entry.type !== "folder" || !entry.path.startsWith(`${FILES}/`)) continue;
      await pace();
      utimesSync(root.pathOf(entry.path), ...timesOf(entry));
      chmodSync(root.pathOf(entry.path), entry.mode);
    }
  });
  // They become the session's checkpoint.
  await Promise.all(
    entries
      .filter(({ path }) => path.startsWith(VARIABLES))
      .map(({ path }) => syncPath(join(destination, path))),
  );
}

function writeAt(fd: number, bytes: Buffer, position: number): void {
  for (let done = 0; done < bytes.length; )
    done += writeSync(fd, bytes, done, bytes.length - done, position + done);
}

/** Node passes times as fractions of a second, and would round some down into the millisecond before. */
function timesOf({ mtimeMs }: Entry): [string, string] {
  const seconds = String((mtimeMs + 0.002) / 1000);
  return [seconds, seconds];
}
