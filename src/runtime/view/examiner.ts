/** Compares the workdir with the ledger, and records where the session has departed from the project or come back to it. */

import { lstatSync, rmdirSync, type Stats, unlinkSync } from "node:fs";
import { attempt, DISK_FULL, errnoOf, unless } from "../../core/errors.ts";
import { MB } from "../../core/text.ts";
import { pacer } from "../../core/timing.ts";
import { Folder, type RawName } from "../../infra/files/folder.ts";
import { spellingOf } from "../../infra/files/spelling.ts";
import { isSettled } from "../../snapshots/capture.ts";
import {
  hashOfFile,
  haveSameBytes,
  isSameTime,
  openFolder,
  stampOf,
  targetOf,
  withFile,
} from "./contents.ts";
import { type Entry, FOLDER, type Version } from "./ledger.ts";
import { readListing } from "./listing.ts";
import { below, isAtOrBelow, nameOf, namesOf, parentOf, toRaw } from "./path-map.ts";
import { SpareBases } from "./spare-bases.ts";
import { isProjectFile, type StoredView } from "./stored-view.ts";

const LARGEST_BASE_BYTES = 32 * MB; // @limit viewBaseBytes
// Deleting a folder of linked data must not copy it.
const LINKED_BASES_BYTES = 64 * MB; // @limit viewLinkedBasesBytes

/** What only a supervisor can do. An examiner without it writes nothing to the disk. */
export interface Live {
  /** The entries of a linked folder, each as a link of its own. */
  linksIn(path: RawName): [RawName, Entry][];
}

export class Examiner {
  /** The project's files that the session has changed or deleted since this was last cleared. */
  readonly changed = new Set<RawName>();
  /** The paths that the next sync must compare with the project, though that has not changed. */
  readonly returned = new Set<RawName>();
  /** The granted paths whose links code has removed or replaced, since this was last cleared. */
  readonly unlinkedGrants = new Set<RawName>();
  /** Tells whether the session has changed a file again. */
  readonly departedStamps = new Map<RawName, string>();
  /** The size of the bases that are kept of linked files. */
  private linkedBasesBytes = 0;
  readonly spares: SpareBases;

  constructor(
    private readonly stored: StoredView,
    private readonly project: string,
    private readonly live?: Live,
  ) {
    for (const [, { base }] of stored.departures.paths) this.countBase(base, 1);
    this.spares = new SpareBases(stored);
  }

  realPathOf(path: RawName): RawName {
    return `${toRaw(this.project)}/${path}`;
  }

  isTracked(path: RawName): boolean {
    const { ledger, departures } = this.stored;
    return Boolean(ledger.get(path) ?? departures.get(path)) || departures.paths.hasEntriesIn(path);
  }

  /** Examines paths that something has touched, and all that lies below them. */
  async examinePaths(paths: Iterable<RawName>): Promise<void> {
    const pace = pacer();
    for (const path of paths) {
      if (!this.isTracked(path)) continue;
      await pace();
      this.inWorkdir(parentOf(path), (folder) => this.examine(folder, path, true));
      if (this.hasEntriesIn(path)) await this.examineBelow(path);
    }
  }

  async examineBelow(top: RawName): Promise<void> {
    const { ledger, departures } = this.stored;
    const pace = pacer();
    const folders = new Set([...ledger.entries.folders(top), ...departures.paths.folders(top)]);
    for (const path of folders) {
      await pace();
      this.inWorkdir(path, (folder) => {
        for (const name of new Set([...ledger.entries.namesIn(path), ...departures.paths.namesIn(path)])) {
          const child = below(path, name);
          this.examine(folder, child, false);
          // A linked folder may just have got entries of its own.
          if (this.hasEntriesIn(child)) folders.add(child);
        }
      });
    }
  }

