import { asRefusal, diskFull, Refusal } from "../../core/errors.ts";
import { MB } from "../../core/text.ts";
import { within } from "../../core/timing.ts";
import type { Limits, Skipped } from "../../device/device.ts";
import type { TransferReply } from "../../workers/protocol.ts";
import type { Checkpoints, Transfer } from "./checkpoints.ts";
import type { HistoryKeeper } from "./history-keeper.ts";
import type { Journal } from "./journal.ts";
import type { VariableLister } from "./variable-lister.ts";
import type { Worker } from "./worker.ts";
import { NO_VARIABLES, readFailure, readNames, readSkip, type Untrusted } from "./worker-replies.ts";
import type { Workers } from "./workers.ts";

type SaveReply = Untrusted<TransferReply>;

interface Budget {
  mostMs: number;
  /** How long one variable may make no progress. */
  stallSeconds: number;
  /** Whether to save in the worker itself where a fork of it will not do. */
  thorough: boolean;
}

const CHECKPOINT = { mostMs: 120_000, stallSeconds: 5, thorough: false }; // @limit checkpoint
// Runs wait for a checkpoint that may not be abandoned.
const BETWEEN_RUNS = { ...CHECKPOINT, mostMs: CHECKPOINT.mostMs / 4 };
const IN_FULL = { mostMs: 600_000, stallSeconds: 15, thorough: true }; // @limit fullSave

const WHY_NOT: Record<string, string> = {
  abandoned: "saving them would have taken the session past its memory or process limit",
};

/** One try at saving a session's workers. */
interface Attempt {
  mayBeAbandoned: boolean;
  isAbandoned: boolean;
  /** The worker, while a fork of it is writing. */
  forked?: Worker | undefined;
  /** The worker, while it is writing itself. */
  writing?: Worker | undefined;
}

/** Turns the workers' variables into checkpoints. */
export class Saver {
  private attempt: Attempt | undefined;
  /** For each worker whose last save failed: why. */
  private readonly failures = new WeakMap<Worker, Refusal>();

  constructor(
    private readonly limits: Limits,
    private readonly workers: Workers,
    private readonly journal: Journal,
    private readonly checkpoints: Checkpoints,
    private readonly variables: VariableLister,
    private readonly history: HistoryKeeper,
  ) {}

  get isSaving(): boolean {
    return this.attempt !== undefined;
  }

  /** A warning that stands for as long as a live worker's variables cannot be saved. */
  get warning(): string | undefined {
    const warnings = this.workers.names.flatMap((workerName) => {
      const worker = this.workers.find(workerName);
      const failure = worker && this.failures.get(worker);
      if (!failure) return [];
      const savedAt = this.checkpoints.summaryOf(workerName)?.savedAt;
      const cost = savedAt ? `take its variables back to ${savedAt}` : "lose all its variables";
      return `The last checkpoint of ${workerName} failed, so a crash would ${cost}. ${failure.message} ${failure.remedy}`;
    });
    return warnings.join(" ") || undefined;
  }

  /** Saves what has changed, within a budget of time. The last checkpoint stands if this one fails. */
  async checkpoint({
    mayBeAbandoned = true,
    also = (_workerName: string): boolean => false,
  } = {}): Promise<void> {
    const budget = mayBeAbandoned ? CHECKPOINT : BETWEEN_RUNS;
    await this.save(budget, mayBeAbandoned, (workerName) => !this.isCurrent(workerName) || also(workerName));
  }

  /** Returns what could not be saved, or undefined when the save was abandoned. */
  async saveInFull({ mayBeAbandoned = false } = {}): Promise<Skipped[] | undefined> {
    // A worker with no run since its checkpoint is saved too: a thread or a signal handler may have changed it.
    const isSaved = await this.save(IN_FULL, mayBeAbandoned, () => true);
    return isSaved ? this.checkpoints.contents().skipped_variables : undefined;
  }

  /** Gives up the save in progress, if it may be given up, and does not wait for the worker. */
  abandon(): void {
    const { attempt } = this;
    if (!attempt?.mayBeAbandoned) return;
    attempt.isAbandoned = true;
    attempt.forked?.cancelSave();
    attempt.writing?.interruptGently();
    this.attempt = undefined;
  }

