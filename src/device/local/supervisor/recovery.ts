import type { Recovered } from "../../device.ts";
import type { Journal, RunRecord, WorkerRecord } from "./journal.ts";

const MOST_NAMED_RUNS = 20;
const ALL_ENDED = "ended with all of the session's processes, as in a reboot";

/** Keeps account of the state that only a worker holds, so that its loss is never silent. */
export class Recovery {
  /** Whatever the journal has as alive or running belonged to a supervisor that is dead. */
  constructor(
    private readonly journal: Journal,
    outputSize: number,
  ) {
    for (const language of journal.workers.keys()) this.noteDeath(language, ALL_ENDED);
    for (const run of journal.runs.values()) {
      if (run.outcome) continue;
      if (run.output) run.output.end = Math.max(run.output.start, outputSize);
      run.lostBecause = `The session's processes ended ${run.output ? "during" : "before"} this run. It is not run again.`;
      run.outcome = { verdict: "RTE", exit_code: 1, duration_ms: 0 };
      journal.updateRun(run);
    }
  }

  noteDeath(language: string, why: string): void {
    const worker = this.journal.workers.get(language);
    if (worker && !worker.lostBecause) this.journal.setWorker(language, { ...worker, lostBecause: why });
  }

  /** For a restart, where the caller asked to lose the variables. */
  forget(language: string): void {
    this.journal.setWorker(language, null);
  }

  /** Call as a run enters a worker. */
  beforeRun({ language, number }: RunRecord): Recovered | undefined {
    const known = this.journal.workers.get(language);
    if (known && !known.lostBecause) return known.untold?.recovered;
    const recovered = known && this.describeLoss(language, known, number);
    this.journal.setWorker(language, {
      sinceRun: number - 1,
      untold: recovered && { firstRun: number, recovered },
    });
    return recovered;
  }

  noteTold({ language, number, recovered }: RunRecord): void {
    const worker = recovered && this.journal.workers.get(language);
    if (worker?.untold && number >= worker.untold.firstRun)
      this.journal.setWorker(language, { ...worker, untold: undefined });
  }

  private describeLoss(language: string, known: WorkerRecord, beforeNumber: number): Recovered {
    const lost = [...this.journal.runs.values()].filter(
      (run) =>
        run.language === language && run.output && run.number > known.sinceRun && run.number < beforeNumber,
    );
    const earlier = known.untold?.recovered;
    return {
      language,
      why: `The last worker ${known.lostBecause}. This one has the files, and none of the variables.`,
      checkpoint_at: null,
      lost_runs: [...(earlier?.lost_runs ?? []), ...lost.map(({ id }) => id)].slice(-MOST_NAMED_RUNS),
      lost_run_count: (earlier?.lost_run_count ?? 0) + lost.length,
      skipped_variables: [],
    };
  }
}
