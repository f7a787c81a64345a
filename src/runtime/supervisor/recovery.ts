import { DISK_FULL, unless } from "../../core/errors.ts";
import { counted, fitting } from "../../core/text.ts";
import type { Recovered } from "../../device/device.ts";
import type { VariableNames } from "../../device/snapshot-device.ts";
import { COMMAND_WORKER, STATEFUL_WORKERS, workerOf } from "../../workers/languages.ts";
import type { OutputStore } from "../output/output-store.ts";
import type { Checkpoints } from "./checkpoints.ts";
import { describeDeviceLoss, MOST_NAMED_RUNS, withDeviceLoss } from "./device-loss.ts";
import type { Journal, RunRecord, WorkerRecord } from "./journal.ts";
import { type Loaded, startFromCheckpoint } from "./loading.ts";
import type { Worker } from "./worker.ts";
import type { Workers } from "./workers.ts";

const SKIPPED_CHARACTERS = 4000;
const ALL_ENDED = "ended with all of the session's processes, as in a reboot";
const JOURNAL_DAMAGED =
  "The session's journal was damaged, so runs may be missing from its history and from lost_runs. Its files are not affected.";
const NOTHING: VariableNames = { variables: [], skipped_variables: [] };

/** Replaces a worker that has ended, from its last checkpoint, and never in silence. */
export class Recovery {
  private readonly lastLoaded = new Map<string, VariableNames>();

  /** Whatever the journal has as alive or running belonged to a supervisor that is dead. */
  constructor(
    private readonly journal: Journal,
    private readonly workers: Workers,
    private readonly checkpoints: Checkpoints,
    output: OutputStore,
  ) {
    // After damage, nobody knows which run printed the text that no run has taken.
    output.resume(journal.isDamaged ? Math.max(journal.outputTaken, output.size) : journal.outputTaken);
    if (journal.isDamaged) this.mendJournal();
    for (const workerName of journal.workers.keys()) this.noteDeath(workerName, ALL_ENDED);
    for (const run of journal.runs.values()) {
      if (run.outcome) continue;
      if (run.output) run.output = output.take();
      run.remark = `The session's processes ended ${run.output ? "during" : "before"} this run. It is not run again.`;
      run.outcome = { verdict: "RTE", exit_code: 1, duration_ms: 0 };
      journal.updateRun(run);
    }
  }

  /** The checkpoints on the disk say what the lost lines may have said. The next run reports the damage. */
  private mendJournal(): void {
    const { journal } = this;
    for (const workerName of STATEFUL_WORKERS) {
      const newest = this.checkpoints.newestOf(workerName);
      if (newest && newest.checkpoint !== journal.workers.get(workerName)?.checkpoint)
        journal.setWorker(workerName, newest);
    }
    for (const run of journal.runs.values()) {
      if (run.outcome) continue;
      if (run.output) run.output = { start: 0, end: 0 };
      run.remark =
        "The session's journal is damaged, so this run's verdict and output are not known. It is not run again.";
      run.outcome = { verdict: "RTE", exit_code: 1, duration_ms: 0 };
    }
    const earlier = journal.loss ?? { why: "", checkpointAt: null, runs: [], undone: [] };
    const why = `${earlier.why.replace(JOURNAL_DAMAGED, "")} ${JOURNAL_DAMAGED}`.trim();
    journal.replaceLoss({ ...earlier, firstRun: journal.lastNumber + 1, why, isDamage: true });
    unless(DISK_FULL, () => journal.rewrite());
  }

  noteDeath(workerName: string, why: string): void {
    const worker = this.journal.workers.get(workerName);
    if (worker && !worker.lostBecause) this.journal.setWorker(workerName, { ...worker, lostBecause: why });
  }

  /** For a restart, where the caller asked to lose the variables. */
  forget(workerName: string): void {
    this.checkpoints.remove(this.journal.workers.get(workerName)?.checkpoint);
    this.journal.setWorker(workerName, null);
  }

  /** The worker for the run of that number, with whatever state can be had. */
  async workerFor(workerName: string, nextRun: number): Promise<Worker> {
    const known = this.journal.workers.get(workerName);
    if (workerName === COMMAND_WORKER || (known && !known.lostBecause)) return this.workers.start(workerName);
    const { checkpoint } = known ?? {};
    const loaded = checkpoint
      ? await startFromCheckpoint(this.workers, this.checkpoints, workerName, checkpoint)
      : NOTHING;
    const worker = await this.workers.start(workerName);
    this.lastLoaded.set(workerName, loaded);
    const untold = known && {
      firstRun: nextRun,
      recovered: this.describeLoss(workerName, known, nextRun, loaded),
    };
    this.journal.setWorker(workerName, { sinceRun: nextRun - 1, checkpoint, untold });
    return worker;
  }

