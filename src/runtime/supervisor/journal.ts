import {
  closeSync,
  constants,
  existsSync,
  fstatSync,
  fsyncSync,
  ftruncateSync,
  openSync,
  readFileSync,
  renameSync,
  statSync,
  writeFileSync,
  writeSync,
} from "node:fs";
import { join } from "node:path";
import { parseChecked, withChecksum } from "../../core/damage.ts";
import { syncPath } from "../../core/durable.ts";
import { DISK_FULL, unless } from "../../core/errors.ts";
import type { Actor, Recovered, RunOutcome } from "../../device/device.ts";
import { workerOf } from "../../workers/languages.ts";
import type { RunEffects } from "../../workers/protocol.ts";
import { JOURNAL_FILE } from "../files/session-folder.ts";
import type { OutputLogs } from "../output/output-logs.ts";
import type { RichRange } from "../output/output-store.ts";
import type { Range } from "../output/segment-log.ts";

const KEPT_RUNS = 5000;
/** Holds the journal's length, since a journal that has lost its last lines looks whole. */
const LENGTH_FILE = "journal.length";
const LENGTH_FILE_BYTES = 80;

export interface RunRecord {
  id: string;
  /** Counts the session's runs from 1. */
  number: number;
  language: string;
  /** The start of the run's code. */
  code: string;
  submittedAt: string;
  /** Where the run's text lies in the output log. Absent until the run starts. */
  output?: Range;
  rich?: RichRange | undefined;
  /** What release 0.1.0 has in the place of `rich`. */
  pictures?: Range;
  recovered?: Recovered;
  /** What others had done to the session, up to the event of that number. */
  meanwhile?: { text: string; upTo: number } | undefined;
  /** Kept only for a run that has `recovered` or `meanwhile` to tell. */
  by?: Actor | undefined;
  unenforced?: string[];
  outcome?: RunOutcome;
  effects?: RunEffects;
  /** Ends the run's stderr, for a remark that could not be written to the output log. */
  remark?: string;
  /** The run ended with its supervisor. */
  isInterrupted?: boolean;
}

/** The journal has this record for each worker that has state. */
export interface WorkerRecord {
  /** The runs after this one have left state that only the worker holds. */
  sinceRun: number;
  /** The name of the worker's last checkpoint. */
  checkpoint?: string;
  /** Set from the worker's end until another takes its place. */
  lostBecause?: string;
  /** `sinceRun` as it was at the worker's end, since a save that was under way can still raise that. */
  lostSince?: number;
  /** Set with `lostBecause` when the files went back too: the time that they went back to. */
  filesFrom?: string | undefined;
  /** A loss that every run from `firstRun` on reports, until a caller has been given it. */
  untold?: { firstRun: number; recovered: Recovered };
}

/** A loss of the whole session. Every run from `firstRun` on reports it, in any language, until a caller has been given it. */
export interface SessionLoss {
  firstRun: number;
  why: string;
  checkpointAt: string | null;
  runs: string[];
  /** Changes to the files that no run made. */
  undone: string[];
  /** The journal itself was damaged, so what is lost is not known. */
  isDamage?: boolean;
}

/** Who has run code in the session, and what each of them has yet to hear of the others. */
export interface Audience {
  users: Actor[];
  events: { number: number; key: string; text: string; by: Actor; untold: string[]; told: string[] }[];
}

type Entry =
  | { audience: Audience }
  | { wasDamaged: true }
  | { taken: Journal["taken"] }
  | { run: RunRecord }
  | { loss: SessionLoss | null }
  | { language: string; worker: WorkerRecord | null };

/** The state of a session's workers and latest runs: JSON lines with checksums, of which the last one on a subject holds. */
export class Journal {
  readonly runs = new Map<string, RunRecord>();
  readonly workers = new Map<string, WorkerRecord>();
  loss: SessionLoss | null = null;
  audience: Audience = { users: [], events: [] };
  /** Whether lines were found altered or missing when the journal was opened. */
  readonly isDamaged: boolean;
  /** Whether the journal was ever damaged, so that it may not know every run. */
  wasDamaged = false;
  lastNumber = 0;
  lastStarted = 0;
  /** The number of the run that each worker last started. */
  private readonly lastStartedBy = new Map<string, number>();
  /** The outputs after these offsets belong to the next run. */
  readonly taken = { text: 0, rich: 0 };
  private readonly path: string;
  private fd: number;
  private readonly lengthFd: number | undefined;
  private lines = 0;
  /** The length of the file's whole lines. */
  private bytes: number;
  private mayBeTorn: boolean;

  constructor(
    folder: string,
    private readonly keptRuns = KEPT_RUNS,
  ) {
    this.path = join(folder, JOURNAL_FILE);
    const content = unless(["ENOENT"], () => readFileSync(this.path));
    const lengthPath = join(folder, LENGTH_FILE);
    const noted = parseChecked<{ bytes: number }>(
      unless(["ENOENT"], () => readFileSync(lengthPath, "utf8").trimEnd()) ?? "",
    );
    // A crash or a full disk can tear the last line, and that costs only the line.
    this.bytes = (content?.lastIndexOf("\n") ?? -1) + 1;
    this.mayBeTorn = this.bytes < (content?.length ?? 0);
    const entries = (content?.toString("utf8", 0, this.bytes) ?? "")
      .split("\n")
      .filter(Boolean)
      .map(parseEntry);
    for (const entry of entries) if (entry) this.apply(entry);
    const isMissing = !content && ["checkpoints", "output"].some((name) => existsSync(join(folder, name)));
    this.isDamaged = isMissing || this.bytes < (noted?.bytes ?? 0) || entries.includes(undefined);
    this.wasDamaged ||= this.isDamaged;
    this.fd = openSync(this.path, "a", 0o600);
    this.lengthFd = unless(DISK_FULL, () =>
      openSync(lengthPath, constants.O_WRONLY | constants.O_CREAT, 0o600),
    );
  }

