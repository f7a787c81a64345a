/** Brings the project's entries into the workdir, wherever the session has not departed from them. */
import { mkdirSync, type Stats, unlinkSync } from "node:fs";
import { attempt, errnoOf, isDiskFull, unless } from "../../core/errors.ts";
import { pacer } from "../../core/timing.ts";
import { ENTRY_CHANGED, type Folder, type RawName } from "../../infra/files/folder.ts";
import { MOST_DEPTH } from "../../snapshots/capture.ts";
import type { EntryKind } from "../project/entry-kinds.ts";
import type { ProjectScan } from "../project/project-scan.ts";
import {
  hashOfFile,
  isSameTime,
  NOT_AS_LISTED,
  openFolder,
  stampOf,
  targetOf,
  withFile,
} from "./contents.ts";
import { Copier } from "./copier.ts";
import type { Departure } from "./departures.ts";
import type { Examiner } from "./examiner.ts";
import { clearForGrant, endGrant } from "./granting.ts";
import { LARGE_BYTES, type Layout, SMALL_BYTES, type Wanted } from "./layout.ts";
import { type Entry, FOLDER } from "./ledger.ts";
import { below, isAtOrBelow, nameOf, namesOf, parentOf, toRaw, toText } from "./path-map.ts";
import { entryOf, isVersion, placeClone, placeCopy, placeLink, replacing } from "./placing.ts";
import { relocated } from "./relocating.ts";
import { removeUnlessUsed } from "./removing.ts";
import { makeFolders } from "./shelf.ts";
import { isProjectFile, type StoredView } from "./stored-view.ts";

const HIDDEN: (EntryKind | undefined)[] = ["secret", "secret_folder", "closed", "unsearched"];
const FEWEST_FOR_A_THREAD = 1500;

/** One folder, on both sides. */
interface Place {
  path: RawName;
  /** Undefined where the session has removed or replaced the folder. */
  to: Folder | undefined;
  /** Undefined where the project's folder is not to be shown. */
  from: Folder | undefined;
  isDependency: boolean;
  /** We have just made the folder, and the ledger says so. */
  isNew: boolean;
  isDeep: boolean;
  /** Why `from` is undefined, if the folder is still in the project. */
  isHidden: boolean;
}

/** What a sync has to tell. */
export type News = Record<"conflicts" | "shelved" | "unreadable", Set<RawName>>;

export class Mirror {
  readonly news: News = { conflicts: new Set(), shelved: new Set(), unreadable: new Set() };
  /** The paths that could not be brought up to date, with why. Each sync tries them again. */
  readonly failed = new Map<RawName, "full" | "blocked">();
  /** The project's entries that do not show. */
  readonly leftOut = new Set<RawName>();
  /** The project's files with a second name, through which a write sends no event. */
  readonly hardLinked = new Set<RawName>();
  /** Grows with each write to the workdir, and each change to `leftOut`. */
  revision = 0;
  private readonly pace = pacer();
  private readonly unreadable = new Set<RawName>();
  private copier: Copier | undefined;

  constructor(
    private readonly stored: StoredView,
    private readonly scan: ProjectScan,
    private readonly layout: Layout,
    private readonly examiner: Examiner,
  ) {}

  /** Brings some entries of a folder up to date, or all. */
  async bringIn(path: RawName, names: Iterable<RawName> | undefined, isDeep: boolean): Promise<void> {
    const { ledger, departures, folder } = this.stored;
    const known = path ? (departures.get(path)?.base ?? ledger.get(path)) : FOLDER;
    const isListed = this.scan.entries(toText(path)) !== undefined;
    // The session's changes can outlast their folder in the project.
    const isDue = isListed
      ? known?.type === "folder"
      : !known?.isDependency && this.examiner.hasEntriesIn(path);
    if (!isDue || departures.isShelved(path)) return;
    const from = isListed ? openFolder(this.scan.root, path) : undefined;
    if (isListed && !from) return;
    const isHidden =
      !isListed && [...this.scan.hidden.keys()].some((hidden) => isAtOrBelow(path, toRaw(hidden)));
    const to = openFolder(folder.workdir, path);
    const place = {
      path,
      to,
      from,
      isDependency: known?.isDependency ?? false,
      isNew: false,
      isDeep,
      isHidden,
    };
    await this.bringAll(place, isListed ? names : undefined);
  }

