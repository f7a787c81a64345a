import { AwakeTimer } from "../../core/awake.ts";
import { DISK_FULL, errnoOf, unless } from "../../core/errors.ts";
import { counted, fitting, sentences } from "../../core/text.ts";
import type { Recovered } from "../../device/device.ts";
import type { VariableNames } from "../../device/snapshot-device.ts";
import { descriptorOf, STATEFUL_WORKERS } from "../../workers/descriptors.ts";
import { workerOf } from "../../workers/languages.ts";
import type { OutputStore } from "../output/output-store.ts";
import type { Checkpoints } from "./checkpoints.ts";
import { lostWith } from "./checkpoints.ts";
import type { HistoryKeeper } from "./history-keeper.ts";
import type { Journal, RunRecord, WorkerRecord } from "./journal.ts";
import { describeSessionLoss, MOST_NAMED_RUNS, withSessionLoss } from "./session-loss.ts";
import { lostLine, unsavedIn } from "./variable-lister.ts";
import type { Answer, Worker } from "./worker.ts";
import { type RunFinder, readFailure, readNames } from "./worker-replies.ts";
import type { Workers } from "./workers.ts";

const SKIPPED_CHARACTERS = 4000;
const ALL_ENDED = "ended with all of the session's processes, as in a reboot";
const JOURNAL_DAMAGED =
  "The session's journal was damaged, so runs may be missing from its history and from lost_runs. Its files are not affected.";
