import { deferred } from "../../core/timing.ts";

/** Counts the work in hand, so that a server can finish it before it exits. */
export class Drain {
  hasBegun = false;
  readonly begun = deferred();
  private inHand = 0;
  private readonly emptied = deferred<true>();

  /** Counts one piece of work. Returns the function to call, once, when the work is done. */
  hold(): () => void {
    this.inHand++;
    return () => {
      if (--this.inHand === 0 && this.hasBegun) this.emptied.resolve(true);
    };
  }

  begin(): Promise<true> {
    this.hasBegun = true;
    this.begun.resolve();
    this.hold()();
    return this.emptied.promise;
  }
}