  /** `copierScript` is the file of a thread that may help. */
  async bringInAll(copierScript: string | undefined): Promise<void> {
    const { ledger, departures, folder } = this.stored;
    const isWorthAThread = this.scan.size - ledger.entries.size >= FEWEST_FOR_A_THREAD;
    const roots = { project: this.scan.root, workdir: folder.workdir, mostBytes: SMALL_BYTES };
    if (copierScript && isWorthAThread)
      this.copier = attempt(() => new Copier(copierScript, roots, (path, entry) => ledger.set(path, entry)));
    try {
      await this.bringIn("", undefined, true);
    } finally {
      await this.finishCopier();
    }
    for (const path of new Set([...departures.paths.folders(""), ...ledger.entries.folders("")]))
      if (!this.scan.entries(toText(path))) await this.bringIn(path, undefined, false);
  }

  private async finishCopier(): Promise<void> {
    const left = (await this.copier?.finish()) ?? [];
    this.copier = undefined;
    for (const path of left) {
      this.examiner.inWorkdir(
        parentOf(path),
        (folder) => folder && attempt(() => unlinkSync(folder.pathOf(nameOf(path)))),
      );
      await this.bringIn(parentOf(path), [nameOf(path)], false);
    }
  }

  unshelveRevoked(): void {
    for (const path of this.stored.departures.shelved) {
      if (this.layout.wanted(path, "folder", undefined) === "granted") continue;
      endGrant(this.stored, this.examiner, path);
      this.revision++;
    }
  }

  /** The entries of a folder of the project, as links. */
  linksIn(path: RawName): [RawName, Entry][] {
    const links = (from: Folder) =>
      [...(this.scan.entries(toText(path)) ?? [])].flatMap(([text, kind]): [RawName, Entry][] => {
        const name = toRaw(text);
        const wanted = this.layout.wanted(below(path, name), kind, undefined);
        const stats = wanted && from.stat(name);
        if (!stats) return [];
        const isDependency = kind === "dependencies" || kind === "package" || undefined;
        if (stats.isDirectory()) return [[name, { ...FOLDER, type: "linkedFolder", isDependency }]];
        return [[name, entryOf(stats.isFile() ? "linkedFile" : "link", stats, targetOf(from, name))]];
      });
    return openFolder(this.scan.root, path)?.use(links) ?? [];
  }

  /** Closes the place's folders. */
  private async bringAll(place: Place, only?: Iterable<RawName>): Promise<void> {
    const { ledger, departures } = this.stored;
    try {
      const kinds = place.from && this.scan.entries(toText(place.path));
      const listed = () => [...(kinds?.keys() ?? [])].map(toRaw);
      const known = () => [...ledger.entries.namesIn(place.path), ...departures.paths.namesIn(place.path)];
      const names = [...new Set(only ?? [...known(), ...listed()])];
      // Removals come first: where case is ignored, a name that changed its case is taken until then.
      const isGone = (name: RawName) => Number(!kinds?.has(toText(name)));
      if (only) names.sort((a, b) => isGone(b) - isGone(a));
      for (const name of names) {
        const path = below(place.path, name);
        try {
          this.failed.delete(path);
          const kind = place.isHidden ? "closed" : kinds?.get(toText(name));
          const wait = this.bring(place, name, path, kind) ?? this.pace();
          if (wait) await wait;
        } catch (error) {
          if (!isDiskFull(error) && ![...NOT_AS_LISTED, "EEXIST", "EISDIR"].includes(errnoOf(error) ?? ""))
            throw error;
          this.failed.set(path, isDiskFull(error) ? "full" : "blocked");
        }
      }
    } finally {
      place.to?.close();
      place.from?.close();
    }
  }

