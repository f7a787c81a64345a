import { Refusal } from "../../core/errors.ts";
import { pacer } from "../../core/timing.ts";
import type { CopyObserver } from "../../device/copying.ts";

export class Pacing {
  describe = () => "Looking at the files";
  private readonly pace = pacer();

  constructor(private readonly observer: CopyObserver) {}

  /** Between two pieces of work: lets a signal in, and says how far the copy is. */
  step(): Promise<void> | undefined {
    return this.pace()?.then(() => {
      if (this.observer.cancelled.aborted) throw interrupted();
      this.observer.progress?.(this.describe());
    });
  }
}

export function interrupted(): Refusal {
  return new Refusal("conflict", "The copy was interrupted.", "To finish it, copy again with --force.");
}
