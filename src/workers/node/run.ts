import { types } from "node:util";
import { deferred } from "../../core/timing.ts";
import type { RunReply } from "../protocol.ts";

/** Unwinds the code of a run that has been ended. */
export class Stopped extends Error {
  override name = "Stopped";

  /** Unlike `instanceof`, safe for whatever code throws. */
  static is(thrown: unknown): boolean {
    return types.isNativeError(thrown) && Object.getPrototypeOf(thrown) === Stopped.prototype;
  }
}

export type Ending = Pick<RunReply, "exitCode" | "limit">;

/** One cell's execution, as its rewritten code sees it. */
export class Run {
  readonly stopped = deferred<undefined>();
  ending: Ending | undefined;
  private why: Stopped | undefined;
  private abandonWait: ((why: Stopped) => void) | undefined;

  constructor(private readonly lookForInterrupt: () => void) {}

  stop(why: Stopped, ending: Ending): void {
    if (this.why) return;
    this.why = why;
    this.ending = ending;
    this.abandonWait?.(why);
    this.stopped.resolve(undefined);
  }

  check(looksAfresh = false): void {
    if (looksAfresh) this.lookForInterrupt();
    if (this.why) throw this.why;
  }

  /** A top-level `await`, which throws when the run is stopped, so that `finally` blocks run at once. */
  wait(value: unknown): Promise<unknown> {
    return new Promise((resolve, reject) => {
      Promise.resolve(value).then(resolve, reject);
      this.abandonWait = reject;
      this.check();
    });
  }
}
