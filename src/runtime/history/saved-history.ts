/** The history in a snapshot: a folder with the same logs as a session's, and the places of the runs that its variables lack. */
import { existsSync, readFileSync, renameSync, statSync } from "node:fs";
import { join } from "node:path";
import { attempt, unless } from "../../core/errors.ts";
import { sessionOfRun } from "../../core/ids.ts";
import { parseUntrusted } from "../../core/json.ts";
import { MB } from "../../core/text.ts";
import { UNSAVED_RUNS } from "../../snapshots/layout.ts";
import { OUTPUT_FOLDERS, type OutputLogs, outputLogsIn } from "../output/output-logs.ts";
import type { Range, SegmentLog } from "../output/segment-log.ts";
import type { HistoryWriter } from "./history-writer.ts";
import { RunIndex, replay } from "./run-index.ts";
import { type Ended, type Mark, type Marking, RUNS_FOLDER, RunLog } from "./run-log.ts";

const LARGEST_LIST = 8 * MB;

export const UNFINISHED_AT_SAVE: Ended = {
  verdict: "CANCELLED",
  duration_ms: 0,
  remark: "This run had not finished when the snapshot was saved.",
};

/** Gives a fork its snapshot's logs as they are, so that its own snapshots share their blobs. */
export function moveHistory(saved: string, folder: string): void {
  for (const name of [RUNS_FOLDER, ...Object.values(OUTPUT_FOLDERS), UNSAVED_RUNS])
    unless(["ENOENT"], () => renameSync(join(saved, name), join(folder, name)));
  if (!existsSync(saved)) new RunLog(folder).append({ place: 0, mark: "unrecorded" });
}

export function unsavedPlacesIn(folder: string): Set<unknown> {
  const path = join(folder, UNSAVED_RUNS);
  const places = attempt(
    () => statSync(path).size < LARGEST_LIST && parseUntrusted(readFileSync(path, "utf8")),
  );
  return new Set(Array.isArray(places) ? places : []);
}

/** Whose runs a snapshot of release 0.1.0, which has no history, holds the work of. */
export interface SnapshotOrigin {
  sessionId: string | null;
  createdAt: string;
}

/**
 * Prepares a roll-back. The snapshot's runs that the session lacks are added, hidden, so nothing shows yet.
 * The result is the markings that make the history agree with the snapshot.
 */
export function prepareRollBack(
  history: HistoryWriter,
  logs: OutputLogs,
  saved: string,
  origin: SnapshotOrigin | undefined,
): Marking[] {
  const places = new Map<string, number>();
  const wanted = new Map<number, Mark>();
  const isSaved = existsSync(saved);
  const { count } = history.rebuild((run, place) => {
    places.set(run.id, place);
    if (
      !isSaved &&
      origin &&
      sessionOfRun(run.id) === origin.sessionId &&
      run.submittedAt <= origin.createdAt
    )
      wanted.set(place, "standing");
  });
  if (isSaved) takeIn(history, logs, saved, places, wanted);
  else if (!origin) return [];
  const queued = [...history.unfinished.values()];
  const markings = new Map<Mark, number[]>();
  for (let place = 0; place < history.index.count; place++) {
    const { mark, run } = history.index.rowAt(place);
    const isUndone = mark === "standing" && run && !queued.some((one) => one.place === place);
    const next = wanted.get(place) ?? (isUndone ? "undone" : mark);
    if (next === mark || (!isSaved && mark === "lost")) continue;
    if (!markings.has(next)) markings.set(next, []);
    markings.get(next)?.push(place);
  }
  // A queued run will start after the roll-back, so it must come after what that brings.
  for (const { place, row } of history.index.count > count ? queued : []) {
    history.add(history.index.runOf(row));
    history.mark([place], "hidden");
  }
  return [...markings].map(([mark, places]) => ({ mark, places }));
}

function takeIn(
  history: HistoryWriter,
  logs: OutputLogs,
  saved: string,
  places: Map<string, number>,
  wanted: Map<number, Mark>,
): void {
  const log = new RunLog(saved);
  const { rows } = replay(log);
  const index = RunIndex.inMemory(log, rows);
  const savedLogs = outputLogsIn(saved);
  const unsaved = unsavedPlacesIn(saved);
  // Ranges that overlap, as an import's may, must not be copied over and over.
  const copied = { text: 0, rich: 0 };
  const copy = (kind: keyof OutputLogs, range: Range | undefined) => {
    const isNew = range && range.start >= copied[kind];
    if (isNew) copied[kind] = Math.max(range.start, range.end);
    return isNew ? copyRange(savedLogs[kind], range, logs[kind]) : undefined;
  };
  for (const [savedPlace, row] of rows.entries()) {
    const run = row.mark === "hidden" ? undefined : index.runOf(row);
    if (!run || history.unfinished.has(run.id)) continue;
    const mark = row.mark === "standing" && (!row.end || unsaved.has(savedPlace)) ? "lost" : row.mark;
    const known = places.get(run.id);
    if (known !== undefined) {
      if (mark === "standing" || history.index.rowAt(known).mark === "hidden") wanted.set(known, mark);
      continue;
    }
    const end = index.endOf(row) ?? UNFINISHED_AT_SAVE;
    const [output, rich] = [copy("text", end.output), copy("rich", end.rich)];
    const isWhole = Boolean(output) === Boolean(end.output) && Boolean(rich) === Boolean(end.rich);
    const outputs = isWhole
      ? { output, rich: rich && { ...end.rich, ...rich } }
      : { output: undefined, rich: undefined, areOutputsDropped: true };
    const place = history.add(run, { ...end, ...outputs }, "hidden");
    places.set(run.id, place);
    wanted.set(place, mark);
  }
}

function copyRange(from: SegmentLog, range: Range, to: SegmentLog): Range | undefined {
  const reader = from.checking(range);
  to.take();
  for (let start = range.start; start < range.end; start += MB) {
    const bytes = reader.read({ start, end: Math.min(range.end, start + MB) });
    if (!bytes) return undefined;
    to.append(bytes);
  }
  return to.take();
}
