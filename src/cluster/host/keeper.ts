import type { Supervisors } from "../../runtime/link/supervisors.ts";
import { type Checkpointer, markOf } from "./checkpointer.ts";
import type { Holding } from "./holding.ts";
import type { Holdings } from "./holdings.ts";
import { causeOf, type Report } from "./report.ts";

const LOOK_EVERY_MS = { changed: 200, unchanged: 1000 };
/** An unchanged session's threads and children can still write. */
const SAVE_EVERY_MS = { inUse: 30_000, unchanged: 120_000 };
const QUIET_MS = 300;
/** Calls on a hibernated session's files tend to come in a row. */
const LINGER_MS = 3000;
// Saves take at most a fifth of the time, however large the folder is.
const PAUSE_PER_SAVE = 4;
const LONGEST_PAUSE_MS = 300_000;
const RETRY_MS = { first: 1000, most: 10_000 };
const MOST_SAVES_AT_ONCE = 4;

interface Care {
  lookAt: number;
  saveAt: number;
  failures: number;
  /** When it was first seen to have something new. */
  changedAt?: number | undefined;
}

/** Checkpoints the sessions that have something new, and releases those that have hibernated. */
export class Keeper {
  private readonly cares = new WeakMap<Holding, Care>();
  private saves = 0;

  constructor(
    private readonly holdings: Holdings,
    private readonly checkpointer: Checkpointer,
    private readonly supervisors: Supervisors,
    private readonly report: Report,
  ) {}

  tick(): void {
    // Those that were saved longest ago come first, so that none starves.
    for (const holding of [...this.holdings.held.values()].sort((a, b) => a.savedAt - b.savedAt)) {
      const care = this.cares.get(holding) ?? { lookAt: 0, saveAt: 0, failures: 0 };
      this.cares.set(holding, care);
      if (holding.gate || performance.now() < care.lookAt) continue;
      care.lookAt = Number.POSITIVE_INFINITY;
      void this.holdings
        .droppingIfMoved(holding, () => this.tend(holding, care))
        .catch((error: unknown) => this.noteFailure(holding, care, error))
        .finally(() => {
          care.lookAt = performance.now() + LOOK_EVERY_MS[care.changedAt ? "changed" : "unchanged"];
        });
    }
  }

  private async tend(holding: Holding, care: Care): Promise<void> {
    const { isLive, isBusy, isQuiet } = await this.supervisors.standing(holding.folder);
    const now = performance.now();
    const idleMs = holding.hasCalls ? 0 : now - holding.lastCallAt;
    holding.isLive = isLive || idleMs < QUIET_MS;
    const isChanged = markOf(holding, isLive) !== holding.savedMark;
    care.changedAt = isChanged || isBusy ? (care.changedAt ?? now) : undefined;
    if (now < care.saveAt) return;
    if (!isLive && !isChanged) return idleMs >= LINGER_MS ? this.release(holding) : undefined;
    const isOverdue = care.changedAt
      ? now - care.changedAt > SAVE_EVERY_MS.inUse
      : now - holding.savedAt > SAVE_EVERY_MS.unchanged;
    const isDue = isOverdue || (isChanged && isQuiet && idleMs >= QUIET_MS);
    if (isDue && this.saves < MOST_SAVES_AT_ONCE) await this.save(holding, care, !isQuiet);
  }

  private async save(holding: Holding, care: Care, catchesUp: boolean): Promise<void> {
    const began = performance.now();
    this.saves++;
    try {
      await this.checkpointer.save(holding, { catchesUp });
    } finally {
      this.saves--;
    }
    const now = performance.now();
    // A save that rode out an outage says nothing of the folder's size.
    const pauseMs = care.failures > 0 ? 0 : Math.min(LONGEST_PAUSE_MS, PAUSE_PER_SAVE * (now - began));
    if (care.failures > 0) this.report.info({ session_id: holding.sessionId }, "checkpoints work again");
    Object.assign(care, { saveAt: now + pauseMs, failures: 0, changedAt: undefined });
  }

  private release(holding: Holding): Promise<void> {
    return holding.withGateClosed(async () => {
      if (holding.hasCalls || markOf(holding, false) !== holding.savedMark) return;
      if ((await this.supervisors.standing(holding.folder)).isLive) return;
      await this.holdings.release(holding);
      this.report.info({ session_id: holding.sessionId }, "hibernated");
    });
  }

  private noteFailure(holding: Holding, care: Care, error: unknown): void {
    if (this.holdings.held.get(holding.sessionId) !== holding) return;
    care.saveAt = performance.now() + Math.min(RETRY_MS.most, RETRY_MS.first * 2 ** care.failures);
    if (care.failures++ > 0) return;
    const facts = { session_id: holding.sessionId, ...causeOf(error, this.report) };
    this.report.warn(facts, "a session cannot be checkpointed, and stays here until it can");
  }
}
