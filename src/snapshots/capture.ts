import {
  closeSync,
  constants,
  existsSync,
  fstatSync,
  lstatSync,
  openSync,
  readlinkSync,
  readSync,
  type Stats,
} from "node:fs";
import { join } from "node:path";
import { DRAFT_SUFFIX } from "../core/durable.ts";
import { attempt, errnoOf, type Refusal, unless } from "../core/errors.ts";
import { formatBytes } from "../core/text.ts";
import { pacer } from "../core/timing.ts";
import type { Snapshot } from "../device/snapshot-device.ts";
import { BLOB_BYTES } from "../infra/blobs/blob-store.ts";
import { ENTRY_CHANGED, entryChanged, Folder, type RawName, readableName } from "../infra/files/folder.ts";
import type { Content, Entry, FileEntry } from "./entries.ts";
import { enterLocked, modifiedMs, openLocked, timesTellChangesIn, unlock } from "./file-access.ts";
import {
  asCodeSees,
  FILES,
  HISTORY,
  isCodes,
  LONGEST_PATH,
  MOST_ENTRIES,
  TEMP,
  UNSAVED_RUNS,
  VARIABLES,
  VIEW,
} from "./layout.ts";
import { filesOf, isPieceName, PIECE_LIST } from "./pieces.ts";
import { isHomeLink, isLeftOutOfTemp } from "./temp-files.ts";
import { chunksIn, type TreeReader, type TreeWriter } from "./tree.ts";

// Each level of folders holds a file descriptor open.
export const MOST_DEPTH = 256; // @limit savedPathLevels
const TOO_LONG = "its path is too long or too deep";
const TOP = { type: "folder", mode: 0o700, mtimeMs: 0 } as const;

/** What a view of a project has put in a workdir, and would put there again. Paths are relative to the workdir. */
export interface ProjectCopies {
  isUnchanged(path: RawName, stats: Stats): boolean;
  /** Whether the entry is known to be unchanged without a look at it. */
  isKnown?(path: RawName): boolean;
  /** Such a folder is kept only for what it holds of the session's own. */
  isProjectFolder(path: RawName): boolean;
}

export interface CaptureOptions {
  /** The files of the last snapshot. A file whose stamp is the same need not be read again. */
  unchanged: Map<RawName, { stamp: string; entry: FileEntry }>;
  mappedInodes: Set<number>;
  mostBytes: number;
  onBytes(bytes: number): void;
  tooLarge(limit: string): Refusal;
  copies?: ProjectCopies | undefined;
  /** Where the workdir lies in the tree, if not at `FILES`. */
  workdirAt?: RawName;
  leavesOut?(path: RawName): boolean;
  /** Whether this file of the folder is a piece of a checkpoint. Nothing ever writes to one, so a cache may link to it. */
  isPiece?(path: RawName): boolean;
  signal?: AbortSignal | undefined;
}

export interface SessionPlaces {
  workdir: string;
  temp: string;
  view: string;
  userHome: string;
}

/** A session's history at one moment. */
export interface HeldHistory {
  /** By the folder of each log: its files, with the sizes that they had. */
  logs: Record<string, [name: string, bytes: number][]>;
  /** The places of the runs whose work the checkpoints lack. */
  unsaved: number[];
}

/** Reads a workdir, which code may be changing, into a tree. It follows no link. */
export class Capture {
  readonly entries: Entry[] = [];
  /** For each entry, what tells later that it has not changed; "" where nothing can. */
  readonly stamps: string[] = [];
  readonly skipped: Snapshot["skipped_files"] = [];
  /** The sockets and FIFOs, which a tree cannot hold. */
  readonly specialPaths: RawName[] = [];
  /** The files that code wrote to while they were read. */
  readonly changing: string[] = [];
  private timesTellChanges = true;
  private readonly pathByInode = new Map<number, RawName>();
  private readonly pace = pacer();
  private bytes = 0;
  private userHome = "";