  /** Drops a saving fork, which must never take a session past a limit. Returns whether there was one. */
  dropForRoom(): boolean {
    const forked = this.attempt?.forked;
    forked?.cancelSave();
    return forked !== undefined;
  }

  isCurrent(workerName: string): boolean {
    const record = this.journal.workers.get(workerName);
    return record?.checkpoint !== undefined && record.sinceRun >= this.journal.lastStartedIn(workerName);
  }

  private async save(
    budget: Budget,
    mayBeAbandoned: boolean,
    isNeeded: (workerName: string) => boolean,
  ): Promise<boolean> {
    this.abandon();
    const attempt: Attempt = { mayBeAbandoned, isAbandoned: false };
    this.attempt = attempt;
    const failures: unknown[] = [];
    try {
      for (const workerName of this.workers.names) {
        const record = this.journal.workers.get(workerName);
        // A worker that has not loaded its checkpoint yet must not replace it.
        const worker = record && !record.lostBecause && isNeeded(workerName) && this.workers.find(workerName);
        if (!worker || attempt.isAbandoned) continue;
        // One worker's failure must not cost the others their checkpoints.
        try {
          await this.saveWorker(workerName, worker, budget, attempt);
          if (!attempt.isAbandoned) this.failures.delete(worker);
        } catch (error) {
          failures.push(error);
          if (!attempt.isAbandoned) this.failures.set(worker, asRefusal(error));
        }
      }
    } finally {
      if (this.attempt === attempt) this.attempt = undefined;
    }
    if (failures.length > 0 && !attempt.isAbandoned) throw failures[0];
    return !attempt.isAbandoned;
  }

  private async saveWorker(
    workerName: string,
    worker: Worker,
    budget: Budget,
    attempt: Attempt,
  ): Promise<void> {
    const sinceRun = this.journal.lastStarted;
    const savedAt = new Date().toISOString();
    const described = (await this.variables.describe(worker)) ?? { ...NO_VARIABLES, goesOn: true };
    const save = async (transfer: Transfer) => {
      const reply = await this.write(worker, transfer, budget, attempt);
      return this.checkpoints.store(
        transfer,
        { ...readNames(reply, this.history.findRun), savedAt, described },
        workerName,
        sinceRun,
      );
    };
    const last = this.journal.workers.get(workerName)?.checkpoint;
    const checkpoint = await this.checkpoints.withTransfer(save, this.limits.disk_mb * MB, last);
    const before = this.journal.workers.get(workerName);
    let unused: string | undefined = checkpoint;
    try {
      if (!before || attempt.isAbandoned) return;
      this.journal.replaceWorker(workerName, { ...before, sinceRun, checkpoint });
      unused = undefined;
      await Promise.all([this.journal.sync(), this.history.sync()]);
      unused = before.checkpoint;
    } finally {
      this.checkpoints.remove(unused);
    }
  }

  private async write(
    worker: Worker,
    { file, earlier, mostBytes }: Transfer,
    budget: Budget,
    attempt: Attempt,
  ): Promise<SaveReply> {
    const { mostMs, stallSeconds, thorough } = budget;
    const ask = async (role: "forked" | "writing", skip: Record<string, string>): Promise<SaveReply> => {
      if (attempt.isAbandoned) return { failure: "abandoned" };
      attempt[role] = worker;
      const inChild = role === "forked";
      const asked = worker.ask({
        op: "save",
        file,
        earlier,
        mostBytes,
        stallSeconds,
        thorough,
        skip,
        inChild,
      });
      const answer = await within(mostMs, asked);
      attempt[role] = undefined;
      if (answer) return answer.reply ?? { failure: "died", detail: `the worker ${answer.death.why}` };
      if (!attempt.isAbandoned) worker.interruptGently();
      return { failure: "late", detail: `it took more than ${mostMs / 1000} s` };
    };
    let reply = await ask("forked", {});
    if (thorough && (reply.failure === "no_fork" || reply.failure === "abandoned"))
      reply = await ask("writing", readSkip(reply));
    const failure = readFailure(reply);
    if (!failure) return reply;
    if (failure.kind === "disk_full") throw diskFull();
    throw new Refusal(
      failure.kind === "late" ? "timeout" : "worker_failure",
      `The variables could not be saved: ${failure.detail || WHY_NOT[failure.kind] || failure.kind}.`,
      "Delete the variables that are very large or unusual, and try again.",
    );
  }
}
