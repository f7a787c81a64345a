import pLimit from "p-limit";
import { Refusal } from "../../core/errors.ts";
import { shorten } from "../../core/text.ts";
import { deferred, within } from "../../core/timing.ts";
import type { Limits, RunOutcome } from "../../device/device.ts";
import { withReserve } from "../../infra/home/reserve.ts";
import type { ValueMask } from "../../infra/masking/value-mask.ts";
import type { Job } from "../link/protocol.ts";
import { ActiveRun } from "./active-run.ts";
import type { HistoryKeeper } from "./history-keeper.ts";
import type { Journal } from "./journal.ts";
import { CANCELLED, type Stop } from "./stops.ts";

const MOST_QUEUED = 200; // @limit unfinishedRuns
const CODE_KEPT = 200;
const TURN_WAIT_MS = 10_000;

interface Arrival {
  isCancelled: boolean;
  queued: Promise<void>;
}

/** Gives a session's workers to one thing at a time, in order of arrival. */
export class RunQueue {
  /** The runs that have not finished, oldest first. */
  readonly active = new Map<string, ActiveRun>();
  private readonly arrivals = new Map<string, Arrival>();
  private readonly turns = new Set<object>();
  private closedWith: Refusal | undefined;
  private readonly oneAtATime = pLimit(1);

  constructor(
    private readonly home: string,
    private readonly limits: Limits,
    private readonly journal: Journal,
    private readonly history: HistoryKeeper,
    private readonly currentMask: () => ValueMask,
    private readonly execute: (run: ActiveRun) => Promise<RunOutcome>,
  ) {}

  get isIdle(): boolean {
    return this.turns.size === 0 && this.arrivals.size === 0;
  }

  inTurn<T>(work: () => Promise<T>, owner: object = work): Promise<T> {
    this.turns.add(owner);
    return this.oneAtATime(async () => {
      try {
        return await work();
      } finally {
        this.turns.delete(owner);
      }
    });
  }

  /** Does `work` in its turn, or refuses if the turn does not come soon. A call cannot wait out a long run. */
  async inTurnSoon<T>(work: () => Promise<T>): Promise<T> {
    const began = deferred<true>();
    let isWithdrawn = false;
    const result = this.inTurn(async () => {
      if (isWithdrawn) throw stillBusy();
      began.resolve(true);
      return work();
    });
    result.catch(() => {});
    isWithdrawn = !(await within(TURN_WAIT_MS, began.promise));
    if (isWithdrawn) throw stillBusy();
    return result;
  }

  /** Queues a run once `prepare` has succeeded, unless its id is known. */
  async submit(request: Job, prepare: () => Promise<unknown>): Promise<void> {
    const { runId } = request;
    if (this.journal.runs.has(runId)) return;
    if (this.closedWith) throw this.closedWith;
    const arrival: Arrival = this.arrivals.get(runId) ?? {
      isCancelled: false,
      queued: prepare()
        .then(() => this.enqueue(request, arrival.isCancelled))
        .finally(() => this.arrivals.delete(runId)),
    };
    this.arrivals.set(runId, arrival);
    await arrival.queued;
  }

  /** A cancellation also reaches a run that is not queued yet, because its sandbox is still starting. */
  async cancel(runId: string): Promise<void> {
    const run = this.active.get(runId);
    if (run) this.stop(run);
    const arrival = this.arrivals.get(runId);
    if (arrival) arrival.isCancelled = true;
    await arrival?.queued;
  }

  close(refusal: Refusal): void {
    this.closedWith = refusal;
    for (const run of [...this.active.values()]) this.stop(run);
  }

  /** The run is in the journal before it can have any effect, so that a retry finds it there. */
  private enqueue(request: Job, isCancelled: boolean): void {
    if (this.closedWith) throw this.closedWith;
    if (this.active.size >= MOST_QUEUED) {
      throw new Refusal(
        "resource_exhausted",
        `This session has ${MOST_QUEUED} unfinished runs already.`,
        "Wait for them with run_inspect, cancel some with run_cancel, or use another session.",
      );
    }
    const mask = this.currentMask();
    const masked = {
      ...request,
      code: mask.text(request.code),
      stdin: request.stdin && mask.text(request.stdin),
    };
    const record = {
      id: request.runId,
      number: this.journal.lastNumber + 1,
      language: request.language,
      code: shorten(masked.code, CODE_KEPT),
      submittedAt: new Date().toISOString(),
    };
    withReserve(this.home, () => this.journal.addRun(record));
    this.history.noteSubmitted(record, masked);
    const timeout = Math.min(request.timeoutSeconds ?? Number.POSITIVE_INFINITY, this.limits.max_run_seconds);
    const run = new ActiveRun(record, request, timeout);
    this.active.set(record.id, run);
    if (isCancelled) this.stop(run);
    this.inTurn(async () => {
      if (this.active.has(record.id)) this.finish(run, await this.execute(run));
    }, run).catch(() => {});
  }

  isWaiting(run: ActiveRun): boolean {
    return this.turns.values().next().value !== run;
  }

  stop(run: ActiveRun, reason: Stop = CANCELLED): void {
    run.stop(reason);
    const { verdict, blocked } = reason;
    if (!run.record.output) this.finish(run, { verdict, blocked, exit_code: 1, duration_ms: 0 });
  }

  private finish(run: ActiveRun, outcome: RunOutcome): void {
    run.record.outcome = outcome;
    this.active.delete(run.record.id);
    const { effects } = run.record;
    run.record.effects = undefined;
    this.journal.updateRun(run.record);
    this.history.noteFinished(run.record, { effects, files: run.createdFiles });
    run.started.resolve();
    run.finished.resolve();
  }
}

function stillBusy(): Refusal {
  return new Refusal(
    "conflict",
    `The session is still busy after ${TURN_WAIT_MS / 1000} s, and nothing was changed.`,
    "Wait for its run with run_inspect or end it with run_cancel, then try again.",
  );
}
