import { setTimeout as sleep } from "node:timers/promises";
import { within } from "../../core/timing.ts";
import type { Supervisors } from "../../runtime/link/supervisors.ts";
import { type Checkpointer, markOf } from "./checkpointer.ts";
import type { Holding } from "./holding.ts";
import type { Holdings } from "./holdings.ts";
import { causeOf, type Report } from "./report.ts";

/** For how long new calls wait for those in hand, so that a session in constant use finds a gap. */
const GAP_WAIT_MS = 1000;
const RETRY_MS = { busy: 100, failed: 2000 };
const FRESH_MS = 20_000;
const MOST_SAVES_AT_ONCE = 8;

export interface Departure {
  /** Completes "since ...". */
  because: string;
  /** After this, runs are cancelled. */
  patienceMs: number;
  isStillWanted(): boolean;
}

/** Gives up live sessions with nothing lost. The next call wakes each on another device. */
export class Mover {
  private saves = 0;

  constructor(
    private readonly holdings: Holdings,
    private readonly checkpointer: Checkpointer,
    private readonly supervisors: Supervisors,
    private readonly report: Report,
  ) {}

  /** Never gives up on a session that cannot be saved. */
  async moveAll(departure: Departure): Promise<void> {
    const forcedAt = performance.now() + departure.patienceMs;
    const begun = new WeakSet<Holding>();
    while (!this.holdings.isEmpty && departure.isStillWanted()) {
      for (const holding of this.holdings.held.values()) {
        if (!begun.has(holding)) void this.move(holding, departure, forcedAt);
        begun.add(holding);
      }
      await sleep(RETRY_MS.busy);
    }
  }

  private async move(
    holding: Holding,
    { because, isStillWanted }: Departure,
    forcedAt: number,
  ): Promise<void> {
    const facts = { session_id: holding.sessionId };
    let [provenAt, hasFailed] = [Number.NEGATIVE_INFINITY, false];
    const tryOnce = async () => {
      // While calls go on: it shows that the store works before anything is ended, and leaves little for the last save.
      if (performance.now() - provenAt > FRESH_MS) {
        await this.saveIfChanged(holding);
        provenAt = performance.now();
      }
      return holding.withGateClosed(() => this.leave(holding, because, performance.now() > forcedAt));
    };
    const isHeld = () => this.holdings.held.get(holding.sessionId) === holding;
    while (isHeld() && isStillWanted()) {
      try {
        if (await this.holdings.droppingIfMoved(holding, tryOnce))
          return this.report.info(facts, "moved out");
        await sleep(RETRY_MS.busy);
      } catch (error) {
        if (!hasFailed && isHeld())
          this.report.warn({ ...facts, ...causeOf(error, this.report) }, "a session cannot be moved yet");
        [provenAt, hasFailed] = [Number.NEGATIVE_INFINITY, true];
        await sleep(RETRY_MS.failed);
      }
    }
  }

  private async leave(holding: Holding, because: string, isForced: boolean): Promise<boolean> {
    const vacate = async () =>
      !(await this.supervisors.standing(holding.folder)).isLive ||
      this.supervisors.ask(holding.folder, "vacate", because, isForced);
    // The calls in hand may be waiting for the very runs that this ends.
    if (isForced) await vacate();
    if (!(await within(GAP_WAIT_MS, holding.callsEnded())) || !(await vacate())) return false;
    if (markOf(holding, false) !== holding.savedMark) await this.checkpointer.save(holding);
    await this.holdings.release(holding);
    return true;
  }

  private async saveIfChanged(holding: Holding): Promise<void> {
    const { isLive } = await this.supervisors.standing(holding.folder);
    if (!isLive && markOf(holding, false) === holding.savedMark) return;
    while (this.saves >= MOST_SAVES_AT_ONCE) await sleep(RETRY_MS.busy);
    this.saves++;
    await this.checkpointer.save(holding).finally(() => this.saves--);
  }
}
