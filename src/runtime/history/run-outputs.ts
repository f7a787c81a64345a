/** Puts a run's text and its rich outputs together again, in order. */
import * as z from "zod";
import { KB, MB } from "../../core/text.ts";
import type { DisplayOutput, HistoryRun, RunOutput } from "../../device/history.ts";
import type { ValueMask } from "../../infra/masking/value-mask.ts";
import { window } from "../output/excerpts.ts";
import type { OutputLogs } from "../output/output-logs.ts";
import { maskedOutput, type RichEntry, richEntries, withPlainText } from "../output/rich-log.ts";
import type { Range, SegmentLog } from "../output/segment-log.ts";
import { type Stream, Unmarker } from "../output/stream-marks.ts";
import type { RunIndex } from "./run-index.ts";
import type { Ended } from "./run-log.ts";

const LAST_WORDS = 160;
/** More than a run and the pause before it can print, so only an import has a longer range. */
const LONGEST_RANGE = 200 * MB;
const DAMAGED = "This run's outputs are damaged on the disk, and are not shown.";

const bundle = z.record(z.string(), z.unknown());
const richEntry = z.object({
  from: z.int().min(0),
  to: z.int().min(0),
  output: z.discriminatedUnion("kind", [
    z.object({ kind: z.enum(["result", "display"]), data: bundle, metadata: bundle.optional() }),
    z.object({ kind: z.literal("error"), name: z.string(), message: z.string(), traceback: z.string() }),
  ]),
  shared: z.tuple([z.int(), z.int()]).optional(),
  display: z.object({ id: z.string(), isUpdate: z.boolean() }).optional(),
});

/** Where a running run's outputs lie, and the progress bars that no log has yet. */
export interface OutputsSoFar extends Pick<Ended, "output" | "rich"> {
  bars: Record<"stdout" | "stderr", string>;
}

type Ranges = Pick<Ended, "output" | "rich" | "remark" | "areOutputsDropped">;
type Content = Pick<DisplayOutput, "data" | "metadata">;

interface Assembled {
  outputs: RunOutput[];
  /** The outputs that have a display's id. */
  handles: Map<string, DisplayOutput[]>;
  /** The last update that the run made to each display. */
  updates: Map<string, Content>;
}

export class RunOutputs {
  private lastUpdates: Map<string, { place: number; content: Content }> | undefined;

  constructor(
    private readonly logs: OutputLogs,
    private readonly index: RunIndex,
    private readonly mask: ValueMask,
  ) {}

  soFar(place: number, { bars, ...ranges }: OutputsSoFar): RunOutput[] {
    const drawn = (["stdout", "stderr"] as const).flatMap((name): RunOutput | [] =>
      bars[name] ? { kind: "stream", name, text: bars[name] } : [],
    );
    return [...(this.of(place, ranges).outputs ?? []), ...drawn];
  }

  of(place: number, end: Ranges): Pick<HistoryRun, "outputs" | "outputs_dropped"> {
    const text = bytesOf(this.logs.text, end.output);
    const rich = bytesOf(this.logs.rich, end.rich);
    const isDropped = this.isDropped(end);
    // Where only the rich forms have gone, the text that the model read stands in for them.
    const { outputs, handles } = assemble(text ?? Buffer.of(), text && rich);
    for (const [id, displays] of handles) {
      const update = this.updates().get(id);
      if (update && update.place > place)
        for (const display of displays) Object.assign(display, update.content);
    }
    for (const remark of [end.remark, !(text && rich) && !isDropped && DAMAGED])
      if (remark) outputs.push({ kind: "stream", name: "stderr", text: `[sessionwell] ${remark}\n` });
    const masked = (output: RunOutput) =>
      output.kind === "stream"
        ? { ...output, text: this.mask.text(output.text) }
        : maskedOutput(output, this.mask);
    return { outputs: outputs.map(masked), outputs_dropped: isDropped || undefined };
  }

