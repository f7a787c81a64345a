import { MB } from "../../core/text.ts";
import type { Limits, Quota, SessionUse, Share } from "../../device/device.ts";
import { measureTrees } from "../../infra/files/trees.ts";
import { type ProcessStat, processTable } from "../../infra/processes/processes.ts";
import { FILE_FOLDERS, type SessionFolder } from "../files/session-folder.ts";
import { bytesOfCopies } from "../view/project-copies.ts";
import type { View } from "../view/view.ts";
import type { ActiveRun } from "./active-run.ts";
import { type DiskMeter, diskLimitOf, growthPast } from "./disk-meter.ts";
import { Priority } from "./priority.ts";
import { personDiskStop, personMemoryStop } from "./stops.ts";
import { cpuSecondsOf, type Sample, sampleOf } from "./watchdog.ts";
import type { Workers } from "./workers.ts";

const SLICE_MS = 2;
const BOOKKEEPING_EVERY_MS = 5000;
const MEASURED_ELSEWHERE = new Set(FILE_FOLDERS);
// The wrapper, the launcher and one worker share too few pages to be worth walking their tables.
const FEW_PROCESSES = 3;
// An interpreter's heap moves by this much on its own.
const SLACK_BYTES = 16 * MB;

type Figures = Pick<SessionUse, "memoryBytes" | "cpuSeconds">;

/** On a team server: what this session uses, and what its person's limits leave for it. */
export class Sharing {
  private share: Share | undefined;
  private readonly priority = new Priority();
  /** The size of the checkpoints, the output, the journal and the copy of the project. */
  private bookkeeping = { bytes: 0, staleAt: 0 };
  private latest: Figures | undefined;
  /** What growth is judged against, and the run that it was measured in. */
  private mark: { bytes: number; run: ActiveRun | undefined; hasGrown: boolean } | undefined;

  constructor(
    private readonly limits: Limits,
    private readonly folder: SessionFolder,
    private readonly workers: Workers,
    private readonly disk: DiskMeter,
    private readonly view: View | undefined,
  ) {}

  set(share: Share): void {
    const isFirst = !this.share;
    this.share = share;
    const { limitMb, elsewhereBytes } = share.disk;
    const left = {
      bytes: limitMb * MB - elsewhereBytes - this.bookkeeping.bytes,
      stop: personDiskStop(limitMb),
    };
    const own = diskLimitOf(this.limits);
    this.disk.limit = left.bytes < own.bytes ? left : own;
    if (isFirst) this.lowerPriority(this.workers.processes());
  }

  noteNewSandbox(): void {
    this.latest = undefined;
    if (this.share) this.lowerPriority(this.workers.processes());
  }

  /** What the session uses. Unless that has to be exact, it is what the watchdog saw last. */
  async use(isExact: boolean): Promise<Omit<SessionUse, "isLive">> {
    if (isExact || !this.disk.isMeasured) await this.disk.measure();
    if (isExact || performance.now() > this.bookkeeping.staleAt) {
      const bytes = await measureTrees([this.folder.path], SLICE_MS, MEASURED_ELSEWHERE);
      const { view } = this;
      const copied = view ? bytesOfCopies(() => view.stored) : 0;
      this.bookkeeping = { bytes: bytes + copied, staleAt: performance.now() + BOOKKEEPING_EVERY_MS };
    }
    if (isExact || !this.latest || !this.workers.sandbox)
      this.latest = figuresOf(sampleOf(this.workers.processes()));
    return { ...this.latest, diskBytes: this.disk.estimate + this.bookkeeping.bytes };
  }

  check(sample: Sample, run: ActiveRun | undefined, isSavingOrLoading: boolean): void {
    this.latest = this.share && figuresOf(sample);
    this.lowerPriority(sample.processes);
    if (!this.share || !this.latest || isSavingOrLoading) this.mark = undefined;
    else this.checkMemory(this.share.memory, this.latest.memoryBytes, run);
  }

  /** A run that came and went between two measurements explains their difference. */
  noteRun(): void {
    this.mark = undefined;
  }

  private lowerPriority(processes: ProcessStat[]): void {
    if (this.share) this.priority.apply(processes, this.share.busySessions);
  }

  /** Only growth counts: what another session takes must not cost this one its variables. */
  private checkMemory({ limitMb, elsewhereBytes }: Quota, bytes: number, run: ActiveRun | undefined): void {
    const last = this.mark?.run === run ? this.mark : undefined;
    const left = limitMb * MB - elsewhereBytes;
    const { hasGrown, mark } = growthPast(left, last?.bytes ?? bytes, bytes, SLACK_BYTES);
    this.mark = { bytes: mark, run, hasGrown: hasGrown || (bytes > left && last?.hasGrown === true) };
    if (!hasGrown) return;
    if (run) run.stop(personMemoryStop(limitMb));
    // A single rise may be what a checkpoint has left behind, so it takes two.
    else if (last?.hasGrown)
      this.workers.killBackground(`was killed: between runs it kept growing past its person's ${limitMb} MB`);
  }
}

function figuresOf({ processes, roughBytes }: Sample): Figures {
  const isForked = processes.length > FEW_PROCESSES;
  return {
    memoryBytes: isForked
      ? processes.reduce((sum, { pid }) => sum + processTable.exactMemory(pid), 0)
      : roughBytes,
    cpuSeconds: cpuSecondsOf(processes),
  };
}