  private bring(
    place: Place,
    name: RawName,
    path: RawName,
    kind: EntryKind | undefined,
  ): Promise<void> | undefined {
    const { ledger, departures } = this.stored;
    const entry = ledger.get(path);
    const wanted = this.layout.wanted(path, kind, entry);
    if (kind && !wanted && place.from) this.noteLeftOut(path, true);
    else if (this.leftOut.size > 0) this.noteLeftOut(path, false);
    if (place.isNew && !entry && !departures.get(path))
      return wanted && this.create(place, name, path, wanted, kind);
    if (wanted === "granted") return this.grant(place, name, path);
    if (entry && !departures.get(path) && this.isCurrent(place, name, path, entry, wanted))
      return wanted === "folder" && place.isDeep ? this.descend(place, name, path, kind) : undefined;
    return this.update(place, name, path, wanted, kind);
  }

  private async update(
    place: Place,
    name: RawName,
    path: RawName,
    wanted: Wanted | undefined,
    kind: EntryKind | undefined,
  ): Promise<void> {
    const { ledger, departures } = this.stored;
    if (departures.isShelved(path)) return;
    // The events of a background process may not have arrived yet.
    this.examiner.inWorkdir(place.path, (folder) => this.examiner.examine(folder, path, true));
    const departure = departures.get(path);
    if (departure) return this.meet(place, name, path, departure, wanted, kind);
    const entry = ledger.get(path);
    if (entry && entry.type !== "folder" && (wanted === "file" || wanted === "link") && place.to) {
      const { to } = place;
      this.willWrite(place, path);
      const placed = replacing(to, name, (draft) => this.place(place, to, name, draft, wanted, entry));
      if (placed) return ledger.set(path, placed);
    }
    if (entry) await this.remove(place, name, path, entry, HIDDEN.includes(kind));
    if (wanted) await this.create(place, name, path, wanted, kind);
  }

  private isCurrent(
    place: Place,
    name: RawName,
    path: RawName,
    entry: Entry,
    wanted: Wanted | undefined,
  ): boolean {
    if (!wanted || entry.type === "granted") return false;
    if (wanted === "folder" || wanted === "linkedFolder") return entry.type === wanted;
    // A relocated copy is out of date once the home has moved.
    if (entry.type === "copy" && entry.target && entry.target !== toRaw(this.stored.folder.workdir))
      return false;
    const source = place.from?.stat(name);
    if (!source || !place.from) return false;
    this.noteLinks(path, source, place);
    if (entry.source === stampOf(source)) return true;
    const isSame = entry.type === "linkedFile" ? source.isFile() : isVersion(place.from, name, source, entry);
    // A touch must show too, since build tools go by times.
    if (!isSame || (entry.type === "copy" && !isSameTime(entry.mtimeMs, source.mtimeMs))) return false;
    if (entry.type === "linkedFile" && entry.size > LARGE_BYTES && source.size <= LARGE_BYTES) return false;
    const renewed = {
      ...entry,
      ...entryOf(entry.type, source, entry.type === "linkedFile" ? "" : entry.content, entry.stamp),
    };
    if (JSON.stringify(renewed) !== JSON.stringify(entry)) this.stored.ledger.set(path, renewed);
    return true;
  }

