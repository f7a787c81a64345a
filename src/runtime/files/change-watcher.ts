import type { Stats, WatchEventType } from "node:fs";
import { unless } from "../../core/errors.ts";
import { ENTRY_CHANGED, Folder, OUR_PREFIX, type RawName, readableName } from "../../infra/files/folder.ts";
import { EVENTS_ARE_PROMPT, type FolderWatch, watchFolder } from "../../infra/files/folder-watch.ts";
import { bytesOnDisk } from "../../infra/files/trees.ts";
import { FolderLooks } from "./folder-looks.ts";

const MOST_WATCHED_FOLDERS = 2000; // @limit watchedFolders
const MOST_WATCHED_OF_PROJECT = 20_000; // @limit watchedProjectFolders
const MOST_DEPTH = 32; // @limit watchedDepth
const MOST_PENDING = 2000;
const MOST_REMEMBERED = 50_000;
const TOOL_FOLDERS = new Set([
  "__pycache__",
  "node_modules",
  ".packages",
  ".git",
  ".venv",
  ".pytest_cache",
  ".mypy_cache",
]);

/** The entries of a tree that came from the project. They are not the session's own until it changes them. */
export interface ShownFiles {
  /** Whether the tree held nothing before they came. */
  readonly beganEmpty: boolean;
  /** Whether they have all come. */
  readonly isFilled: boolean;
  /** Resolves once `shownAt` can answer. */
  whenKnown(): Promise<void>;
  /** What is at a path, as far as is known without looking. */
  shownAt(path: RawName): "file" | "folder" | undefined;
  /** A folder's names, where it is known to hold nothing but what came from the project. */
  namesShownIn(path: RawName): Iterable<RawName> | undefined;
  isUnchanged(path: RawName, stats: Stats): boolean;
  noteEvent(path: RawName): void;
  noteMissedEvents(): void;
}

/**
 * Learns what changed in a tree from one `fs.watch` for each folder, at no cost for the files that did not change.
 *
 * With 10,000 files, walking the tree after each run would add 120 ms of CPU to a call of 4. A recursive `fs.watch`
 * holds 37 MB where this holds 8, and chokidar 86. Both also go by paths, which code can swap for links.
 */
export class ChangeWatcher {
  /** The sizes of new files by path, in order of appearance, up to the last `takeWrittenBytes`. */
  readonly created = new Map<string, number>();
  /** The paths that were written, made or removed, up to the same moment, each with whether it is still there. */
  readonly touched = new Map<string, boolean>();
  readonly beganEmpty: boolean;
  /** Counts the changes that have been seen, but for those to our own entries. */
  changes = 0;
  /** The watches, by folder: "" for the root, and otherwise a path that ends in a slash. */
  private readonly watchers = new Map<
    RawName,
    { watcher: FolderWatch; stats: Stats | undefined; isOwn: boolean }
  >();
  private readonly passedOver = new Set<RawName>();
  /** By folder and name: whether the entry appeared, as against being written to. */
  private pending = new Map<RawName, Map<RawName, boolean>>();
  private pendingCount = 0;
  private writtenBytes = 0;
  private ownFolders = 0;
  private readonly looks: FolderLooks | undefined;

  constructor(
    private readonly root: string,
    private readonly onChange = () => {},
    private readonly shown?: ShownFiles,
  ) {
    this.looks = EVENTS_ARE_PROMPT ? undefined : new FolderLooks(root);
    const entries = this.open("")?.use((folder) => this.watchFolder(folder, "", false));
    this.beganEmpty = shown?.beganEmpty ?? entries === 0;
  }

  /** The whole size of every file and folder written since the last call: at least what the tree has grown by. */
  takeWrittenBytes(): number {
    this.applyEvents();
    const taken = this.writtenBytes;
    this.writtenBytes = 0;
    return taken;
  }

  /** The folders in which a change is not seen. */
  get unwatched(): { root: string; names: RawName[] }[] {
    const prefixes = this.passedOver.has("") ? [""] : [...this.passedOver];
    return prefixes.map((prefix) => ({ root: this.root, names: namesOf(prefix) }));
  }

  /** Where events come late, finds the changes that they have yet to tell. */
  lookForChanges(): Promise<void> | undefined {
    return this.looks?.look();
  }

  close(): void {
    this.looks?.close();
    this.forget("");
  }

  private onEvent(prefix: RawName, name: RawName, appeared: boolean): void {
    this.onChange();
    this.shown?.noteEvent(prefix + name);
    if (!name.startsWith(OUR_PREFIX)) this.changes++;
    const names = this.pending.get(prefix) ?? new Map<RawName, boolean>();
    this.pending.set(prefix, names);
    if (!names.has(name)) this.pendingCount++;
    names.set(name, appeared || names.get(name) === true);
    if (this.pendingCount > MOST_PENDING) this.applyEvents();
  }

  private applyEvents(): void {
    if (this.pendingCount === 0) return;
    const pending = this.pending;
    this.pending = new Map();
    this.pendingCount = 0;
    for (const [prefix, names] of pending) {
      for (const [name, appeared] of names) if (appeared) this.rewatchIfKept(`${prefix}${name}/`);
    }
    for (const [prefix, names] of pending) {
      this.open(prefix)?.use((folder) => {
        if (!this.shown?.shownAt(prefix.slice(0, -1))) this.count(folder.stat("."));
        for (const [name, appeared] of names) this.examine(folder, prefix, name, appeared);
      });
    }
  }

