import { setImmediate } from "node:timers/promises";
import { awakeMs } from "../../core/awake.ts";
import { attempt } from "../../core/errors.ts";
import { freeBytes } from "../../core/file-systems.ts";
import { namesIn } from "../../core/paths.ts";
import { MB, sentences } from "../../core/text.ts";
import { within } from "../../core/timing.ts";
import type { SessionRecord } from "../../device/device.ts";
import { damagedPoint } from "../../snapshots/stored-files.ts";
import type { SessionFolder } from "../files/session-folder.ts";
import { KeptPoints } from "../undo/kept-points.ts";
import type { Captured } from "../undo/point-files.ts";
import { NEXT, type Point } from "../undo/point-store.ts";
import { writeListing } from "../view/listing.ts";
import { whileSettled } from "../view/project-copies.ts";
import type { View } from "../view/view.ts";
import type { Checkpoints } from "./checkpoints.ts";
import type { DiskMeter } from "./disk-meter.ts";
import type { HistoryKeeper } from "./history-keeper.ts";
import type { Journal, RunRecord } from "./journal.ts";
import type { Recovery } from "./recovery.ts";
import type { RunQueue } from "./run-queue.ts";
import type { Saver } from "./saver.ts";
import type { Workers } from "./workers.ts";

/** A run that comes this long after the last one is owed an undo point. */
const QUIET_MS = 1000;
/** A point that was taken for a run stands before it, unless other work then keeps the run waiting this long. */
const FRESH_MS = 500;
const MOST_WAIT_MS = 5000; // @limit undoWait
const PERCENT = { ofLimit: 50, ofRoom: 25 }; // @limit undoShare
const NO_FILES: Captured = {
  files: { pages: [], skipped: [], specialPaths: [] },
  entries: [],
  note: undefined,
};

interface Parts {
  session: SessionRecord;
  folder: SessionFolder;
  journal: Journal;
  checkpoints: Checkpoints;
  workers: Workers;
  queue: RunQueue;
  saver: Saver;
  recovery: Recovery;
  disk: DiskMeter;
  history: HistoryKeeper;
  view: View | undefined;
}

/** What tells whether the latest point still stands where the session does. */
interface Latest {
  afterRun: number;
  fileChanges: number;
  /** The stamp of the folders that nothing watches, and when it was last found true. */
  unwatched: { stamp: string; checkedAt: number } | undefined;
  /** Code went on between runs, or nothing watched the files, so the point was true only as it was taken. */
  isFleeting: boolean;
}

/** Takes a session's undo points, and gives one to a run only if it stands exactly before that run. */
export class UndoPoints {
  readonly kept: KeptPoints;
  private latest: Latest | undefined;
  private taking: { done: Promise<void>; abort: AbortController } | undefined;
  /** What the runs that have just arrived wait for, in their order. */
  private waiting: Promise<void> | undefined;
  /** The run that the latest point was taken for, as it arrived. */
  private ready: { run: number; until: number } | undefined;
  private lastRunEndedAt = Number.NEGATIVE_INFINITY;
  /** A run has waited in vain, so none waits until a point has been taken in time again. */
  private isSlow = false;
  /** The first point has yet to get the listing of the project, by which an undo names what has changed there. */
  private lacksListing = false;

  constructor(private readonly parts: Parts) {
    this.kept = new KeptPoints(parts.folder, parts.session.userHome, parts.checkpoints, () => this.share());
    parts.checkpoints.isKept = (name) => this.kept.hasCheckpoint(name);
  }

  /** Whether a run that arrives now at an idle session would wait for its point. */
  get isOwed(): boolean {
    const isQuiet = awakeMs() - this.lastRunEndedAt >= QUIET_MS;
    return isQuiet && !this.isSlow && !this.parts.session.throwAway;
  }

  /** Whether a thread, a task, a timer or a process of the code's may change the session between runs. */
  get goesOn(): boolean {
    const { workers } = this.parts;
    if (!workers.sandbox) return false;
    return (
      workers.census().others.length > 0 ||
      workers.sandbox.isUnseen ||
      workers.names.some((name) => this.workerGoesOn(name))
    );
  }

