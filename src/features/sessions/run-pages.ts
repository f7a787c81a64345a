/** Cuts one run of the history into pages. Its code, stdin and outputs count as one text, so one offset pages through them. */
import type * as z from "zod";
import type { Picture } from "../../core/call.ts";
import { formatBytes, KB, MB } from "../../core/text.ts";
import type { HistoryRun, RunOutput } from "../../device/history.ts";
import type { shownOutput } from "./history-tools.ts";
import { pictureTypeOf } from "./media-types.ts";

type ShownOutput = z.infer<typeof shownOutput>;

/** Code comes whole, unless escaping it twice could make a reply at which clients hang up. */
const CODE_AS_JSON = 2 * MB;
const PAGE_CHARACTERS = { model: 8000, command: 4 * MB }; // @limit historyRunPage
const RICH_CHARACTERS = 1000;
/** What an output's own fields take of a page, which also gives one with no text a place. */
const OUTPUT_CHARACTERS = 40;
const PICTURES = { most: 4, characters: 1024 * KB, side: 2000 };

interface RunPage {
  code: string;
  code_truncated?: boolean | undefined;
  stdin?: string | undefined;
  outputs: ShownOutput[];
  pictures: Picture[];
  /** The next page's offset. */
  next: number | undefined;
}

export function runPage(run: HistoryRun, offset: number, isForModel: boolean): RunPage {
  let room = isForModel ? PAGE_CHARACTERS.model : PAGE_CHARACTERS.command;
  /** Where the next part begins in the whole. */
  let start = 0;
  let next: number | undefined;

  /** This page's share of a part, which is followed by `extra` places. Undefined when it has none. */
  function share(text: string, most: number, extra = 0): { text: string; isContinued: boolean } | undefined {
    const begin = start;
    start += text.length + extra;
    if (next !== undefined || start <= offset) return undefined;
    const from = Math.max(0, offset - begin);
    const part = most > 0 ? leading(text.slice(from), most) : "";
    if (most <= 0 || from + part.length < text.length) next = begin + from + part.length;
    return most > 0 ? { text: part, isContinued: from > 0 } : undefined;
  }

  const code = share(run.code, isForModel ? CODE_AS_JSON : Number.POSITIVE_INFINITY)?.text ?? "";
  const isCodeCut = next !== undefined;
  const stdin = share(run.stdin ?? "", room)?.text;
  room -= stdin ? JSON.stringify(stdin).length : 0;
  const outputs: ShownOutput[] = [];
  const pictures: Picture[] = [];
  for (const output of run.outputs ?? []) {
    const part = share(textOf(output), pictures.length < PICTURES.most ? room : 0, 1);
    if (next !== undefined && !part) break;
    if (!part) continue;
    const kind = output.kind === "stream" ? output.name : output.kind;
    const rich = "data" in output && !part.isContinued ? output.data : {};
    const picture = isForModel ? pictureIn(rich) : undefined;
    if (picture) pictures.push(picture);
    const data = otherForms(rich, picture);
    if (kind === "display" && !part.text && !data) continue;
    outputs.push({ kind, text: part.text, data, continued: part.isContinued || undefined });
    room -= JSON.stringify([part.text, data]).length + OUTPUT_CHARACTERS;
  }
  return { code, code_truncated: isCodeCut || undefined, stdin: stdin || undefined, outputs, pictures, next };
}

/** The start of a text, of at least one whole character, that takes about `most` characters as JSON. */
function leading(text: string, most: number): string {
  let length = Math.min(text.length, most);
  for (let size = 0; length > 2; length = Math.floor((length * most) / size) - 1) {
    size = Buffer.byteLength(JSON.stringify(text.slice(0, length))) - 2;
    if (size <= most) break;
  }
  length = Math.max(length, 1);
  return text.slice(0, /[\ud800-\udbff]/.test(text[length - 1] ?? "") ? length + 1 : length);
}

function textOf(output: RunOutput): string {
  if (output.kind === "stream") return output.text;
  if (output.kind === "error") return output.traceback || `${output.name}: ${output.message}`;
  const plain = output.data["text/plain"];
  return typeof plain === "string" ? plain : "";
}

/** A model's API fails a whole request over a picture that is too large, or not of its stated type. */
function pictureIn(data: Record<string, unknown>): Picture | undefined {
  const png = data["image/png"];
  if (typeof png !== "string" || png.length > PICTURES.characters) return undefined;
  const bytes = Buffer.from(png, "base64");
  if (bytes.length < 24 || pictureTypeOf(bytes) !== "image/png") return undefined;
  const fits = Math.max(bytes.readUInt32BE(16), bytes.readUInt32BE(20)) <= PICTURES.side;
  return fits ? { mimeType: "image/png", data: bytes.toString("base64") } : undefined;
}

function otherForms(data: Record<string, unknown>, picture: Picture | undefined): ShownOutput["data"] {
  const forms = Object.entries(data).filter(([type]) => type !== "text/plain");
  const shown = forms.slice(0, 10).map(([type, value]) => {
    const text = typeof value === "string" ? value : (JSON.stringify(value) ?? "");
    const isShort = text.length <= RICH_CHARACTERS && !/^image\/(?!svg)/.test(type);
    const elsewhere = `[${formatBytes(text.length)}, which session_export writes]`;
    return [type.slice(0, 100), type === picture?.mimeType ? "[attached]" : isShort ? text : elsewhere];
  });
  return shown.length > 0 ? Object.fromEntries(shown) : undefined;
}
