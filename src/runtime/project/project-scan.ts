import { type Dirent, lstatSync, readdirSync, type Stats } from "node:fs";
import { setImmediate } from "node:timers/promises";
import { attempt } from "../../core/errors.ts";
import { childOf } from "../../core/paths.ts";
import { pacer } from "../../core/timing.ts";
import { SETTLED_MS } from "../../infra/files/folder-watch.ts";
import { secretContentOf } from "../../infra/secrets/secret-files.ts";
import { type EntryKind, type Holds, kindOfFile, kindOfFolder, markedKind } from "./entry-kinds.ts";
import { ProjectWatches } from "./project-watches.ts";
import { SecretAliases } from "./secret-aliases.ts";

const MOST_ENTRIES = 500_000; // @limit searchedEntries
const SEARCH_MS = 15_000; // @limit searchMs
const GIT_SETTINGS = /^(config|config\.worktree|modules|worktrees)$/;
// Listing a folder of this size takes tens of milliseconds.
const LARGE_FOLDER_BYTES = 256 * 1024;
const HIDDEN = new Set<EntryKind | undefined>(["secret", "secret_folder", "socket", "unsearched"]);

export interface Changes {
  /** Entries that were written, made or removed, or that changed kind. */
  paths: Set<string>;
  /** Folders in which any entry may have changed. */
  folders: Set<string>;
}

interface Listing {
  entries: Map<string, EntryKind>;
  holds: Holds;
  /** Whether its name leaves its kind open, so that a marker inside decides. */
  isPlain: boolean;
  identity: string;
  /** The folder's ctime, if that was old enough to trust when it was listed. */
  listedAt?: number | undefined;
}

export interface ScanOptions {
  mostEntries?: number;
  mostWatches?: number;
  /** For a folder that the person granted: only sockets and folders are listed. */
  socketsOnly?: boolean;
}

/** Each step lists one folder. */
type Walk = Generator<void, void>;

/** A listing of a project that keeps itself current. Paths are relative to the root, which is "". */
export class ProjectScan {
  /** How many entries are listed. */
  size = 0;
  /** What code must not reach: secrets, sockets, and folders that were not searched. */
  readonly hidden = new Map<string, EntryKind>();
  /** The folders named .git. */
  readonly repositories = new Set<string>();
  /** Grows whenever something hidden, or a repository's configuration, may have come, gone or been replaced. */
  version = 0;
  /** Hears of a change as it happens, where that is reported. The listing has it only after `refresh`. */
  onEvent = (_path: string) => {};
  private readonly listings = new Map<string, Listing>();
  private readonly unwatched = new Set<string>();
  /** Folders for which the time ran out. Each later look goes on with them. */
  private readonly postponed = new Set<string>();
  private readonly watches: ProjectWatches;
  private readonly aliases: SecretAliases;
  private readonly feeds: Changes[] = [];
  private turn: Promise<unknown> = Promise.resolve();
  private giveUpAt = 0;

  constructor(
    readonly root: string,
    private readonly closed: string[],
    private readonly options: ScanOptions = {},
  ) {
    this.watches = new ProjectWatches(
      (folder, name) => this.onEvent(joined(folder, name)),
      options.mostWatches,
    );
    this.aliases = new SecretAliases(root, this.listings, (path, kind) => this.record(path, kind));
  }

  /** Sees every write that ended before the call. */
  refresh(): Promise<void> {
    const looked = this.turn.then(() => this.look());
    this.turn = looked.catch(() => {});
    return looked;
  }

  /** The first walk, for a caller that cannot wait. */
  walkNow(): this {
    Array.from(this.update());
    return this;
  }

  follow(): { take(): Changes } {
    const feed: Changes = { paths: new Set(), folders: new Set(this.listings.keys()) };
    this.feeds.push(feed);
    return {
      take() {
        const folders = new Set([...feed.folders].sort((a, b) => a.length - b.length));
        const taken = { paths: feed.paths, folders };
        Object.assign(feed, { paths: new Set(), folders: new Set() });
        return taken;
      },
    };
  }

  entries(folder: string): ReadonlyMap<string, EntryKind> | undefined {
    return this.listings.get(folder)?.entries;
  }

  kindOf(path: string): EntryKind | undefined {
    const [folder, name] = split(path);
    return this.entries(folder)?.get(name);
  }

  /** The secrets outside the root to which links in it lead. */
  get secretsOutside(): string[] {
    return this.aliases.outside;
  }

