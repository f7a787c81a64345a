/** Reads a git folder's files without git. The project's and the session's are both untrusted, so no link is followed. */
import { createHash } from "node:crypto";
import { closeSync, constants, fstatSync, lstatSync, readFileSync } from "node:fs";
import { attempt, unless } from "../../core/errors.ts";
import { MB } from "../../core/text.ts";
import { ENTRY_CHANGED, Folder, type RawName, rawName } from "../../infra/files/folder.ts";

const LARGEST_FILE = 256 * MB; // @limit gitIndexBytes
const MOST_DEPTH = 32;
const REF_VALUE = /^(?:[\da-f]{40}|[\da-f]{64}|ref: refs\/[^\0- ]+)$/;
/** A change within one tick of the file system's clock leaves a time as it was. */
const TICK_MS = 20;

/** By full name, HEAD among them: an object's id, or `ref: ` and another name. */
export type Refs = Map<RawName, string>;

export interface GitFile {
  bytes: Buffer;
  mtimeMs: number;
}

/** Runs `work` in the folder at `path` below `root`. Undefined where there is no such folder. */
export function inFolder<T>(root: string, path: RawName, work: (folder: Folder) => T): T | undefined {
  return unless(ENTRY_CHANGED, () => Folder.openBelow(root, path.split("/").filter(Boolean)))?.use(work);
}

export function readIn(folder: Folder, path: RawName): GitFile | undefined {
  const [name = "", ...rest] = path.split("/");
  if (rest.length > 0)
    return unless(ENTRY_CHANGED, () => folder.enter(name))?.use((inner) => readIn(inner, rest.join("/")));
  if (!folder.stat(name)?.isFile()) return undefined;
  const fd = unless(ENTRY_CHANGED, () => folder.openFile(name, constants.O_RDONLY));
  if (fd === undefined) return undefined;
  try {
    const stats = fstatSync(fd);
    if (stats.size > LARGEST_FILE) throw new Error(`its ${name} is over ${LARGEST_FILE / MB} MB`);
    return stats.isFile() ? { bytes: readFileSync(fd), mtimeMs: stats.mtimeMs } : undefined;
  } finally {
    closeSync(fd);
  }
}

export function textIn(folder: Folder, path: RawName): RawName {
  return readIn(folder, path)?.bytes.toString("latin1") ?? "";
}

/** Calls `visit` for each file below `refs`, and returns the folders, the highest first. */
export function walkRefs(
  git: Folder,
  visit: (folder: Folder, name: RawName, path: RawName) => void,
): RawName[] {
  const folders: RawName[][] = [];
  const walk = (parent: Folder, names: RawName[]) =>
    unless(ENTRY_CHANGED, () => parent.enter(names.at(-1) ?? ""))?.use((folder) => {
      folders.push(names);
      for (const name of folder.names()) {
        if (!folder.stat(name)?.isDirectory()) visit(folder, name, [...names, name].join("/"));
        else if (names.length < MOST_DEPTH) walk(folder, [...names, name]);
      }
    });
  walk(git, ["refs"]);
  return folders.sort((a, b) => a.length - b.length).map((names) => names.join("/"));
}

export function readRefs(git: Folder, head: RawName): { refs: Refs; folders: RawName[] } {
  const loose: [RawName, string][] = [["HEAD", head.trim()]];
  // Loose refs are read first, since git packs a ref before it removes the loose one.
  const folders = walkRefs(git, (folder, name, path) => {
    if (!name.endsWith(".lock")) loose.push([path, textIn(folder, name).replace(/\r?\n$/, "")]);
  });
  return { refs: checkedRefs([...refsListedIn(textIn(git, "packed-refs")), ...loose]), folders };
}

export function refsListedIn(text: RawName): [RawName, string][] {
  return [...text.matchAll(/^(\w+) (refs\/[^\0- ]+)$/gm)].map(([, id = "", name = ""]) => [name, id]);
}

export function checkedRefs(refs: [RawName, string][]): Refs {
  return new Map(refs.filter(([name, value]) => REF_VALUE.test(value) && !/[\0- ]/.test(name)));
}

export function refsDigest(refs: Refs): string {
  const lines = [...refs].map((ref) => ref.join(" ")).sort();
  return createHash("sha256").update(lines.join("\n")).digest("hex");
}

/** Git replaces each of its files by a rename, so a few folders' times tell whether anything may have changed. */
export class Stamps {
  private readonly times: (number | undefined)[];
  private readonly isTooFresh: boolean;

  /** `readAt` is when the reading of what these paths hold began. */
  constructor(
    private readonly paths: (string | Buffer)[],
    readAt: number,
  ) {
    this.times = paths.map(changeTime);
    // A time in whole seconds tells of a file system that keeps no finer ones.
    this.isTooFresh = this.times.some(
      (time = 0) => time > readAt - (time % 1000 ? TICK_MS : 2000) && time < Date.now() + 2000,
    );
  }

  get stillHold(): boolean {
    return !this.isTooFresh && this.paths.every((path, at) => changeTime(path) === this.times[at]);
  }
}

export function pathBelow(root: string, path: RawName): Buffer {
  return Buffer.from(`${rawName(root)}/${path}`, "latin1");
}

function changeTime(path: string | Buffer): number | undefined {
  return attempt(() => lstatSync(path, { throwIfNoEntry: false })?.ctimeMs);
}
