/**
 * One log holds all of a run's text in order of arrival, so that one offset pages through it. The
 * text is valid UTF-8, which leaves some bytes free to mark what is not stdout.
 */
import { characterEnd } from "../../core/text.ts";

export const STREAMS = ["stdout", "stderr", "result"] as const;
export type Stream = (typeof STREAMS)[number];

const OPENS = { stderr: 0xfe, result: 0xfd };
const CLOSES = 0xff;

/** Takes up a place in the log, and reads as nothing. */
export const NO_TEXT = Buffer.of(CLOSES);

/** A reader that starts anywhere finds out which stream it is in by looking back this far. */
export const LONGEST_MARKED = 32_768;

export function marked(stream: Stream, text: string): Buffer {
  let rest = Buffer.from(text);
  if (stream === "stdout") return rest;
  const parts: Buffer[] = [];
  while (rest.length > 0) {
    const end = characterEnd(rest, LONGEST_MARKED - 2);
    parts.push(Buffer.of(OPENS[stream]), rest.subarray(0, end), Buffer.of(CLOSES));
    rest = rest.subarray(end);
  }
  return Buffer.concat(parts);
}

/** Takes consecutive parts of the log apart again. */
export class Unmarker {
  private stream: Stream = "stdout";

  feed(bytes: Buffer, take: (stream: Stream, text: Buffer) => void): void {
    let start = 0;
    const hasMarks = bytes.includes(CLOSES) || bytes.includes(OPENS.stderr) || bytes.includes(OPENS.result);
    for (let at = 0; hasMarks && at < bytes.length; at++) {
      const byte = bytes[at] as number;
      if (byte < OPENS.result) continue;
      if (at > start) take(this.stream, bytes.subarray(start, at));
      this.stream = byte === CLOSES ? "stdout" : byte === OPENS.stderr ? "stderr" : "result";
      start = at + 1;
    }
    if (start < bytes.length) take(this.stream, bytes.subarray(start));
  }
}
