/** Keeps a session's workdir a private copy of its project. It lives in the supervisor, and does one thing at a time. */
import type { Stats } from "node:fs";
import { posix } from "node:path";
import { attempt, DISK_FULL, isDiskFull, unless } from "../../core/errors.ts";
import { isWithin, namesIn } from "../../core/paths.ts";
import type { Grants, SessionRecord } from "../../device/device.ts";
import type { RawName } from "../../infra/files/folder.ts";
import {
  EVENTS_ARE_PROMPT,
  type FolderWatch,
  possibleOverflows,
  watchTree,
} from "../../infra/files/folder-watch.ts";
import { withReserve } from "../../infra/home/reserve.ts";
import type { ShownFiles } from "../files/change-watcher.ts";
import { makeInSession, type SessionFolder } from "../files/session-folder.ts";
import type { Changes, ProjectScan } from "../project/project-scan.ts";
import { Examiner } from "./examiner.ts";
import { type NotCopied, ViewGit } from "./git.ts";
import { Layout } from "./layout.ts";
import type { Version } from "./ledger.ts";
import { LinkedFiles, type ViewAccess } from "./linked-files.ts";
import { differing, readListing, writeListing } from "./listing.ts";
import { Mirror } from "./mirror.ts";
import { NamedLinks } from "./named-links.ts";
import { type NewBase, setBase } from "./new-bases.ts";
import { nameOf, parentOf, toRaw, toText } from "./path-map.ts";
import { relink } from "./relinking.ts";
import { removeUnfinished } from "./removing.ts";
import { StoredView } from "./stored-view.ts";
import {
  behindLine,
  conflictLine,
  linkedLine,
  missingProjectLine,
  shelvedLine,
  unlinkedGrantLine,
  unreadableLine,
} from "./wording.ts";

// A base must be taken before the person next saves that file.
const LOOK_AFTER_MS = 10;

/** What the view needs of the workdir's watcher. */
export interface Watcher {
  /** Waits for the events of what has already happened. */
  catchUp(): Promise<void>;
  /** The folders in which a change sends no event. "" is all of them. */
  unwatchedInWorkdir(): RawName[];
  watchWorkdir(): void;
  /** The bytes that the session may still use. */
  readonly room: number;
}

interface Opened {
  stored: StoredView;
  examiner: Examiner;
  layout: Layout;
  mirror: Mirror;
  /** Whether the whole project has been brought in since the view was opened. */
  isFilled: boolean;
  /** Whether the workdir is new or restored, so that no code has run in it yet. */
  isUnused: boolean;
  /** The revisions that the stored listing has. */
  listed: string;
}

export class View implements ShownFiles {
  readonly git: ViewGit;
  /** Whether the workdir held nothing before the view was filled. */
  beganEmpty = false;
  private opened: Opened | undefined;
  private feed: { take(): Changes } | undefined;
  private turn: Promise<unknown> = Promise.resolve();
  private touched = new Set<RawName>();
  private mayHaveMissed = false;
  private hasRunCode = false;
  private hasTakenFiles = false;
  private overflows = possibleOverflows();
  private timer: NodeJS.Timeout | undefined;
  private readonly notes = new Set<string>();
  private readonly toldBehind = new Set<RawName>();
  private isProjectMissing = false;
  /** Hears of the person's saves where the scan takes no events. */
  private saves: FolderWatch | undefined;
  private namedLinks: NamedLinks | undefined;
  private notCopiedAt: { revision: string; value: NotCopied } | undefined;

  constructor(
    session: SessionRecord,
    private readonly folder: SessionFolder,
    private readonly scan: ProjectScan,
    private readonly watcher: Watcher,
    private readonly grants: () => Grants,
    private readonly runtime?: string,
  ) {
    this.git = new ViewGit({ ...session, project: scan.root, workdir: folder.workdir });
    scan.onEvent = (path) => this.noteSave(toRaw(path));
  }

  /** The state as it is in memory. Call `settle` first for it to be exact. */
  get stored(): StoredView {
    return this.opened?.stored ?? StoredView.read(this.folder);
  }

