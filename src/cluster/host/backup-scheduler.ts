import type { Backups } from "./backups.ts";
import { causeOf, type DeviceLog } from "./log.ts";
import type { OwnedSession } from "./owned-session.ts";
import type { OwnedSessions } from "./owned-sessions.ts";

const LOOK_EVERY_MS = { changed: 200, unchanged: 1000 };
/** An unchanged session is backed up too, because its threads and child processes can still write. */
const SAVE_EVERY_MS = { inUse: 30_000, unchanged: 120_000 };
const QUIET_MS = 300;
/** A hibernated session stays this long after a call, since calls on its files tend to come in a row. */
const LINGER_MS = 3000;
// Backups take at most a fifth of the time, however large the folder is.
const PAUSE_PER_SAVE = 4;
const LONGEST_PAUSE_MS = 300_000;
const RETRY_MS = { first: 1000, most: 10_000 };
const MOST_SAVES_AT_ONCE = 4;

interface Schedule {
  lookAt: number;
  saveAt: number;
  failures: number;
  /** When the session was first seen to differ from its backup. */
  changedAt?: number | undefined;
}

/** Backs up the sessions that have changed, and releases those that have hibernated. */
export class BackupScheduler {
  private readonly schedules = new WeakMap<OwnedSession, Schedule>();
  private saves = 0;

  constructor(
    private readonly owned: OwnedSessions,
    private readonly backups: Backups,
    private readonly log: DeviceLog,
  ) {}

  tick(): void {
    // The sessions with the oldest backups come first, so that none starves.
    for (const session of [...this.owned.byId.values()].sort((a, b) => a.savedAt - b.savedAt)) {
      const schedule = this.schedules.get(session) ?? { lookAt: 0, saveAt: 0, failures: 0 };
      this.schedules.set(session, schedule);
      if (session.gate || performance.now() < schedule.lookAt) continue;
      schedule.lookAt = Number.POSITIVE_INFINITY;
      void this.owned
        .droppingIfMoved(session, () => this.look(session, schedule))
        .catch((error: unknown) => this.noteFailure(session, schedule, error))
        .finally(() => {
          schedule.lookAt = performance.now() + LOOK_EVERY_MS[schedule.changedAt ? "changed" : "unchanged"];
        });
    }
  }

  private async look(session: OwnedSession, schedule: Schedule): Promise<void> {
    const { isLive, isBusy, isQuiet } = await session.activity();
    const now = performance.now();
    const idleMs = session.hasCalls ? 0 : now - session.lastCallAt;
    session.isLive = isLive || idleMs < QUIET_MS;
    const isChanged = session.version(isLive) !== session.savedVersion;
    schedule.changedAt = isChanged || isBusy ? (schedule.changedAt ?? now) : undefined;
    if (now < schedule.saveAt) return;
    if (!isLive && !isChanged) return idleMs >= LINGER_MS ? this.release(session) : undefined;
    const isOverdue = schedule.changedAt
      ? now - schedule.changedAt > SAVE_EVERY_MS.inUse
      : now - session.savedAt > SAVE_EVERY_MS.unchanged;
    const isDue = isOverdue || (isChanged && isQuiet && idleMs >= QUIET_MS);
    if (isDue && this.saves < MOST_SAVES_AT_ONCE) await this.save(session, schedule, !isQuiet);
  }

  private async save(session: OwnedSession, schedule: Schedule, catchesUp: boolean): Promise<void> {
    const began = performance.now();
    this.saves++;
    try {
      await this.backups.save(session, { catchesUp });
    } finally {
      this.saves--;
    }
    const now = performance.now();
    // The time of a backup that rode out an outage says nothing of the folder's size.
    const pauseMs = schedule.failures > 0 ? 0 : Math.min(LONGEST_PAUSE_MS, PAUSE_PER_SAVE * (now - began));
    if (schedule.failures > 0) this.log.info({ session_id: session.sessionId }, "checkpoints work again");
    Object.assign(schedule, { saveAt: now + pauseMs, failures: 0, changedAt: undefined });
  }

  private release(session: OwnedSession): Promise<void> {
    return session.withGateClosed(async () => {
      if (session.hasCalls || session.version(false) !== session.savedVersion) return;
      if ((await session.activity()).isLive) return;
      await this.owned.release(session);
      this.log.info({ session_id: session.sessionId }, "hibernated");
    });
  }

  private noteFailure(session: OwnedSession, schedule: Schedule, error: unknown): void {
    if (this.owned.byId.get(session.sessionId) !== session) return;
    schedule.saveAt = performance.now() + Math.min(RETRY_MS.most, RETRY_MS.first * 2 ** schedule.failures);
    if (schedule.failures++ > 0) return;
    const facts = { session_id: session.sessionId, ...causeOf(error, this.log) };
    this.log.warn(facts, "a session cannot be checkpointed, and stays here until it can");
  }
}
