import { MB } from "../../../core/text.ts";
import type { Limits } from "../../device.ts";
import type { SessionUse, Share } from "../../share.ts";
import { measureTrees } from "../files/trees.ts";
import { exactMemory, roughMemory } from "../sandbox/processes.ts";
import type { SessionFolder } from "../session-folder.ts";
import type { ActiveRun } from "./active-run.ts";
import { type DiskMeter, diskLimitOf } from "./disk-meter.ts";
import { Priority } from "./priority.ts";
import { personDiskStop, personMemoryStop } from "./stops.ts";
import { cpuSecondsOf } from "./watchdog.ts";
import type { Workers } from "./workers.ts";

const SLICE_MS = 2;
const MEASURED_ELSEWHERE = new Set(["work", "tmp", "staging"]);
// The wrapper, the launcher and one worker share too few pages to be worth walking their tables.
const FEW_PROCESSES = 3;
// An interpreter's heap moves by this much on its own.
const SLACK_BYTES = 16 * MB;

/** On a team server: what this session uses, and what its person's limits leave for it. */
export class Sharing {
  private share: Share | undefined;
  private readonly priority = new Priority();
  private bookkeepingBytes = 0;
  /** What growth is judged against, and the run that it was measured in. */
  private mark: { bytes: number; run: ActiveRun | undefined; hasGrown: boolean } | undefined;

  constructor(
    private readonly limits: Limits,
    private readonly folder: SessionFolder,
    private readonly workers: Workers,
    private readonly disk: DiskMeter,
  ) {}

  set(share: Share): void {
    this.share = share;
    const { limitMb, elsewhereBytes } = share.disk;
    const left = {
      bytes: limitMb * MB - elsewhereBytes - this.bookkeepingBytes,
      stop: personDiskStop(limitMb),
    };
    const own = diskLimitOf(this.limits);
    this.disk.limit = left.bytes < own.bytes ? left : own;
    this.giveWay();
  }

  giveWay(): void {
    if (this.share) this.priority.apply(this.workers.processes(), this.share.busySessions);
  }

  async use(isExact: boolean): Promise<Omit<SessionUse, "isLive">> {
    if (isExact || !this.disk.isMeasured) await this.disk.measure();
    this.bookkeepingBytes = await measureTrees([this.folder.path], SLICE_MS, MEASURED_ELSEWHERE);
    return {
      memoryBytes: this.memoryBytes(),
      diskBytes: this.disk.estimate + this.bookkeepingBytes,
      cpuSeconds: cpuSecondsOf(this.workers.processes()),
    };
  }

  /** Only growth counts: what another session takes must not cost this one its variables. */
  checkMemory(run: ActiveRun | undefined, isSavingOrLoading: boolean): void {
    const last = this.mark?.run === run ? this.mark : undefined;
    this.mark = undefined;
    if (!this.share || isSavingOrLoading) return;
    const { limitMb, elsewhereBytes } = this.share.memory;
    const left = limitMb * MB - elsewhereBytes;
    const bytes = this.memoryBytes();
    const hasGrown = last !== undefined && bytes > Math.max(left, last.bytes + SLACK_BYTES);
    const isCreeping = last !== undefined && bytes > left && !hasGrown;
    this.mark = isCreeping ? { ...last, bytes: Math.min(last.bytes, bytes) } : { bytes, run, hasGrown };
    if (!hasGrown) return;
    if (run) run.stop(personMemoryStop(limitMb));
    // Once may be what a checkpoint has left behind.
    else if (last.hasGrown)
      this.workers.killBackground(`was killed: between runs it kept growing past its person's ${limitMb} MB`);
  }

  /** A run that came and went between two measurements explains their difference. */
  noteRun(): void {
    this.mark = undefined;
  }

  private memoryBytes(): number {
    const processes = this.workers.processes();
    const memoryOf = processes.length > FEW_PROCESSES ? exactMemory : roughMemory;
    return processes.reduce((sum, { pid }) => sum + memoryOf(pid), 0);
  }
}