  get isFilled(): boolean {
    return this.opened?.isFilled === true && !this.opened.stored.isSwapped;
  }

  /** Whether any of the project's own files is shown as a link, through which a write is refused. */
  get hasLinkedFiles(): boolean {
    const { ledger } = this.stored;
    const isRefusing = (entry: Version | undefined) =>
      !entry?.isDependency && (entry?.type === "linkedFile" || entry?.type === "linkedFolder");
    return this.notCopiedAt?.value.linked.some((path) => isRefusing(ledger.get(path))) ?? false;
  }

  /** What git must not take for changed or deleted. It is the same object until something in it changes. */
  private get notCopied(): NotCopied {
    const { ledger, departures } = this.stored;
    const revision = `${ledger.revision} ${departures.revision} ${this.opened?.mirror.revision}`;
    if (this.notCopiedAt?.revision === revision) return this.notCopiedAt.value;
    const linked: string[] = [];
    for (const [path, { type, isDependency }] of ledger.entries) {
      const isLinked = isDependency || type === "linkedFile" || type === "linkedFolder" || type === "granted";
      if (isLinked && !departures.get(path) && !ledger.get(parentOf(path))?.isDependency) linked.push(path);
    }
    const value = { linked, leftOut: [...(this.opened?.mirror.leftOut ?? [])] };
    const isSame = JSON.stringify(value) === JSON.stringify(this.notCopiedAt?.value);
    this.notCopiedAt = { revision, value: (isSame && this.notCopiedAt?.value) || value };
    return this.notCopiedAt.value;
  }

  get access(): ViewAccess {
    const closed = [...this.scan.hidden.keys(), ...this.scan.closedFolders];
    const { read, write } = this.grants();
    const opened = [...read, ...write]
      .map((path) => posix.relative(this.scan.root, path))
      .filter((path) => this.scan.hidden.has(path));
    return { project: this.scan.root, closed, granted: this.grantedPaths().map(toText), opened };
  }

  whenKnown(): Promise<void> {
    // A view that cannot be opened says so at the next run.
    return this.inTurn(async () => {}).catch(() => {});
  }

  shownAt(path: RawName): "file" | "folder" | undefined {
    return this.opened?.stored.shownAt(path);
  }

  isUnchanged(path: RawName, stats: Stats): boolean {
    return this.opened?.stored.isUnchanged(path, stats) ?? false;
  }

  noteEvent(path: RawName): void {
    if (!this.opened?.examiner.isTracked(path)) return;
    this.touched.add(path);
    this.timer ??= setTimeout(() => {
      this.timer = undefined;
      // A failure shows at the next run, which looks again.
      this.inTurn((opened) => this.look(opened, false)).catch(() => this.noteMissedEvents());
    }, LOOK_AFTER_MS).unref();
  }

  namesShownIn(path: RawName): Iterable<RawName> | undefined {
    const isOnlyOurs = this.beganEmpty && !this.hasRunCode && !this.hasTakenFiles && path !== "";
    return isOnlyOurs && this.shownAt(path) === "folder"
      ? this.opened?.stored.ledger.entries.namesIn(path)
      : undefined;
  }

  noteRun(): void {
    this.hasRunCode = true;
  }

  noteMissedEvents(): void {
    this.mayHaveMissed = true;
  }

  /** Runs `work` while the view does nothing. */
  alone<T>(work: () => Promise<T>): Promise<T> {
    const done = this.turn.then(work);
    this.turn = done.catch(() => {});
    return done;
  }

  /** Records every change so far in the view's folder, which is then fit to be captured. */
  settle(): Promise<void> {
    // A write through a mapping sends no event.
    if (this.hasRunCode) this.noteMissedEvents();
    return this.inTurn(async (opened) => {
      await this.watcher.catchUp();
      await this.look(opened, true);
      const { ledger, departures } = opened.stored;
      const revisions = `${ledger.revision} ${departures.revision}`;
      if (!opened.isFilled || opened.listed === revisions) return;
      unless(DISK_FULL, () => {
        writeListing(this.folder.view, opened.stored.listing());
        opened.listed = revisions;
      });
    });
  }

