import { MB, shorten } from "../../core/text.ts";
import type { RunReport, RunSummary, RunView } from "../../device/device.ts";
import type { OutputsSoFar } from "../history/run-outputs.ts";
import type { OutputStore } from "../output/output-store.ts";
import type { ActiveRun } from "./active-run.ts";
import type { RunRecord } from "./journal.ts";

const LONGEST_PROGRESS_BAR = 500;
const CODE_SHOWN = 80;
// The page reads a running run's outputs twice a second.
const WATCHED_BYTES = 8 * MB; // @limit watchedOutputBytes

export function reportOnFinished(run: RunRecord, output: OutputStore, view: RunView): RunReport {
  const { text, truncated, nextOffset } = output.read(run.output ?? { start: 0, end: 0 }, view, [
    run.outcome,
    run.recovered,
    run.meanwhile?.text,
  ]);
  const isPaging = view.offset !== undefined;
  const isLastPage = !isPaging || !truncated;
  const drawn = run.rich?.hasPictures ? run.rich : run.pictures;
  const pictures = drawn && output.readPictures(drawn, view.offset, isLastPage ? undefined : nextOffset);
  const remarks = [
    run.remark,
    drawn && !pictures && "This run's pictures are damaged on the disk, and are not shown.",
  ];
  const ending = remarks.map((remark) => (remark ? `[sessionwell] ${remark}\n` : "")).join("");
  return {
    run_id: run.id,
    state: "finished",
    ...run.outcome,
    stdout: text.stdout,
    stderr: isLastPage ? text.stderr + ending : text.stderr,
    result: text.result || undefined,
    output_truncated: truncated || undefined,
    next_offset: isLastPage ? undefined : nextOffset,
    unenforced: run.unenforced,
    recovered: run.recovered,
    meanwhile: run.meanwhile?.text,
    pictures,
  };
}

export function reportOnActive(
  run: ActiveRun,
  isWaiting: boolean,
  output: OutputStore,
  view: RunView,
): RunReport {
  const start = run.record.output?.start;
  if (start !== undefined) output.flush();
  // A throw-away run has taken its output, with the sums, a while before it counts as finished.
  const range = run.record.output?.sums ? run.record.output : output.untaken;
  const rich = run.record.output?.sums ? run.record.rich : output.untakenRich;
  const drawn = start !== undefined && rich?.hasPictures ? rich : undefined;
  const { text, truncated, nextOffset } = output.read(
    start === undefined ? { start: output.size, end: output.size } : range,
    view,
  );
  const bar = (stream: "stdout" | "stderr") =>
    start === undefined ? "" : shorten(output.progressBar(stream), LONGEST_PROGRESS_BAR);
  // Pages are joined by their reader, so they hold only text that will not change.
  const isPaging = view.offset !== undefined;
  return {
    run_id: run.record.id,
    state: "running",
    stdout: isPaging ? text.stdout : text.stdout + bar("stdout"),
    stderr: isPaging ? text.stderr : text.stderr + bar("stderr"),
    // The value comes a while before the run ends, and next_offset moves past it.
    result: text.result || undefined,
    progress_bar: (isPaging && (bar("stderr") || bar("stdout"))) || undefined,
    output_truncated: truncated || undefined,
    next_offset: nextOffset,
    seconds_left: Math.max(0, Math.ceil(run.timeoutSeconds - run.elapsedMs / 1000)),
    queued: isWaiting || undefined,
    unenforced: run.record.unenforced,
    recovered: run.record.recovered,
    meanwhile: run.record.meanwhile?.text,
    pictures: drawn && output.readPictures(drawn, view.offset, nextOffset),
  };
}

export function outputsSoFar({ record }: ActiveRun, store: OutputStore): OutputsSoFar | undefined {
  if (!record.output) return undefined;
  store.flush();
  const { output, rich } = record.output.sums ? record : { output: store.untaken, rich: store.untakenRich };
  const bytes = [output, rich].reduce((sum, range) => sum + (range ? range.end - range.start : 0), 0);
  if (bytes > WATCHED_BYTES) return undefined;
  const bar = (stream: "stdout" | "stderr") => shorten(store.progressBar(stream), LONGEST_PROGRESS_BAR);
  return { output, rich, bars: { stdout: bar("stdout"), stderr: bar("stderr") } };
}

export function summaryOf({ id, language, code, submittedAt, outcome }: RunRecord): RunSummary {
  return {
    run_id: id,
    language,
    code: shorten(code, CODE_SHOWN),
    state: outcome ? "finished" : "running",
    verdict: outcome?.verdict ?? null,
    submitted_at: submittedAt,
    duration_ms: outcome?.duration_ms ?? null,
  };
}