  /** `folder` is the path's parent, if that is there. A file that `wasTouched` is read even if its stamp is the same. */
  examine(folder: Folder | undefined, path: RawName, wasTouched: boolean): void {
    const { ledger, departures } = this.stored;
    const [entry, departure] = [ledger.get(path), departures.get(path)];
    const base = departure ? departure.base : entry;
    if (base === undefined || (departure && departures.isShelved(path))) return;
    const found = folder && statOrLocked(folder, nameOf(path));
    if (found === "locked") return;
    // Where case is ignored, a renamed entry still answers to its old name. The rename has changed its stamp.
    const mayBeRenamed =
      folder && found && stampOf(found) !== (this.departedStamps.get(path) ?? entry?.stamp);
    const stats = mayBeRenamed && isSpelledOtherwise(folder, nameOf(path)) ? undefined : found;
    if (base?.type === "folder") {
      if (folder && stats?.isSymbolicLink() && targetOf(folder, nameOf(path)) === this.realPathOf(path)) {
        // A linked folder that was moved away has been put back.
        this.forgetBelow(path);
        this.follow(path, {
          ...FOLDER,
          type: "linkedFolder",
          isDependency: base.isDependency,
          stamp: stampOf(stats),
        });
      } else if (!stats?.isDirectory()) this.depart(path, base, stats);
      else if (departure) this.follow(path, { ...FOLDER, isDependency: base.isDependency });
      return;
    }
    const stamp = stats ? stampOf(stats) : "gone";
    const lastStamp = departure ? this.departedStamps.get(path) : entry?.stamp;
    if (folder && stats && entry && !departure && hasLostItsBytes(entry, stats)) {
      if (!this.live) return;
      unlinkSync(folder.pathOf(nameOf(path)));
      this.follow(path, undefined);
      return;
    }
    const isRead = stats && base?.type === "copy" && base.content && (wasTouched || entry?.isRecent);
    if (stamp === lastStamp && !isRead) return;
    if (folder && stats && base && this.matches(folder, path, stats, base)) this.keep(path, base, stats);
    else if (base?.type === "granted" || (!base && !stats)) {
      if (base) this.unlinkedGrants.add(path);
      this.follow(path, undefined);
    } else if (base?.type === "linkedFolder" && !base.isDependency && this.live) {
      for (const [name, link] of this.live.linksIn(path)) ledger.set(below(path, name), link);
      departures.delete(path);
      ledger.set(path, FOLDER);
      this.examine(folder, path, false);
    } else {
      const isNews = !departure || (lastStamp === undefined ? wasTouched : stamp !== lastStamp);
      if (isNews && isProjectFile(base)) this.changed.add(path);
      this.depart(path, base, stats);
      this.departedStamps.set(path, stamp);
      // The session may now agree with the project.
      if (departure?.theirs !== undefined) this.returned.add(path);
    }
  }

  /** Whether what is in the workdir is that version of the project's entry. */
  matches(folder: Folder, path: RawName, stats: Stats, version: Version): boolean {
    const name = nameOf(path);
    if (stats.isSymbolicLink()) {
      const target = targetOf(folder, name);
      if (version.type === "link") return target === (version.target ?? version.content);
      return version.type !== "copy" && target === this.realPathOf(path);
    }
    if (version.type !== "copy" && version.type !== "linkedFile") return false;
    if (!stats.isFile() || stats.size !== version.size || (stats.mode & 0o777) !== version.mode) return false;
    const compare = (fd: number) =>
      version.content
        ? hashOfFile(fd, stats.size) === version.content
        : this.withOriginal(path, version, (original) => haveSameBytes(fd, original));
    return withFile(folder, name, compare) ?? false;
  }

  /** Opens the project's file, if it has the version's size and time. */
  withOriginal<T>(path: RawName, version: Version, work: (fd: number) => T): T | undefined {
    return openFolder(this.project, parentOf(path))?.use((folder) =>
      withFile(folder, nameOf(path), (fd, { size, mtimeMs }) =>
        size === version.size && (version.content || isSameTime(mtimeMs, version.mtimeMs))
          ? work(fd)
          : undefined,
      ),
    );
  }