  /** Node has one event for a folder that was replaced and for one whose mode or time was set. */
  private rewatchIfKept(prefix: RawName): void {
    const known = this.watchers.get(prefix);
    if (!known) return;
    const isKept = this.open(prefix)?.use((folder) => {
      if (!isSameFolder(known.stats, folder.stat("."))) return false;
      // A replacement within one tick of the clock can pass for the same folder, so watch it afresh.
      this.watchers.delete(prefix);
      this.ownFolders -= Number(known.isOwn);
      this.watchFolder(folder, prefix, false);
      known.watcher.close();
      return true;
    });
    if (!isKept) this.forget(prefix);
  }

  /** A small file takes a whole block, and some file systems count blocks only later. */
  private count(stats: Stats | undefined): void {
    if (stats) this.writtenBytes += Math.max(stats.size, bytesOnDisk(stats));
  }

  private examine(folder: Folder, prefix: RawName, name: RawName, appeared: boolean): void {
    const stats = folder.stat(name);
    const path = readableName(prefix + name);
    const { created } = this;
    if (stats && this.shown?.isUnchanged(prefix + name, stats)) return;
    if (appeared && stats?.isDirectory() && this.shown?.shownAt(prefix + name) === "folder") {
      // What happened in it before its watch began sent no event.
      this.shown.noteEvent(prefix + name);
      this.watchChild(folder, prefix, name, true);
      return;
    }
    this.count(stats);
    if (hasOtherNames(stats)) {
      this.passOver(prefix);
      this.shown?.noteMissedEvents();
    }
    if (!name.startsWith(OUR_PREFIX))
      this.touched.set(this.touched.size < MOST_REMEMBERED ? path : "*", stats !== undefined);
    if (
      stats?.isFile() &&
      !name.startsWith(OUR_PREFIX) &&
      !(this.shown && (name === ".git" || isAmongTools(prefix)))
    ) {
      if (created.has(path) || (appeared && created.size < MOST_REMEMBERED)) created.set(path, stats.size);
      return;
    }
    created.delete(path);
    if (stats?.isDirectory()) this.watchChild(folder, prefix, name, appeared);
  }

  private watchChild(parent: Folder, prefix: RawName, name: RawName, isNew: boolean): void {
    const path = `${prefix}${name}/`;
    if (name.startsWith(OUR_PREFIX) || this.watchers.has(path)) return;
    const isShown = this.shown?.shownAt(prefix + name) === "folder";
    if (isShown || (!isAmongTools(path) && prefix.split("/").length <= MOST_DEPTH))
      unless(ENTRY_CHANGED, () => parent.enter(name))?.use((folder) => this.watchFolder(folder, path, isNew));
    if (!this.watchers.has(path)) this.passOver(path);
  }

  private passOver(prefix: RawName): void {
    this.passedOver.add(this.passedOver.size < MOST_REMEMBERED ? prefix : "");
  }

  /** Lists the folder once, for what was put in it before its watch began. Returns how many entries. */
  private watchFolder(folder: Folder, prefix: RawName, isNew: boolean): number {
    const isOwn = this.shown?.shownAt(prefix.slice(0, -1)) !== "folder";
    const isFull = isOwn
      ? this.ownFolders >= MOST_WATCHED_FOLDERS
      : this.watchers.size >= MOST_WATCHED_OF_PROJECT;
    if (isFull) return 0;
    try {
      const listener = (event: WatchEventType, name: RawName | null) => {
        if (name && name !== ".") this.onEvent(prefix, name, event === "rename");
      };
      const watcher =
        this.looks?.watch(folder, prefix, listener) ?? watchFolder(folder.pathOf("."), "latin1", listener);
      this.watchers.set(prefix, { watcher, stats: folder.stat("."), isOwn });
      this.ownFolders += Number(isOwn);
    } catch {
      // Out of watches, or no right to read: this folder's new files go unreported.
      this.passOver(prefix);
    }
    const known = isNew ? undefined : this.shown?.namesShownIn(prefix.slice(0, -1));
    const names = [...(known ?? unless(ENTRY_CHANGED, () => folder.names()) ?? [])];
    for (const name of names) {
      const shown = isNew ? undefined : this.shown?.shownAt(prefix + name);
      const stats = isNew || shown ? undefined : folder.stat(name);
      if (isNew) this.examine(folder, prefix, name, true);
      else if (shown === "folder" || stats?.isDirectory()) this.watchChild(folder, prefix, name, false);
      else if (hasOtherNames(stats)) this.passOver(prefix);
    }
    return names.length;
  }

  private forget(prefix: RawName): void {
    for (const [path, { watcher, isOwn }] of this.watchers) {
      if (!path.startsWith(prefix)) continue;
      this.ownFolders -= Number(isOwn);
      watcher.close();
      this.watchers.delete(path);
    }
    const gone = readableName(prefix);
    for (const path of this.created.keys()) if (path.startsWith(gone)) this.created.delete(path);
  }

  private open(prefix: RawName): Folder | undefined {
    return unless(ENTRY_CHANGED, () => Folder.openBelow(this.root, namesOf(prefix)));
  }
}

/** A write through a name in another folder is not reported to this one. */
const hasOtherNames = (stats: Stats | undefined) => stats?.isFile() && stats.nlink > 1;
const namesOf = (prefix: RawName) => prefix.split("/").slice(0, -1);
const isAmongTools = (prefix: RawName) => namesOf(prefix).some((name) => TOOL_FOLDERS.has(name));

/** Inode numbers are used again at once, so the time of birth must be known and agree too. */
function isSameFolder(a: Stats | undefined, b: Stats | undefined): boolean {
  return Boolean(a?.birthtimeMs) && a?.birthtimeMs === b?.birthtimeMs && a?.ino === b?.ino;
}