const MOST_ATTEMPTS = 5;
// The time in which loading a variable must make progress. Importing a large library is a single step.
const STALL_SECONDS = 30;
const STALL_GRACE_MS = 2000;
const MOST_MS = 600_000;
const KILLED_FROM_OUTSIDE = 128 + 9;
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
    private readonly history: HistoryKeeper,
  ) {
    output.resume(journal.taken);
    if (journal.isDamaged) {
      // After damage, nobody knows which run printed the text that no run has taken.
      output.take();
      this.mendJournal();
    }
    for (const workerName of journal.workers.keys()) this.setDead(workerName, ALL_ENDED);
    for (const run of journal.runs.values()) {
      if (run.outcome) continue;
      run.isInterrupted = true;
      if (run.output) Object.assign(run, output.take());
      run.remark = `The session's processes ended ${run.output ? "during" : "before"} this run. It is not run again.`;
      run.outcome = { verdict: "RTE", exit_code: 1, duration_ms: 0 };
      journal.updateRun(run);
    }
    history.catchUp();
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
    this.setDead(workerName, why);
    this.history.markLost();
  }

  private setDead(workerName: string, why: string): void {
    const worker = this.journal.workers.get(workerName);
    if (worker && !worker.lostBecause)
      this.journal.setWorker(workerName, { ...worker, lostBecause: why, lostSince: worker.sinceRun });
  }

  /** Drops a worker's state for a restart, where the caller asked to lose the variables. */
  forget(workerName: string): void {
    this.checkpoints.remove(this.journal.workers.get(workerName)?.checkpoint);
    this.journal.setWorker(workerName, null);
  }

  /** Gives the worker for the run of that number, with whatever state can be loaded. */
  async workerFor(workerName: string, nextRun: number): Promise<Worker> {
    const known = this.journal.workers.get(workerName);
    if (!descriptorOf(workerName)?.keepsState || (known && !known.lostBecause))
      return this.workers.start(workerName);
    const { checkpoint } = known ?? {};
    const loaded: Loaded = checkpoint
      ? await startFromCheckpoint(
          this.workers,
          this.checkpoints,
          workerName,
          checkpoint,
          this.history.findRun,
        )
      : NOTHING;
    const worker = await this.workers.start(workerName);
    this.lastLoaded.set(workerName, loaded);
    if (known) this.history.markLost();
    const unloaded = loaded.damage ? this.history.markCheckpointLost(workerName, nextRun - 1) : [];
    const untold = known && {
      firstRun: nextRun,
      recovered: this.describeLoss(workerName, known, nextRun, loaded, unloaded),
    };
    this.journal.setWorker(workerName, { sinceRun: nextRun - 1, checkpoint, untold });
    return worker;
  }

  /** Starts every worker after a restore. A caller that `isHeard` gets what `recovered` would say, so no run repeats it. */
  async loadAll(isHeard: () => boolean): Promise<VariableNames> {
    const workerNames = [...this.journal.workers.keys()];
    await Promise.all(
      workerNames.map((workerName) => this.workerFor(workerName, this.journal.lastStarted + 1)),
    );
    // An earlier loss needs no report now: a snapshot has replaced those files on purpose.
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
    return this.journal.loss ? withSessionLoss(this.journal.loss, workerName, ofWorker) : ofWorker;
  }

  noteTold(workerName: string): void {
    const worker = this.journal.workers.get(workerName);
    if (worker?.untold) this.journal.setWorker(workerName, { ...worker, untold: undefined });
  }

  /** Notes that a caller has this run's `recovered`. Gives true if no caller had it before. */
  noteToldWith({ number, recovered }: RunRecord): boolean {
    if (!recovered) return false;
    const notices = [this.journal.loss, this.journal.workers.get(recovered.language)?.untold];
    const [tellsLoss, tellsWorker] = notices.map((notice) => notice && number >= notice.firstRun);
    if (tellsLoss) this.journal.replaceLoss(null);
    if (tellsWorker) this.noteTold(recovered.language);
    return Boolean(tellsLoss || tellsWorker);
  }

  /** Describes the work that the last checkpoint lacks after a loss, for a snapshot or a handoff. */
  unsavedLoss(): string | undefined {
    const { loss } = this.journal;
    // A process in the background may have written files since the backup, even if no run was lost.
    const ofDevice = loss && describeSessionLoss(loss);
    const ofWorkers = [...this.journal.workers].map(([name, known]) => this.lossOfWorker(name, known));
    return sentences(ofDevice, ...ofWorkers);
  }

  /** Says what a worker's end has cost, before a run has replaced it. */
  costOfDeath(workerName: string): string | undefined {
    const known = this.journal.workers.get(workerName);
    if (!known?.lostBecause || !descriptorOf(workerName)?.keepsState) return undefined;
    const saved = this.checkpoints.summaryOf(workerName);
    const runs = this.runsSince(workerName, known, Number.POSITIVE_INFINITY).length;
    return sentences(
      `The ${workerName} worker ${known.lostBecause}.`,
      saved
        ? `Its variables go back to the last checkpoint, which lacks the last ${counted(runs, "run")}.`
        : "It had no checkpoint yet, so all its variables are lost.",
      lostLine(unsavedIn(saved)),
    );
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

  /** `unloaded` has the runs that a damaged checkpoint took with it. */
  private describeLoss(
    workerName: string,
    known: WorkerRecord,
    nextRun: number,
    loaded: Loaded,
    unloaded: string[],
  ): Recovered {
    const lost = [...new Set([...unloaded, ...this.runsSince(workerName, known, nextRun)])];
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

interface Loaded extends VariableNames {
  /** Set when nothing was loaded, because the checkpoint is not as it was stored. */
  damage?: string;
}

/**
 * Starts a worker with a checkpoint's variables. Loading runs code, so it can crash or hang the
 * worker; the next one then leaves out the variable that did it.
 */
export async function startFromCheckpoint(
  workers: Workers,
  checkpoints: Checkpoints,
  workerName: string,
  checkpoint: string,
  findRun: RunFinder = () => undefined,
): Promise<Loaded> {
  const saved = checkpoints.summaryOf(workerName);
  const damage = await checkpoints.damageOf(workerName);
  if (damage)
    return { variables: [], skipped_variables: lostWith(saved, "its checkpoint is damaged"), damage };
  const skip = new Map<string, string>();
  let reason = "";
  for (let attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
    const worker = await workers.start(workerName);
    const { answer, step } = await load(worker, checkpoints, checkpoint, Object.fromEntries(skip));
    const failure = answer.reply && readFailure(answer.reply);
    if (answer.reply && !failure) {
      // A worker's end can arrive together with its reply, and an empty new worker must not pass for the loaded one.
      reason = "the worker ended as soon as it had loaded them";
      if (workers.find(workerName) !== worker) continue;
      const { variables, skipped_variables } = readNames(answer.reply, findRun);
      return { variables, skipped_variables: [...(saved?.skipped_variables ?? []), ...skipped_variables] };
    }
    reason = answer.death
      ? `while loading, the worker ${answer.death.why}`
      : `loading failed: ${failure?.detail || "it took too long"}`;
    // The variables that the worker has loaded so far may be half-built.
    if (answer.reply) await worker.kill("could not load its variables");
    // A worker that was killed from outside before it reached a variable says nothing against the checkpoint.
    if (!step && answer.death?.exitCode === KILLED_FROM_OUTSIDE) continue;
    if (!step || skip.has(step)) break;
    skip.set(step, reason);
  }
  return { variables: [], skipped_variables: lostWith(saved, reason) };
}

async function load(
  worker: Worker,
  checkpoints: Checkpoints,
  checkpoint: string,
  skip: Record<string, string>,
): Promise<{ answer: Answer<"load">; step: string }> {
  let step = "";
  const giveUp = () => worker.interrupt("the time for loading a variable");
  const stall = new AwakeTimer(giveUp, STALL_SECONDS * 1000 + STALL_GRACE_MS);
  const deadline = new AwakeTimer(giveUp, MOST_MS);
  try {
    const answer = await checkpoints.lend(checkpoint, (file) =>
      worker.ask({ op: "load", file, stallSeconds: STALL_SECONDS, skip }, (name) => {
        step = name;
        stall.restart();
      }),
    );
    return { answer, step };
  } catch (error) {
    // Any other fault, such as a full disk, may pass, so the checkpoint is kept for a later try.
    if (errnoOf(error) !== "ENOENT") throw error;
    return {
      answer: { reply: { failure: "missing", detail: "the checkpoint is damaged, since its file is gone" } },
      step,
    };
  } finally {
    stall.clear();
    deadline.clear();
  }
}