  /** Brings in what has changed in the project. With `compares`, gives the files that differ from the stored listing. */
  sync({ compares = false } = {}): Promise<{ changedSince: string[] }> {
    return this.inTurn(async (opened) => {
      const listed = compares ? readListing(this.folder.view) : undefined;
      const { revision } = opened.mirror;
      if (this.touched.size > 0) await this.look(opened, false);
      opened.examiner.spares.release();
      if (!EVENTS_ARE_PROMPT) this.saves ??= watchTree(this.scan.root, (path) => this.noteSave(path));
      await this.scan.refresh();
      await this.bringIn(opened);
      this.save(opened);
      if (!this.isProjectMissing) for (const note of await this.git.sync(this.notCopied)) this.tell(note);
      this.watcher.watchWorkdir();
      if (opened.mirror.revision !== revision) await this.watcher.catchUp();
      const canCompare = listed?.size && !this.isProjectMissing;
      return { changedSince: canCompare ? differing(listed, opened.stored.listing()) : [] };
    });
  }

  /** Call it once the watcher has caught up. `written` are paths that are known to have been written. */
  takeChanged(written: string[] = []): Promise<string[]> {
    return this.inTurn(async (opened) => {
      for (const path of written) this.touched.add(toRaw(path));
      await this.look(opened, true);
      const changed = [...opened.examiner.changed].sort().map(toText);
      opened.examiner.changed.clear();
      return changed;
    });
  }

  /** Of the files that a caller has just written, those that are now private changes. A run's own stay untold. */
  takeChangedAmong(written: string[]): Promise<string[]> {
    this.hasTakenFiles = true;
    return this.inTurn(async (opened) => {
      const files = new LinkedFiles(this.folder.workdir, this.access);
      const places = written
        .map((path) => attempt(() => files.resolve(path)))
        .filter((place) => place?.isReal === false);
      const paths = new Set(places.map((place) => place?.path ?? ""));
      await this.watcher.catchUp();
      for (const path of paths) this.touched.add(path);
      await this.look(opened, false);
      return [...paths].filter((path) => opened.examiner.changed.delete(path)).map(toText);
    });
  }

  /** What has not been told yet, such as conflicts. */
  takeNotes(): string[] {
    const notes = [...this.notes];
    this.notes.clear();
    if (!this.opened) return notes;
    const { mirror, examiner } = this.opened;
    const take = (paths: Set<RawName>, lineOf: (paths: string[]) => string) => {
      if (paths.size > 0) notes.push(lineOf([...paths].map(toText)));
      paths.clear();
    };
    take(mirror.news.conflicts, conflictLine);
    take(mirror.news.shelved, shelvedLine);
    take(mirror.news.unreadable, unreadableLine);
    take(examiner.unlinkedGrants, unlinkedGrantLine);
    return notes;
  }

  /** Says what is linked and not copied, apart from dependencies. */
  describeLinks(): string | undefined {
    const entries = [...this.stored.ledger.entries].filter(([, { isDependency }]) => !isDependency);
    const ofType = (wanted: Version["type"]) =>
      entries.flatMap(([path, { type }]) => (type === wanted ? [toText(path)] : []));
    return linkedLine(ofType("linkedFile"), ofType("linkedFolder"));
  }

  /** Copies the linked files that this code may write or walk over. One that cannot be copied stays a link. */
  async copyLinksFor(code: string): Promise<void> {
    if (!this.opened || this.isProjectMissing) return;
    const { linked } = this.notCopied;
    if (this.namedLinks?.linked !== linked) this.namedLinks = new NamedLinks(this.stored.ledger, linked);
    const paths = this.namedLinks.usedBy(code);
    if (paths.length === 0) return;
    await this.makePrivate(paths).catch(() => {});
    // Git must now see what happens to them.
    await this.sync();
  }

