import { rmSync } from "node:fs";
import { DISK_FULL, unless } from "../../core/errors.ts";
import { sessionOfRun } from "../../core/ids.ts";
import type { SessionRecord } from "../../device/device.ts";
import type { HeldHistory } from "../../snapshots/capture.ts";
import type { Held } from "../../snapshots/drafts.ts";
import { UNSAVED_RUNS } from "../../snapshots/layout.ts";
import { workerOf } from "../../workers/languages.ts";
import type { HistoryWriter } from "../history/history-writer.ts";
import type { MarkSpan, Row } from "../history/run-index.ts";
import { type Ended, type Marking, RUNS_FOLDER, type Submitted } from "../history/run-log.ts";
import {
  moveHistory,
  prepareRollBack,
  type SnapshotOrigin,
  UNFINISHED_AT_SAVE,
  unsavedPlacesIn,
} from "../history/saved-history.ts";
import { markingsBackTo, marksNow } from "../history/undo-marks.ts";
import type { Job } from "../link/protocol.ts";
import { OUTPUT_FOLDERS, outputLogsIn } from "../output/output-logs.ts";
import type { OutputStore } from "../output/output-store.ts";
import { withMaskedTexts } from "../output/rich-log.ts";
import { Journal, type RunRecord, type WorkerRecord } from "./journal.ts";

const INTERRUPTED: Ended = {
  verdict: "RTE",
  duration_ms: 0,
  remark: "The session's processes ended before this run's verdict was stored. It is not run again.",
};

/** What the history keeps of a run, and the journal does not. */
export type RunDetails = Pick<Ended, "effects" | "files">;

/** Keeps the history in step with what happens to a session: its runs, its crashes and its roll-backs. */
export class HistoryKeeper {
  private readonly foundRuns = new Map<number, string | undefined>();

  constructor(
    private readonly session: Pick<SessionRecord, "sessionId" | "throwAway">,
    private readonly writer: HistoryWriter,
    private readonly journal: Journal,
    private readonly output: OutputStore,
  ) {}

  /** The number of places, or undefined while a full disk keeps some of the history in memory. */
  get places(): number | undefined {
    return this.writer.places;
  }

  /** A worker knows a run by its number. Related sessions can use one number twice, but only one such run stands. */
  readonly findRun = (cell: number): string | undefined => {
    if (cell <= this.journal.lastNumber && !this.foundRuns.has(cell))
      unless(DISK_FULL, () => this.writer.changeNow(() => this.foundRuns.set(cell, this.standingRun(cell))));
    return this.foundRuns.get(cell);
  };

  /** `code` and `stdin` are masked already. */
  noteSubmitted({ id, number, language, submittedAt }: RunRecord, { code, stdin, restart, by }: Job): void {
    const who = by && { via: by.via, conversation: by.conversation, person: by.person };
    const run = { id, number, language, code, stdin, restart: restart || undefined, submittedAt, by: who };
    this.writer.change(() => this.writer.add(run));
  }

  noteFinished(record: RunRecord, details: RunDetails): void {
    const end = endOf(record, details);
    if (!end) return;
    end.blocked = withMaskedTexts(end.blocked, this.output.mask);
    this.writer.change(() => this.writer.end(record.id, end));
  }

  /**
   * Call this once, when the journal has an outcome for every run. After a crash or a move it rebuilds the index,
   * adds what only the journal has, and marks what was lost.
   */
  catchUp(): void {
    const { writer, journal } = this;
    if (!writer.wasClosed || journal.isDamaged) {
      writer.change(() => this.settle());
      this.markLost();
    }
    // A fork counts on from its parent, so that `<cell 3>` in a traceback names one run.
    journal.lastNumber = Math.max(journal.lastNumber, writer.lastNumber);
    journal.lastStarted = Math.max(journal.lastStarted, writer.lastNumber);
  }

  /** Marks the runs that dead workers took with them. A save that ended after the death has kept some after all. */
  markLost(): void {
    if (this.session.throwAway) return;
    const { lastStarted } = this.journal;
    for (const [name, worker] of this.journal.workers) {
      if (!worker.lostBecause) continue;
      this.writer.change(() => {
        const runs = this.runsAfter(
          name,
          Math.min(worker.sinceRun, worker.lostSince ?? Infinity),
          lastStarted,
        );
        const isLost = ({ number }: { number: number }) => number > worker.sinceRun;
        this.writer.mark(
          runs.filter(isLost).map(({ place }) => place),
          "lost",
        );
        this.writer.mark(
          runs.filter((run) => !isLost(run)).map(({ place }) => place),
          "standing",
        );
      });
    }
  }