  /** The closed folders that lie in the project. */
  get closedFolders(): string[] {
    return this.closed.flatMap((path) =>
      path.startsWith(`${this.root}/`) ? [path.slice(this.root.length + 1)] : [],
    );
  }

  absolute(path: string): string {
    return path ? childOf(this.root, path) : this.root;
  }

  close(): void {
    this.drop("");
  }

  private async look(): Promise<void> {
    if (this.listings.size > 0) {
      // The second turn of the event loop is sure to have read the kernel's queue after this call began.
      await setImmediate();
      await setImmediate();
    }
    const pace = pacer();
    for (const _step of this.update()) {
      const pause = pace();
      if (pause) await pause;
    }
  }

  private *update(): Walk {
    const stirred = this.watches.take();
    if (stirred.size + this.unwatched.size + this.postponed.size === 0 && this.listings.size > 0) return;
    this.giveUpAt = performance.now() + SEARCH_MS;
    for (const path of [...this.postponed]) {
      const [folder, name] = split(path);
      const names = stirred.get(folder) ?? new Set();
      if (names !== "all") stirred.set(folder, names.add(name));
    }
    const walks: Walk[] = [];
    const due = [...new Set([...stirred.keys(), ...this.unwatched])].sort((a, b) => a.length - b.length);
    for (const folder of due) {
      const listing = this.listings.get(folder);
      const names = stirred.get(folder);
      if (!listing) continue;
      if (names instanceof Set && !this.unwatched.has(folder)) this.examineAll(folder, listing, names, walks);
      else if (names || !this.isListedAsItIs(folder, listing)) yield* this.list(folder, listing, walks);
      else this.examineFiles(folder, listing);
      yield;
    }
    if (!this.listings.has("")) walks.push(this.walk("", "files", false));
    yield* inTurns(walks);
    if (!this.options.socketsOnly && this.aliases.update(this.hidden)) this.version++;
  }

  private *walk(folder: string, holds: Holds, isPlain: boolean): Walk {
    const below: Walk[] = [];
    if (folder && performance.now() > this.giveUpAt) {
      this.record(folder, "unsearched");
      this.postponed.add(folder);
      return;
    }
    yield* this.list(folder, { entries: new Map(), holds, isPlain, identity: "" }, below);
    yield* inTurns(below);
  }

  /** Lists one folder, and adds a walk for each subfolder that is new. */
  private *list(folder: string, listing: Listing, walks: Walk[]): Walk {
    const path = this.absolute(folder);
    const stats = statOf(path);
    const room = (this.options.mostEntries ?? MOST_ENTRIES) - this.size + listing.entries.size;
    // The watch comes first, so that nothing happens unseen between the two.
    const isListed = stats?.isDirectory() && !(this.options.socketsOnly && stats.size > LARGE_FOLDER_BYTES);
    const isWatched = stats && isListed && this.watches.add(folder, path, stats.dev);
    const found = isListed ? attempt(() => readdirSync(path, { withFileTypes: true })) : undefined;
    if (!stats || !found || (folder && (this.options.socketsOnly ? 0 : found.length) > room)) {
      this.drop(folder);
      // Code cannot enter a folder that we cannot enter, such as a database container's.
      const kind = statOf(`${path}/.`) ? "unsearched" : "closed";
      if (folder) this.record(folder, stats?.isDirectory() ? kind : undefined);
      return;
    }
    this.listings.set(folder, listing);
    if (listing.holds === "git") this.repositories.add(folder);
    listing.identity = identityOf(stats);
    listing.listedAt = Date.now() - stats.ctimeMs > SETTLED_MS ? stats.ctimeMs : undefined;
    this.unwatched[isWatched ? "delete" : "add"](folder);
    for (const feed of this.feeds) feed.folders.add(folder);
    const gone = new Set(listing.entries.keys());
    for (const [index, entry] of found.entries()) {
      gone.delete(entry.name);
      this.examine(folder, listing, entry.name, entry, walks);
      if (index % 512 === 511) yield;
    }
    for (const name of gone) this.examine(folder, listing, name, undefined, walks);
    if (listing.isPlain) this.record(folder, markedKind(listing.entries));
    yield;
  }

  private isListedAsItIs(folder: string, { listedAt }: Listing): boolean {
    return listedAt !== undefined && statOf(this.absolute(folder))?.ctimeMs === listedAt;
  }

