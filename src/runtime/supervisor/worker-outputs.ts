/** Reads a worker's line about a display, a result or an error. Code can forge it, as it can a reply. */
import type { Picture } from "../../core/call.ts";
import { parseUntrusted } from "../../core/json.ts";
import { MB, shorten } from "../../core/text.ts";
import type { MimeBundle } from "../../device/history.ts";
import type { OutputLine } from "../../workers/protocol.ts";
import type { DisplayHandle, RichOutput } from "../output/rich-log.ts";
import type { Fields, Untrusted } from "./worker-replies.ts";

// The workers hold the limits that users meet. These lie a little above, and stop only a forgery.
const LONGEST_TEXT = 2 * MB;
const LONGEST_BUNDLE = 10 * MB;
const LONGEST_PICTURE = 670_000;
const LONGEST_NAME = 200;
const LONGEST_MESSAGE = 10_000;
const MOST_TYPES = 32;
// A JSON form must still be readable inside a page of history.
const JSON_BOUNDS = { levels: 48, values: 500_000 }; // @limit displayJson
const MIME_TYPE = /^[a-z]{1,20}\/[\w.+-]{1,100}$/i;
const JSON_TYPE = /^application\/(.*\+)?json$/;
const BASE64_TYPE = /^(image\/(png|jpeg|gif|webp)|application\/pdf)$/;
const SIGNATURES: Record<string, string> = { "image/png": "iVBORw0KGg", "image/jpeg": "/9j/" };

export interface CheckedOutput {
  output: RichOutput;
  forModel: { text: string; picture?: Picture | undefined };
  display?: DisplayHandle | undefined;
  /** The JSON types that were too deep or had too many values. */
  unread: string[];
}

export function readOutput(line: Untrusted<OutputLine>): CheckedOutput | undefined {
  const kind = line.output;
  if (kind === "error") {
    const traceback = text(line.traceback, LONGEST_TEXT);
    const [name, message] = [text(line.name, LONGEST_NAME), text(line.message, LONGEST_MESSAGE)];
    return { output: { kind, name, message, traceback }, forModel: { text: traceback }, unread: [] };
  }
  if (kind !== "display" && kind !== "result") return undefined;
  const { data, unread } = readBundle(line.data);
  const metadata = fields(parseUntrusted(text(line.metadata, LONGEST_TEXT) || "0", JSON_BOUNDS));
  const id = text(line.displayId, LONGEST_NAME);
  return {
    output: { kind, data, ...(metadata && { metadata }) },
    forModel: {
      text: text(line.text ?? data["text/plain"], LONGEST_TEXT),
      picture: readPicture(line.picture),
    },
    display: id && kind === "display" ? { id, isUpdate: line.isUpdate === true } : undefined,
    unread,
  };
}

function readBundle(forms: unknown): { data: MimeBundle; unread: string[] } {
  const data: MimeBundle = {};
  const unread: string[] = [];
  let room = LONGEST_BUNDLE;
  for (const [type, form] of Object.entries(fields(forms) ?? {}).slice(0, MOST_TYPES)) {
    if (!MIME_TYPE.test(type) || typeof form !== "string" || form.length > room) continue;
    if (BASE64_TYPE.test(type) && !isBase64(form)) continue;
    room -= form.length;
    const value = JSON_TYPE.test(type) ? parseUntrusted(form, JSON_BOUNDS) : form;
    if (value === undefined) unread.push(type);
    else data[type] = value;
  }
  return { data, unread };
}

function readPicture(picture: unknown): Picture | undefined {
  const { mimeType, data } = fields(picture) ?? {};
  if (mimeType !== "image/png" && mimeType !== "image/jpeg") return undefined;
  const isSound = typeof data === "string" && data.length <= LONGEST_PICTURE && isBase64(data);
  return isSound && data.startsWith(SIGNATURES[mimeType] as string) ? { mimeType, data } : undefined;
}

function isBase64(data: string): boolean {
  return (
    data.length % 4 === 0 && !/[^A-Za-z0-9+/]/.test(data.slice(0, -2) + data.slice(-2).replace(/=+$/, ""))
  );
}

function fields(value: unknown): Fields | undefined {
  return typeof value === "object" && value !== null && !Array.isArray(value) ? (value as Fields) : undefined;
}

function text(value: unknown, most: number): string {
  return typeof value === "string" ? shorten(value, most) : "";
}
