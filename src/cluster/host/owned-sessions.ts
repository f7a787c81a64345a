import { setTimeout as sleep } from "node:timers/promises";
import type { SessionRecord } from "../../device/device.ts";
import { noSuchSession } from "../../device/missing.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import type { BackupStore } from "../store/backup-store.ts";
import { isStandalone } from "../supervisor/pause.ts";
import { NotOwner } from "../wire/outcome.ts";
import type { Backups } from "./backups.ts";
import type { Capacity } from "./capacity.ts";
import type { Lease } from "./lease.ts";
import { causeOf, type DeviceLog } from "./log.ts";
import { OwnedSession } from "./owned-session.ts";
import { type Claimed, hasMoved, type Placements } from "./placements.ts";

const CLAIM_EVERY_MS = 250;

interface Parts {
  runtime: Runtime;
  lease: Lease;
  capacity: Capacity;
  placements: Placements;
  backups: Backups;
  backupStore: BackupStore;
  log: DeviceLog;
}

/** The sessions that this device owns, and how they come and go. */
export class OwnedSessions {
  readonly byId = new Map<string, OwnedSession>();
  /** The sessions whose folders are being made or deleted. */
  private readonly inTransit = new Map<string, Promise<unknown>>();

  constructor(private readonly parts: Parts) {}

  get isEmpty(): boolean {
    return this.byId.size === 0 && this.inTransit.size === 0;
  }

  get liveCount(): number {
    return [...this.byId.values()].filter(({ isLive }) => isLive).length;
  }

  /** Claims the session if need be, and keeps it from being released during `work`. `make` creates a new session. */
  async use<T>(
    sessionId: string,
    work: (session: OwnedSession) => Promise<T>,
    make?: () => Promise<SessionRecord>,
  ): Promise<T> {
    for (;;) {
      await this.parts.lease.require();
      const session = this.byId.get(sessionId);
      if (session && !session.gate) return session.call(() => this.droppingIfMoved(session, work));
      await (session?.gate ?? this.inTransit.get(sessionId) ?? this.admit(sessionId, make));
    }
  }

  async droppingIfMoved<T>(session: OwnedSession, work: (session: OwnedSession) => Promise<T>): Promise<T> {
    try {
      return await work(session);
    } catch (error) {
      if (error instanceof NotOwner) this.discard(session.sessionId, session);
      throw error;
    }
  }

  /** Gives a session up. It must be backed up, and its gate closed. */
  async release(session: OwnedSession): Promise<void> {
    await this.parts.placements.release(session);
    if (this.byId.get(session.sessionId) === session) await this.drop(session.sessionId, hasMoved());
  }

  async remove(sessionId: string): Promise<boolean> {
    const { placements, backupStore } = this.parts;
    while (this.inTransit.has(sessionId)) await this.inTransit.get(sessionId)?.catch(() => {});
    const session = this.byId.get(sessionId);
    const erase = () => placements.remove(sessionId, (tx) => backupStore.release(tx, sessionId));
    const existed = await erase();
    await this.drop(sessionId, noSuchSession(sessionId));
    // A backup that was under way may add references to blobs after the first erasure.
    session?.inTurn(erase).catch(() => {});
    return existed;
  }

  /** Makes the home agree with the database. When it returns, no session that has moved can go on here. */
  async reconcile(): Promise<void> {
    const { runtime, placements } = this.parts;
    const [here, owned, moving] = [runtime.sessionIds(), new Map(this.byId), new Set(this.inTransit.keys())];
    const ours = await placements.ours();
    const isSettled = (id: string) =>
      !moving.has(id) && !this.inTransit.has(id) && this.byId.get(id) === owned.get(id);
    for (const sessionId of [...new Set([...here, ...owned.keys(), ...ours.keys()])].filter(isSettled)) {
      const [fence, session] = [ours.get(sessionId), owned.get(sessionId)];
      if (fence === undefined && isStandalone(runtime.folderOf(sessionId))) continue;
      if (fence === undefined || (session && session.fence !== fence)) this.discard(sessionId, session);
      else if (!here.includes(sessionId)) {
        this.discard(sessionId, session);
        placements.release({ sessionId, fence }, { isLost: true }).catch(() => {});
      } else if (!session) this.own(sessionId, fence);
    }
  }

  private discard(sessionId: string, session: OwnedSession | undefined): void {
    if (this.byId.get(sessionId) !== session) return;
    this.parts.log.warn({ session_id: sessionId }, "discarded a session that is no longer this device's");
    void this.drop(sessionId, hasMoved());
  }

  /** The folder leaves its place before this returns, which tells a paused supervisor to exit. */
  private drop(sessionId: string, why: Error): Promise<unknown> {
    const { runtime, log } = this.parts;
    this.byId.get(sessionId)?.failCalls(why);
    this.byId.delete(sessionId);
    const removal = runtime.device.removeSession(sessionId).catch((error: unknown) => {
      log.warn({ session_id: sessionId, ...causeOf(error, log) }, "a session's folder was not deleted");
    });
    return this.transit(sessionId, removal);
  }

  private admit(sessionId: string, make: (() => Promise<SessionRecord>) | undefined): Promise<void> {
    const { capacity, placements } = this.parts;
    capacity.require(this.liveCount + this.inTransit.size);
    const arrive = async () =>
      make && !(await placements.exists(sessionId)) ? this.create(sessionId, make) : this.wake(sessionId);
    return this.transit(sessionId, arrive());
  }

  private async create(sessionId: string, make: () => Promise<SessionRecord>): Promise<void> {
    try {
      if (!(await this.parts.placements.add(await make()))) throw hasMoved();
      this.own(sessionId, 1);
    } catch (error) {
      await this.parts.runtime.device.removeSession(sessionId);
      throw error;
    }
  }

  private async wake(sessionId: string): Promise<void> {
    const { runtime, placements, backups, log } = this.parts;
    const claimed = await this.claim(sessionId);
    const { fence, lostDevice } = claimed;
    try {
      await runtime.device.removeSession(sessionId);
      await placements.noteRecord(claimed, await backups.restore(claimed));
    } catch (error) {
      await Promise.allSettled([placements.release(claimed), runtime.device.removeSession(sessionId)]);
      throw error;
    }
    const session = this.own(sessionId, fence);
    if (lostDevice === null && claimed.backup) session.savedVersion = session.version(false);
    log.info({ session_id: sessionId, fence, lost_device: lostDevice ?? undefined }, "claimed");
  }

  private async claim(sessionId: string): Promise<Claimed> {
    const { lease, placements } = this.parts;
    for (;;) {
      const claimed = await placements.claim(sessionId, lease.steadyMs);
      if (claimed) return claimed;
      await sleep(CLAIM_EVERY_MS);
      await lease.require();
    }
  }

  private own(sessionId: string, fence: number): OwnedSession {
    const session = new OwnedSession(sessionId, fence, this.parts.runtime);
    this.byId.set(sessionId, session);
    return session;
  }

  private transit<T>(sessionId: string, work: Promise<T>): Promise<T> {
    const ended: Promise<T> = work.finally(() => {
      if (this.inTransit.get(sessionId) === ended) this.inTransit.delete(sessionId);
    });
    this.inTransit.set(sessionId, ended);
    return ended;
  }
}