  /** In a folder without a watch, any file may have been written in place. */
  private examineFiles(folder: string, listing: Listing): void {
    for (const feed of this.feeds) feed.folders.add(folder);
    for (const [name, kind] of listing.entries)
      if (kind === "secret" || (kind === "file" && secretContentOf(name)))
        this.examine(folder, listing, name, A_FILE, []);
  }

  private examineAll(folder: string, listing: Listing, names: Set<string>, walks: Walk[]): void {
    for (const name of names) {
      const path = joined(folder, name);
      for (const feed of this.feeds) feed.paths.add(path);
      this.examine(folder, listing, name, statOf(this.absolute(path)), walks);
    }
    if (listing.isPlain) this.record(folder, markedKind(listing.entries));
  }

  private examine(
    folder: string,
    listing: Listing,
    name: string,
    entry: Dirent | Stats | undefined,
    walks: Walk[],
  ): void {
    const path = joined(folder, name);
    const absolute = this.absolute(path);
    const known = listing.entries.has(name) ? this.listings.get(path) : undefined;
    if (known && entry?.isDirectory() && known.identity === identityOf(statOf(absolute))) return;
    if (known) this.drop(path);
    this.postponed.delete(path);
    if (listing.holds === "git" && GIT_SETTINGS.test(name)) this.version++;
    const put = (kind: EntryKind | undefined) => this.put(listing, name, path, kind);
    if (!entry?.isDirectory()) {
      const isIgnored = this.options.socketsOnly && (entry?.isFile() || entry?.isSymbolicLink());
      const kind = entry && !isIgnored ? kindOfFile(entry, absolute, name, listing.holds) : undefined;
      put(this.aliases.note(path, kind));
    } else if (this.closed.includes(absolute)) put("closed");
    else {
      const { kind, holds } = kindOfFolder(name, listing.holds);
      put(this.aliases.note(path, kind));
      if (holds) walks.push(this.walk(path, holds, kind === "folder" && holds === "files"));
    }
  }

  private record(path: string, kind: EntryKind | undefined): void {
    const [folder, name] = split(path);
    const listing = this.listings.get(folder);
    if (listing && listing.entries.get(name) !== kind) this.put(listing, name, path, kind);
  }

  private put({ entries }: Listing, name: string, path: string, kind: EntryKind | undefined): void {
    const before = entries.get(name);
    if (kind) entries.set(name, kind);
    else entries.delete(name);
    this.size += Number(kind !== undefined) - Number(before !== undefined);
    if (before && before !== kind) for (const feed of this.feeds) feed.paths.add(path);
    if (kind && HIDDEN.has(kind)) this.hidden.set(path, kind);
    else if (HIDDEN.has(before)) this.hidden.delete(path);
    else return;
    this.version++;
  }

  private drop(folder: string): void {
    this.watches.remove(folder);
    const entries = this.entries(folder);
    if (!entries) return;
    for (const name of entries.keys()) {
      const path = joined(folder, name);
      if (this.listings.has(path)) this.drop(path);
      if (this.hidden.delete(path)) this.version++;
      this.postponed.delete(path);
      this.aliases.note(path, undefined);
    }
    this.size -= entries.size;
    this.listings.delete(folder);
    if (this.repositories.delete(folder)) this.version++;
    this.unwatched.delete(folder);
    for (const feed of this.feeds) feed.folders.delete(folder);
  }
}

const A_FILE = { isFile: () => true, isDirectory: () => false, isSymbolicLink: () => false } as Dirent;

/** Siblings take turns, so that one huge folder cannot use up the limits before the source code is searched. */
function* inTurns(walks: Walk[]): Walk {
  for (let active = walks; active.length > 0; ) {
    const unfinished: Walk[] = [];
    for (const walk of active) {
      if (walk.next().done) continue;
      unfinished.push(walk);
      yield;
    }
    active = unfinished;
  }
}

function statOf(path: string): Stats | undefined {
  return attempt(() => lstatSync(path, { throwIfNoEntry: false }));
}

/** Inode numbers are used again at once, so the time of birth counts too. */
function identityOf(stats: Stats | undefined): string {
  return `${stats?.ino} ${stats?.birthtimeMs}`;
}

function joined(folder: string, name: string): string {
  return folder ? `${folder}/${name}` : name;
}

function split(path: string): [folder: string, name: string] {
  const slash = path.lastIndexOf("/");
  return [path.slice(0, Math.max(slash, 0)), path.slice(slash + 1)];
}
