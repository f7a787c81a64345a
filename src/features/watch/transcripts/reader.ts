import { isAscii } from "node:buffer";
import { hash } from "node:crypto";
import { closeSync, openSync, readSync } from "node:fs";
import { messageOf } from "../../../core/errors.ts";
import { MB } from "../../../core/text.ts";
import { Digest, READ_TYPES } from "./digest.ts";
import type { TranscriptFile } from "./files.ts";
import { type Loose, parseLoose } from "./loose.ts";
import { emptySummary, type Summary } from "./summary.ts";

const SEGMENT_BYTES = 8 * MB;
const LONGEST_LINE = 32 * MB; // @limit transcriptLineBytes
const FINGERPRINT_BYTES = 512;
const NEWLINE = 0x0a;
const LEADING_TYPE = /^\{"type":"([\w-]+)"/;
const NEEDS_RESULT = ["Bash", "TaskCreate"];
const RECORD_START = '{"parentUuid"';

/** How far a transcript has been read. */
export interface Bookmark {
  offset: number;
  /**
   * A hash of the bytes at the start and just before the offset. It tells a file that grew from one that was
   * rewritten.
   */
  fingerprint: string;
  summary: Summary;
}

export interface Segment {
  bookmark: Bookmark;
  /** Whether the file was read from its start, so that whatever was known of it is void. */
  isFresh: boolean;
  isLast: boolean;
  firstResponse: number | null;
  /** These three fields are JSON, made here so that the thread which serves calls need not make it. */
  items: string;
  responses: string;
  lateOutcomes: string;
}

export interface ReadRequest {
  file: TranscriptFile;
  from: Bookmark | undefined;
}

export type ReadReply = { segment: Segment; failure?: undefined } | { segment?: undefined; failure: string };

/** Reads transcripts a few megabytes at a time, through one buffer. */
export class SegmentReader {
  private buffer = Buffer.allocUnsafeSlow(MB);

  read({ file, from }: ReadRequest): ReadReply {
    try {
      return { segment: this.readSegment(file, from) };
    } catch (error) {
      return { failure: messageOf(error) };
    }
  }

  private readSegment(file: TranscriptFile, from: Bookmark | undefined): Segment {
    const fd = openSync(file.path, "r");
    try {
      const known = from?.offset && fingerprintOf(fd, from.offset) === from.fingerprint ? from : undefined;
      const digest = new Digest(known?.summary ?? emptySummary(), file);
      const { offset, isLast } = this.readLines(fd, known?.offset ?? 0, file.size, digest);
      const responses = [...digest.responses.values()].map(([id, ...tokens]) => [keyOf(id), ...tokens]);
      return {
        firstResponse: responses[0]?.[0] ?? null,
        bookmark: { offset, fingerprint: fingerprintOf(fd, offset), summary: digest.summary },
        isFresh: !known,
        isLast,
        items: JSON.stringify([...digest.items.values()]),
        responses: JSON.stringify(responses),
        lateOutcomes: JSON.stringify(digest.lateOutcomes),
      };
    } finally {
      closeSync(fd);
    }
  }

  private readLines(
    fd: number,
    start: number,
    size: number,
    digest: Digest,
  ): { offset: number; isLast: boolean } {
    let offset = start;
    while (offset - start < SEGMENT_BYTES) {
      const wanted = Math.max(0, Math.min(this.buffer.length, size - offset));
      const bytes = this.buffer.subarray(0, readSync(fd, this.buffer, 0, wanted, offset));
      let lineStart = 0;
      for (let end = bytes.indexOf(NEWLINE); end >= 0; end = bytes.indexOf(NEWLINE, lineStart)) {
        addLine(digest, bytes.subarray(lineStart, end), offset + lineStart);
        lineStart = end + 1;
      }
      offset += lineStart;
      if (bytes.length < this.buffer.length) {
        // A last line that does not parse is still being written, and is read again next time.
        const rest = bytes.subarray(lineStart);
        const record = rest.length > 0 && parseLoose(rest.toString());
        if (record) digest.add(record, offset);
        return { offset: record ? offset + rest.length : offset, isLast: true };
      }
      if (lineStart > 0) continue;
      // What is left of a line that is too long reads as a bad line.
      if (this.buffer.length >= LONGEST_LINE) offset += bytes.length;
      else this.buffer = Buffer.allocUnsafeSlow(2 * this.buffer.length);
    }
    return { offset, isLast: false };
  }
}

function addLine(digest: Digest, line: Buffer, position: number): void {
  const type = LEADING_TYPE.exec(line.toString("latin1", 0, 48))?.[1];
  if (type && !READ_TYPES.has(type)) return;
  const { isMain, parentId, pending } = digest.summary;
  const needsContent = (id: string) => NEEDS_RESULT.includes(pending[id]?.name ?? "");
  // The fields that say whose transcript this is may lie in the part that skimming leaves out.
  const record = (isMain || parentId ? skimToolResult(line, needsContent) : undefined) ?? parseLine(line);
  if (record) digest.add(record, position);
}

function parseLine(line: Buffer): Loose | undefined {
  const text = line.toString(isAscii(line) ? "latin1" : "utf8");
  return parseLoose(text) ?? afterTornRecord(text);
}

/** After a crash, the next record is appended to the half of the last one. */
function afterTornRecord(text: string): Loose | undefined {
  const start = text.lastIndexOf(RECORD_START);
  return start > 0 ? parseLoose(text.slice(start)) : undefined;
}

/**
 * A 52-bit key makes the index a quarter of the size that ids would. One list of a million in 9,000 has a
 * collision.
 */
function keyOf(messageId: string): number {
  return Number.parseInt(hash("sha1", messageId).slice(0, 13), 16);
}

function fingerprintOf(fd: number, offset: number): string {
  const length = Math.min(FINGERPRINT_BYTES, offset);
  const bytes = Buffer.alloc(2 * length);
  readSync(fd, bytes, 0, length, 0);
  readSync(fd, bytes, length, length, offset - length);
  return hash("sha1", bytes, "base64");
}

/**
 * Most of a transcript's bytes are the files that tools read and edited, of which nothing is kept.
 * Inside a JSON string every quote is escaped, so these marks can only be the record's structure.
 */

const WORTH_SKIMMING = 2048;
const HEAD_BYTES = 1024;
const RESULT_OPENS =
  /"message":\{"role":"user","content":\[\{"tool_use_id":"([\w-]+)","type":"tool_result","content":"/;
const MESSAGE_CLOSES = Buffer.from('"}]},"');
const ANOTHER_BLOCK = Buffer.from('},{"');
const DETAILS_OPEN = Buffer.from(',"toolUseResult":');
const ANOTHER_RECORD = Buffer.from('{"parentUuid"');

/** A lone tool result that succeeded, without its content. Undefined for any other line, to be parsed whole. */
export function skimToolResult(
  line: Buffer,
  needsContent: (toolUseId: string) => boolean,
): Loose | undefined {
  if (line.length < WORTH_SKIMMING) return undefined;
  const opening = RESULT_OPENS.exec(line.toString("latin1", 0, HEAD_BYTES));
  if (!opening || needsContent(opening[1] ?? "")) return undefined;
  const contentStart = opening.index + opening[0].length;
  const detailsStart = line.indexOf(DETAILS_OPEN, contentStart);
  const contentEnd = detailsStart < 0 ? -1 : line.lastIndexOf(MESSAGE_CLOSES, detailsStart);
  if (contentEnd < contentStart || line.subarray(contentStart, contentEnd).includes(ANOTHER_BLOCK))
    return undefined;
  if (line.includes(ANOTHER_RECORD, contentStart)) return undefined;
  const record = parseLoose(
    `${line.toString("utf8", 0, contentStart)}${line.toString("utf8", contentEnd, detailsStart)}}`,
  );
  return record?.timestamp ? record : undefined;
}
