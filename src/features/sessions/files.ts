import { isUtf8 } from "node:buffer";
import type { Call } from "../../core/call.ts";
import { Refusal } from "../../core/errors.ts";
import { keyAfter, MOST_READ_BYTES, rowsToFetch, toPage } from "../../core/paging.ts";
import { characterEnd, characterStart, formatBytes, MB, quote, REPLY_CHARACTERS } from "../../core/text.ts";
import type { Parsed, Returned } from "../../core/tool.ts";
import type { CopyRequest, CopyResult } from "../../device/copying.ts";
import type { Device, FilePart, WrittenFile } from "../../device/device.ts";
import { withMasks } from "../../infra/masking/masks.ts";
import type { listInput, listOutput, readInput, readOutput, writeInput } from "./file-tools.ts";
import { pictureTypeOf } from "./media-types.ts";
import type { Sessions } from "./sessions.ts";

const USUAL_TEXT_BYTES = 8192; // @limit usualReadBytes
const USUAL_BINARY_BYTES = 6144;
const LONGEST_CHARACTER = 4;
const MOST_WRITE_BYTES = 32 * MB; // @limit writeBytes
const LONGEST_PICTURE_SIDE = 8000; // @limit readPictureSide

export const PICTURE_NOTE = "This is a picture. Pass as_image=true to see it.";
export const MASKED_NOTE =
  "A granted variable's value is masked here. size and next_offset are those of the real file.";

type ReadInput = Parsed<typeof readInput>;
type ReadResult = Returned<typeof readOutput>;

declare module "../../core/tool.ts" {
  interface Services {
    files: SessionFiles;
  }
}

export class SessionFiles {
  constructor(
    private readonly sessions: Sessions,
    private readonly device: Device,
  ) {}

  async list(call: Call, input: Parsed<typeof listInput>): Promise<Returned<typeof listOutput>> {
    await this.sessions.use(call, input.session_id);
    const list = `files of ${input.path}`;
    const fetched = await this.device.listFiles(
      input.session_id,
      input.path,
      keyAfter(list, input),
      rowsToFetch(input),
    );
    const { rows: files, next_cursor } = toPage(list, input, fetched);
    return { path: input.path, files, next_cursor };
  }

  async read(call: Call, input: ReadInput): Promise<ReadResult> {
    await this.sessions.use(call, input.session_id);
    if (input.as_image) return this.readPicture(call, input);
    const most = Math.min(input.max_bytes || USUAL_TEXT_BYTES, MOST_READ_BYTES);
    // The bytes on either side tell a character that the range cuts from bytes that are not text.
    const lead = Math.min(input.offset, LONGEST_CHARACTER - 1);
    const {
      path,
      size,
      base64,
      masked = [],
    } = await this.device.readFile(
      input.session_id,
      input.path,
      input.offset - lead,
      lead + most + 2 * LONGEST_CHARACTER,
    );
    const around = Buffer.from(base64, "base64");
    const bytes = around.subarray(lead, lead + most);
    const room = input.max_bytes ? MOST_READ_BYTES : REPLY_CHARACTERS;
    const text = input.encoding === "base64" ? undefined : asText(around, lead, bytes.length, room);
    const binary = bytes.subarray(0, input.max_bytes || USUAL_BINARY_BYTES);
    const end = input.offset + (text?.length ?? binary.length);
    const plain = text?.content ?? binary;
    const content = withMasks(plain, masked, end - plain.length);
    const isPicture = !text && input.offset === 0 && pictureTypeOf(bytes);
    return {
      path,
      size,
      content: content.toString(text ? "utf8" : "base64"),
      encoding: text ? "utf8" : "base64",
      truncated: end < size,
      next_offset: end < size ? end : undefined,
      note: isPicture ? PICTURE_NOTE : content === plain ? undefined : MASKED_NOTE,
    };
  }

  async readPart(
    call: Call,
    sessionId: string,
    path: string,
    offset: number,
    length: number,
  ): Promise<FilePart> {
    await this.sessions.use(call, sessionId);
    return this.sessions.withLoss(call, sessionId, this.device.readFile(sessionId, path, offset, length));
  }

