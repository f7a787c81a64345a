import { closeSync, constants, fstatSync, ftruncateSync, openSync, writeSync } from "node:fs";
import { join } from "node:path";
import { DISK_FULL, errnoOf, unless } from "../../core/errors.ts";
import { readClosingNote, removeClosingNote, writeClosingNote } from "./closing-note.ts";
import {
  bytesOf,
  DamagedIndex,
  emptyRow,
  INDEX_FILE,
  ROW_BYTES,
  type Row,
  RunIndex,
  replay,
  rowAfter,
} from "./run-index.ts";
import { type Ended, type Entry, type Mark, RunLog, type Submitted } from "./run-log.ts";

// A stop moves the folder away before it ends the runs.
const UNWRITABLE = [...DISK_FULL, "ENOENT"];

/** Appends to a session's history. Of the runs, it remembers only where the unfinished ones are. */
export class HistoryWriter {
  readonly log: RunLog;
  /** The highest number that a run has. */
  lastNumber = 0;
  /** Whether the last supervisor left nothing to settle. */
  readonly wasClosed: boolean;
  /** The runs that have no end yet, by id. */
  readonly unfinished = new Map<string, { place: number; row: Row }>();
  private rows: RunIndex | undefined;
  private fd: number | undefined;
  /** What a full disk has put off, in order. */
  private readonly waiting: (() => void)[] = [];

  constructor(
    private readonly folder: string,
    private readonly guard: (write: () => number) => number = (write) => write(),
  ) {
    this.log = new RunLog(folder);
    const note = readClosingNote(folder, this.log.size);
    removeClosingNote(folder);
    this.wasClosed = note !== undefined;
    if (!note) return;
    this.lastNumber = note.lastNumber;
    this.rows = unless(UNWRITABLE, () => RunIndex.inFile(this.log, note.places, this.openIndex()));
  }

  /** Use it only inside `change`, which knows what to do when the index is damaged or cannot be rebuilt. */
  get index(): RunIndex {
    this.rows ??= this.rebuild();
    return this.rows;
  }

  /** The number of places, or undefined while the disk lacks some of the history. */
  get places(): number | undefined {
    this.flush();
    return this.waiting.length === 0 ? this.rows?.count : undefined;
  }

  /** Does `work` now, or as soon as the disk has room. It may be begun more than once. */
  change(work: () => void): void {
    this.waiting.push(work);
    this.flush();
  }

  /** Like `change`, but throws when the disk is full. */
  changeNow<T>(work: () => T): T {
    while (this.waiting[0]) {
      this.withWholeIndex(this.waiting[0]);
      this.waiting.shift();
    }
    return this.withWholeIndex(work);
  }

  flush(): void {
    try {
      if (this.waiting.length > 0) this.changeNow(() => {});
    } catch (error) {
      // A run must get its answer whatever the disk does. The work waits, and readers are told that the history is behind.
      if (!UNWRITABLE.includes(errnoOf(error) ?? "")) console.error(error);
    }
  }

  /** Gives the new place. A place with no run stands for runs that are missing. */
  add(run?: Submitted, end?: Ended, mark?: Mark): number {
    const place = this.index.count;
    const row = this.append({ place, run, end, mark }, place, emptyRow());
    if (run && !end) this.unfinished.set(run.id, { place, row });
    this.lastNumber = Math.max(this.lastNumber, run?.number ?? 0);
    return place;
  }

  end(runId: string, end: Ended, mark?: Mark): void {
    const open = this.unfinished.get(runId);
    if (open) this.append({ place: open.place, end, mark }, open.place, open.row);
    this.unfinished.delete(runId);
  }

  mark(places: number[], mark: Mark): void {
    const changed = places.filter((place) => this.index.rowAt(place).mark !== mark);
    if (changed.length === 0) return;
    this.log.append({ places: changed, mark }, this.guard);
    for (const place of changed) this.writeRow(place, { ...this.index.rowAt(place), mark });
    for (const { place, row } of this.unfinished.values()) if (changed.includes(place)) row.mark = mark;
  }

  /** Makes the index again from the log, and adds a place for lines that the log has lost at its end. */
  rebuild(visit?: (run: Submitted, place: number) => void): RunIndex {
    const fd = this.openIndex();
    const placesBefore = Math.floor(fstatSync(fd).size / ROW_BYTES);
    const { rows, endsDamaged } = replay(this.log, (run, place) => {
      this.lastNumber = Math.max(this.lastNumber, run.number);
      visit?.(run, place);
    });
    if (endsDamaged || rows.length < placesBefore) {
      this.log.append({ place: rows.length }, this.guard);
      rows.push(emptyRow());
      for (const row of rows) row.isInDoubt = true;
    }
    const bytes = bytesOf(rows);
    for (let done = 0; done < bytes.length; )
      done += this.guard(() => writeSync(fd, bytes, done, bytes.length - done, done));
    ftruncateSync(fd, bytes.length);
    this.rows = RunIndex.inFile(this.log, rows.length, fd);
    return this.rows;
  }

  /** The index is not synced: after a power cut there is no closing note that holds, and it is rebuilt. */
  sync(): Promise<void> {
    this.flush();
    return this.log.segments.sync();
  }

  close(): void {
    const { places, lastNumber } = this;
    if (places === undefined || this.unfinished.size > 0) return;
    unless(UNWRITABLE, () => writeClosingNote(this.folder, { places, lastNumber, logBytes: this.log.size }));
  }

  private withWholeIndex<T>(work: () => T): T {
    try {
      return work();
    } catch (error) {
      if (!(error instanceof DamagedIndex) && errnoOf(error) !== "EIO") throw error;
      this.rebuild();
      return work();
    }
  }

  private append(entry: Entry, place: number, before: Row): Row {
    const row = rowAfter(before, entry, this.log.append(entry, this.guard));
    this.writeRow(place, row);
    return row;
  }

  /** The line is in the log already, so a row that cannot be written only gives up the index. */
  private writeRow(place: number, row: Row): void {
    const { rows, fd } = this;
    if (!rows || fd === undefined) return;
    const write = () => writeSync(fd, bytesOf([row]), 0, ROW_BYTES, place * ROW_BYTES);
    if (unless(DISK_FULL, () => this.guard(write)) === ROW_BYTES)
      rows.count = Math.max(rows.count, place + 1);
    else this.rows = undefined;
  }

  private openIndex(): number {
    const fd = this.guard(() =>
      openSync(join(this.folder, INDEX_FILE), constants.O_RDWR | constants.O_CREAT, 0o600),
    );
    if (this.fd !== undefined) closeSync(this.fd);
    this.rows = undefined;
    this.fd = fd;
    return fd;
  }
}
