import { join } from "node:path";
import { Worker } from "node:worker_threads";
import type { SuspectedLimit } from "../protocol.ts";
import type { Channel } from "./channel.ts";
import type { MemoryWatch } from "./memory.ts";
import { Run, Stopped } from "./run.ts";
import { disregard } from "./saving/background.ts";
import { afterEachBlockingChild, holdSigint } from "./signals.ts";
import { warn } from "./streams.ts";

const activeResources = process.getActiveResourcesInfo;

/** Stops the user's code, and never the worker's own. The channel's line is the order; SIGINT is only a means. */
export class Interrupts {
  /** Set by the ticker, and read by every loop's guard. */
  readonly due = new Int32Array(new SharedArrayBuffer(4));
  /** Undefined between runs. */
  run: Run | undefined;
  private readonly unanswered = new Int32Array(new SharedArrayBuffer(4));
  private readonly resting = new Int32Array(new SharedArrayBuffer(4));
  private hasTicker = false;

  constructor(
    private readonly channel: Channel,
    private readonly memory: MemoryWatch,
  ) {
    holdSigint();
    afterEachBlockingChild(() => {
      if (!this.run || this.run.ending) return;
      channel.poll();
      if (channel.hasInterrupt) throw this.stop("Interrupted.");
    });
  }

  begin(): Run {
    // The channel is read whether or not a signal has been noted, because a thread notes it, which may be late.
    this.run = new Run(() => this.channel.poll());
    if (this.channel.hasInterrupt) this.interrupt();
    return this.run;
  }

  interrupt(): void {
    this.stop("Interrupted.");
  }

  /** Throws in whichever loop is holding the worker up, also one that an earlier run left. */
  poll(): void {
    this.wakeTicker();
    this.due[0] = 0;
    Atomics.notify(this.due, 0);
    this.channel.poll();
    if (this.channel.hasInterrupt) throw this.stop("Interrupted.");
    if (this.run?.ending?.limit) throw this.stop("Stopped.");
    if (this.memory.isRunningOut()) throw this.stop("Stopped: memory was about to run out.", "memory");
  }

  /** The ticker starts on first need, since a thread costs memory and most first cells need none. */
  startTicker(): void {
    if (this.hasTicker) return;
    this.hasTicker = true;
    const { due, unanswered, resting } = this;
    const failed = (error: unknown) => warn(`A timeout may now cost the worker: ${error}`);
    try {
      const ticker = new Worker(join(__dirname, "ticker.cjs"), {
        workerData: { due, unanswered, resting },
        resourceLimits: { maxYoungGenerationSizeMb: 1, codeRangeSizeMb: 8, stackSizeMb: 1 },
      })
        .on("message", () => Atomics.store(unanswered, 0, 0))
        .on("error", failed);
      ticker.unref();
      disregard(ticker);
    } catch (error) {
      failed(error);
    }
  }

  /** Stops the ticker if no timer or connection is left that could run code before the next request. */
  restTicker(): void {
    if (this.hasTicker && activeResources().every((kind) => kind === "PipeWrap")) this.resting[0] = 1;
  }

  wakeTicker(): void {
    if (!this.resting[0]) return;
    Atomics.store(this.resting, 0, 0);
    Atomics.notify(this.resting, 0);
  }

  private stop(message: string, limit?: SuspectedLimit): Stopped {
    const why = new Stopped(message);
    // The flag goes up again, so that a loop around a `catch` is stopped too.
    this.due[0] = 1;
    if (this.run ? !this.run.ending : limit) warn(message);
    this.run?.stop(why, { exitCode: 1, limit });
    return why;
  }
}