  /** After a swap, keeps the entries that still hold. A path with no entry is filled in, if nothing is there. */
  async recheck(): Promise<void> {
    const { ledger, departures, folder: session } = this.stored;
    const listing = readListing(session.view);
    const pace = pacer();
    const byFolder = new Map<RawName, Set<RawName>>();
    for (const [path] of [...ledger.entries, ...listing])
      byFolder.set(parentOf(path), (byFolder.get(parentOf(path)) ?? new Set<RawName>()).add(path));
    const recheck = (folder: Folder, path: RawName): Entry | undefined => {
      const [entry, listed, stats] = [ledger.get(path), listing.get(path), folder.stat(nameOf(path))];
      const departure = departures.get(path);
      const isLeftOver = stats && departure?.isDeleted && entry?.stamp === stampOf(stats);
      if (isLeftOver && this.live) unlinkSync(folder.pathOf(nameOf(path)));
      if (!stats || departure) return undefined;
      if (stats.isDirectory()) return entry?.type === "folder" ? entry : undefined;
      if (entry?.stamp === stampOf(stats)) return entry;
      if (entry && this.matches(folder, path, stats, entry)) return { ...entry, stamp: stampOf(stats) };
      if (!listed || !stats.isFile()) return undefined;
      const isCopy = listed.size === stats.size && isSameTime(listed.mtimeMs, stats.mtimeMs);
      return {
        ...FOLDER,
        size: listed.size,
        mtimeMs: listed.mtimeMs,
        type: "copy",
        mode: stats.mode & 0o777,
        stamp: isCopy ? stampOf(stats) : "",
      };
    };
    for (const [parent, paths] of byFolder) {
      await pace();
      const folder = openFolder(session.workdir, parent);
      for (const path of paths) {
        const entry = folder && recheck(folder, path);
        if (entry) ledger.set(path, entry);
        else ledger.delete(path);
      }
      folder?.close();
    }
    const gone = [...departures.paths].filter(
      ([, { base, isDeleted }]) => isDeleted && base?.type === "folder",
    );
    for (const [path] of this.live ? gone.sort(([a], [b]) => b.length - a.length) : [])
      this.inWorkdir(
        parentOf(path),
        (folder) => folder && attempt(() => rmdirSync(folder.pathOf(nameOf(path)))),
      );
  }

  /** Forgets what a crash may have left half made. */
  forgetUnfinished(): void {
    const { ledger } = this.stored;
    for (const top of ledger.unfinished) {
      ledger.delete(top);
      for (const [path] of ledger.entries.hasEntriesIn(top) ? [...ledger.entries] : [])
        if (isAtOrBelow(path, top)) ledger.delete(path);
    }
  }

  private forgetBelow(top: RawName): void {
    const { ledger, departures } = this.stored;
    for (const [path] of [...ledger.entries, ...departures.paths]) {
      if (!isAtOrBelow(path, top)) continue;
      ledger.delete(path);
      departures.delete(path);
      this.changed.delete(path);
    }
  }

  hasEntriesIn(path: RawName): boolean {
    return this.stored.ledger.entries.hasEntriesIn(path) || this.stored.departures.paths.hasEntriesIn(path);
  }

  /** Nothing is known of a folder that code has locked, so `work` is not called for one. */
  inWorkdir(path: RawName, work: (folder: Folder | undefined) => void): void {
    let folder: Folder | undefined;
    try {
      folder = Folder.openBelow(this.stored.folder.workdir, namesOf(path));
    } catch (error) {
      if (errnoOf(error) === "EACCES") return;
      if (!["ENOENT", "ENOTDIR", "ELOOP"].includes(errnoOf(error) ?? "")) throw error;
      // A workdir that is gone as a whole was not deleted by code.
      if (!lstatSync(this.stored.folder.workdir, { throwIfNoEntry: false })) return;
    }
    if (folder) folder.use((open) => work(this.isRenamedFolder(path) ? undefined : open));
    else work(undefined);
  }