  /** Replaces the links on these paths by private copies, and returns those links. */
  makePrivate(paths: string[]): Promise<string[]> {
    return this.inTurn(async (opened) => {
      const { Unlinker } = await import("./unlinking.ts");
      const files = new LinkedFiles(this.folder.workdir, this.access);
      const unlinker = new Unlinker(opened.stored, opened.examiner, opened.layout, files, this.watcher.room);
      const replaced: RawName[] = [];
      try {
        for (const given of paths) {
          const root = [this.folder.workdir, this.scan.root].find((one) => isWithin(given, one));
          const path = root ? posix.relative(root, given) : given;
          if (!path.startsWith("/")) replaced.push(...(await unlinker.unlink(path)));
        }
      } finally {
        opened.mirror.revision++;
        this.save(opened);
      }
      await this.watcher.catchUp();
      return replaced.map(toText);
    });
  }

  /**
   * Gives paths a new base. One whose content is that base follows the project again, as after an apply. Any other
   * is a private change, as after an apply was taken back.
   */
  setBases(bases: NewBase[]): Promise<void> {
    return this.inTurn(async (opened) => {
      for (const base of bases) setBase(opened, base);
      this.save(opened);
    });
  }

  private noteSave(path: RawName): void {
    if (this.hasRunCode) attempt(() => this.opened?.examiner.spares.hold(path));
  }

  private inTurn<T>(work: (opened: Opened) => Promise<T>): Promise<T> {
    return this.alone(async () =>
      work(this.opened?.stored.isSwapped === false ? this.opened : await this.open()),
    );
  }

  private async open(): Promise<Opened> {
    const { folder, scan } = this;
    this.opened = this.notCopiedAt = undefined;
    folder.requireWorkdir();
    this.beganEmpty = namesIn(folder.workdir).length === 0;
    withReserve(folder.home, () => makeInSession(folder.view));
    const stored = StoredView.read(folder);
    const layout = new Layout(scan, stored.ledger, folder.workdir);
    const examiner: Examiner = new Examiner(stored, scan.root, { linksIn: (path) => mirror.linksIn(path) });
    const mirror = new Mirror(stored, scan, layout, examiner);
    const opened = {
      stored,
      examiner,
      layout,
      mirror,
      isFilled: false,
      isUnused: stored.isSwapped,
      listed: "",
    };
    const { isSwapped } = stored;
    const isUnfinished = stored.ledger.unfinished.size > 0;
    // What a swap has brought is not ours, wherever we were writing.
    if (!isSwapped) for (const path of stored.ledger.unfinished) removeUnfinished(stored, path);
    examiner.forgetUnfinished();
    await relink(stored, scan.root);
    if (isSwapped) await examiner.recheck();
    if (isSwapped || isUnfinished) withReserve(folder.home, () => stored.claimFolders());
    if (stored.ledger.entries.size > 0) await scan.refresh();
    await examiner.examineBelow("");
    if (isSwapped) examiner.changed.clear();
    this.save(opened);
    this.touched.clear();
    this.mayHaveMissed = false;
    this.opened = opened;
    return opened;
  }

  /** `isThorough` also walks the folders that send no events. */
  private async look(opened: Opened, isThorough: boolean): Promise<void> {
    const { examiner, stored } = opened;
    const { touched } = this;
    const hasMissed = this.mayHaveMissed || this.overflows !== possibleOverflows();
    const unwatched = !isThorough ? [] : hasMissed ? [""] : this.watcher.unwatchedInWorkdir();
    if (isThorough) [this.mayHaveMissed, this.overflows] = [false, possibleOverflows()];
    this.touched = new Set();
    if (touched.size > 0) await examiner.examinePaths(touched);
    for (const path of unwatched)
      if (!path || stored.ledger.entries.hasEntriesIn(path)) await examiner.examineBelow(path);
    this.save(opened);
  }

