import pLimit from "p-limit";
import { deferred } from "../../core/timing.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import type { ClusterOperations } from "../supervisor/extension.ts";
import type { Ownership } from "./placements.ts";

/** A session while this device owns it. */
export class OwnedSession implements Ownership {
  /** As last seen. One that has just come is about to be. */
  isLive = true;
  lastCallAt = performance.now();
  /** Counts the changes to its files that leave no trace in the journal. */
  changes = 0;
  /** What the folder was like at its checkpoint, where that is known. */
  savedVersion: string | undefined;
  savedAt = performance.now();
  /** Why its last checkpoint failed, until one succeeds. */
  saveFailure: string | undefined;
  /** What it had lost when it woke here, for calls that have no `recovered`. */
  untoldLoss: string | undefined;
  /** While it is set, calls wait. */
  gate: Promise<void> | undefined;
  /** Queues the work that reads or replaces the whole folder. */
  readonly inTurn = pLimit(1);
  private readonly calls = new Set<(error: Error) => void>();
  private readonly changesUnderWay = new Set<{ id: string }>();
  private lastCallEnded = deferred<true>();

  constructor(
    readonly sessionId: string,
    readonly fence: number,
    private readonly runtime: Runtime,
  ) {}

  activity(): ReturnType<Runtime["activity"]> {
    return this.runtime.activity(this.sessionId);
  }

  /** Changes whenever there may be something new to back up, except for what code writes between runs. */
  version(isLive: boolean): string {
    return `${isLive} ${this.changes} ${this.runtime.journalVersion(this.sessionId)}`;
  }

  /** Hibernates the session for a move. Gives false while it is busy, unless `isForced` cancels its runs. */
  async vacate(because: string, isForced: boolean): Promise<boolean> {
    if (!(await this.activity()).isLive) return true;
    return this.runtime.withExtension<ClusterOperations, boolean>(this.sessionId, (ask) =>
      ask("vacate", because, isForced),
    );
  }

  get hasCalls(): boolean {
    return this.calls.size > 0;
  }

  call<T>(work: () => Promise<T>): Promise<T> {
    return new Promise<T>((resolve, reject) => {
      if (!this.hasCalls) this.lastCallEnded = deferred();
      this.calls.add(reject);
      work()
        .then(resolve, reject)
        .finally(() => {
          this.lastCallAt = performance.now();
          this.calls.delete(reject);
          if (!this.hasCalls) this.lastCallEnded.resolve(true);
        });
    });
  }

  async withChange<T>(id: string, work: () => Promise<T>): Promise<T> {
    // A retry can be in hand together with the first try.
    const entry = { id };
    this.changesUnderWay.add(entry);
    return work().finally(() => this.changesUnderWay.delete(entry));
  }

  /** Of these entries in the changeLog, the ones that have had their effect by now, or never will. */
  endedAmong(ids: string[]): string[] {
    const inHand = new Set([...this.changesUnderWay].map(({ id }) => id));
    return ids.filter((id) => !inHand.has(id));
  }

  async callsEnded(): Promise<true> {
    return !this.hasCalls || this.lastCallEnded.promise;
  }

  /** Their callers hear this at once. The work itself goes on. */
  failCalls(error: Error): void {
    for (const reject of this.calls) reject(error);
  }

  async withGateClosed<T>(work: () => Promise<T>): Promise<T> {
    while (this.gate) await this.gate;
    const opened = deferred();
    this.gate = opened.promise;
    try {
      return await work();
    } finally {
      this.gate = undefined;
      opened.resolve();
    }
  }
}