  /** Marks the runs whose work was in a damaged checkpoint, and gives their ids, oldest first. */
  markCheckpointLost(worker: string, lastStarted: number): string[] {
    let runs: { place: number; id: string }[] = [];
    this.writer.change(() => {
      runs = this.runsSinceRestart(worker, lastStarted);
      this.writer.mark(
        runs.map(({ place }) => place),
        "lost",
      );
    });
    return runs.map(({ id }) => id).reverse();
  }

  /** What a snapshot copies beside those checkpoints. The logs only grow, so their sizes fix this moment. */
  held(intact: Held["checkpoints"]): HeldHistory {
    const { writer, journal, output } = this;
    this.markLost();
    const unsavedOf = ([name, { sinceRun, checkpoint }]: [string, WorkerRecord]) =>
      (checkpoint && !intact[name]
        ? this.runsSinceRestart(name, journal.lastStarted)
        : this.runsAfter(name, sinceRun, journal.lastStarted)
      ).map(({ place }) => place);
    return {
      unsaved: writer.changeNow(() => [...journal.workers].flatMap(unsavedOf)),
      logs: {
        [RUNS_FOLDER]: writer.log.segments.files(),
        [OUTPUT_FOLDERS.text]: output.logs.text.files(),
        [OUTPUT_FOLDERS.rich]: output.logs.rich.files(),
      },
    };
  }

  /** Does all that needs room on the disk, before the roll-back is committed. `applyRollBack` takes the result. */
  prepareRollBack(saved: string, origin: SnapshotOrigin | undefined): Marking[] {
    const { writer, journal, output } = this;
    const sizes = () => output.logs.text.size + output.logs.rich.size;
    const before = sizes();
    try {
      return writer.changeNow(() => prepareRollBack(writer, output.logs, saved, origin));
    } finally {
      journal.lastNumber = Math.max(journal.lastNumber, writer.lastNumber);
      if (sizes() > before) {
        output.take();
        journal.noteTaken(output.logs);
      }
    }
  }

  marks(): MarkSpan[] {
    return this.writer.changeNow(() => marksNow(this.writer));
  }

  /** Like `prepareRollBack`, for one of the session's own undo points. */
  prepareUndo(marks: MarkSpan[]): Marking[] {
    return this.writer.changeNow(() => markingsBackTo(this.writer, marks));
  }

  applyRollBack(markings: Marking[]): void {
    const { writer } = this;
    this.foundRuns.clear();
    for (const { places, mark } of markings)
      writer.change(() =>
        writer.mark(
          places.filter((place) => place < writer.index.count),
          mark,
        ),
      );
  }

  /** A checkpoint calls this, so that the history outlasts a power cut as the variables do. */
  async sync(): Promise<void> {
    await Promise.all([this.writer.sync(), this.output.logs.text.sync(), this.output.logs.rich.sync()]);
  }

  close(): void {
    this.writer.close();
  }

  private standingRun(number: number): string | undefined {
    for (const { row, run } of this.newestFirst())
      if (run.number === number && row.mark !== "undone") return run.id;
    return undefined;
  }

  private isOwn({ id }: Submitted): boolean {
    return sessionOfRun(id) === this.session.sessionId;
  }

  private settle(): void {
    const { writer, journal } = this;
    const places = new Map<string, number>();
    const index = writer.rebuild(({ id }, place) => journal.runs.has(id) && places.set(id, place));
    const unsaved = unsavedPlacesIn(".");
    const lost: number[] = [];
    for (let place = 0; place < index.count; place++) {
      const row = index.rowAt(place);
      if (row.mark === "standing" && unsaved.has(place)) lost.push(place);
      const run = row.end || row.mark === "hidden" ? undefined : index.runOf(row);
      if (!run) continue;
      const record = journal.runs.get(run.id);
      const end = (record && endOf(record)) ?? (this.isOwn(run) ? INTERRUPTED : UNFINISHED_AT_SAVE);
      writer.unfinished.set(run.id, { place, row });
      writer.end(run.id, end, record ? undefined : "lost");
    }
    const records = [...journal.runs.values()].filter(({ outcome }) => outcome);
    const later = records.slice(records.findLastIndex(({ id }) => places.has(id)) + 1);
    if (writer.index.count === 0 && (later[0]?.number ?? 1) > 1)
      writer.add(undefined, undefined, "unrecorded");
    const isSalvaged = (index.count > 0 && writer.index.rowAt(index.count - 1).isInDoubt) || undefined;
    for (const record of later)
      places.set(record.id, writer.add({ ...cutRunOf(record), isSalvaged }, endOf(record)));
    for (const id of journal.loss?.runs ?? []) this.endAsJournalHas(id, places.get(id));
    const isStanding = (place: number) => writer.index.rowAt(place).mark === "standing";
    const interrupted = records.filter(({ isInterrupted }) => isInterrupted).map(({ id }) => id);
    const named = [...interrupted, ...(journal.loss?.runs ?? [])].flatMap((id) => places.get(id) ?? []);
    writer.mark([...lost, ...named.filter(isStanding)], "lost");
    rmSync(UNSAVED_RUNS, { force: true });
  }