  private async bringIn(opened: Opened): Promise<void> {
    const { mirror, layout, examiner } = opened;
    this.feed ??= this.scan.follow();
    const { paths, folders } = this.feed.take();
    const isMissing = !this.scan.entries("");
    if (isMissing && !this.isProjectMissing) this.tell(missingProjectLine(this.scan.root));
    const granted = this.grantedPaths();
    const { root } = this.scan;
    const readable = this.grants().read.flatMap((path) =>
      path.startsWith(`${root}/`) ? [toRaw(path.slice(root.length + 1))] : [],
    );
    const hasOtherGrants =
      JSON.stringify([granted, readable]) !== JSON.stringify([layout.granted, layout.readable]);
    const isWhole = !opened.isFilled || this.isProjectMissing || hasOtherGrants;
    this.isProjectMissing = isMissing;
    if (isMissing) return;
    if (this.touched.size > 0) await this.look(opened, false);
    const again = [...examiner.returned, ...mirror.failed.keys(), ...mirror.hardLinked];
    if (!isWhole && paths.size + folders.size + again.length === 0) return;
    examiner.returned.clear();
    // The feed has been taken, so a sync that fails is followed by a whole one.
    opened.isFilled = false;
    Object.assign(layout, { granted, readable });
    await layout.chooseCrowded((candidates) => this.ignoredOf(candidates));
    if (isWhole) {
      mirror.unshelveRevoked();
      if (!opened.isUnused) await examiner.examineBelow("");
      await mirror.bringInAll(this.runtime && posix.join(this.runtime, "view-copier.cjs"));
      opened.isUnused = false;
    } else {
      const byFolder = new Map<RawName, RawName[]>();
      for (const path of [...[...paths].map(toRaw), ...again])
        byFolder
          .set(parentOf(path), byFolder.get(parentOf(path)) ?? [])
          .get(parentOf(path))
          ?.push(nameOf(path));
      for (const [folder, names] of [...byFolder].sort(([a], [b]) => a.length - b.length))
        await mirror.bringIn(folder, names, true);
      for (const folder of folders) await mirror.bringIn(toRaw(folder), undefined, false);
    }
    opened.isFilled = true;
    this.tellBehind(mirror);
  }

  private tellBehind({ failed }: Mirror): void {
    for (const path of this.toldBehind) if (!failed.has(path)) this.toldBehind.delete(path);
    const untold = [...failed].filter(([path, why]) => why === "full" || !this.toldBehind.has(path));
    for (const [path] of untold) this.toldBehind.add(path);
    const isFull = untold.some(([, why]) => why === "full");
    if (untold.length > 0)
      this.tell(
        behindLine(
          untold.map(([path]) => toText(path)),
          isFull,
        ),
      );
  }

  private tell(note: string | undefined): void {
    if (note) this.notes.add(note);
  }

  /** On a full disk, code must still run to make room. What is unsaved is found again after a crash. */
  private save({ stored }: Opened): void {
    try {
      withReserve(this.folder.home, () => stored.save());
      stored.departures.removeUnusedBases();
    } catch (error) {
      // After a crash, what lies at an unfinished path is removed, so no code may write there first.
      if (!isDiskFull(error) || stored.ledger.isWriting) throw error;
    }
  }

  private grantedPaths(): RawName[] {
    const { root } = this.scan;
    const grants = this.grants().write;
    if (grants.some((path) => isWithin(root, path))) return [""];
    const inside = grants.filter((path) => isWithin(path, root));
    const outermost = inside.filter(
      (path) => !inside.some((other) => other !== path && isWithin(path, other)),
    );
    return outermost.map((path) => toRaw(posix.relative(root, path))).sort();
  }

  private async ignoredOf(folders: RawName[]): Promise<Set<RawName>> {
    const { Git } = await import("../git/run-git.ts");
    const asked = new Git(this.scan.root).feed(
      folders.map(toText).join("\0"),
      "check-ignore",
      "--stdin",
      "-z",
    );
    // Git also fails when it ignores none of them.
    return new Set((await asked.catch(() => "")).split("\0").map(toRaw));
  }
}
