/** Losses that concern a whole session and not one worker: its folder went back to an earlier copy, or its journal was damaged. */

import { counted } from "../../core/text.ts";
import type { Recovered } from "../../device/device.ts";
import { outputLogsIn } from "../output/output-logs.ts";
import { Journal, lossInJournal, type RunRecord, type SessionLoss } from "./journal.ts";

export const MOST_NAMED_RUNS = 20; // @limit lostRuns
const MOST_NAMED_CHANGES = 10;

/** Work that a session's folder lacks, because the folder is an earlier copy. The caller words the cause. */
export interface LostWork {
  /** A sentence for `recovered`. */
  why: string;
  /** When the copy was made. Null where the session is as it was at its start. */
  checkpointAt: string | null;
  /** The runs that began after the copy. */
  runs: Pick<RunRecord, "id" | "language" | "code" | "submittedAt">[];
  /** The other changes to the files since then, in words. */
  changes: string[];
  /** Ends the stderr of each lost run. */
  runRemark: string;
  /** Completes "The last worker ...". */
  workerFate: string;
}

/** Files that a copy of a session's folder could not hold. */
export interface Omission {
  why: string;
  checkpointAt: string;
  leftOut: string;
}

/** Writes the loss into the journal of a folder that no supervisor has opened yet. */
export function noteLostWork(
  folder: string,
  { why, checkpointAt, runs, changes, runRemark, workerFate }: LostWork,
): void {
  const journal = new Journal(folder);
  const outputSize = outputLogsIn(folder).text.size;
  try {
    for (const run of runs)
      if (!journal.runs.has(run.id)) journal.addRun({ ...run, number: journal.lastNumber + 1 });
    const lost = [...journal.runs.values()].filter(({ outcome }) => !outcome);
    const earlier = journal.loss;
    const undone = [...new Set([...(earlier?.undone ?? []), ...changes])];
    const loss: SessionLoss = {
      firstRun: journal.lastNumber + 1,
      why,
      checkpointAt,
      runs: [...(earlier?.runs ?? []), ...lost.map(({ id }) => id)],
      undone,
    };
    for (const run of lost) {
      const start = run.output?.start ?? outputSize;
      journal.updateRun({
        ...run,
        output: { start, end: Math.max(start, outputSize) },
        remark: runRemark,
        outcome: { verdict: "RTE", exit_code: 1, duration_ms: 0 },
        recovered: withSessionLoss(loss, run.language, undefined),
      });
    }
    for (const [name, worker] of journal.workers) {
      if (worker.lostBecause) continue;
      journal.replaceWorker(name, {
        ...worker,
        lostBecause: workerFate,
        filesFrom: checkpointAt ?? undefined,
      });
    }
    journal.replaceLoss(loss);
    journal.noteTaken(outputLogsIn(folder));
  } finally {
    journal.close();
  }
}

/** Writes the omission into the journal of a folder that no supervisor has opened yet. */
export function noteOmission(folder: string, { why, checkpointAt, leftOut }: Omission): void {
  const journal = new Journal(folder);
  const loss = journal.loss ?? { firstRun: journal.lastNumber + 1, why, checkpointAt, runs: [], undone: [] };
  try {
    journal.replaceLoss({ ...loss, undone: [leftOut, ...loss.undone] });
  } finally {
    journal.close();
  }
}

/** Describes the loss that no caller has heard of in a run's `recovered`. */
export function untoldLossIn(folder: string): string | undefined {
  const loss = lossInJournal(folder);
  return loss ? describeSessionLoss(loss) : undefined;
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
