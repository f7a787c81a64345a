import pLimit from "p-limit";
import { MB } from "../../core/text.ts";
import { lazy, within } from "../../core/timing.ts";
import type { Device, Share } from "../../device/device.ts";
import type { PersonLimits } from "../settings.ts";
import { HibernatedSessions } from "./hibernated.ts";
import { type OverLimit, outOfDisk, outOfMemory, tooManySessions } from "./refusals.ts";
import type { AccountStore } from "./store.ts";
import { Tally } from "./tally.ts";

const SAMPLE_EVERY_MS = 1000; // @limit personSampleMs
const RELOAD_EVERY_MS = 15_000; // @limit personReloadMs
// A call waits this long for a walk of many files, and is then judged on what is known.
const MEASURE_WAIT_MS = 3000;
const MEASURED_AT_ONCE = 8;
const STARTS_AT_ONCE = 4; // @limit personStarts
// Short runs can outgrow a limit between two samples, so past this multiple of a limit no run starts.
const CEILING = 1.25; // @limit personCeiling

/** What a call needs room for. */
export interface Need {
  /** The call starts the session's sandbox, unless that is up. */
  wakes?: boolean;
  /** The disk space that the call adds. Absent when it adds only what its code may write. */
  bytes?: number | undefined;
  /** The call runs code, which may be meant to free something, and so is let in a little over a limit. */
  runs?: boolean;
  /** The call drops the variables. */
  restarts?: boolean;
}

/** What one person has on the devices. It is only a cache: the database and the devices are the truth. */
export class Account {
  readonly tallies = new Map<string, Tally>();
  /** Queues the person's session starts, forks and snapshots. */
  readonly starts = pLimit(STARTS_AT_ONCE);
  readonly opened = lazy(() => within(MEASURE_WAIT_MS, this.refresh()));
  /** The snapshots that were saved through this server, and may have no row yet. */
  private readonly unlistedSnapshots = new Set<string>();
  private snapshots = { ids: "", bytes: 0 };
  private readonly measuring = pLimit(1);
  private nextRefresh: Promise<void> | undefined;
  private reloadedAt = 0;
  private isSampling = false;
  private readonly hibernated: HibernatedSessions | undefined;
  private readonly listing = pLimit(1);

  constructor(
    readonly personId: string,
    private readonly limits: PersonLimits,
    private readonly device: Device,
    private readonly store: AccountStore,
    /** Takes a session out of any other account, and gives what that knew of it. */
    private readonly claim: (sessionId: string) => Tally | undefined,
  ) {
    this.hibernated = store.isCluster ? new HibernatedSessions(personId, store) : undefined;
  }

  /** Nothing is refused on an old figure, and nothing is awaited between the last check and taking the room. */
  async admit<T>(sessionId: string, need: Need, work: (wasLive: boolean) => Promise<T>): Promise<T> {
    await this.opened();
    if (this.hibernated && need.wakes && !this.tallies.get(sessionId)?.isLive) await this.findOthersStarts();
    if (this.obstacleTo(sessionId, need)) {
      await within(MEASURE_WAIT_MS, this.refresh());
      const obstacle = this.obstacleTo(sessionId, need);
      if (obstacle) throw obstacle;
    }
    const tally = this.tallyOf(sessionId);
    this.keepSampling();
    return tally.during(need, () => work(tally.use.isLive));
  }

  /** What a snapshot adds is known only once it is saved, so one that does not fit is deleted again. */
  async admitSnapshot<T>(snapshotId: string, save: () => Promise<T>): Promise<T> {
    const overDisk = () => this.obstacleTo("", { bytes: 0 });
    await this.opened();
    if (overDisk()) await within(MEASURE_WAIT_MS, this.refresh());
    const obstacle = overDisk();
    if (obstacle) throw obstacle;
    return this.starts(async () => {
      const saved = await save();
      this.unlistedSnapshots.add(snapshotId);
      await this.refresh();
      const surplus = overDisk();
      if (!surplus) return saved;
      await this.device.snapshots.delete([snapshotId]);
      await this.forgetSnapshots([snapshotId]);
      throw surplus;
    });
  }

  async forgetSnapshots(snapshotIds: string[]): Promise<void> {
    if (!snapshotIds.some((id) => this.snapshots.ids.includes(id))) return;
    for (const id of snapshotIds) this.unlistedSnapshots.delete(id);
    this.snapshots.ids = "";
    await within(MEASURE_WAIT_MS, this.refresh()).catch(() => {});
  }

  /** Tells each live session what the others leave for it. */
  handOutShares(): void {
    const totals = this.totals();
    for (const { use, sessionId } of this.tallies.values())
      if (use.isLive) this.device.setShare(sessionId, this.shareOf(sessionId, totals), false).catch(() => {});
  }

  /** Measures anew. Calls that ask while one measurement is under way share the next. */
  private refresh(): Promise<void> {
    this.nextRefresh ??= this.measuring(async () => {
      this.nextRefresh = undefined;
      await this.reload();
      await this.measure(true);
      this.keepSampling();
    });
    return this.nextRefresh;
  }

