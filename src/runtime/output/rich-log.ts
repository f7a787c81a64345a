/** The lines of the log of rich outputs. Each says where in its run's text it belongs, which gives the order. */

import type { Picture } from "../../core/call.ts";
import { attempt } from "../../core/errors.ts";
import { parseUntrusted } from "../../core/json.ts";
import type { DisplayOutput, ErrorOutput } from "../../device/history.ts";
import type { ValueMask } from "../../infra/masking/value-mask.ts";

export type RichOutput = DisplayOutput | ErrorOutput;

export interface DisplayHandle {
  id: string;
  isUpdate: boolean;
}

export interface RichEntry {
  /** The model's picture, or the MIME type under which `output` has the same one. It is first, to be found unparsed. */
  picture?: Picture | string | undefined;
  /** Where the model's text for this output begins and ends, in bytes from the start of the run's text. */
  from: number;
  to: number;
  output: RichOutput;
  /** The start and end, in the model's text, of the plain text or traceback that `output` leaves out. */
  shared?: [number, number] | undefined;
  display?: DisplayHandle | undefined;
}

const PICTURES_IN_A_REPLY = 8; // @limit pictures
const PICTURE_LINE = '{"picture":';
const BYTES_TYPE = /^(image\/(png|jpeg|gif|webp)|application\/pdf)$/;

/** Leaves out of the entry's output what the model's text or picture holds already. */
export function richLine({ picture, from, to, output, display }: RichEntry, shown: string): Buffer {
  const plain = output.kind === "error" ? output.traceback : output.data["text/plain"];
  const at = typeof plain === "string" && plain ? shown.indexOf(plain) : -1;
  const isSame =
    typeof picture === "object" && output.kind !== "error" && output.data[picture.mimeType] === picture.data;
  const entry: RichEntry = {
    picture: isSame ? picture.mimeType : picture,
    from,
    to,
    output: at < 0 ? output : withPlainText(output, ""),
    shared: at < 0 ? undefined : [at, at + String(plain).length],
    display,
  };
  return Buffer.from(`${JSON.stringify(entry)}\n`);
}

export function withPlainText(output: RichOutput, text: string): RichOutput {
  return output.kind === "error"
    ? { ...output, traceback: text }
    : { ...output, data: { ...output.data, "text/plain": text } };
}

/** The entries are unchecked, since an import can bring any. A torn last line is left out. */
export function richEntries(bytes: Buffer, isWanted = (_line: Buffer) => true): unknown[] {
  if (bytes[0] === "[".charCodeAt(0)) return releasedPictures(bytes);
  const entries: unknown[] = [];
  for (
    let start = 0, end = bytes.indexOf("\n");
    end >= 0;
    start = end + 1, end = bytes.indexOf("\n", start)
  ) {
    const line = bytes.subarray(start, end);
    if (isWanted(line)) entries.push(parseUntrusted(line.toString()));
  }
  return entries.filter(Boolean);
}

/** Release 0.1.0 stored one array of pictures for each run, which follow all of its text. */
function releasedPictures(bytes: Buffer): RichEntry[] {
  const place = { from: Number.MAX_SAFE_INTEGER, to: Number.MAX_SAFE_INTEGER };
  const asEntry = ({ mimeType, data }: Picture): RichEntry => ({
    picture: mimeType,
    ...place,
    output: { kind: "display", data: { [mimeType]: data } },
  });
  return attempt(() => JSON.parse(bytes.toString()).map(asEntry)) ?? [];
}

/** The model's pictures whose place lies from `start` up to `end`. An updated display gives only its last one. */
export function picturesIn(bytes: Buffer, start: number, end: number): Picture[] {
  const hasPicture = (line: Buffer) => line.toString("latin1", 0, PICTURE_LINE.length) === PICTURE_LINE;
  const pictures = new Map<unknown, Picture>();
  for (const entry of richEntries(bytes, hasPicture) as RichEntry[]) {
    const { picture, from, output, display } = entry;
    if (!picture || from < start || from >= end || output.kind === "error") continue;
    const key = display?.id ?? entry;
    pictures.delete(key);
    pictures.set(
      key,
      typeof picture === "string" ? { mimeType: picture, data: String(output.data[picture]) } : picture,
    );
  }
  return [...pictures.values()].slice(-PICTURES_IN_A_REPLY);
}

/** A copy with granted values masked in every text and key, except the base 64 of pictures. */
export function withMaskedTexts<T>(data: T, mask: ValueMask): T {
  const visit = (value: unknown): unknown => {
    if (typeof value === "string") return mask.text(value);
    if (Array.isArray(value)) return value.map(visit);
    if (typeof value !== "object" || value === null) return value;
    return Object.fromEntries(
      Object.entries(value).map(([key, item]) => [mask.text(key), BYTES_TYPE.test(key) ? item : visit(item)]),
    );
  };
  return mask.finder.isEmpty ? data : (visit(data) as T);
}

export function maskedOutput(output: RichOutput, mask: ValueMask): RichOutput {
  if (output.kind !== "error") {
    const { kind, data, metadata } = output;
    return { kind, data: withMaskedTexts(data, mask), metadata: withMaskedTexts(metadata, mask) };
  }
  const { kind, name, message, traceback } = output;
  return { kind, name: mask.text(name), message: mask.text(message), traceback: mask.text(traceback) };
}
