/** The truth about a session's history: JSON lines with checksums, which are only ever appended. */
import { join } from "node:path";
import { parseChecked, withChecksum } from "../../core/damage.ts";
import { parseUntrusted } from "../../core/json.ts";
import { KB, MB } from "../../core/text.ts";
import type { HistoryRun, RunFate } from "../../device/history.ts";
import type { RunOutcome } from "../../device/runs.ts";
import type { RichRange } from "../output/output-store.ts";
import { type Range, SegmentLog } from "../output/segment-log.ts";

export const RUNS_FOLDER = "runs";
/** A snapshot or a backup reads only the last segment again, so segments are small. */
const SEGMENT_BYTES = 2 * MB;
const WINDOW_BYTES = 64 * KB;
/** Holds the longest code and stdin, with every character escaped. */
const LONGEST_LINE = 80 * MB;
/** Ends a line that a crash or a full disk tore, so that it does not pass for damage. */
const CANCEL = "\x18\n";
const NEWLINE = 0x0a;

/** What is known of a run when it is submitted. */
export interface Submitted
  extends Pick<HistoryRun, "number" | "language" | "code" | "stdin" | "restart" | "by" | "cut"> {
  id: string;
  submittedAt: string;
  /** The run's own lines were lost to damage, and this is what the journal had of it. */
  isSalvaged?: boolean | undefined;
}

export interface Ended extends Pick<RunOutcome, "verdict" | "duration_ms" | "blocked" | "installed"> {
  files?: string[] | undefined;
  /** Absent for a run that never started. */
  output?: Range | undefined;
  rich?: RichRange | undefined;
  /** The run came with a snapshot that no longer had its outputs. */
  areOutputsDropped?: boolean;
  /** Ends the run's stderr. */
  remark?: string | undefined;
  /** What the run read and changed, as its worker told it. */
  effects?: unknown;
}

/** A `hidden` place is not shown. An `unrecorded` one has no run, and stands for runs that 0.1.0 did not keep. */
export type Mark = "standing" | RunFate | "hidden" | "unrecorded";
export const MARKS: Mark[] = ["standing", "undone", "lost", "hidden", "unrecorded"];

/** Gives those places the mark. */
export interface Marking {
  places: number[];
  mark: Mark;
}

/** A place counts the history's runs from 0, and never changes. One that has no run stands for lost lines. */
export type Entry = { place: number; run?: Submitted; end?: Ended; mark?: Mark | undefined } | Marking;

/** Where a line lies in the log. */
export interface Span {
  start: number;
  length: number;
}

export class RunLog {
  readonly segments: SegmentLog;
  private mayBeTorn = true;
  private window: { start: number; bytes: Buffer } | undefined;

  constructor(folder: string) {
    this.segments = new SegmentLog(join(folder, RUNS_FOLDER), Number.POSITIVE_INFINITY, SEGMENT_BYTES);
  }

  get size(): number {
    return this.segments.size;
  }

  append(entry: Entry, guard?: (write: () => number) => number): Span {
    const { segments, size } = this;
    const line = Buffer.from(`${withChecksum(entry)}\n`);
    if (this.mayBeTorn && size > 0 && segments.read({ start: size - 1, end: size })?.[0] !== NEWLINE)
      segments.append(Buffer.from(CANCEL), guard);
    this.mayBeTorn = true;
    // A long line must not use up the room that is kept for deleting.
    const { start } = segments.append(line, line.length < WINDOW_BYTES ? guard : undefined);
    this.mayBeTorn = false;
    segments.take();
    return { start, length: line.length - 1 };
  }

  /** Undefined when the line is damaged. Lines are mostly read from the newest back, so those before it come along. */
  read({ start, length }: Span): Entry | undefined {
    const end = start + length;
    let { window } = this;
    if (!window || start < window.start || end > window.start + window.bytes.length) {
      const wide = {
        start: Math.max(0, start - WINDOW_BYTES),
        end: Math.max(end, Math.min(this.size, end + 4 * KB)),
      };
      const bytes = length < WINDOW_BYTES ? this.segments.read(wide) : undefined;
      if (!bytes) return entryIn(this.segments.read({ start, end }));
      window = this.window = { start: wide.start, bytes };
    }
    return entryIn(window.bytes.subarray(start - window.start, end - window.start));
  }

  /** Gives every whole line, oldest first, with no entry for a damaged one. */
  *lines(): Generator<{ span: Span; entry: Entry | undefined }> {
    let start = 0;
    for (const { start: at, bytes } of this.segments.stretches()) {
      for (
        let newline = bytes.indexOf(NEWLINE);
        newline >= 0;
        newline = bytes.indexOf(NEWLINE, newline + 1)
      ) {
        const span = { start, length: at + newline - start };
        start = at + newline + 1;
        const line =
          span.start >= at
            ? bytes.subarray(span.start - at, newline)
            : span.length <= LONGEST_LINE
              ? this.segments.read({ start: span.start, end: at + newline })
              : undefined;
        if (line?.at(-1) !== CANCEL.charCodeAt(0)) yield { span, entry: entryIn(line) };
      }
    }
  }
}

/** An import can bring any line, so this checks what the supervisor relies on. A reader checks the rest. */
function entryIn(line: Buffer | undefined): Entry | undefined {
  const text = line?.toString() ?? "";
  const entry = text.length < WINDOW_BYTES || parseUntrusted(text) ? parseChecked<Entry>(text) : undefined;
  if (!entry || (entry.mark !== undefined && !MARKS.includes(entry.mark))) return undefined;
  if ("places" in entry) return entry.mark && Array.isArray(entry.places) ? entry : undefined;
  const { place, run, end } = entry;
  const isRun =
    run === undefined ||
    (isCount(run?.number) &&
      run.number < 2 ** 40 &&
      [run.id, run.language, run.code, run.submittedAt].every((field) => typeof field === "string"));
  const isEnd =
    end === undefined || (typeof end?.verdict === "string" && [end.output, end.rich].every(isRange));
  return isCount(place) && isRun && isEnd ? entry : undefined;
}

function isCount(value: unknown): value is number {
  return Number.isSafeInteger(value) && (value as number) >= 0;
}

function isRange(range: Range | undefined): boolean {
  return range === undefined || (isCount(range?.start) && isCount(range.end));
}
