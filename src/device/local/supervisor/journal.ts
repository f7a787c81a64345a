import { closeSync, openSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { syncPath } from "../../../core/durable.ts";
import { DISK_FULL, unless } from "../../../core/errors.ts";
import { workerOf } from "../../../workers/languages.ts";
import type { Recovered, RunOutcome } from "../../device.ts";
import type { Range } from "../output/segment-log.ts";
import { JOURNAL_FILE } from "../session-folder.ts";

const KEPT_RUNS = 5000;

export interface RunRecord {
  id: string;
  /** Counts the session's runs from 1. */
  number: number;
  language: string;
  /** Only its start. */
  code: string;
  submittedAt: string;
  /** Where its text lies in the output log. Absent until it starts. */
  output?: Range;
  pictures?: Range;
  recovered?: Recovered;
  unenforced?: string[];
  outcome?: RunOutcome;
  /** Ends its stderr, where the output log could not be given it. */
  remark?: string;
}

/** Present once a worker has state. */
export interface WorkerRecord {
  /** The runs after this one have left state that only the worker holds. */
  sinceRun: number;
  /** The name of its last checkpoint. */
  checkpoint?: string;
  /** Set from the worker's end until another takes its place. */
  lostBecause?: string;
  /** With that, when the files went back too: to when. */
  filesFrom?: string | undefined;
  /** Goes with every run from `firstRun` on, until a caller has been given it. */
  untold?: { firstRun: number; recovered: Recovered };
}

/** Goes with every run from `firstRun` on, in any language, until a caller has been given it. */
export interface DeviceLoss {
  firstRun: number;
  why: string;
  checkpointAt: string | null;
  runs: string[];
  /** Changes to the files that no run made. */
  undone: string[];
}

type Entry =
  { run: RunRecord } | { loss: DeviceLoss | null } | { language: string; worker: WorkerRecord | null };

/** The truth about a session's runs: JSON lines, of which the last one on a subject holds. */
export class Journal {
  readonly runs = new Map<string, RunRecord>();
  readonly workers = new Map<string, WorkerRecord>();
  loss: DeviceLoss | null = null;
  lastNumber = 0;
  lastStarted = 0;
  /** By worker. */
  private readonly lastStartedBy = new Map<string, number>();
  /** What was printed after this belongs to the next run. */
  outputTaken = 0;
  private readonly path: string;
  private fd: number;
  private lines = 0;
  private mayBeTorn: boolean;

  constructor(
    folder: string,
    private readonly keptRuns = KEPT_RUNS,
  ) {
    this.path = join(folder, JOURNAL_FILE);
    const text = unless(["ENOENT"], () => readFileSync(this.path, "utf8")) ?? "";
    for (const line of text.split("\n")) {
      const entry = parseEntry(line);
      if (entry) this.apply(entry);
    }
    this.mayBeTorn = text !== "" && !text.endsWith("\n");
    this.fd = openSync(this.path, "a", 0o600);
  }

  lastStartedIn(worker: string): number {
    return this.lastStartedBy.get(worker) ?? 0;
  }

  /** Throws, and knows nothing of the run, when it cannot be written. */
  addRun(run: RunRecord): void {
    this.write({ run });
    this.apply({ run });
  }

  updateRun(run: RunRecord): void {
    this.note({ run });
  }

  setWorker(workerName: string, worker: WorkerRecord | null): void {
    this.note({ language: workerName, worker });
  }

  /** Like `setWorker`, but throws, and changes nothing, when it cannot be written. */
  replaceWorker(workerName: string, worker: WorkerRecord | null): void {
    this.write({ language: workerName, worker });
    this.apply({ language: workerName, worker });
  }

  replaceLoss(loss: DeviceLoss | null): void {
    this.note({ loss });
  }

  close(): void {
    closeSync(this.fd);
  }

  /** For a checkpoint, which unlike a run must outlast a power cut. */
  sync(): Promise<void> {
    return syncPath(this.path);
  }

  /** What has happened stays true in memory even when the disk is full. */
  private note(entry: Entry): void {
    this.apply(entry);
    unless(DISK_FULL, () => {
      this.write(entry);
      if (this.lines > 4 * this.keptRuns) this.compact();
    });
  }

  private write(entry: Entry): void {
    const line = `${this.mayBeTorn ? "\n" : ""}${JSON.stringify(entry)}\n`;
    this.mayBeTorn = true;
    writeFileSync(this.fd, line);
    this.mayBeTorn = false;
  }

  private apply(entry: Entry): void {
    this.lines++;
    if ("loss" in entry) {
      this.loss = entry.loss;
      return;
    }
    if (!("run" in entry)) {
      if (entry.worker) this.workers.set(entry.language, entry.worker);
      else this.workers.delete(entry.language);
      return;
    }
    this.runs.set(entry.run.id, entry.run);
    this.lastNumber = Math.max(this.lastNumber, entry.run.number);
    if (entry.run.output && entry.run.number > this.lastStarted) {
      this.lastStarted = entry.run.number;
      this.lastStartedBy.set(workerOf(entry.run.language), entry.run.number);
    }
    this.outputTaken = Math.max(this.outputTaken, entry.run.output?.end ?? 0);
  }

  private compact(): void {
    const surplus = [...this.runs.values()].slice(0, -this.keptRuns).filter(({ outcome }) => outcome);
    for (const { id } of surplus) this.runs.delete(id);
    const entries: Entry[] = [
      ...[...this.runs.values()].map((run) => ({ run })),
      ...[...this.workers].map(([workerName, worker]) => ({ language: workerName, worker })),
      ...(this.loss ? [{ loss: this.loss }] : []),
    ];
    this.lines = entries.length;
    const draft = `${this.path}.draft`;
    writeFileSync(draft, entries.map((entry) => `${JSON.stringify(entry)}\n`).join(""), {
      mode: 0o600,
      flush: true,
    });
    renameSync(draft, this.path);
    closeSync(this.fd);
    this.fd = openSync(this.path, "a");
  }
}

/** A crash can tear the last line, and that costs only the line. */
function parseEntry(line: string): Entry | undefined {
  try {
    const entry = JSON.parse(line);
    return typeof entry.run?.id === "string" || typeof entry.language === "string" || "loss" in entry
      ? entry
      : undefined;
  } catch {
    return undefined;
  }
}