  /** After a restore. A caller that `isHeard` gets what `recovered` would say, so no run repeats it. */
  async loadAll(isHeard: () => boolean): Promise<VariableNames> {
    const workerNames = [...this.journal.workers.keys()];
    await Promise.all(
      workerNames.map((workerName) => this.workerFor(workerName, this.journal.lastStarted + 1)),
    );
    // The files that went back with a lost device have been replaced on purpose.
    if (this.journal.loss) this.journal.replaceLoss(null);
    if (isHeard()) for (const workerName of workerNames) this.noteTold(workerName);
    const loaded = workerNames.flatMap((workerName) => this.lastLoaded.get(workerName) ?? []);
    return {
      variables: loaded.flatMap(({ variables }) => variables),
      skipped_variables: loaded.flatMap(({ skipped_variables }) => skipped_variables),
    };
  }

  untold(workerName: string): Recovered | undefined {
    const ofWorker = this.journal.workers.get(workerName)?.untold?.recovered;
    return this.journal.loss ? withDeviceLoss(this.journal.loss, workerName, ofWorker) : ofWorker;
  }

  noteTold(workerName: string): void {
    const worker = this.journal.workers.get(workerName);
    if (worker?.untold) this.journal.setWorker(workerName, { ...worker, untold: undefined });
  }

  /** Says whether this was the first time that it was told. */
  noteToldWith({ number, recovered }: RunRecord): boolean {
    if (!recovered) return false;
    const notices = [this.journal.loss, this.journal.workers.get(recovered.language)?.untold];
    const [tellsLoss, tellsWorker] = notices.map((notice) => notice && number >= notice.firstRun);
    if (tellsLoss) this.journal.replaceLoss(null);
    if (tellsWorker) this.noteTold(recovered.language);
    return Boolean(tellsLoss || tellsWorker);
  }

  /** For a snapshot or a handoff of a session whose worker or device died after its last checkpoint. */
  unsavedLoss(): string | undefined {
    const { loss } = this.journal;
    const ofDevice =
      loss && (loss.isDamage || loss.runs.length + loss.undone.length > 0) && describeDeviceLoss(loss);
    const ofWorkers = [...this.journal.workers].map(([name, known]) => this.lossOfWorker(name, known));
    return [ofDevice, ...ofWorkers].filter(Boolean).join(" ") || undefined;
  }

  private lossOfWorker(workerName: string, known: WorkerRecord): string | undefined {
    if (!known.lostBecause) return undefined;
    const untold = known.untold?.recovered.lost_run_count ?? 0;
    const lost = untold + this.runsSince(workerName, known, Number.POSITIVE_INFINITY).length;
    if (lost === 0) return undefined;
    return `The ${workerName} worker ${known.lostBecause}, so its variables lack the last ${counted(lost, "run")}.`;
  }

  private runsSince(workerName: string, { sinceRun }: WorkerRecord, before: number): string[] {
    return [...this.journal.runs.values()]
      .filter(
        (run) =>
          workerOf(run.language) === workerName && run.output && run.number > sinceRun && run.number < before,
      )
      .map(({ id }) => id);
  }

  private describeLoss(workerName: string, known: WorkerRecord, nextRun: number, loaded: Loaded): Recovered {
    const lost = this.runsSince(workerName, known, nextRun);
    const earlier = known.untold?.recovered;
    const skipped = [
      ...new Map(
        [...(earlier?.skipped_variables ?? []), ...loaded.skipped_variables].map((one) => [one.name, one]),
      ).values(),
    ];
    const named = fitting(skipped, SKIPPED_CHARACTERS);
    const variables = loaded.damage
      ? "no variables"
      : known.checkpoint
        ? "the variables of the last checkpoint"
        : "no variables, since there was no checkpoint yet";
    const unnamed =
      skipped.length > named.length
        ? ` ${skipped.length - named.length} more were skipped than are named.`
        : "";
    return {
      language: workerName,
      why: `The last worker ${known.lostBecause}. This one has the files${known.filesFrom ? ` of ${known.filesFrom}` : ""}, and ${variables}.${loaded.damage ? ` ${loaded.damage}` : ""}${unnamed}`,
      checkpoint_at: this.checkpoints.summaryOf(workerName)?.savedAt ?? null,
      lost_runs: [...(earlier?.lost_runs ?? []), ...lost].slice(-MOST_NAMED_RUNS),
      lost_run_count: (earlier?.lost_run_count ?? 0) + lost.length,
      skipped_variables: named,
    };
  }
}
