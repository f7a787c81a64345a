import { MB } from "../../core/text.ts";
import type { Limits } from "../../device/device.ts";
import { type ProcessStat, processTable } from "../../infra/processes/processes.ts";
import { MEMORY_HEADROOM } from "../sandbox/launch/launch-plan.ts";
import type { ActiveRun } from "./active-run.ts";
import { type DiskMeter, diskGrowthPast } from "./disk-meter.ts";
import { cpuStop, memoryMbOf, memoryStop, processStop } from "./stops.ts";
import type { Workers } from "./workers.ts";

const TICKS_PER_IDLE_SAMPLE = 4;
// Where a sample runs `ps`, a quick run gets none, and a session that has been left alone gets few.
const TICKS_PER_SLOW_SAMPLE = { inRun: 2, leftAlone: 20 };

export interface Sample {
  processes: ProcessStat[];
  roughBytes: number;
}

export function sampleOf(processes: ProcessStat[]): Sample {
  return {
    processes,
    roughBytes: processes.reduce((sum, { pid }) => sum + processTable.roughMemory(pid), 0),
  };
}

export function cpuSecondsOf(processes: ProcessStat[]): number {
  return processes.reduce((sum, { cpuSeconds }) => sum + cpuSeconds, 0);
}

export function tasksOf(processes: ProcessStat[]): number {
  return processes.reduce((sum, { threads }) => sum + threads, 0);
}

/** Holds the limits that the kernel has only per process, by sampling the whole sandbox from outside. */
export class Watchdog {
  private ticksSince = { sample: 0, run: 0 };
  private lastRun: ActiveRun | undefined;
  private lastTasks = 0;
  private lastCpuSeconds = 0;
  /** Whether anything has run or been written since the last sample, and since the disk was last measured. */
  private hasStirred = { sinceSample: true, sinceDisk: true };
  private wasStill = false;
  /** What growth is judged against, and the run that it was measured in. */
  private lastDisk: { bytes: number; run: ActiveRun | undefined } | undefined;

  constructor(
    private readonly limits: Limits,
    private readonly workers: Workers,
    private readonly disk: DiskMeter,
    private readonly currentRun: () => ActiveRun | undefined,
    /** Ends a save that is under way, and says whether there was one. */
    private readonly dropSave: () => boolean,
    private readonly checkShare: (sample: Sample, run: ActiveRun | undefined) => void,
  ) {}

  /** Whether only the workers are left, and they have done nothing between the last two samples. */
  get isStill(): boolean {
    return (
      this.wasStill && !this.hasStirred.sinceSample && !this.hasStirred.sinceDisk && !this.disk.isMeasuring
    );
  }

  noteStir(): void {
    this.hasStirred.sinceSample = this.hasStirred.sinceDisk = true;
  }

  async tick(): Promise<void> {
    const isSpared = ++this.ticksSince.sample < this.ticksPerSample();
    // After a rest, the one tick must take its sample.
    if (!this.workers.sandbox || (isSpared && !this.isStill)) return;
    this.ticksSince.sample = 0;
    await processTable.readAhead();
    const run = this.currentRun();
    const sample = sampleOf(this.workers.processes());
    const { processes } = sample;
    this.checkStillness(processes, run);
    this.checkMemory(sample, run);
    this.checkShare(sample, run);
    this.checkProcesses(processes, run);
    const cpuSeconds = run?.request.cpuSeconds;
    if (cpuSeconds && cpuSecondsOf(processes) - run.cpuSecondsBefore > cpuSeconds)
      run.stop(cpuStop(cpuSeconds));
    if (this.hasStirred.sinceDisk && this.disk.isDue(run !== undefined)) await this.checkDisk(run);
  }

  private ticksPerSample(): number {
    const run = this.currentRun();
    const isLong = run !== undefined && run === this.lastRun;
    this.lastRun = run;
    if (processTable.isExact) return run ? 1 : TICKS_PER_IDLE_SAMPLE;
    this.ticksSince.run = run ? 0 : this.ticksSince.run + 1;
    if (isLong) return TICKS_PER_SLOW_SAMPLE.inRun;
    const { leftAlone } = TICKS_PER_SLOW_SAMPLE;
    return this.ticksSince.run > leftAlone ? leftAlone : TICKS_PER_IDLE_SAMPLE;
  }