  constructor(
    private readonly tree: TreeWriter,
    private readonly options: CaptureOptions,
  ) {}

  async addSession(
    { workdir, temp, view, userHome }: SessionPlaces,
    checkpoints: Record<string, string>,
  ): Promise<void> {
    this.userHome = userHome;
    await this.addTop(FILES, workdir);
    await this.addTopOrEmpty(TEMP, temp);
    // The record comes after the files, so that it has the base of each that was changed meanwhile.
    if (this.options.copies) await this.addTopOrEmpty(VIEW, view);
    await this.addCheckpoints(checkpoints);
  }

  /** Adds the files of a tree that lies in another store. */
  async addStored(entries: Entry[], reader: TreeReader): Promise<void> {
    for (const entry of entries.filter(({ path }) => path !== VARIABLES)) {
      await this.pace();
      if (entry.type !== "file") {
        this.add(entry);
        continue;
      }
      const { bundle: _, ...file } = entry;
      this.add({ ...file, ...(await this.tree.addContent(reader.chunksOf(entry))) });
      this.options.onBytes(entry.size);
    }
  }

  async addCheckpoints(checkpoints: Record<string, string>): Promise<void> {
    this.add({ path: VARIABLES, ...TOP });
    for (const [language, folder] of Object.entries(checkpoints))
      await this.addCheckpoint(`${VARIABLES}/${language}`, folder);
  }

  /** Logs only grow at their end, so all but their last blob is stored already. */
  async addHistory(sessionFolder: string, { logs, unsaved }: HeldHistory): Promise<void> {
    const file = { type: "file", mode: 0o600, mtimeMs: 0 } as const;
    this.add({ path: HISTORY, ...TOP });
    for (const [log, files] of Object.entries(logs)) {
      this.add({ path: `${HISTORY}/${log}`, ...TOP });
      for (const [name, bytes] of files) {
        const fd = unless(["ENOENT"], () => openSync(join(sessionFolder, log, name), "r"));
        if (fd === undefined) continue;
        try {
          const path = `${HISTORY}/${log}/${name}`;
          const stats = fstatSync(fd);
          const stamp = stats.size === bytes ? this.stampOf(stats) : "";
          const known = await this.unchanged(path, stamp);
          this.add(
            known ?? { path, ...file, ...(await this.tree.addContent(this.chunksOf(fd, bytes))) },
            stamp,
          );
        } finally {
          closeSync(fd);
        }
      }
    }
    if (unsaved.length === 0) return;
    const chunks = chunksIn(Buffer.from(JSON.stringify(unsaved)));
    this.add({ path: `${HISTORY}/${UNSAVED_RUNS}`, ...file, ...(await this.tree.addContent(chunks)) });
  }

  /** Adds any folder as the tree's files, with no variables. */
  addFolder(onDisk: string): Promise<void> {
    return this.addTop(FILES, onDisk);
  }

  private async addCheckpoint(path: RawName, checkpoint: string): Promise<void> {
    this.add({ path, ...TOP });
    for (const [onDisk, names] of filesOf(checkpoint)) {
      this.timesTellChanges = timesTellChangesIn(onDisk);
      await Folder.open(onDisk).useAsync(async (folder) => {
        for (const name of names) {
          const stats = name === PIECE_LIST ? folder.stat(name) : lstatSync(folder.pathOf(name));
          if (stats) await this.addChild(folder, name, `${path}/${name}`, stats, 1);
        }
      });
    }
  }

  private async addTop(path: RawName, onDisk: string): Promise<void> {
    this.timesTellChanges = timesTellChangesIn(onDisk);
    this.add({ path, ...TOP });
    await Folder.open(onDisk).useAsync((folder) => this.addChildren(folder, path, 1));
  }

  private async addTopOrEmpty(path: RawName, onDisk: string): Promise<void> {
    if (existsSync(onDisk)) await this.addTop(path, onDisk);
    else this.add({ path, ...TOP });
  }