  lastStartedIn(worker: string): number {
    return this.lastStartedBy.get(worker) ?? 0;
  }

  /** Throws, and does not keep the run, when the line cannot be written. */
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

  replaceLoss(loss: SessionLoss | null): void {
    this.note({ loss });
  }

  setAudience(audience: Audience): void {
    this.note({ audience });
  }

  /** Notes that no run to come has any of what the logs hold now, as when a snapshot has brought it. */
  noteTaken({ text, rich }: OutputLogs): void {
    this.note({ taken: { text: text.size, rich: rich.size } });
  }

  /** Writes the file anew from memory, if it has been removed or cut under this process. */
  mend(): void {
    const stats = statSync(this.path, { throwIfNoEntry: false });
    const isLost = !stats || stats.ino !== fstatSync(this.fd).ino || stats.size < this.bytes;
    if (isLost) this.rewrite();
  }

  close(): void {
    closeSync(this.fd);
    if (this.lengthFd !== undefined) closeSync(this.lengthFd);
  }

  /** A checkpoint calls this, because unlike a run it must outlast a power cut. */
  async sync(): Promise<void> {
    this.mend();
    await syncPath(this.path);
  }

  /** What has happened stays true in memory even when the disk is full. */
  private note(entry: Entry): void {
    this.apply(entry);
    unless(DISK_FULL, () => {
      this.write(entry);
      if (this.lines > 4 * this.keptRuns) this.rewrite();
    });
  }

  private write(entry: Entry): void {
    const line = lineOf(entry);
    // A torn line that stayed would pass for damage.
    if (this.mayBeTorn) ftruncateSync(this.fd, this.bytes);
    this.mayBeTorn = true;
    writeFileSync(this.fd, line);
    this.mayBeTorn = false;
    this.bytes += Buffer.byteLength(line);
    this.noteLength(this.bytes);
  }

  private noteLength(bytes: number): void {
    const { lengthFd } = this;
    if (lengthFd !== undefined)
      unless(DISK_FULL, () => writeSync(lengthFd, withChecksum({ bytes }).padEnd(LENGTH_FILE_BYTES), 0));
  }

  private apply(entry: Entry): void {
    this.lines++;
    if ("audience" in entry || "wasDamaged" in entry) {
      if ("audience" in entry) this.audience = entry.audience;
      else this.wasDamaged = true;
      return;
    }
    if ("taken" in entry) {
      this.advance(entry.taken);
      return;
    }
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
    this.advance({
      text: entry.run.output?.end ?? 0,
      rich: (entry.run.rich ?? entry.run.pictures)?.end ?? 0,
    });
  }

  private advance({ text, rich }: Journal["taken"]): void {
    this.taken.text = Math.max(this.taken.text, text);
    this.taken.rich = Math.max(this.taken.rich, rich);
  }

  /** Drops the oldest runs, and any damaged line. */
  rewrite(): void {
    const surplus = [...this.runs.values()].slice(0, -this.keptRuns).filter(({ outcome }) => outcome);
    for (const { id } of surplus) this.runs.delete(id);
    const entries: Entry[] = [
      ...[...this.runs.values()].map((run) => ({ run })),
      ...[...this.workers].map(([workerName, worker]) => ({ language: workerName, worker })),
      ...(this.loss ? [{ loss: this.loss }] : []),
      { audience: this.audience },
      { taken: this.taken },
      ...(this.wasDamaged ? [{ wasDamaged: true as const }] : []),
    ];
    this.lines = entries.length;
    const draft = `${this.path}.draft`;
    const text = entries.map(lineOf).join("");
    writeFileSync(draft, text, { mode: 0o600, flush: true });
    // The old length must not outlast the old file.
    this.noteLength(0);
    if (this.lengthFd !== undefined) fsyncSync(this.lengthFd);
    renameSync(draft, this.path);
    closeSync(this.fd);
    this.fd = openSync(this.path, "a");
    this.mayBeTorn = false;
    this.bytes = Buffer.byteLength(text);
    this.noteLength(this.bytes);
  }
}

/** Reads a journal that another process may be writing. */
function entriesIn(folder: string): Entry[] {
  const lines = unless(["ENOENT"], () => readFileSync(join(folder, JOURNAL_FILE), "utf8").split("\n")) ?? [];
  return lines.flatMap((line) => parseEntry(line) ?? []);
}

export function runsInJournal(folder: string): RunRecord[] {
  const runs = entriesIn(folder).flatMap((entry) => ("run" in entry ? [entry.run] : []));
  return [...new Map(runs.map((run) => [run.id, run])).values()];
}

export function lossInJournal(folder: string): SessionLoss | null {
  return entriesIn(folder).findLast((entry) => "loss" in entry)?.loss ?? null;
}

/** The names of the checkpoints that the workers would wake from. */
export function checkpointsInJournal(folder: string): string[] {
  const workers = entriesIn(folder).flatMap((entry) => ("language" in entry ? [entry] : []));
  const latest = new Map(workers.map(({ language, worker }) => [language, worker?.checkpoint]));
  return [...latest.values()].flatMap((name) => name ?? []);
}

function lineOf(entry: Entry): string {
  return `${withChecksum(entry)}\n`;
}

function parseEntry(line: string): Entry | undefined {
  const entry = parseChecked<Entry>(line);
  if (entry && "run" in entry) return typeof entry.run?.id === "string" ? entry : undefined;
  return entry && ["language", "loss", "audience", "wasDamaged", "taken"].some((key) => key in entry)
    ? entry
    : undefined;
}