  shareOf(sessionId: string, totals = this.totals()): Share {
    const own = this.tallies.get(sessionId);
    return {
      memory: { limitMb: this.limits.memoryMb, elsewhereBytes: totals.memory - (own?.use.memoryBytes ?? 0) },
      disk: { limitMb: this.limits.diskMb, elsewhereBytes: totals.disk - (own?.diskBytes ?? 0) },
      busySessions: totals.busy,
    };
  }

  private obstacleTo(sessionId: string, { wakes, bytes, runs, restarts }: Need): OverLimit | undefined {
    const { live, memory, disk } = this.totals();
    const [mostMemory, mostDisk] = [this.limits.memoryMb * MB, this.limits.diskMb * MB];
    const isNewlyLive = wakes && !this.tallies.get(sessionId)?.isLive;
    if (isNewlyLive && live >= this.limits.sessions)
      return tooManySessions(this.personId, this.limits.sessions);
    if ((isNewlyLive && memory >= mostMemory) || (runs && !restarts && memory > CEILING * mostMemory))
      return outOfMemory(this.personId, memory, mostMemory);
    const wanted = disk + (bytes ?? 0);
    if ((bytes !== undefined && wanted > mostDisk) || (runs && disk > CEILING * mostDisk))
      return outOfDisk(this.personId, wanted, mostDisk);
    return undefined;
  }

  private totals(): { live: number; busy: number; memory: number; disk: number } {
    const totals = {
      live: 0,
      busy: 0,
      memory: 0,
      disk: this.snapshots.bytes + (this.hibernated?.bytes ?? 0),
    };
    for (const { isLive, isBusy, use, diskBytes } of this.tallies.values()) {
      totals.live += Number(isLive);
      totals.busy += Number(isBusy);
      totals.memory += use.memoryBytes;
      totals.disk += diskBytes;
    }
    return totals;
  }

  private tallyOf(sessionId: string): Tally {
    const tally = this.tallies.get(sessionId) ?? this.claim(sessionId) ?? new Tally(sessionId);
    this.tallies.set(sessionId, tally);
    return tally;
  }

  /** Finds what another server or a command has made, used, handed over or removed. */
  private async reload(): Promise<void> {
    this.reloadedAt = performance.now();
    await this.reloadSessions(true);
    const listed = await this.store.snapshotsOf(this.personId);
    for (const snapshotId of listed) this.unlistedSnapshots.delete(snapshotId);
    const ids = [...listed, ...this.unlistedSnapshots].sort();
    if (ids.length === 0 || ids.join() !== this.snapshots.ids)
      this.snapshots = { ids: ids.join(), bytes: await this.device.snapshots.storedBytes(ids) };
  }

  /** Other front ends start sessions too, and one may have been measured before its sandbox was up. */
  private async findOthersStarts(): Promise<void> {
    await this.reloadSessions(false);
    const dormant = [...this.tallies.values()].filter((one) => !one.isLive && this.isPlaced(one));
    await within(MEASURE_WAIT_MS, Promise.allSettled(dormant.map((one) => one.measure(this.device, false))));
  }

  private isPlaced({ sessionId }: Tally): boolean {
    return this.hibernated?.isPlaced(sessionId) ?? false;
  }

  private reloadSessions(isFull: boolean): Promise<void> {
    const { hibernated, store } = this;
    return this.listing(async () => {
      const unlisted = new Set(this.tallies.keys());
      for (const { session_id, last_used_at } of await (hibernated?.update(isFull) ??
        store.sessionsOf(this.personId))) {
        unlisted.delete(session_id);
        this.tallyOf(session_id).noteUsedAt(last_used_at, hibernated !== undefined);
      }
      for (const sessionId of isFull ? unlisted : []) {
        const personId = await store.personOf(sessionId);
        if (personId === undefined) this.tallies.get(sessionId)?.noteUsedAt("");
        else if (personId !== this.personId) this.tallies.delete(sessionId);
      }
    });
  }

  private async measure(isExact: boolean): Promise<void> {
    const turns = pLimit(MEASURED_AT_ONCE);
    const stale = [...this.tallies.values()].filter((tally) => tally.isStale || this.isPlaced(tally));
    await Promise.allSettled(stale.map((one) => turns(() => one.measure(this.device, isExact))));
    for (const { isGone, isStale, sessionId } of this.tallies.values())
      if (isGone || (this.hibernated && !isStale && !this.hibernated.isPlaced(sessionId)))
        this.tallies.delete(sessionId);
    this.handOutShares();
  }

  private keepSampling(): void {
    if (this.isSampling) return;
    this.isSampling = true;
    const sample = async () => {
      if (performance.now() - this.reloadedAt > RELOAD_EVERY_MS) await this.reload().catch(() => {});
      else if (this.hibernated) await this.reloadSessions(false).catch(() => {});
      await this.measure(false);
      this.isSampling = false;
      if (this.totals().live > 0) this.keepSampling();
    };
    setTimeout(() => this.measuring(sample), SAMPLE_EVERY_MS).unref();
  }
}
