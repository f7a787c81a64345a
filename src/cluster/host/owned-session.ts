import pLimit from "p-limit";
import { deferred } from "../../core/timing.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import type { ClusterOperations } from "../supervisor/extension.ts";
import type { Ownership } from "./placements.ts";

/** A session while this device owns it. */
export class OwnedSession implements Ownership {
  /** Whether the session had a sandbox when last seen. A session that has just arrived is about to have one. */
  isLive = true;
  lastCallAt = performance.now();
  /** Counts the changes to the session's files that leave no trace in its journal. */
  changes = 0;
  /** The session's `version` at its last backup, if that is known. */
  savedVersion: string | undefined;
  savedAt = performance.now();
  /** Why the last backup failed, until one succeeds. */
  saveFailure: string | undefined;
  /** A loss arrives only with the session, so a journal that has none need not be read again. */
  mayHaveLoss = true;
  /** New calls wait for this promise while it is set. */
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
    // Each try has its own entry, since a retry can be under way together with the first try.
    const entry = { id };
    this.changesUnderWay.add(entry);
    return work().finally(() => this.changesUnderWay.delete(entry));
  }

  /** Gives those of the change log's entries that have had their effect by now, or never will. */
  endedAmong(ids: string[]): string[] {
    const inHand = new Set([...this.changesUnderWay].map(({ id }) => id));
    return ids.filter((id) => !inHand.has(id));
  }

  async callsEnded(): Promise<true> {
    return !this.hasCalls || this.lastCallEnded.promise;
  }

  /** Fails the calls under way at once. The work that they began goes on. */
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
