import { awakeMs } from "../../core/awake.ts";
import { shorten } from "../../core/text.ts";
import type { SessionRecord } from "../../device/device.ts";
import { processTable } from "../../infra/processes/processes.ts";
import type { RunQueue } from "./run-queue.ts";
import type { Saver } from "./saver.ts";
import type { UndoPoints } from "./undo-points.ts";
import type { Workers } from "./workers.ts";

// On a busy server the pauses between calls grow, and a checkpoint in each would make it busier still.
const QUIET_MS = { alone: 300, shared: 1000 };
const NAMES_SHOWN = 200;
// Checkpoints that no undo point needs take at most a fifth of the time, however large the variables are.
const PAUSE_PER_CHECKPOINT = 4;
const MEMORY_LOOK_MS = 60_000;

/** What a session does when it is left alone: a checkpoint soon, and hibernation when its memory is needed or after an upgrade. */
export class Idleness {
  private lastUseAt = awakeMs();
  private nextCheckpointAt = 0;
  private nextHibernationAt = 0;
  private isShared = false;
  private isSavedInFull = false;
  private needsCheckpoint = false;
  private isAtWork = false;
  private isSuperseded = false;
  private makingWay: Promise<string | undefined> | undefined;
  /** Whether this supervisor has handed its session over to a later release, whose supervisor answers from now on. */
  hasMadeWay = false;

  constructor(
    private readonly session: SessionRecord,
    private readonly workers: Workers,
    private readonly queue: RunQueue,
    private readonly saver: Saver,
    private readonly undo: Pick<UndoPoints, "take" | "giveWay" | "isOwed">,
  ) {}

  get isSettled(): boolean {
    return this.queue.isIdle && !this.needsCheckpoint && !this.isAtWork;
  }

  /** How long nothing is due. A team's sessions never rest, since their limits and leases protect other people. */
  get restMs(): number {
    if (!this.isSettled || this.isShared || this.session.workdirs) return 0;
    const dueAt = this.lastUseAt + this.session.hibernatesAfter.saved * 1000;
    return Math.max(dueAt, this.nextHibernationAt) - awakeMs();
  }

  private get quietMs(): number {
    return this.isShared ? QUIET_MS.shared : QUIET_MS.alone;
  }

  /** Using a session abandons an automatic save, so that no request waits for a save that nobody asked for. */
  noteUse(): void {
    this.undo.giveWay();
    this.lastUseAt = awakeMs();
    this.nextHibernationAt = 0;
    this.isSavedInFull = false;
    this.needsCheckpoint = true;
  }

  /** A caller has changed the files, so the undo point is behind. */
  noteFilesChanged(): void {
    this.needsCheckpoint = true;
  }

  noteShared(): void {
    this.isShared = true;
  }

  noteSuperseded(): void {
    this.isSuperseded = true;
    this.needsCheckpoint = true;
  }

  /** A supervisor with no sandbox and no request in hand has nothing to save, so it makes way at once. */
  noteDispensable(): void {
    this.hasMadeWay ||= this.isSuperseded;
  }

  /** Hibernates the session so that a later release can wake it, if that loses nothing. Otherwise returns the obstacle. */
  makeWay(): Promise<string | undefined> {
    this.makingWay ??= this.tryToMakeWay().finally(() => {
      this.makingWay = undefined;
    });
    return this.makingWay;
  }

  private async tryToMakeWay(): Promise<string | undefined> {
    if (!this.isSuperseded) return "this server is not of a later release";
    if (!this.queue.isIdle) return "it is busy";
    if (this.hasLiveChild()) return "a process that its code started is still running";
    if (this.workers.isForwarded) return "one of its ports is being forwarded";
    const idleSince = this.lastUseAt;
    const skipped = await this.saver.saveInFull({ mayBeAbandoned: true });
    if (!skipped || this.lastUseAt !== idleSince || !this.queue.isIdle) return "it is busy";
    if (skipped.length > 0) {
      const names = skipped.map(({ name }) => name).join(", ");
      return `these variables cannot be saved: ${shorten(names, NAMES_SHOWN)}`;
    }
    this.hasMadeWay = true;
    await this.queue.inTurn(() => this.workers.close("made way for an upgrade of Sessionwell"));
    return undefined;
  }

  async tick(): Promise<void> {
    if (!this.workers.sandbox || !this.queue.isIdle || this.isAtWork) return;
    const now = awakeMs();
    const idleMs = now - this.lastUseAt;
    this.isAtWork = true;
    try {
      if (idleMs >= this.session.hibernatesAfter.saved * 1000 && now >= this.nextHibernationAt)
        await this.hibernate();
      else if (
        this.needsCheckpoint &&
        idleMs >= this.quietMs &&
        (now >= this.nextCheckpointAt || this.undo.isOwed)
      )
        await this.checkpoint();
    } finally {
      this.isAtWork = false;
    }
  }

  private async checkpoint(): Promise<void> {
    const began = awakeMs();
    this.needsCheckpoint = false;
    // A failed checkpoint is not logged, because the next result reports it and repeats would fill the log.
    const mayMove = this.isSuperseded && !this.hasLiveChild();
    if (mayMove) await this.makeWay().catch(() => {});
    // A session that cannot move may stay on this release for days, and still needs its undo points.
    if (!this.hasMadeWay && !this.needsCheckpoint) await this.undo.take().catch(() => {});
    const now = awakeMs();
    if (!this.needsCheckpoint) this.nextCheckpointAt = now + PAUSE_PER_CHECKPOINT * (now - began);
  }

  private async hibernate(): Promise<void> {
    const { saved, unsaved, withMemoryToSpare = saved } = this.session.hibernatesAfter;
    const idleSince = this.lastUseAt;
    const latest = idleSince + withMemoryToSpare * 1000;
    if (awakeMs() < latest && !processTable.isShortOfMemory()) return this.stayUp(latest);
    this.nextHibernationAt = awakeMs() + saved * 1000;
    if (this.hasLiveChild() || this.workers.isForwarded) return;
    const skipped = await this.saver.saveInFull({ mayBeAbandoned: true });
    if (!skipped || this.lastUseAt !== idleSince || !this.queue.isIdle) return;
    if (skipped.length > 0 && awakeMs() < idleSince + unsaved * 1000) {
      // A skipped variable may be a thread that ends by itself, so hibernation is tried again, ever more rarely.
      this.nextHibernationAt = idleSince + Math.min(unsaved * 1000, 2 * (awakeMs() - idleSince));
      return;
    }
    await this.queue.inTurn(() => this.workers.close("hibernated while the session was idle"));
  }

  /** A checkpoint has a budget, and may lack what threads did after it. So a session that stays up is saved in full, once. */
  private async stayUp(until: number): Promise<void> {
    this.nextHibernationAt = Math.min(until, awakeMs() + MEMORY_LOOK_MS);
    if (this.isSavedInFull) return;
    this.isSavedInFull = true;
    await this.saver.saveInFull({ mayBeAbandoned: true }).catch(() => {});
  }

  private hasLiveChild(): boolean {
    return this.workers.liveChildren() > 0;
  }
}
