import {
  closeSync,
  constants,
  fchmodSync,
  fstatSync,
  readSync,
  renameSync,
  type Stats,
  unlinkSync,
  writeFileSync,
} from "node:fs";
import { posix } from "node:path";
import { unless } from "../../core/errors.ts";
import { newToken } from "../../core/ids.ts";
import type { FilePart, ListedFile } from "../../device/device.ts";
import { type Folder, OUR_PREFIX, type RawName, readableName } from "../../infra/files/folder.ts";
import { saltedHash } from "../../infra/masking/fingerprints.ts";
import { ValueMask } from "../../infra/masking/value-mask.ts";
import { explain, locate, notAFile, type Root } from "./locate.ts";

const { O_CREAT, O_EXCL, O_RDONLY, O_WRONLY } = constants;

type IsListed = (folder: Folder, name: RawName, stats: Stats) => boolean;

export async function listFiles(
  workdir: Root,
  given: string,
  after: string | undefined,
  most: number,
  mask = new ValueMask(),
  isListed: IsListed = () => true,
): Promise<ListedFile[]> {
  const { path, file, folder } = locate(workdir, given, { makeFolders: false }, ({ parent, name, path }) => {
    const itself = parent.stat(name);
    return itself && !itself.isDirectory()
      ? { path, file: { key: keyOf(name, mask), row: rowOf(mask.text(path), itself) } }
      : { path, folder: parent.enter(name) };
  });
  if (file) return [file];
  return folder
    .useAsync(() => firstEntries(folder, path, after ?? "", most, mask, isListed))
    .catch((error: unknown) => {
      throw explain(error, path);
    });
}

/** One page of a folder's entries. No more than a page is held, however large the folder is. */
async function firstEntries(
  folder: Folder,
  path: string,
  after: string,
  most: number,
  mask: ValueMask,
  isListed: IsListed,
): Promise<ListedFile[]> {
  let listed: ListedFile[] = [];
  for await (const batch of folder.nameBatches()) {
    const last = listed[most - 1]?.key;
    const added: ListedFile[] = [];
    const names = new Map(batch.map((name) => [keyOf(name, mask), name]));
    for (const key of [...names.keys()].filter((one) => one > after && (!last || one < last)).sort()) {
      const name = names.get(key) ?? key;
      const stats = folder.stat(name);
      if (stats && isListed(folder, name, stats))
        added.push({ key, row: rowOf(mask.text(posix.join(path, readableName(name))), stats) });
      if (added.length === most) break;
    }
    listed = [...listed, ...added].sort((a, b) => (a.key < b.key ? -1 : 1)).slice(0, most);
  }
  return listed;
}

/** A key goes into the cursor, so it is masked as the name is. The hash keeps two such keys apart. */
function keyOf(name: RawName, mask: ValueMask): string {
  if (mask.finder.isEmpty) return name;
  const bytes = Buffer.from(name, "latin1");
  const masked = mask.whole(bytes).toString("latin1");
  return masked === name ? name : `${masked}/${saltedHash("", bytes).slice(0, 6)}`;
}

function rowOf(path: string, stats: Stats): ListedFile["row"] {
  if (stats.isFile()) return { path, type: "file", size: stats.size };
  return {
    path,
    type: stats.isDirectory() ? "directory" : stats.isSymbolicLink() ? "symlink" : "other",
    size: 0,
  };
}

/** A granted value is overwritten in place, so that offsets stay those of the file. */
export function readFilePart(
  workdir: Root,
  given: string,
  offset: number,
  most: number,
  mask = new ValueMask(),
): FilePart {
  // The bytes on either side show a value that the range cuts.
  const margin = mask.finder.longest;
  const lead = Math.min(offset, margin);
  const { path, bytes, ...stats } = readFileBytes(workdir, given, offset - lead, lead + most + margin);
  const ranges = mask.finder.find(bytes);
  for (const { start, end } of ranges) bytes.fill("*", start, end);
  const masked = ranges.map(({ start, end, name }) => ({
    start: start + offset - lead,
    end: end + offset - lead,
    name,
  }));
  return { path: mask.text(path), ...stats, base64: bytes.toString("base64", lead, lead + most), masked };
}

export interface FileBytes {
  path: string;
  size: number;
  modifiedMs: number;
  bytes: Buffer;
}

export function readFileBytes(workdir: Root, given: string, offset: number, most: number): FileBytes {
  return locate(workdir, given, { makeFolders: false }, ({ parent, name, path }) => {
    const fd = parent.openFile(name, O_RDONLY);
    try {
      const stats = fstatSync(fd);
      if (!stats.isFile()) throw notAFile(path);
      const bytes = Buffer.allocUnsafe(Math.max(0, Math.min(most, stats.size - offset)));
      const length = bytes.length && readSync(fd, bytes, 0, bytes.length, offset);
      return { path, size: stats.size, modifiedMs: stats.mtimeMs, bytes: bytes.subarray(0, length) };
    } finally {
      closeSync(fd);
    }
  });
}

/** Replaces the file in one step, so that neither code nor a crash finds half of it. */
export function writeWholeFile(
  workdir: Root,
  given: string,
  bytes: Buffer,
  checkRoom: (growth: number) => void,
  /** Lets the file take the place of a link, with this mode. */
  linkMode?: number,
): { path: string; size: number } {
  if (given.endsWith("/")) throw notAFile(given);
  return locate(workdir, given, { makeFolders: true }, ({ parent, name, path }) => {
    const existing = parent.stat(name);
    const mode = existing?.isFile() ? existing.mode : existing?.isSymbolicLink() ? linkMode : undefined;
    if (existing && mode === undefined) throw notAFile(path);
    checkRoom(bytes.length - (existing?.size ?? 0));
    const draft = OUR_PREFIX + newToken();
    const fd = parent.openFile(draft, O_WRONLY | O_CREAT | O_EXCL, 0o644);
    try {
      writeFileSync(fd, bytes);
      if (mode !== undefined) fchmodSync(fd, mode & 0o777);
      renameSync(parent.pathOf(draft), parent.pathOf(name));
    } finally {
      closeSync(fd);
      unless(["ENOENT"], () => unlinkSync(parent.pathOf(draft)));
    }
    return { path, size: bytes.length };
  });
}
