import { fstatSync, readSync } from "node:fs";
import { errnoOf } from "../../core/errors.ts";
import { KB, MB } from "../../core/text.ts";
import { type Loose, parseLoose } from "../../features/watch/transcripts/loose.ts";

const LARGEST_INPUT = 16 * MB; // @limit hookEventBytes
const MOST_PARSES = 8;
const MOST_PAUSES = 1000;

/** The event on stdin, as soon as it is whole. `process.stdin` would take a third of the hook's time. */
export function readEvent(): Loose | undefined {
  if (fstatSync(0).isCharacterDevice()) return undefined;
  const buffer = Buffer.allocUnsafe(LARGEST_INPUT);
  let [length, parses] = [0, 0];
  while (length < LARGEST_INPUT) {
    const count = readSome(buffer.subarray(length));
    if (count === 0) return parseLoose(buffer.toString("utf8", 0, length));
    length += count;
    const mayBeWhole = buffer.subarray(Math.max(0, length - 3), length).includes("}");
    const event = mayBeWhole && parses++ < MOST_PARSES && parseLoose(buffer.toString("utf8", 0, length));
    if (event) return event;
  }
  // The rest of an input that is too large is read and dropped, so that the writer meets no closed pipe.
  for (let left = 256 * MB; left > 0; ) left -= readSome(buffer.subarray(0, 256 * KB)) || left;
  return undefined;
}

/** Gives zero at the end of the input. A pipe that was left non-blocking gets about two seconds. */
function readSome(into: Buffer): number {
  for (let pauses = 0; pauses < MOST_PAUSES; pauses++) {
    try {
      return readSync(0, into);
    } catch (error) {
      if (errnoOf(error) !== "EAGAIN") break;
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2);
    }
  }
  return 0;
}
