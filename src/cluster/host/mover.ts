import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import { within } from "../../core/timing.ts";
import type { Backups } from "./backups.ts";
import { causeOf, type DeviceLog } from "./log.ts";
import type { OwnedSession } from "./owned-session.ts";
import type { OwnedSessions } from "./owned-sessions.ts";

/** For how long new calls wait for the calls under way, so that a session in constant use finds a gap in which to move. */
const GAP_WAIT_MS = 1000;
const RETRY_MS = { busy: 100, failed: 2000 };
const FRESH_MS = 20_000;
const MOST_SAVES_AT_ONCE = 8;

export interface Departure {
  /** Completes "since ...". */
  because: string;
  /** Runs that are still going after this time are cancelled. */
  patienceMs: number;
  isStillWanted(): boolean;
}

/** Gives up live sessions with nothing lost. The next call wakes each on another device. */
export class Mover {
  private readonly saving = pLimit(MOST_SAVES_AT_ONCE);

  constructor(
    private readonly owned: OwnedSessions,
    private readonly backups: Backups,
    private readonly log: DeviceLog,
  ) {}

  /** A session that cannot be backed up stays here, and is tried again for as long as the departure is wanted. */
  async moveAll(departure: Departure): Promise<void> {
    const forcedAt = performance.now() + departure.patienceMs;
    const begun = new WeakSet<OwnedSession>();
    while (!this.owned.isEmpty && departure.isStillWanted()) {
      for (const session of this.owned.byId.values()) {
        if (!begun.has(session)) void this.move(session, departure, forcedAt);
        begun.add(session);
      }
      await sleep(RETRY_MS.busy);
    }
  }

  private async move(
    session: OwnedSession,
    { because, isStillWanted }: Departure,
    forcedAt: number,
  ): Promise<void> {
    const facts = { session_id: session.sessionId };
    let [provenAt, hasFailed] = [Number.NEGATIVE_INFINITY, false];
    const tryOnce = async () => {
      // A first backup, while calls go on, shows that S3 works before anything is ended, and leaves little for the last one.
      if (performance.now() - provenAt > FRESH_MS) {
        await this.saveIfChanged(session);
        provenAt = performance.now();
      }
      return session.withGateClosed(() => this.leave(session, because, performance.now() > forcedAt));
    };
    const isHeld = () => this.owned.byId.get(session.sessionId) === session;
    while (isHeld() && isStillWanted()) {
      try {
        if (await this.owned.droppingIfMoved(session, tryOnce)) return this.log.info(facts, "moved out");
        await sleep(RETRY_MS.busy);
      } catch (error) {
        if (!hasFailed && isHeld())
          this.log.warn({ ...facts, ...causeOf(error, this.log) }, "a session cannot be moved yet");
        [provenAt, hasFailed] = [Number.NEGATIVE_INFINITY, true];
        await sleep(RETRY_MS.failed);
      }
    }
  }

  private async leave(session: OwnedSession, because: string, isForced: boolean): Promise<boolean> {
    const vacate = () => session.vacate(because, isForced);
    // A forced move cancels the runs first, because the calls under way may be waiting for them.
    if (isForced) await vacate();
    if (!(await within(GAP_WAIT_MS, session.callsEnded())) || !(await vacate())) return false;
    if (session.version(false) !== session.savedVersion) await this.backups.save(session);
    await this.owned.release(session);
    return true;
  }

  private async saveIfChanged(session: OwnedSession): Promise<void> {
    const { isLive } = await session.activity();
    if (!isLive && session.version(false) === session.savedVersion) return;
    await this.saving(() => this.backups.save(session));
  }
}