  /** A backup reads the logs one after the other, so it can have a run's end and lack the outputs that this names. */
  private endAsJournalHas(runId: string, place: number | undefined): void {
    const { writer, journal, output } = this;
    const record = journal.runs.get(runId);
    const end = record && endOf(record);
    if (place === undefined || !end) return;
    const row = writer.index.rowAt(place);
    const stored = writer.index.endOf(row);
    if (
      (stored?.output?.end ?? 0) <= output.logs.text.size &&
      (stored?.rich?.end ?? 0) <= output.logs.rich.size
    )
      return;
    writer.unfinished.set(runId, { place, row });
    writer.end(runId, end);
  }

  /** A worker's runs that started after the run numbered `since`, and that no roll-back has undone. */
  private runsAfter(worker: string, since: number, lastStarted: number): { place: number; number: number }[] {
    const runs: { place: number; number: number }[] = [];
    for (const { place, row, run } of this.newestFirst()) {
      // Another session's run came with a snapshot, which has replaced all before it.
      if (run.number <= since || !this.isOwn(run)) break;
      if (this.ranIn(worker, row, run, lastStarted)) runs.push({ place, number: run.number });
    }
    return runs;
  }

  /** The standing runs that made a worker's variables, inherited ones included, newest first. */
  private runsSinceRestart(worker: string, lastStarted: number): { place: number; id: string }[] {
    const runs: { place: number; id: string }[] = [];
    for (const { place, row, run } of this.newestFirst()) {
      if (!this.ranIn(worker, row, run, lastStarted)) continue;
      if (row.mark === "standing") runs.push({ place, id: run.id });
      if (run.restart) break;
    }
    return runs;
  }

  /** Whether the run started in that worker, and no roll-back has undone it. */
  private ranIn(worker: string, row: Row, run: Submitted, lastStarted: number): boolean {
    if (row.mark === "undone" || workerOf(run.language) !== worker) return false;
    const end = this.writer.index.endOf(row);
    return row.end ? Boolean(end?.output ?? end?.areOutputsDropped) : run.number <= lastStarted;
  }

  private *newestFirst(): Generator<{ place: number; row: Row; run: Submitted }> {
    const { index } = this.writer;
    for (let place = index.count - 1; place >= 0; place--) {
      const row = index.rowAt(place);
      const run = row.mark === "hidden" ? undefined : index.runOf(row);
      if (run) yield { place, row, run };
    }
  }
}

/** Gives a snapshot's history to a fork whose folder no supervisor has opened yet. */
export async function inheritHistory(saved: string, folder: string): Promise<void> {
  const journal = new Journal(folder);
  try {
    moveHistory(saved, folder);
    journal.noteTaken(outputLogsIn(folder));
    await journal.sync();
  } finally {
    journal.close();
  }
}

/** The journal has only the start of a run's code, and release 0.1.0 had only the journal. */
export function cutRunOf({ id, number, language, code, submittedAt }: RunRecord): Submitted {
  return { id, number, language, code, submittedAt, cut: true };
}

export function endOf(
  { outcome, output, rich, pictures, remark }: RunRecord,
  details: RunDetails = {},
): Ended | undefined {
  if (!outcome) return undefined;
  const { verdict, duration_ms, blocked, installed, artifacts_created } = outcome;
  const { effects, files = artifacts_created?.map(({ path }) => path) } = details;
  return { verdict, duration_ms, blocked, installed, files, output, rich: rich ?? pictures, remark, effects };
}