  private async addChildren(folder: Folder, parent: RawName, depth: number): Promise<void> {
    const { copies, leavesOut } = this.options;
    const relock = unlock(folder.path, folder.stats(), 0o500);
    try {
      for (const name of (await folder.pacedNames()).sort()) {
        const path = `${parent}/${name}`;
        const inView = this.inView(path);
        if (leavesOut?.(path) || (inView && copies?.isKnown?.(inView))) continue;
        const stats = folder.stat(name);
        if (!stats && folder.isOutOfReach(name)) this.skip(path, TOO_LONG);
        if (!stats || (inView && copies?.isUnchanged(inView, stats))) continue;
        if (stats.isSocket() || stats.isFIFO()) this.specialPaths.push(path);
        if (this.isScratch(folder, name, path, stats)) continue;
        await this.addChild(folder, name, path, stats, depth);
        const isBare = stats.isDirectory() && this.entries.at(-1)?.path === path;
        if (isBare && inView && copies?.isProjectFolder(inView)) this.dropLast();
      }
    } finally {
      relock();
    }
  }

  /** Gives the path in the workdir, if the entry lies there and the workdir shows a project. */
  private inView(path: RawName): RawName | undefined {
    const { copies, workdirAt = FILES } = this.options;
    return copies && path.startsWith(`${workdirAt}/`) ? path.slice(workdirAt.length + 1) : undefined;
  }

  /** Our drafts are scratch. So is a socket in the temp folder, which is nothing without the process that listens on it. */
  private isScratch(folder: Folder, name: RawName, path: RawName, stats: Stats): boolean {
    if (!isCodes(path)) return name.endsWith(DRAFT_SUFFIX);
    if (!path.startsWith(`${TEMP}/`)) return false;
    const inTemp = path.slice(TEMP.length + 1);
    const target = stats.isSymbolicLink() && attempt(() => readlinkSync(folder.pathOf(name), "latin1"));
    return target ? isHomeLink(inTemp, target, this.userHome) : stats.isSocket() || isLeftOutOfTemp(inTemp);
  }

  private async addChild(
    folder: Folder,
    name: RawName,
    path: RawName,
    stats: Stats,
    depth: number,
  ): Promise<void> {
    await this.pace();
    this.options.signal?.throwIfAborted();
    if (path.length > LONGEST_PATH || depth > MOST_DEPTH) return this.skip(path, TOO_LONG);
    const common = { path, mode: stats.mode & 0o7777, mtimeMs: modifiedMs(folder, name, stats) };
    const count = this.entries.length;
    try {
      if (stats.isDirectory()) {
        const child = unless(["EACCES"], () => folder.enter(name)) ?? enterLocked(folder, name);
        await child.useAsync(() => {
          this.add({ ...common, type: "folder" });
          return this.addChildren(child, path, depth + 1);
        });
      } else if (stats.isSymbolicLink()) {
        this.add({ ...common, type: "symlink", target: readlinkSync(folder.pathOf(name), "latin1") });
      } else if (stats.isFile()) {
        await this.addFile(folder, name, stats, common);
      } else {
        this.skip(path, `it is a ${stats.isFIFO() ? "FIFO" : stats.isSocket() ? "socket" : "device"}`);
      }
    } catch (error) {
      // Only code's files and the view's record may change under us. A fault in the store, or in a checkpoint, fails the save.
      const isUnderfoot = [...ENTRY_CHANGED, "EINVAL", "ENXIO"].includes(errnoOf(error) ?? "");
      const mayChange = isCodes(path) || path.startsWith(`${VIEW}/`);
      if (!isUnderfoot || !mayChange || this.entries.length > count + 1) throw error;
      if (isCodes(path)) this.skip(path, "it changed or could not be opened during the save");
    }
  }