  /** Whether the path leads through a folder that has gone but for another spelling of its name. */
  private isRenamedFolder(path: RawName): boolean {
    if (path === "") return false;
    const { departures, folder } = this.stored;
    const isRenamed = (parent: Folder) => isSpelledOtherwise(parent, nameOf(path));
    if (departures.get(path)?.isDeleted && openFolder(folder.workdir, parentOf(path))?.use(isRenamed))
      return true;
    return this.isRenamedFolder(parentOf(path));
  }

  private keep(path: RawName, base: Version, stats: Stats): void {
    const { ledger, departures } = this.stored;
    const entry = ledger.get(path);
    const type = stats.isFile() ? "copy" : base.type;
    const isRecent = (stats.isFile() && base.content !== "" && !isSettled(stats)) || undefined;
    const kept = { ...base, type, source: entry?.source ?? "", stamp: stampOf(stats), isRecent };
    if (departures.get(path)) this.follow(path, { ...kept, source: "" });
    else if (kept.stamp !== entry?.stamp || (entry.isRecent && !isRecent)) ledger.set(path, kept);
  }

  follow(path: RawName, entry: Entry | undefined): void {
    if (entry) this.stored.ledger.set(path, entry);
    else this.stored.ledger.delete(path);
    this.countBase(this.stored.departures.get(path)?.base, -1);
    this.stored.departures.delete(path);
    this.changed.delete(path);
    this.departedStamps.delete(path);
    this.returned.add(path);
  }

  private depart(path: RawName, base: Version | null, stats: Stats | undefined): void {
    const { departures } = this.stored;
    const known = departures.get(path);
    const isDeleted = !stats || (stats.isDirectory() && base !== null && base.type !== "linkedFolder");
    if (known?.isDeleted !== isDeleted)
      departures.set(path, {
        ...known,
        base: known ? known.base : base && this.takeBase(path, base),
        isDeleted,
      });
  }

  /** The copy has been overwritten, so its content is a spare or comes from the project. It counts only if the hash agrees. */
  private takeBase(
    path: RawName,
    { type, size, mtimeMs, mode, content, target, isDependency }: Version,
  ): Version {
    const base = { type, size, mtimeMs, mode, content, target, isDependency };
    const { departures } = this.stored;
    const isWanted = this.live && isProjectFile(base) && type !== "link" && size <= LARGEST_BASE_BYTES;
    const hasRoom = type !== "linkedFile" || this.linkedBasesBytes + size <= LINKED_BASES_BYTES;
    if (!isWanted || !hasRoom || departures.fileOf(base)) return base;
    const spare = this.spares.get(path, content);
    if (spare && unless(DISK_FULL, () => departures.keepBytes(spare))) return base;
    const keep = (fd: number) =>
      content && hashOfFile(fd, size) !== content
        ? undefined
        : unless(DISK_FULL, () => departures.keepFile(fd, size));
    const kept = this.withOriginal(path, base, keep);
    const taken = { ...base, content: content || (kept ?? "") };
    this.countBase(taken, 1);
    return taken;
  }

  private countBase(base: Version | null | undefined, sign: number): void {
    if (base?.type === "linkedFile" && base.content) this.linkedBasesBytes += sign * base.size;
  }
}

/** Copies are not synced, so a power cut can leave one empty. Code cannot empty a file and keep its time of change. */
function hasLostItsBytes({ type, size, stamp, isRecent }: Entry, stats: Stats): boolean {
  return (
    stats.size === 0 &&
    size > 0 &&
    type === "copy" &&
    !isRecent &&
    !isSameTime(stats.mtimeMs, stats.ctimeMs) &&
    stamp === stampOf({ ...stats, size })
  );
}

function isSpelledOtherwise(folder: Folder, name: RawName): boolean {
  return unless(["EACCES", "ENOENT"], () => spellingOf(folder, name) !== name) ?? false;
}

function statOrLocked(folder: Folder, name: RawName): Stats | "locked" | undefined {
  try {
    return lstatSync(folder.pathOf(name), { throwIfNoEntry: false });
  } catch (error) {
    if (errnoOf(error) === "EACCES") return "locked";
    throw error;
  }
}
