import type { Picture } from "../../core/call.ts";
import { DISK_FULL, unless } from "../../core/errors.ts";
import { characterEnd, MB } from "../../core/text.ts";
import type { RunView } from "../../device/device.ts";
import { ValueMask } from "../../infra/masking/value-mask.ts";
import { withShellNamed } from "../../workers/descriptors.ts";
import { type Excerpt, overview, window } from "./excerpts.ts";
import { KEPT_TEXT_BYTES, type OutputLogs, outputLogsIn } from "./output-logs.ts";
import { type DisplayHandle, maskedOutput, picturesIn, type RichOutput, richLine } from "./rich-log.ts";
import type { Range, SegmentLog } from "./segment-log.ts";
import { marked, NO_TEXT, STREAMS, type Stream } from "./stream-marks.ts";
import { TerminalText } from "./terminal-text.ts";

const RICH_BYTES_PER_RUN = 64 * MB; // @limit richBytesPerRun
// A reply holds its text twice, once escaped again, and clients hang up on 10 MiB.
const MOST_ESCAPED_CHARACTERS = 1.5 * MB;
const LEAST_CHARACTERS = 2000;
const LAST_WORDS = 16_384;

type Printed = "stdout" | "stderr";
const PRINTED: Printed[] = ["stdout", "stderr"];
const STREAM_OF = { display: "stdout", result: "result", error: "stderr" } as const;

/** A run's part of the log of rich outputs. */
export interface RichRange extends Range {
  hasPictures?: boolean | undefined;
  hasUpdates?: boolean | undefined;
}

/** Everything that a session's code prints or draws, recorded whether or not anyone is attached. */
export class OutputStore {
  readonly logs: OutputLogs;
  private readonly text: SegmentLog;
  /** What the rich outputs that no run has taken hold. */
  private richKinds: Omit<RichRange, keyof Range> = {};
  private isRichFull = false;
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
    this.logs = outputLogsIn(folder);
    this.text = this.logs.text;
  }

  get size(): number {
    return this.text.size;
  }

  /** The text that no finished run has taken. */
  get untaken(): Range {
    return this.text.untaken;
  }

  get untakenRich(): RichRange | undefined {
    const range = this.logs.rich.untaken;
    return range.end > range.start ? { ...range, ...this.richKinds } : undefined;
  }

  /** Ends a run's outputs. */
  take(): { output: Range; rich: RichRange | undefined } {
    const rich = this.untakenRich;
    this.logs.rich.take();
    this.richKinds = {};
    this.isRichFull = false;
    return { output: this.text.take(), rich };
  }

  /** Call this before any output, with the places where the last finished run's outputs end. */
  resume(taken: { text: number; rich: number }): void {
    this.text.resume(taken.text);
    this.logs.rich.resume(taken.rich);
    if (this.untakenRich) this.richKinds = { hasPictures: true, hasUpdates: true };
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
    const text = this.terminals[stream].write(kept);
    this.append(stream, stream === "stderr" ? withShellNamed(text) : text);
  }

  /**
   * Stores an output at the place that the streams have reached. The model reads `forModel`, and the history has
   * `output` instead. An update replaces the data of earlier outputs that have its id.
   */
  addRich(
    output: RichOutput,
    forModel: { text?: string | undefined; picture?: Picture | undefined },
    display?: DisplayHandle,
  ): void {
    const { text = "", picture } = forModel;
    const stream = STREAM_OF[output.kind];
    if (stream !== "result") {
      if (this.isFlooded) return;
      this.received += Buffer.byteLength(text);
    }
    this.flush();
    for (const printed of PRINTED) this.keep(printed, this.mask.release(printed)?.toString() ?? "");
    const from = this.text.size - this.text.untaken.start;
    const shown = stream === "result" ? this.plain(text) : this.onOwnLines(stream, this.plain(text));
    this.keep(stream, shown);
    if (!picture && !display && isOnlyText(output, text)) return;
    // A picture takes a byte of the text, so that exactly one page has it.
    if (picture && !shown) this.record(this.text, NO_TEXT);
    const to = this.text.size - this.text.untaken.start;
    const line = richLine({ picture, from, to, output: maskedOutput(output, this.mask), display }, shown);
    if (output.kind !== "error" && !this.hasRoomFor(line)) return;
    this.record(this.logs.rich, line);
    if (picture) this.richKinds.hasPictures = true;
    if (display?.isUpdate) this.richKinds.hasUpdates = true;
  }

  /** A line of our own on stderr. */
  addNote(text: string): void {
    const unfinished = this.terminals.stderr.end();
    this.append("stderr", `${unfinished}${/[^\n]$/.test(unfinished) ? "\n" : ""}[sessionwell] ${text}\n`);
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

  /** The pictures that belong between two offsets of a run's text. Undefined when they are damaged. */
  readPictures(range: Range, start = 0, end = Number.POSITIVE_INFINITY): Picture[] | undefined {
    const bytes = this.logs.rich.checking(range).read(range);
    if (bytes) return picturesIn(bytes, start, end);
    return this.logs.rich.hasExpired(range) ? [] : undefined;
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

  private plain(text: string): string {
    const terminal = new TerminalText();
    return this.mask.text(terminal.write(Buffer.from(text)) + terminal.end());
  }

  private onOwnLines(stream: Printed, text: string): string {
    if (!text) return "";
    const isMidLine = this.tails[stream] !== "" && !this.tails[stream].endsWith("\n");
    return `${isMidLine ? "\n" : ""}${text}${text.endsWith("\n") ? "" : "\n"}`;
  }

  private hasRoomFor(line: Buffer): boolean {
    const { rich } = this.logs;
    if (rich.size - rich.untaken.start + line.length <= RICH_BYTES_PER_RUN) return true;
    if (!this.isRichFull)
      this.addNote(
        `This run has shown ${RICH_BYTES_PER_RUN / MB} MB, so further displays keep only their text.`,
      );
    this.isRichFull = true;
    return false;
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

/** The text log can hold such a result alone, so most runs write nothing to the other log. */
function isOnlyText(output: RichOutput, text: string): boolean {
  return (
    output.kind === "result" && output.data["text/plain"] === text && Object.keys(output.data).length === 1
  );
}

function unreadable({ start, end }: Range, hasExpired: boolean): Excerpt {
  const why = hasExpired
    ? `is no longer kept: a session keeps its last ${KEPT_TEXT_BYTES / MB} MB`
    : "is damaged on the disk, and is not shown";
  const stderr = `[sessionwell] This output ${why}.\n`;
  return { text: { stdout: "", stderr, result: "" }, truncated: false, nextOffset: end - start };
}