  lastWordsOf(end: Ended): Pick<HistoryRun, "last_words" | "outputs_dropped"> {
    const { output: range = { start: 0, end: 0 }, verdict, remark } = end;
    // More is read than is shown, so that the cut cannot hide a granted value from the mask.
    const most = 4 * KB;
    const offset = Math.max(0, range.end - range.start - most);
    const excerpt = window(this.logs.text.checking(range), range, offset, most);
    if (!excerpt)
      return this.isDropped(end) ? { outputs_dropped: true } : { last_words: `[sessionwell] ${DAMAGED}` };
    const { stdout, stderr, result } = excerpt.text;
    const error = verdict === "OK" ? "" : (remark ?? stderr).trimEnd().split("\n").at(-1);
    const words = this.mask.text(error || result || stdout || stderr).trimEnd();
    const last =
      words.length > LAST_WORDS ? `…${words.slice(1 - LAST_WORDS).replace(/^[\udc00-\udfff]/, "")}` : words;
    return { last_words: last || undefined, outputs_dropped: this.isDropped(end) || undefined };
  }

  private isDropped({ output, rich, areOutputsDropped }: Ranges): boolean {
    const hasExpired = (log: SegmentLog, range?: Range) =>
      range && range.end > range.start && log.hasExpired(range);
    return Boolean(
      areOutputsDropped || hasExpired(this.logs.text, output) || hasExpired(this.logs.rich, rich),
    );
  }

  /** A later run can update a display, unless that run was undone or lost. */
  private updates(): NonNullable<RunOutputs["lastUpdates"]> {
    if (this.lastUpdates) return this.lastUpdates;
    this.lastUpdates = new Map();
    let readFrom = Number.POSITIVE_INFINITY;
    for (const place of this.index.placesWithUpdates()) {
      const { output, rich } = this.index.endOf(this.index.rowAt(place)) ?? {};
      if (!rich || rich.end > readFrom) continue;
      readFrom = rich.start;
      const entries = bytesOf(this.logs.rich, rich);
      const text = entries && bytesOf(this.logs.text, output);
      for (const [id, content] of text ? assemble(text, entries).updates : [])
        if (!this.lastUpdates.has(id)) this.lastUpdates.set(id, { place, content });
    }
    return this.lastUpdates;
  }
}

function bytesOf(log: SegmentLog, range: Range | undefined): Buffer | undefined {
  if (!range) return Buffer.of();
  return range.end - range.start > LONGEST_RANGE ? undefined : log.checking(range).read(range);
}

function assemble(text: Buffer, rich: Buffer | undefined): Assembled {
  const assembled: Assembled = { outputs: [], handles: new Map(), updates: new Map() };
  const { outputs, handles, updates } = assembled;
  const entries = richEntries(rich ?? Buffer.of()).flatMap(
    (entry): RichEntry | [] => richEntry.safeParse(entry).data ?? [],
  );
  let done = 0;
  for (const { from, to, output: stored, shared, display } of entries) {
    const start = Math.max(done, from);
    addText(outputs, text.subarray(done, start));
    done = Math.max(start, to);
    const shown =
      shared &&
      partsOf(text.subarray(start, done))
        .map((part) => part.text)
        .join("");
    const output = shown === undefined ? stored : withPlainText(stored, shown.slice(...(shared ?? [])));
    if (!display || output.kind === "error") outputs.push(output);
    else if (display.isUpdate) {
      const content = { data: output.data, metadata: output.metadata };
      updates.set(display.id, content);
      for (const earlier of handles.get(display.id) ?? []) Object.assign(earlier, content);
    } else {
      outputs.push(output);
      if (!handles.has(display.id)) handles.set(display.id, []);
      handles.get(display.id)?.push(output);
    }
  }
  addText(outputs, text.subarray(done));
  return assembled;
}

function addText(outputs: RunOutput[], bytes: Buffer): void {
  for (const { stream, text } of partsOf(bytes)) {
    const last = outputs.at(-1);
    if (stream === "result") outputs.push({ kind: "result", data: { "text/plain": text } });
    else if (last?.kind === "stream" && last.name === stream) last.text += text;
    else outputs.push({ kind: "stream", name: stream, text });
  }
}

function partsOf(bytes: Buffer): { stream: Stream; text: string }[] {
  const parts: { stream: Stream; text: string }[] = [];
  new Unmarker().feed(bytes, (stream, part) => {
    const last = parts.at(-1);
    if (last?.stream === stream) last.text += part.toString();
    else parts.push({ stream, text: part.toString() });
  });
  return parts;
}
