import { awakeMs } from "../../core/awake.ts";
import { deferred } from "../../core/timing.ts";
import type { Job } from "../link/protocol.ts";
import type { RunRecord } from "./journal.ts";
import type { Stop } from "./stops.ts";
import type { Worker } from "./worker.ts";

/** A run from its submission to its end. */
export class ActiveRun {
  readonly started = deferred();
  readonly finished = deferred();
  /** Why the run was stopped. The first reason stands. */
  stoppedBy: Stop | undefined;
  cpuSecondsBefore = 0;
  /** For the history, which names more files than a result does. */
  createdFiles: string[] | undefined;
  private startedAt: number | undefined;
  private worker: Pick<Worker, "interrupt"> | undefined;

  constructor(
    readonly record: RunRecord,
    readonly request: Job,
    readonly timeoutSeconds: number,
  ) {}

  get elapsedMs(): number {
    return this.startedAt === undefined ? 0 : awakeMs() - this.startedAt;
  }

  enter(worker: Pick<Worker, "interrupt">): void {
    this.worker = worker;
    this.startedAt = awakeMs();
    this.started.resolve();
  }

  /** Marks the end of the code. After this, no stop can change the verdict or reach the worker. */
  leave(): Stop | undefined {
    this.worker = undefined;
    return this.stoppedBy;
  }

  stop(reason: Stop): void {
    this.stoppedBy ??= reason;
    this.worker?.interrupt(reason.occasion);
  }
}
