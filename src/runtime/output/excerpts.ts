import { characterEnd, characterStart, MB } from "../../core/text.ts";
import type { LogReader, Range } from "./segment-log.ts";
import { LONGEST_MARKED, STREAMS, type Stream, Unmarker } from "./stream-marks.ts";

const SNAP_TO_LINE_BYTES = 200;
const NEWLINE = 0x0a;

export interface Excerpt {
  text: Record<Stream, string>;
  /** Whether there is output that this excerpt leaves out. */
  truncated: boolean;
  /** Where to read on, from the run's start. */
  nextOffset: number;
}

/** Up to `most` bytes from `offset` on. Undefined when the log does not have them whole. */
export function window(log: LogReader, run: Range, offset: number, most: number): Excerpt | undefined {
  const wanted = Math.min(run.start + offset, run.end);
  const start = Math.max(run.start, wanted - LONGEST_MARKED);
  const bytes = log.read({ start, end: Math.min(run.end, wanted + most) });
  if (!bytes) return undefined;
  const from = characterStart(bytes, wanted - start);
  const to = Math.max(from, characterEnd(bytes, bytes.length));
  const text = { stdout: "", stderr: "", result: "" };
  const unmarker = new Unmarker();
  unmarker.feed(bytes.subarray(0, from), () => {});
  unmarker.feed(bytes.subarray(from, to), (stream, part) => {
    text[stream] += part.toString();
  });
  return { text, truncated: start + to < run.end, nextOffset: start + to - run.start };
}

/** The start and the end of each stream, so that a flood on stdout never hides the traceback. */
export function overview(log: LogReader, run: Range, most: number): Excerpt | undefined {
  const ends = { stdout: new BothEnds(most), stderr: new BothEnds(most), result: new BothEnds(most) };
  const unmarker = new Unmarker();
  for (let start = run.start; start < run.end; start += MB) {
    const bytes = log.read({ start, end: Math.min(run.end, start + MB) });
    if (!bytes) return undefined;
    unmarker.feed(bytes, (stream, part) => ends[stream].add(part));
  }
  const text = { stdout: "", stderr: "", result: "" };
  let left = most;
  let truncated = false;
  // What the short streams do not need goes to the long ones.
  for (const [done, stream] of STREAMS.toSorted((a, b) => ends[a].total - ends[b].total).entries()) {
    const share = Math.min(ends[stream].total, Math.floor(left / (STREAMS.length - done)));
    text[stream] = ends[stream].within(share);
    truncated ||= share < ends[stream].total;
    left -= share;
  }
  return { text, truncated, nextOffset: run.end - run.start };
}

class BothEnds {
  total = 0;
  private readonly head: Buffer[] = [];
  private tail: Buffer[] = [];
  private tailBytes = 0;

  constructor(private readonly kept: number) {}

  add(part: Buffer): void {
    if (this.total < this.kept) this.head.push(part);
    this.total += part.length;
    this.tail.push(part);
    this.tailBytes += part.length;
    if (this.tailBytes < 2 * this.kept) return;
    this.tail = [Buffer.concat(this.tail).subarray(-this.kept)];
    this.tailBytes = this.kept;
  }

  within(most: number): string {
    if (this.total === 0) return "";
    const head = Buffer.concat(this.head);
    if (this.total <= most) return head.toString();
    const half = Math.floor(most / 2);
    const snap = Math.min(SNAP_TO_LINE_BYTES, half / 2);
    const lineEnd = head.lastIndexOf(NEWLINE, half - 1) + 1;
    const first = head.subarray(0, lineEnd > half - snap ? lineEnd : characterEnd(head, half));
    const tail = Buffer.concat(this.tail).subarray(this.tailBytes - half);
    const lineStart = tail.indexOf(NEWLINE) + 1;
    const last = tail.subarray(lineStart > 0 && lineStart < snap ? lineStart : characterStart(tail, 0));
    const gap = `[${this.total - first.length - last.length} bytes left out; run_inspect with offset=0 reads it all]`;
    return `${first}${first.at(-1) === NEWLINE ? "" : "\n"}${gap}\n${last}`;
  }
}
