import { setImmediate } from "node:timers/promises";
import { awakeMs } from "../../core/awake.ts";
import { KB, MB } from "../../core/text.ts";
import type { Limits, RunOutcome } from "../../device/device.ts";
import type { RawName } from "../../infra/files/folder.ts";
import { measureTrees } from "../../infra/files/trees.ts";
import { ChangeWatcher, type ShownFiles } from "../files/change-watcher.ts";
import type { SessionFolder } from "../files/session-folder.ts";
import { diskStop } from "./stops.ts";

const MOST_ARTIFACTS = 20; // @limit artifacts
const HIDDEN_IN_TEMP = /^\.(?!home\/[^.])/;
const MOST_CREATED_FILES = 1000; // @limit historyFiles
const SLICE_MS = 0.5;
// Measuring takes at most this share of the time.
const BUSY_SHARE = 1 / 20;
const IDLE_SHARE = 1 / 200;
const IDLE_PAUSE_MS = 2000;
// A file system adds blocks of its own some time after a write, and the estimate cannot know them.
const SLACK_BYTES = 256 * KB;

export interface Growth {
  hasGrown: boolean;
  /** What the next measurement is judged against. */
  mark: number;
}

/**
 * Only growth above the limit counts, so that code can always free its way back. Above the limit, steps
 * that are smaller than the slack add up, since they do not move the mark.
 */
export function growthPast(limit: number, before: number, now: number, slack: number): Growth {
  const hasGrown = now > Math.max(limit, before + slack);
  return { hasGrown, mark: hasGrown || now <= limit ? now : Math.min(before, now) };
}

export function diskGrowthPast(limit: number, before: number, now: number): Growth {
  return growthPast(limit, before, now, SLACK_BYTES);
}

export interface DiskLimit {
  bytes: number;
  stop: ReturnType<typeof diskStop>;
}

export function diskLimitOf(limits: Limits): DiskLimit {
  return { bytes: limits.disk_mb * MB, stop: diskStop(limits) };
}

/** What a session has on disk. Calls read an estimate; the walk that corrects it runs beside them. */
export class DiskMeter {
  /** The last measurement plus every file written since. */
  estimate = 0;
  /** The bytes that the latest run began with. While old files are unmeasured, no growth is blamed on a run. */
  beforeRun = Number.POSITIVE_INFINITY;
  /** The folders in the temp folder through which variables are passing. They are not the code's. */
  readonly transfers = new Set<string>();
  /** The files of each copy into the workdir that is under way. */
  private readonly arriving = new Set<Set<string>>();
  private otherChanges = 0;
  private hasCallersFiles = false;
  private measuring: Promise<number> | undefined;
  private last = { endedAt: Number.NEGATIVE_INFINITY, tookMs: 0 };
  /** The project's files in the workdir, which do not count. */
  shown: ShownFiles | undefined;
  private watchers: { workdir?: ChangeWatcher; temp: ChangeWatcher } | undefined;
  private onChange = () => {};

  constructor(
    private readonly folder: SessionFolder,
    /** The session's limit, or what its person's limit leaves where that is less. */
    public limit: DiskLimit,
  ) {}

  get isMeasured(): boolean {
    return Number.isFinite(this.last.endedAt);
  }

  get isCopying(): boolean {
    return this.arriving.size > 0;
  }

  /** Grows whenever the files may have changed. */
  get changes(): number {
    return this.otherChanges + (this.watchers?.workdir?.changes ?? 0) + (this.watchers?.temp.changes ?? 0);
  }

  /** Whether anything is known to have been written in the workdir, since the view filled it. */
  get wasWritten(): boolean {
    return this.hasCallersFiles || Boolean(this.watchers?.workdir?.changes);
  }

  /** Differs whenever the files that `changes` does not cover may have changed. Undefined if it covers all. */
  async stampUnwatched(): Promise<string | undefined> {
    const unwatched = Object.values(this.watchers ?? {}).flatMap((watcher) => watcher.unwatched);
    return unwatched.length > 0 ? (await import("../files/folder-stamp.ts")).stampOf(unwatched) : undefined;
  }

  get isMeasuring(): boolean {
    return this.measuring !== undefined;
  }

  /** Call for each new sandbox, whose workdir may be new too. */
  watch(onChange: () => void): void {
    this.otherChanges = this.changes + 1;
    this.watchers?.workdir?.close();
    this.watchers?.temp.close();
    this.onChange = onChange;
    this.watchers = { temp: new ChangeWatcher(this.folder.temp, onChange) };
    if (!this.shown || this.shown.isFilled) this.watchWorkdir();
  }

  /** A view calls this once it is filled, since each copy would otherwise send events. No code runs before that. */
  watchWorkdir(): void {
    if (this.watchers)
      this.watchers.workdir ??= new ChangeWatcher(this.folder.workdir, this.onChange, this.shown);
  }

