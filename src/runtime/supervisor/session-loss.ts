import { join } from "node:path";
import { counted, quote } from "../../core/text.ts";
import type { Recovered } from "../../device/device.ts";
import { SegmentLog } from "../output/segment-log.ts";
import { Journal, type RunRecord, type SessionLoss } from "./journal.ts";

export const MOST_NAMED_RUNS = 20; // @limit lostRuns
const MOST_NAMED_CHANGES = 10;

/** What was begun on a device after the checkpoint that the session now wakes from. */
export interface Unsaved {
  deviceName: string;
  /** Null where the session is as it was made. */
  checkpointAt: string | null;
  runs: Pick<RunRecord, "id" | "language" | "code" | "submittedAt">[];
  /** In words. */
  changes: string[];
}

/** Writes the loss into the journal of a restored folder, before any supervisor reads it. */
export function noteDeviceLoss(folder: string, { deviceName, checkpointAt, runs, changes }: Unsaved): void {
  const journal = new Journal(folder);
  const outputSize = new SegmentLog(join(folder, "output"), Number.POSITIVE_INFINITY).size;
  const device = `The device ${quote(deviceName)}`;
  try {
    for (const run of runs)
      if (!journal.runs.has(run.id)) journal.addRun({ ...run, number: journal.lastNumber + 1 });
    const lost = [...journal.runs.values()].filter(({ outcome }) => !outcome);
    const earlier = journal.loss;
    const undone = [...new Set([...(earlier?.undone ?? []), ...changes])];
    const loss: SessionLoss = {
      firstRun: journal.lastNumber + 1,
      why: `${device} was lost, so the session ${checkpointAt ? `went back to its checkpoint of ${checkpointAt}, files included` : "began again with no files, since it had no checkpoint yet"}.`,
      checkpointAt,
      runs: [...(earlier?.runs ?? []), ...lost.map(({ id }) => id)],
      undone,
    };
    for (const run of lost) {
      const start = run.output?.start ?? outputSize;
      journal.updateRun({
        ...run,
        output: { start, end: Math.max(start, outputSize) },
        remark: `${device} was lost, and this run with it. It may have run there in part or in full, and is not run again.`,
        outcome: { verdict: "RTE", exit_code: 1, duration_ms: 0 },
        recovered: withSessionLoss(loss, run.language, undefined),
      });
    }
    for (const [name, worker] of journal.workers) {
      if (worker.lostBecause) continue;
      const lostBecause = `was lost with the device ${quote(deviceName)}`;
      journal.replaceWorker(name, { ...worker, lostBecause, filesFrom: checkpointAt ?? undefined });
    }
    journal.replaceLoss(loss);
  } finally {
    journal.close();
  }
}

/** Likewise, for what a checkpoint lacks even when no device was lost. */
export function noteLeftOut(folder: string, checkpointAt: string, leftOut: string): void {
  const journal = new Journal(folder);
  const why = `The session woke from its checkpoint of ${checkpointAt}.`;
  const loss = journal.loss ?? { firstRun: journal.lastNumber + 1, why, checkpointAt, runs: [], undone: [] };
  try {
    journal.replaceLoss({ ...loss, undone: [leftOut, ...loss.undone] });
  } finally {
    journal.close();
  }
}

/** For a restored folder, before any supervisor reads it. */
export function untoldLossIn(folder: string): string | undefined {
  const journal = new Journal(folder);
  journal.close();
  return journal.loss ? describeSessionLoss(journal.loss) : undefined;
}

/** `ofWorker` is what the new worker has to say, if the language had any state. */
export function withSessionLoss(
  loss: SessionLoss,
  language: string,
  ofWorker: Recovered | undefined,
): Recovered {
  const runs = [...new Set([...(ofWorker?.lost_runs ?? []), ...loss.runs])];
  return {
    language,
    why: [describeSessionLoss(loss), ofWorker?.why].filter(Boolean).join(" "),
    checkpoint_at: ofWorker?.checkpoint_at ?? loss.checkpointAt,
    lost_runs: runs.slice(-MOST_NAMED_RUNS),
    lost_run_count: Math.max(runs.length, ofWorker?.lost_run_count ?? 0),
    skipped_variables: ofWorker?.skipped_variables ?? [],
  };
}

export function describeSessionLoss({ why, undone }: SessionLoss): string {
  const unnamed = undone.length - MOST_NAMED_CHANGES;
  const named = [...undone.slice(0, MOST_NAMED_CHANGES), ...(unnamed > 0 ? [counted(unnamed, "other")] : [])];
  return named.length > 0 ? `${why} Also lost: ${named.join("; ")}.` : why;
}