  async write(call: Call, input: Parsed<typeof writeInput>): Promise<WrittenFile> {
    const bytes = input.encoding === "base64" ? decodeBase64(input.content) : Buffer.from(input.content);
    if (bytes.length > MOST_WRITE_BYTES) {
      throw new Refusal(
        "resource_exhausted",
        `One call writes at most ${formatBytes(MOST_WRITE_BYTES)}.`,
        "Copy it in with `sessionwell cp`, or write it in parts and join them with execute_code.",
      );
    }
    const { workspace_id } = await this.sessions.use(call, input.session_id);
    await call.willChange(workspace_id, input.session_id, input.path);
    return this.device.writeFile(input.session_id, input.path, bytes.toString("base64"));
  }

  async copy(call: Call, sessionId: string, request: CopyRequest): Promise<CopyResult> {
    const { workspace_id } = await this.sessions.use(call, sessionId);
    await call.willChange(workspace_id, sessionId, request.workdirPath);
    const observer = { progress: call.progress, cancelled: call.cancelled };
    return this.sessions.withLoss(call, sessionId, this.device.copyFiles(sessionId, request, observer));
  }

  private async readPicture(call: Call, input: ReadInput): Promise<ReadResult> {
    const { path, size, base64 } = await this.device.readFile(
      input.session_id,
      input.path,
      0,
      MOST_READ_BYTES,
    );
    const start = Buffer.from(base64.slice(0, 32), "base64");
    const mimeType = pictureTypeOf(start);
    if (!mimeType) {
      throw new Refusal(
        "validation",
        `${quote(path)} is not a PNG, JPEG, GIF or WebP picture.`,
        "Read it without as_image, or convert it with execute_code.",
      );
    }
    const side =
      mimeType === "image/png" && start.length >= 24
        ? Math.max(start.readUInt32BE(16), start.readUInt32BE(20))
        : 0;
    if (size > MOST_READ_BYTES || side > LONGEST_PICTURE_SIDE) {
      throw new Refusal(
        "resource_exhausted",
        `${quote(path)} is over ${formatBytes(MOST_READ_BYTES)} or ${LONGEST_PICTURE_SIDE} pixels, the most for a picture.`,
        "Run PIL.Image.open(path) as the last line of execute_code, which returns a smaller copy.",
      );
    }
    call.attach({ mimeType, data: base64 });
    return { path, size, content: "", encoding: "base64", truncated: false };
  }
}

/**
 * Undefined for bytes that are not text. A character that the range cuts is left out whole, unless
 * it is the only one: reading on must always get somewhere.
 */
function asText(
  bytes: Buffer,
  from: number,
  length: number,
  room: number,
): { content: Buffer; length: number } | undefined {
  const next = characterStart(bytes, from);
  const start = isUtf8(bytes.subarray(characterEnd(bytes, from), next)) ? next : from;
  const lastWhole = from + length < bytes.length ? characterEnd(bytes, from + length) : from + length;
  const end = lastWhole > start || start >= bytes.length ? lastWhole : characterStart(bytes, start + 1);
  const whole = bytes.subarray(start, end);
  if (!isUtf8(whole) || whole.includes(0)) return undefined;
  // Escaping can multiply a text's length.
  const escaped = Buffer.byteLength(JSON.stringify(whole.toString()));
  if (escaped <= room + 2) return { content: whole, length: Math.max(start, end) - from };
  return asText(bytes, from, Math.floor((0.95 * length * room) / escaped), room);
}

/** Node's own decoder skips what it does not understand, which would write a wrong file in silence. */
function decodeBase64(content: string): Buffer {
  const digits = content
    .replace(/^data:[^,]*;base64,/, "")
    .replaceAll(/\s/g, "")
    .replace(/={1,2}$/, "");
  if (/[^\w+/-]/.test(digits) || digits.length % 4 === 1) {
    throw new Refusal(
      "validation",
      "content is not valid base64.",
      'Send base64, or use encoding "utf8" for text.',
    );
  }
  return Buffer.from(digits, "base64");
}