  /** Checkpoints the variables and takes a point. A session that is used meanwhile gets none. */
  take(): Promise<void> {
    if (this.taking) return this.taking.done;
    const abort = new AbortController();
    const done = this.takeNow(abort.signal)
      // The next result reports a failed checkpoint, and the history shows a run with no point.
      .catch(() => this.kept.noteGarbage())
      .finally(() => {
        if (this.taking?.abort === abort) this.taking = undefined;
        if (!abort.signal.aborted && this.parts.journal.lastNumber > 0) this.kept.trimSoon();
      });
    this.taking = { done, abort };
    return done;
  }

  abandon(): void {
    this.parts.saver.abandon();
    this.taking?.abort.abort();
    this.taking = undefined;
  }

  /** Abandons the point, unless a run is waiting for it. */
  giveWay(): void {
    if (!this.waiting) this.abandon();
  }

  /** Call it before a run is queued. A run that `isOwed` a point waits a little for one, if none stands. */
  beforeRun(sandboxOpened: Promise<unknown>): Promise<void> | undefined {
    const { queue } = this.parts;
    const isOwed = this.isOwed && queue.isIdle;
    if (this.waiting || (!isOwed && !this.latest)) return this.waiting;
    const makeReady = async () => {
      await sandboxOpened.catch(() => {});
      await this.makeReady(isOwed);
      this.abandon();
    };
    this.waiting = (isOwed ? queue.inTurn(makeReady) : makeReady()).finally(() => {
      this.waiting = undefined;
    });
    return this.waiting;
  }

  noteRunStart({ id, number }: RunRecord): void {
    const { ready } = this;
    const isFresh = ready?.run === number && this.latest && awakeMs() < ready.until;
    if (isFresh || this.standsAfter(number - 1)) attempt(() => this.kept.giveNextTo(id));
    this.latest = undefined;
  }

  noteRunEnd(): void {
    this.lastRunEndedAt = awakeMs();
    if (this.lacksListing) this.addListing().catch(() => this.kept.noteGarbage());
  }

  /** After a restore, the next run is owed a point however soon it comes. */
  noteRestored(): void {
    this.abandon();
    this.latest = undefined;
    this.isSlow = false;
    this.lastRunEndedAt = Number.NEGATIVE_INFINITY;
  }

  /** Whether the checkpoints have all that a save in full could add. */
  get areVariablesSaved(): boolean {
    const { workers, checkpoints } = this.parts;
    const isWhole = checkpoints.contents().skipped_variables.length === 0;
    return isWhole && this.areCheckpointsCurrent() && !workers.names.some((name) => this.workerGoesOn(name));
  }

  /** Refuses a point whose variables are damaged. Loading them soon after does not read them a second time for that. */
  async checkedPoint(pointId: string): Promise<Point> {
    const point = this.kept.read(pointId);
    for (const [workerName, name] of Object.entries(point.checkpoints)) {
      const fault = await this.parts.checkpoints.faultIn(name);
      if (fault) throw damagedPoint(`for its ${workerName} checkpoint, ${fault}`);
    }
    return point;
  }

  /** Reads the files as they are now. Call it inside `kept.alone`. */
  async capture(
    mostBytes: number,
    { signal, isWanted }: { signal?: AbortSignal; isWanted?: (path: string) => boolean },
  ): Promise<Captured> {
    const { view, folder, workers } = this.parts;
    const mappedInodes = new Set(await workers.mappedInodes());
    const files = await this.kept.files();
    return whileSettled(
      view,
      folder,
      (copies) => files.capture({ mappedInodes, mostBytes, copies, signal }),
      isWanted,
    );
  }

  pointOf({ files, note }: Captured, lack?: string): Point {
    const { journal, checkpoints, history, recovery } = this.parts;
    const { checkpoints: paths, ...names } = checkpoints.contents();
    return {
      ...names,
      checkpoints: Object.fromEntries(
        [...journal.workers].flatMap(([name, { checkpoint }]) => (checkpoint ? [[name, checkpoint]] : [])),
      ),
      files,
      history: history.held(paths),
      marks: history.marks(),
      note: sentences(lack, recovery.unsavedLoss(), note),
    };
  }

  private standsAfter(run: number): boolean {
    const { latest } = this;
    if (latest?.unwatched && awakeMs() > latest.unwatched.checkedAt + FRESH_MS) return false;
    return latest?.afterRun === run && latest.fileChanges === this.parts.disk.changes && !latest.isFleeting;
  }

