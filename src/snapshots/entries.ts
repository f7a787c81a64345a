import { Refusal } from "../core/errors.ts";
import { sha256 } from "../core/ids.ts";
import { quote } from "../core/text.ts";
import { BLOB_BYTES } from "../infra/blobs/blob-store.ts";
import { type RawName, readableName } from "../infra/files/folder.ts";
import { FILES, HISTORY, isCodes, LONGEST_PATH, TEMP, UNSAVED_RUNS, VARIABLES, VIEW } from "./layout.ts";
import { CHECKPOINT_FILES, isPieceName } from "./pieces.ts";

export interface Content {
  size: number;
  /** The hash of each `BLOB_BYTES` of the content. Each hash names a blob, unless the file is bundled. */
  chunks: string[];
  /** Small files share blobs, which spares a sync for each. */
  bundle?: { blob: string; offset: number };
}

interface Common {
  path: RawName;
  mode: number;
  mtimeMs: number;
}

export type FileEntry = Common & { type: "file" } & Content;
export type Entry =
  FileEntry | (Common & { type: "folder" }) | (Common & { type: "symlink" | "hardlink"; target: RawName });

const CHECKPOINT_PATH = new RegExp(`^${VARIABLES}(/[a-z0-9]+(/([^/]+))?)?$`);
const HISTORY_PATH = new RegExp(`^${HISTORY}(/(runs|output|pictures)(/(0|[1-9]\\d{0,6}))?)?$`);
const VIEW_PATH = new RegExp(`^${VIEW}(/[\\w.-]+){0,2}$`);
const UNSAVED_RUNS_PATH = `${HISTORY}/${UNSAVED_RUNS}`;

export function blobsOf(entry: Entry): string[] {
  if (entry.type !== "file") return [];
  return entry.bundle ? [entry.bundle.blob] : entry.chunks;
}

/** Folders come before what they hold. */
export function inTreeOrder(entries: Entry[]): Entry[] {
  const keyed = entries.map((entry) => ({ entry, key: entry.path.replaceAll("/", "\0") }));
  return keyed.sort((a, b) => (a.key < b.key ? -1 : 1)).map(({ entry }) => entry);
}

/** The digest is the same for the same files, however they are stored. */
export function digestOf(entries: Entry[]): string {
  const essence = (entry: Entry) => [
    entry.path,
    entry.type,
    entry.type === "file" || entry.type === "folder" ? entry.mode : entry.target,
    entry.type === "file" ? entry.chunks : null,
  ];
  return sha256(
    inTreeOrder(entries)
      .map((entry) => sha256(JSON.stringify(essence(entry))))
      .join(),
  );
}

export function totalsOf(entries: Entry[]): { files: number; bytes: number } {
  return {
    files: entries.filter(({ path, type }) => type !== "folder" && path.startsWith(`${FILES}/`)).length,
    bytes: entries.reduce((sum, entry) => sum + (entry.type === "file" ? entry.size : 0), 0),
  };
}

function isCheckpointPath(path: RawName): boolean {
  const [whole, , , name] = CHECKPOINT_PATH.exec(path) ?? [];
  return whole !== undefined && (!name || CHECKPOINT_FILES.includes(name) || isPieceName(name));
}

export function checkPath(path: RawName): void {
  const names = path.split("/");
  const isPlain = (name: RawName) =>
    name !== "" && name !== "." && name !== ".." && name.length <= 255 && !name.includes("\0");
  const isOurs =
    names[0] === FILES ||
    names[0] === TEMP ||
    isCheckpointPath(path) ||
    HISTORY_PATH.test(path) ||
    VIEW_PATH.test(path) ||
    path === UNSAVED_RUNS_PATH;
  if (!isOurs || !names.every(isPlain)) throw unsafe(path, "escapes the snapshot");
  if (path.length > LONGEST_PATH) throw unsafe(path, `is longer than ${LONGEST_PATH} bytes`);
}

/** Once entries have passed this check, creating them in order follows no link and stays inside the destination. */
export function checkEntries(entries: Entry[]): void {
  const types = new Map<RawName, Entry["type"]>([["", "folder"]]);
  for (const entry of entries) {
    const { path, type } = entry;
    checkPath(path);
    if (types.has(path)) throw unsafe(path, "appears twice");
    if (types.get(path.slice(0, Math.max(0, path.lastIndexOf("/")))) !== "folder") {
      throw unsafe(path, "lies under something that is not one of the snapshot's folders");
    }
    const fixedType = fixedTypeOf(entry);
    if (type !== fixedType) throw unsafe(path, `must be a ${fixedType}`);
    if (type === "symlink" && !/^[^\0]{1,4095}$/.test(entry.target))
      throw unsafe(path, "is a link to no valid path");
    if (type === "file" && entry.chunks.length !== Math.ceil(entry.size / BLOB_BYTES))
      throw unsafe(path, "has the wrong size");
    types.set(path, type);
  }
  if (!types.has(FILES)) throw unsafe(FILES, "is missing");
  for (const entry of entries) {
    const escapes =
      entry.type === "hardlink" && (types.get(entry.target) !== "file" || !isCodes(entry.target));
    if (escapes) throw unsafe(entry.path, "is a hard link that escapes the snapshot");
  }
}

/** Only code's own entries may be links, since the supervisor reads and writes the others by their paths. */
function fixedTypeOf({ path, type }: Entry): Entry["type"] {
  if (isCodes(path)) return type;
  if (path.startsWith(`${VIEW}/`)) return type === "folder" ? type : "file";
  return path.split("/").length === 3 || path === UNSAVED_RUNS_PATH ? "file" : "folder";
}

function unsafe(path: RawName, fault: string): Refusal {
  return new Refusal(
    "validation",
    `The path ${quote(readableName(path))} ${fault}, so nothing was taken.`,
    "Use a file exactly as `sessionwell export` wrote it.",
  );
}