  private async addFile(
    folder: Folder,
    name: RawName,
    stats: Stats,
    common: Omit<Entry, "type">,
  ): Promise<void> {
    const { path } = common;
    const isLinked = stats.nlink > 1 && isCodes(path);
    const target = isLinked ? this.pathByInode.get(stats.ino) : undefined;
    if (target) return this.add({ ...common, type: "hardlink", target });
    if (isCodes(path)) this.count(stats.size);
    // Each new link to a piece moves its time of change.
    const stamp = this.isPiece(path) ? `${stats.ino} ${stats.size} ${stats.mtimeMs}` : this.stampOf(stats);
    const known = await this.unchanged(path, stamp);
    if (known) this.add(known, stamp);
    else this.add({ ...common, type: "file", ...(await this.readContent(folder, name, path, stats)) }, stamp);
    if (isLinked) this.pathByInode.set(stats.ino, path);
  }

  private isPiece(path: RawName): boolean {
    if (!path.startsWith(`${VARIABLES}/`)) return this.options.isPiece?.(path) ?? false;
    return isPieceName(path.slice(path.lastIndexOf("/") + 1));
  }

  private async unchanged(path: RawName, stamp: string): Promise<FileEntry | undefined> {
    const known = this.options.unchanged.get(path);
    return stamp && known?.stamp === stamp && (await this.tree.stillHas(known.entry))
      ? known.entry
      : undefined;
  }

  private async readContent(folder: Folder, name: RawName, path: RawName, listed: Stats): Promise<Content> {
    const fd =
      unless(["EACCES"], () => folder.openFile(name, constants.O_RDONLY)) ?? openLocked(folder, name);
    try {
      if (!fstatSync(fd).isFile()) throw entryChanged();
      const isOneBlob = listed.size <= BLOB_BYTES && this.isPiece(path);
      const file = isOneBlob ? folder.pathOf(name) : undefined;
      const content = await this.tree.addContent(this.chunksOf(fd, listed.size), file);
      const { size, mtimeMs } = fstatSync(fd);
      if (size !== listed.size || mtimeMs !== listed.mtimeMs)
        this.changing.push(readableName(asCodeSees(path)));
      return content;
    } finally {
      closeSync(fd);
    }
  }

  /** Stops at the size that was listed, so that a growing log cannot hold up the save. */
  private async *chunksOf(fd: number, size: number): AsyncGenerator<Buffer> {
    for (let at = 0; at < size; at += BLOB_BYTES) {
      const chunk = Buffer.allocUnsafe(Math.min(BLOB_BYTES, size - at));
      const length = readSync(fd, chunk, 0, chunk.length, at);
      this.options.signal?.throwIfAborted();
      this.options.onBytes(length);
      if (length > 0) yield chunk.subarray(0, length);
      if (length < chunk.length) return;
      await this.pace();
    }
  }

  /** A file can change unseen through a mapping. */
  private stampOf(stats: Stats): string {
    const { ino, size, mtimeMs, ctimeMs } = stats;
    const isSure = this.timesTellChanges && isSettled(stats) && !this.options.mappedInodes.has(ino);
    return isSure ? `${ino} ${size} ${mtimeMs} ${ctimeMs}` : "";
  }

  private add(entry: Entry, stamp = ""): void {
    if (this.entries.length >= MOST_ENTRIES) throw this.options.tooLarge(`${MOST_ENTRIES} files and folders`);
    this.entries.push(entry);
    this.stamps.push(stamp);
  }

  private dropLast(): void {
    this.entries.pop();
    this.stamps.pop();
  }

  private count(bytes: number): void {
    this.bytes += bytes;
    if (this.bytes > this.options.mostBytes)
      throw this.options.tooLarge(`${formatBytes(this.options.mostBytes)} of files, holes included`);
  }

  private skip(path: RawName, reason: string): void {
    this.skipped.push({ path: readableName(asCodeSees(path)), reason });
  }
}

/** A file can change again unseen within one tick of its file system's clock. */
export function isSettled({ ctimeMs }: Stats): boolean {
  return Date.now() - ctimeMs > (ctimeMs % 1000 === 0 ? 2000 : 20);
}