  private checkStillness(processes: ProcessStat[], run: ActiveRun | undefined): void {
    const cpuSeconds = cpuSecondsOf(processes);
    if (run || cpuSeconds !== this.lastCpuSeconds || this.workers.liveChildren() > 0) this.noteStir();
    this.lastCpuSeconds = cpuSeconds;
    this.wasStill = !this.hasStirred.sinceSample;
    this.hasStirred.sinceSample = false;
  }

  private checkMemory({ processes, roughBytes }: Sample, run: ActiveRun | undefined): void {
    const stop = memoryStop(this.limits, run?.request.memoryMb);
    const sessionBytes = this.limits.memory_mb * MB + MEMORY_HEADROOM;
    const runBytes = memoryMbOf(this.limits, run?.request.memoryMb) * MB + MEMORY_HEADROOM;
    if (roughBytes <= runBytes) return;
    const uses = processes
      .map(({ pid }) => ({ pid, bytes: processTable.exactMemory(pid) }))
      .sort((a, b) => b.bytes - a.bytes);
    let total = uses.reduce((sum, { bytes }) => sum + bytes, 0);
    if (total <= runBytes || this.dropSave()) return;
    // An interrupt frees what a run is building up, and costs no variables. It gets one tick to work.
    const hadItsChance = !run || run.stoppedBy !== undefined;
    run?.stop(stop);
    for (const { pid, bytes } of hadItsChance ? uses : []) {
      if (total <= sessionBytes) break;
      this.workers.killProcess(pid, `was killed for passing the memory limit of ${this.limits.memory_mb} MB`);
      total -= bytes;
    }
  }

  /** Stands in for RLIMIT_NPROC where that does not apply. The newest processes go first. */
  private checkProcesses(processes: ProcessStat[], run: ActiveRun | undefined): void {
    // No kill removes a zombie, so counting zombies would stop every later run.
    const living = processes.filter(({ isZombie, threads }) => !isZombie || threads > 1);
    const tasks = tasksOf(living);
    const hasGrown = tasks > this.lastTasks;
    this.lastTasks = tasks;
    // The wrapper around the launcher is not counted by the kernel's limit either.
    let surplus = tasks - 1 - this.limits.processes;
    if (surplus <= 0 || this.dropSave()) return;
    const hadItsChance = !run || run.stoppedBy !== undefined || !hasGrown;
    // What an earlier run left is not the current run's fault.
    if (hasGrown) run?.stop(processStop(this.limits));
    const newestFirst = living.toSorted((a, b) => Number(b.startTime) - Number(a.startTime) || b.pid - a.pid);
    for (const { pid, threads } of hadItsChance ? newestFirst : []) {
      if (surplus <= 0) break;
      this.workers.killProcess(pid, `was killed for passing the limit of ${this.limits.processes} threads`);
      surplus -= threads;
    }
  }

  private async checkDisk(run: ActiveRun | undefined): Promise<void> {
    this.hasStirred.sinceDisk = false;
    const bytes = await this.disk.measure();
    const { limit } = this.disk;
    const last = this.lastDisk;
    this.lastDisk = undefined;
    if (run !== this.currentRun()) return;
    const before = last && last.run === run ? last.bytes : run ? this.disk.beforeRun : bytes;
    const { hasGrown, mark } = diskGrowthPast(limit.bytes, before, bytes);
    this.lastDisk = { bytes: mark, run };
    if (!hasGrown) return;
    if (run) run.stop(limit.stop);
    else
      this.workers.killBackground(`was killed: between runs it kept writing past ${limit.stop.blocked.what}`);
  }

  /** A run that came and went between two measurements explains their difference. */
  noteRun(): void {
    this.ticksSince.run = 0;
    this.noteStir();
    if (this.lastDisk?.run === undefined) this.lastDisk = undefined;
  }
}