  private create(
    place: Place,
    name: RawName,
    path: RawName,
    wanted: Wanted,
    kind: EntryKind | undefined,
  ): Promise<void> | undefined {
    const { ledger, departures, folder } = this.stored;
    // The session has removed the folder, and the project has put something new in it.
    place.to ??= makeFolders(folder.workdir, place.path);
    const { to } = place;
    if (!to) return void this.failed.set(path, "blocked");
    const present = place.isNew ? undefined : to.stat(name);
    const isDependency = place.isDependency || kind === "dependencies" || undefined;
    if (wanted === "folder" && namesOf(path).length < MOST_DEPTH && (!present || present.isDirectory())) {
      if (!present) {
        this.willWrite(place, path);
        mkdirSync(to.pathOf(name));
      }
      ledger.set(path, isDependency ? { ...FOLDER, isDependency } : FOLDER);
      return this.descend(place, name, path, kind, !present);
    }
    if (present) {
      const isOurs = targetOf(to, name) === this.examiner.realPathOf(path);
      const isPackage = isDependency || wanted === "linkedFolder";
      const base = isPackage ? { ...FOLDER, type: "linkedFolder" as const, isDependency } : null;
      if (isOurs) {
        unlinkSync(to.pathOf(name));
        return this.create(place, name, path, wanted, kind);
      }
      if (wanted === "linkedFolder" && !isDependency && present.isDirectory())
        return this.create(place, name, path, "folder", kind);
      const departure = { base, isDeleted: false };
      departures.set(path, departure);
      return this.meet(place, name, path, departure, wanted, kind);
    }
    this.willWrite(place, path);
    const isPlain =
      place.isNew && wanted === "file" && !isDependency && this.layout.copies(SMALL_BYTES, false, undefined);
    if (isPlain && this.copier?.take(place.path, name)) return undefined;
    const placed = this.place(place, to, name, name, wanted, undefined);
    if (placed) ledger.set(path, placed);
    // The project's listing cannot hold a name that is not UTF-8.
    else if (place.from?.stat(name) || toText(name).includes("\ufffd")) this.noteUnreadable(path);
    return undefined;
  }

  /** Gives undefined for a file that cannot be read. */
  private place(
    { path: parent, from, isDependency }: Place,
    to: Folder,
    name: RawName,
    as: RawName,
    wanted: Wanted,
    replaces: Entry | undefined,
  ): Entry | undefined {
    const path = below(parent, name);
    const linkTo = (entry: Partial<Entry>) => placeLink(to, as, this.examiner.realPathOf(path), entry);
    const copyOf = (fd: number, source: Stats): Entry => {
      const target = toRaw(this.stored.folder.workdir);
      const moved = isDependency && relocated(path, fd, toRaw(this.scan.root), target);
      return moved ? { ...placeCopy(to, as, moved, source), target } : placeCopy(to, as, fd, source);
    };
    const placeFile = (fd: number, source: Stats) => {
      this.noteLinks(path, source, { isDependency });
      const copy = this.layout.copies(source.size, isDependency, replaces)
        ? unless(["ENOSPC", "EDQUOT"], () => copyOf(fd, source))
        : source.size > LARGE_BYTES && placeClone(to, as, fd, source);
      return copy || linkTo(entryOf("linkedFile", source));
    };
    const placeOwnLink = (from: Folder) => {
      const [source, content] = [from.stat(name), targetOf(from, name)];
      if (!source || content === undefined) return undefined;
      const target = this.layout.targetFor(path, content);
      return placeLink(to, as, target, { ...entryOf("link", source, content), target });
    };
    const placed =
      wanted === "file"
        ? from && withFile(from, name, placeFile)
        : wanted === "link"
          ? from && placeOwnLink(from)
          : linkTo({ type: wanted === "granted" ? wanted : "linkedFolder" });
    if (placed && isDependency) placed.isDependency = true;
    return placed;
  }

  /** With no `kind`, takes the project's entries out of the folder. */
  private descend(
    place: Place,
    name: RawName,
    path: RawName,
    kind: EntryKind | undefined,
    isNew = false,
  ): Promise<void> {
    const enter = (folder: Folder | undefined) => folder && unless(ENTRY_CHANGED, () => folder.enter(name));
    const isShown = kind === "folder" || kind === "dependencies";
    // A package that code has written to is not listed, and its files stay as they were copied.
    if (kind === "package") return Promise.resolve();
    const from = isShown ? enter(place.from) : undefined;
    if (isShown && !from) return Promise.resolve();
    const isDependency = place.isDependency || kind === "dependencies";
    return this.bringAll({
      path,
      to: enter(place.to),
      from,
      isDependency,
      isNew,
      isDeep: true,
      isHidden: HIDDEN.includes(kind),
    });
  }

  private async remove(
    place: Place,
    name: RawName,
    path: RawName,
    entry: Entry,
    isHidden: boolean,
  ): Promise<void> {
    const { to } = place;
    if (entry.type === "folder") {
      await this.descend(place, name, path, isHidden ? "closed" : undefined);
      this.revision++;
      if (to) removeUnlessUsed(to, name);
    } else if (to) {
      this.willWrite(place, path);
      unless(["ENOENT"], () => unlinkSync(to.pathOf(name)));
    }
    this.hardLinked.delete(path);
    this.stored.ledger.delete(path);
  }

