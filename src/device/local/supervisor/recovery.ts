import type { Recovered } from "../../device.ts";
import type { Journal, RunRecord } from "./journal.ts";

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

  /** Call as a run enters a worker. Reports a loss once. */
  beforeRun({ language, number }: RunRecord): Recovered | undefined {
    const known = this.journal.workers.get(language);
    if (known && !known.lostBecause) return undefined;
    this.journal.setWorker(language, { sinceRun: number - 1 });
    if (!known) return undefined;
    const lost = [...this.journal.runs.values()].filter(
      (run) => run.language === language && run.output && run.number > known.sinceRun && run.number < number,
    );
    return {
      language,
      why: `The last worker ${known.lostBecause}. This one has the files, and none of the variables.`,
      checkpoint_at: null,
      lost_runs: lost.slice(-MOST_NAMED_RUNS).map(({ id }) => id),
      lost_run_count: lost.length,
      skipped_variables: [],
    };
  }
}
