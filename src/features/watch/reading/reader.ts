import { hash } from "node:crypto";
import { closeSync, openSync, readSync } from "node:fs";
import { messageOf } from "../../../core/errors.ts";
import { MB } from "../../../core/text.ts";
import { agentNamed } from "../agents/registry.ts";
import type { Digest } from "../transcripts/digest.ts";
import type { TranscriptFile } from "../transcripts/files.ts";
import { LONGEST_LINE, NEWLINE } from "../transcripts/lines.ts";
import { parseLoose } from "../transcripts/loose.ts";
import { emptySummary, type Summary } from "../transcripts/summary.ts";
import { readWhole } from "./whole-files.ts";

const SEGMENT_BYTES = 8 * MB;
// When a file is read afresh, the index keeps only the old items that the first segment has too.
const SEGMENT_BYTES_AGAIN = 128 * MB;
const FINGERPRINT_BYTES = 512;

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
  /** Whether the index has something of the file. */
  isIndexed?: boolean;
}

export type ReadReply = { segment: Segment; failure?: undefined } | { segment?: undefined; failure: string };

/** Reads transcripts a few megabytes at a time, through one buffer. */
export class SegmentReader {
  private buffer = Buffer.allocUnsafeSlow(MB);

  read(request: ReadRequest): ReadReply {
    try {
      return { segment: this.readSegment(request) };
    } catch (error) {
      return { failure: messageOf(error) };
    }
  }

  private readSegment({ file, from, isIndexed }: ReadRequest): Segment {
    const fd = openSync(file.path, "r");
    try {
      const canGrow = file.path.endsWith(".jsonl");
      const known =
        canGrow && from?.offset && fingerprintOf(fd, from.offset) === from.fingerprint ? from : undefined;
      const digest = agentNamed(file.agent).digest(known?.summary ?? emptySummary(), file);
      const { offset, isLast } = canGrow
        ? this.readLines(
            fd,
            known?.offset ?? 0,
            file.size,
            isIndexed && !known ? SEGMENT_BYTES_AGAIN : SEGMENT_BYTES,
            digest,
          )
        : readWhole(fd, file, digest);
      const responses = [...digest.responses.values()].map(([id, ...rest]) => [keyOf(id), ...rest] as const);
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
    most: number,
    digest: Digest,
  ): { offset: number; isLast: boolean } {
    let offset = start;
    while (offset - start < most) {
      const wanted = Math.max(0, Math.min(this.buffer.length, size - offset));
      const bytes = this.buffer.subarray(0, readSync(fd, this.buffer, 0, wanted, offset));
      let lineStart = 0;
      for (let end = bytes.indexOf(NEWLINE); end >= 0; end = bytes.indexOf(NEWLINE, lineStart)) {
        digest.addLine(bytes.subarray(lineStart, end), offset + lineStart);
        lineStart = end + 1;
      }
      offset += lineStart;
      if (bytes.length < this.buffer.length) {
        // A last line that does not parse is still being written, and is read again next time.
        const rest = bytes.subarray(lineStart);
        const isWhole = rest.length > 0 && parseLoose(rest.toString());
        if (isWhole) digest.addLine(rest, offset);
        return { offset: isWhole ? offset + rest.length : offset, isLast: true };
      }
      if (lineStart > 0) continue;
      // What is left of a line that is too long reads as a bad line.
      if (this.buffer.length >= LONGEST_LINE) offset += bytes.length;
      else this.buffer = Buffer.allocUnsafeSlow(2 * this.buffer.length);
    }
    return { offset, isLast: false };
  }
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