  /** Compares the project with a path that the session has changed. */
  private async meet(
    place: Place,
    name: RawName,
    path: RawName,
    departure: Departure,
    wanted: Wanted | undefined,
    kind: EntryKind | undefined,
  ): Promise<void> {
    const { departures, ledger } = this.stored;
    const { base, isDeleted } = departure;
    const { from, to } = place;
    const isHidden = HIDDEN.includes(kind);
    if (base?.type === "folder")
      await this.descend(place, name, path, wanted === "folder" || isHidden ? kind : undefined);
    const source = wanted && from?.stat(name);
    const present = to?.stat(name);
    if (!source && (isDeleted || !base || !isProjectFile(base))) {
      departures.delete(path);
      ledger.delete(path);
      return;
    }
    if (isHidden || base?.isDependency) return;
    if (source && from && base && isVersion(from, name, source, base)) {
      if (departure.theirs !== undefined) departures.set(path, { base, isDeleted });
      return;
    }
    if (source?.isDirectory() && (present?.isDirectory() || (isDeleted && !present))) {
      // Both sides have put a folder in a file's place, or both have removed the file.
      this.examiner.follow(path, undefined);
      return this.create(place, name, path, "folder", kind);
    }
    if (isDeleted && !present && base?.type === "folder" && wanted) {
      this.examiner.follow(path, undefined);
      return this.create(place, name, path, wanted, kind);
    }
    if (source && from && to && present && source.size === present.size) {
      const content = targetOf(from, name) ?? withFile(from, name, (fd) => hashOfFile(fd, source.size));
      const theirs = entryOf(source.isFile() ? "copy" : "link", source, content, stampOf(present));
      if (content && this.examiner.matches(to, path, present, theirs))
        return this.examiner.follow(path, theirs);
    }
    const theirs = source ? { size: source.size, mtimeMs: source.mtimeMs } : null;
    if (departure.theirs === undefined) this.news.conflicts.add(path);
    if (JSON.stringify(theirs) !== JSON.stringify(departure.theirs))
      departures.set(path, { ...departure, theirs });
  }

  /** Makes the path one link to the real one. What is private there goes on the shelf. */
  private async grant(place: Place, name: RawName, path: RawName): Promise<void> {
    const { ledger } = this.stored;
    const isLinked = place.to && targetOf(place.to, name) === this.examiner.realPathOf(path);
    if (isLinked && ledger.get(path)?.type === "granted") return;
    const isWritable = this.layout.granted.some((granted) => isAtOrBelow(path, granted));
    // The session's own file stays in the place of a secret that it may only read.
    if (!isWritable && !isLinked && place.to?.stat(name)) return;
    if (await clearForGrant(this.stored, this.examiner, place.to, path, Boolean(isLinked)))
      this.news.shelved.add(path);
    if (place.to?.stat(name) && !isLinked) this.failed.set(path, "blocked");
    else await this.create(place, name, path, "granted", undefined);
  }

  private willWrite(place: Place, path: RawName): void {
    this.revision++;
    if (!place.isNew) this.stored.ledger.willWrite(path);
  }

  private noteUnreadable(path: RawName): void {
    if (!this.unreadable.has(path)) this.news.unreadable.add(path);
    this.unreadable.add(path);
    this.noteLeftOut(path, true);
  }

  private noteLeftOut(path: RawName, isLeftOut: boolean): void {
    if (this.leftOut.has(path) === isLeftOut) return;
    this.leftOut[isLeftOut ? "add" : "delete"](path);
    this.revision++;
  }

  private noteLinks(path: RawName, { nlink }: Stats, { isDependency }: Pick<Place, "isDependency">): void {
    if (nlink > 1 && !isDependency) this.hardLinked.add(path);
    else if (this.hardLinked.size > 0) this.hardLinked.delete(path);
  }
}
