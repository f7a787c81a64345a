import { awakeMs } from "../../../core/awake.ts";
import { readProcFile } from "../../../core/process-stat.ts";
import type { SessionRecord } from "../../device.ts";
import type { RunQueue } from "./run-queue.ts";
import type { Saver } from "./saver.ts";
import type { Workers } from "./workers.ts";

const QUIET_MS = 300;
// Checkpoints take at most a fifth of the time, however large the variables are.
const PAUSE_PER_CHECKPOINT = 4;
const INTERPRETERS_HELPER =
  /\b(multiprocessing|loky\.backend)\.(resource_tracker|forkserver|semaphore_tracker)\b/;

/** What a session does when it is left alone: a checkpoint soon, and hibernation later. */
export class Idleness {
  private lastUseAt = awakeMs();
  private nextCheckpointAt = 0;
  private nextHibernationAt = 0;
  private needsCheckpoint = false;
  private isAtWork = false;

  constructor(
    private readonly session: SessionRecord,
    private readonly workers: Workers,
    private readonly queue: RunQueue,
    private readonly saver: Saver,
  ) {}

  /** Nothing that arrives waits for a save that nobody asked for. */
  noteUse(): void {
    this.saver.abandon();
    this.lastUseAt = awakeMs();
    this.nextHibernationAt = 0;
    this.needsCheckpoint = true;
  }

  async tick(): Promise<void> {
    if (!this.workers.sandbox || !this.queue.isIdle || this.isAtWork) return;
    const now = awakeMs();
    const idleMs = now - this.lastUseAt;
    this.isAtWork = true;
    try {
      if (idleMs >= this.session.hibernatesAfter.saved * 1000 && now >= this.nextHibernationAt)
        await this.hibernate();
      else if (this.needsCheckpoint && idleMs >= QUIET_MS && now >= this.nextCheckpointAt)
        await this.checkpoint();
    } finally {
      this.isAtWork = false;
    }
  }

  private async checkpoint(): Promise<void> {
    const began = awakeMs();
    this.needsCheckpoint = false;
    // A failure shows in `recovered`, as an older checkpoint. Logging each one would fill the log.
    await this.saver.checkpoint().catch(() => {});
    const now = awakeMs();
    if (!this.needsCheckpoint) this.nextCheckpointAt = now + PAUSE_PER_CHECKPOINT * (now - began);
  }

  private async hibernate(): Promise<void> {
    const { saved, unsaved } = this.session.hibernatesAfter;
    const idleSince = this.lastUseAt;
    this.nextHibernationAt = awakeMs() + saved * 1000;
    if (this.hasLiveChild()) return;
    const skipped = await this.saver.saveInFull({ mayBeAbandoned: true });
    if (!skipped || this.lastUseAt !== idleSince || !this.queue.isIdle) return;
    if (skipped.length > 0 && awakeMs() < idleSince + unsaved * 1000) {
      // What was skipped may be a thread that ends by itself, so look again, ever more rarely.
      this.nextHibernationAt = idleSince + Math.min(unsaved * 1000, 2 * (awakeMs() - idleSince));
      return;
    }
    await this.queue.inTurn(() => this.workers.close("hibernated while the session was idle"));
  }

  private hasLiveChild(): boolean {
    return this.workers
      .census()
      .others.some(({ pid }) => !INTERPRETERS_HELPER.test(readProcFile(pid, "cmdline") ?? ""));
  }
}
