import { join } from "node:path";
import type { Picture } from "../../core/call.ts";
import { attempt, DISK_FULL, unless } from "../../core/errors.ts";
import { characterEnd, MB } from "../../core/text.ts";
import type { RunView } from "../../device/device.ts";
import { ValueMask } from "../../infra/masking/value-mask.ts";
import { type Excerpt, overview, window } from "./excerpts.ts";
import { type Range, SegmentLog } from "./segment-log.ts";
import { marked, STREAMS, type Stream } from "./stream-marks.ts";
import { TerminalText } from "./terminal-text.ts";

const KEPT_TEXT_BYTES = 256 * MB;
const KEPT_PICTURE_BYTES = 32 * MB;
// A reply holds its text twice, once escaped again, and clients hang up on 10 MiB.
const MOST_ESCAPED_CHARACTERS = 1.5 * MB;
const LEAST_CHARACTERS = 2000;
const LAST_WORDS = 16_384;

type Printed = "stdout" | "stderr";
const PRINTED: Printed[] = ["stdout", "stderr"];

/** Everything that a session's code prints or draws, recorded whether or not anyone is attached. */
export class OutputStore {
  private readonly text: SegmentLog;
  private readonly pictures: SegmentLog;
  private readonly terminals = { stdout: new TerminalText(), stderr: new TerminalText() };
  readonly mask = new ValueMask();
  /** The end of what was printed since the last `resetCount`. */
  private readonly tails = { stdout: "", stderr: "", result: "" };
  private received = 0;
  /** Whether the disk was too full for some output, since the last `resetCount`. */
  hasGap = false;

  constructor(
    folder: string,
    private readonly mostBytes: number,
    private readonly guard?: (write: () => number) => number,
  ) {
    this.text = new SegmentLog(join(folder, "output"), KEPT_TEXT_BYTES);
    this.pictures = new SegmentLog(join(folder, "pictures"), KEPT_PICTURE_BYTES);
  }

  get size(): number {
    return this.text.size;
  }

  /** The text that no finished run has taken. */
  get untaken(): Range {
    return this.text.untaken;
  }

  take(): Range {
    return this.text.take();
  }

  /** Call this before any output. `taken` is where the last finished run's text ends. */
  resume(taken: number): void {
    this.text.resume(taken);
  }

  /** Whether output is being dropped for passing the limit, since the last `resetCount`. */
  get isFlooded(): boolean {
    return this.received > this.mostBytes;
  }

  resetCount(): void {
    this.received = 0;
    this.hasGap = false;
    for (const stream of STREAMS) this.tails[stream] = "";
  }

  lastWords(stream: Stream): string {
    return this.tails[stream];
  }

  receive(stream: Printed, bytes: Buffer): void {
    const room = this.mostBytes - this.received;
    this.received += bytes.length;
    if (room <= 0) return;
    const kept = room < bytes.length ? bytes.subarray(0, characterEnd(bytes, room)) : bytes;
    this.append(stream, this.terminals[stream].write(kept));
  }

  addResult(text: string): void {
    const terminal = new TerminalText();
    this.keep("result", this.mask.text(terminal.write(Buffer.from(text)) + terminal.end()));
  }

  /** A line of our own on stderr. */
  addNote(text: string): void {
    const unfinished = this.terminals.stderr.end();
    this.append("stderr", `${unfinished}${/[^\n]$/.test(unfinished) ? "\n" : ""}[sessionwell] ${text}\n`);
  }

  addPictures(pictures: Picture[]): Range | undefined {
    const isWritten = this.record(this.pictures, Buffer.from(JSON.stringify(pictures)));
    const range = this.pictures.take();
    return isWritten && range;
  }

  /** Records unfinished lines too. Progress bars stay open until `finishLines`. */
  flush(): void {
    for (const stream of PRINTED) this.append(stream, this.terminals[stream].takePlainLine());
  }

  finishLines(): void {
    for (const stream of PRINTED) {
      this.append(stream, this.terminals[stream].end());
      this.keep(stream, this.mask.release(stream)?.toString() ?? "");
    }
  }

  progressBar(stream: Printed): string {
    return this.mask.text(this.terminals[stream].redrawnText);
  }

  /** Undefined when the pictures are damaged. */
  readPictures(range: Range): Picture[] | undefined {
    const bytes = this.pictures.checking(range).read(range);
    if (bytes) return attempt(() => JSON.parse(bytes.toString()));
    return this.pictures.hasExpired(range) ? [] : undefined;
  }

  /** `besides` is what the report holds apart from the text. */
  read(run: Range, { offset, mostBytes, mostCharacters }: RunView, besides: unknown = []): Excerpt {
    const room = mostCharacters
      ? Math.max(LEAST_CHARACTERS, mostCharacters - JSON.stringify(besides).length)
      : MOST_ESCAPED_CHARACTERS;
    const log = this.text.checking(run);
    for (let most = mostBytes; ; ) {
      const excerpt = offset === undefined ? overview(log, run, most) : window(log, run, offset, most);
      if (!excerpt) return unreadable(run, this.text.hasExpired(run));
      const length = JSON.stringify(excerpt.text).length;
      if (length <= room) return excerpt;
      most = Math.floor((0.95 * most * room) / length);
    }
  }

  /** Masks what the terminal has left, since a colour code in the middle of a value would hide it from the mask. */
  private append(stream: Printed, text: string): void {
    if (text)
      this.keep(
        stream,
        this.mask.finder.isEmpty ? text : this.mask.pass(stream, Buffer.from(text)).toString(),
      );
  }

  private keep(stream: Stream, text: string): void {
    if (!text) return;
    this.tails[stream] = (this.tails[stream] + text.slice(-LAST_WORDS)).slice(-LAST_WORDS);
    this.record(this.text, marked(stream, text));
  }

  private record(log: SegmentLog, bytes: Buffer): Range | undefined {
    // A stop moves the folder away before it ends the code.
    const range = unless([...DISK_FULL, "ENOENT"], () => log.append(bytes, this.guard));
    this.hasGap ||= !range;
    return range;
  }
}

function unreadable({ start, end }: Range, hasExpired: boolean): Excerpt {
  const why = hasExpired
    ? `is no longer kept: a session keeps its last ${KEPT_TEXT_BYTES / MB} MB`
    : "is damaged on the disk, and is not shown";
  const stderr = `[sessionwell] This output ${why}.\n`;
  return { text: { stdout: "", stderr, result: "" }, truncated: false, nextOffset: end - start };
}