  unwatchedInWorkdir(): RawName[] {
    return this.watchers?.workdir?.unwatched.map(({ names }) => names.join("/")) ?? [];
  }

  noteOtherChange(): void {
    this.otherChanges++;
  }

  get room(): number {
    return this.limit.bytes - this.estimate;
  }

  isDue(isBusy: boolean): boolean {
    const pause = isBusy
      ? this.last.tookMs / BUSY_SHARE
      : Math.max(IDLE_PAUSE_MS, this.last.tookMs / IDLE_SHARE);
    return !this.measuring && awakeMs() >= this.last.endedAt + pause;
  }

  /** A walk that is under way may have passed what has just changed, so this makes a new one. */
  async measure(): Promise<number> {
    while (this.measuring) await this.measuring.catch(() => {});
    const began = awakeMs();
    this.absorbChanges();
    const before = this.estimate;
    const { workdir, temp } = this.folder;
    const shown = this.shown && { root: workdir, at: this.shown.shownAt.bind(this.shown) };
    const measure = () => measureTrees([workdir, temp], SLICE_MS, this.transfers, shown);
    this.measuring = this.shown ? this.shown.whenKnown().then(measure) : measure();
    try {
      const bytes = await this.measuring;
      this.estimate = bytes + (this.estimate - before);
      return bytes;
    } finally {
      this.measuring = undefined;
      this.last = { endedAt: awakeMs(), tookMs: awakeMs() - began };
    }
  }

  /** Waits for the events of what has already happened. Two turns of the loop include a full poll. */
  async catchUp(): Promise<void> {
    await setImmediate();
    await setImmediate();
    await this.watchers?.workdir?.lookForChanges();
    await this.watchers?.temp.lookForChanges();
    this.absorbChanges();
  }

  /** A file that the caller wrote is not a run's artifact. */
  async noteCallersFile({ path, size }: { path: string; size: number }): Promise<void> {
    this.otherChanges++;
    this.hasCallersFiles = true;
    if (!this.watchers) this.estimate += size;
    await this.catchUp();
    this.watchers?.workdir?.created.delete(path);
  }

  /** The files that the caller copies in before `ended` are not a run's artifacts. */
  async expectCallersFiles(paths: string[], ended: Promise<unknown> | undefined): Promise<void> {
    const files = new Set(paths);
    this.arriving.add(files);
    this.hasCallersFiles = true;
    this.otherChanges++;
    await ended;
    await this.catchUp();
    for (const path of files) this.watchers?.workdir?.created.delete(path);
    this.arriving.delete(files);
    // With no sandbox, nothing has watched them arrive.
    if (!this.watchers) await this.measure();
  }

  beginRun(): void {
    this.watchWorkdir();
    this.absorbChanges();
    if (this.isMeasured || this.watchers?.workdir?.beganEmpty) this.beforeRun = this.estimate;
    this.watchers?.workdir?.created.clear();
    this.watchers?.workdir?.touched.clear();
    this.watchers?.temp.touched.clear();
  }

  /** The paths that changed since `beginRun`. Of the temp folder, scratch files and hidden caches are left out. */
  writtenPaths(): string[] {
    const inTemp = [...(this.watchers?.temp.touched ?? [])]
      .filter(([path, isThere]) => isThere && !HIDDEN_IN_TEMP.test(path))
      .map(([path]) => (path === "*" ? path : `$TMPDIR/${path}`));
    return [...(this.watchers?.workdir?.touched.keys() ?? []), ...inTemp];
  }

  /** The files that appeared since `beginRun`, figures first. */
  artifacts(edited: string[]): Pick<RunOutcome, "artifacts_created" | "artifacts_omitted"> {
    const created = this.watchers?.workdir?.created;
    for (const files of this.arriving) for (const path of files) created?.delete(path);
    if (!created?.size) return {};
    const isFigure = ({ path }: { path: string }) => Number(path.startsWith("figures/"));
    // `sed -i` and many editors put a new file in the place of the one that they edit.
    const old = new Set(edited);
    const files = [...created]
      .filter(([path]) => !old.has(path))
      .map(([path, size]) => ({ path, size }))
      .sort((a, b) => isFigure(b) - isFigure(a));
    if (files.length === 0) return {};
    const omitted = files.length - MOST_ARTIFACTS;
    return {
      artifacts_created: files.slice(0, MOST_ARTIFACTS),
      ...(omitted > 0 && { artifacts_omitted: omitted }),
    };
  }

  /** Like `artifacts`, with only the paths and a far higher limit. Call it after that. */
  createdFiles(): string[] | undefined {
    const created = this.watchers?.workdir?.created;
    return created?.size ? [...created.keys()].slice(0, MOST_CREATED_FILES) : undefined;
  }

  private absorbChanges(): void {
    this.estimate += this.watchers?.workdir?.takeWrittenBytes() ?? 0;
    this.estimate += this.watchers?.temp.takeWrittenBytes() ?? 0;
    this.watchers?.temp.created.clear();
  }
}