  /** Learns of every change to the files since the latest point. */
  private async checkFiles(): Promise<void> {
    const { latest, parts } = this;
    if (latest?.unwatched && !latest.isFleeting) {
      latest.isFleeting = latest.unwatched.stamp !== (await parts.disk.stampUnwatched());
      latest.unwatched.checkedAt = awakeMs();
    }
    if (latest) await parts.disk.catchUp();
  }

  private async makeReady(isOwed: boolean): Promise<void> {
    const { journal } = this.parts;
    if (!isOwed) return this.checkFiles();
    let isWanted = true;
    const getOne = async () => {
      await this.taking?.done;
      await this.checkFiles();
      if (!isWanted || this.standsAfter(journal.lastNumber)) return true;
      await this.take();
      if (isWanted) this.ready = { run: journal.lastNumber + 1, until: awakeMs() + FRESH_MS };
      return true;
    };
    this.isSlow = !(await within(MOST_WAIT_MS, getOne()));
    isWanted = false;
  }

  private async takeNow(signal: AbortSignal): Promise<void> {
    const { session, journal, saver, disk, workers } = this.parts;
    const [began, afterRun] = [awakeMs(), journal.lastNumber];
    this.latest = undefined;
    if (session.throwAway) return;
    if (afterRun === 0 && journal.workers.size === 0 && (await this.hasNoFiles())) {
      this.lacksListing = this.parts.view !== undefined;
      await this.kept.add(NEXT, this.pointOf(NO_FILES), { isSynced: false });
      this.latest = { afterRun, fileChanges: disk.changes, unwatched: undefined, isFleeting: true };
      return;
    }
    // A thread or a process that ends during the save may have changed something first.
    const wentOn = this.goesOn;
    await saver.checkpoint({ also: (name) => this.workerGoesOn(name) });
    signal.throwIfAborted();
    if (disk.isCopying || !this.areCheckpointsCurrent()) return;
    const share = this.share();
    if (disk.estimate > share && (await disk.measure()) > share) return;
    await this.kept.alone(async () => {
      await disk.catchUp();
      const fileChanges = disk.changes;
      const isFleeting = wentOn || !workers.sandbox || this.goesOn;
      const stamp = isFleeting ? undefined : await disk.stampUnwatched();
      const unwatched = stamp ? { stamp, checkedAt: Number.NEGATIVE_INFINITY } : undefined;
      const captured = await this.capture(share, { signal });
      signal.throwIfAborted();
      await this.kept.add(NEXT, this.pointOf(captured));
      signal.throwIfAborted();
      this.latest = { afterRun, fileChanges, unwatched, isFleeting };
    });
    if (awakeMs() - began < MOST_WAIT_MS) this.isSlow = false;
  }

  /** A new view is not walked, since that would slow the session's first result. */
  private async hasNoFiles(): Promise<boolean> {
    const { session, folder, view, disk } = this.parts;
    if (!view) return !session.hasView && namesIn(folder.workdir).length === 0;
    await view.whenKnown();
    await disk.catchUp();
    return view.beganEmpty && !disk.wasWritten && view.stored.departures.paths.size === 0;
  }

  private addListing(): Promise<void> {
    const { view, folder } = this.parts;
    this.lacksListing = false;
    return this.kept.alone(async () => {
      // The run's reply goes first.
      await setImmediate();
      const files = await this.kept.files();
      await view?.alone(async () => writeListing(folder.view, view.stored.listing()));
      await this.kept.fillFirst(() => files.storeBareView());
    });
  }

  /** A dead worker's checkpoint is all that the next run will find of it. */
  private areCheckpointsCurrent(): boolean {
    const { journal, saver } = this.parts;
    return [...journal.workers].every(([name, { lostBecause }]) => lostBecause || saver.isCurrent(name));
  }

  private workerGoesOn(name: string): boolean {
    return this.parts.checkpoints.summaryOf(name)?.described.goesOn === true;
  }

  /** The room is what the disk has free, or on a team server what the person's limit leaves, if that is less. */
  private share(): number {
    const { session, folder, disk } = this.parts;
    const limit = session.limits.disk_mb * MB;
    const left = disk.limit.bytes < limit ? disk.limit.bytes - disk.estimate : Number.POSITIVE_INFINITY;
    const room = Math.min(freeBytes(folder.path), left) + this.kept.bytes;
    return Math.min(limit * PERCENT.ofLimit, room * PERCENT.ofRoom) / 100;
  }
}
