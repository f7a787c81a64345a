import { attempt } from "./errors.ts";

const MOST_LEVELS = 64; // @limit jsonLevels
const MOST_VALUES = 2_000_000; // @limit jsonValues

/**
 * Undefined for what is not JSON, and for what is too deep or has too many values: parsed, a few
 * megabytes of brackets take gigabytes, and overflow the stack of whatever walks them.
 */
export function parseUntrusted(text: string, most = { levels: MOST_LEVELS, values: MOST_VALUES }): unknown {
  return isModest(text, most) ? attempt(() => JSON.parse(text)) : undefined;
}

function isModest(text: string, most: { levels: number; values: number }): boolean {
  let levels = 0;
  let values = 0;
  let isInString = false;
  for (let at = 0; at < text.length; at++) {
    const character = text[at];
    if (character === '"') isInString = !isInString;
    else if (isInString) at += character === "\\" ? 1 : 0;
    else if (character === "]" || character === "}") levels--;
    else if (character === "[" || character === "{" || character === ",") {
      if (character !== ",") levels++;
      if (levels > most.levels || ++values > most.values) return false;
    }
  }
  return true;
}

const NEWLINE = 0x0a;
const NOTHING = Buffer.alloc(0);

/** Splits a byte stream into lines, in linear time and memory however long a line is and however it is cut. */
export class LineSplitter {
  private held = NOTHING;
  /** The length of the line that has not ended yet. */
  heldBytes = 0;

  feed(bytes: Buffer, onLine: (line: string) => void): void {
    let start = 0;
    for (let end = bytes.indexOf(NEWLINE); end >= 0; end = bytes.indexOf(NEWLINE, start)) {
      const last = bytes.subarray(start, end);
      const line = this.heldBytes > 0 ? this.hold(last) : last;
      this.held = NOTHING;
      this.heldBytes = 0;
      start = end + 1;
      onLine(line.toString());
    }
    if (start < bytes.length) this.hold(bytes.subarray(start));
  }

  /** Keeps a copy of the part, since even one byte would keep its whole buffer alive. Returns the line so far. */
  private hold(part: Buffer): Buffer {
    const length = this.heldBytes + part.length;
    if (length > this.held.length) {
      const larger = Buffer.allocUnsafe(2 * length);
      this.held.copy(larger, 0, 0, this.heldBytes);
      this.held = larger;
    }
    part.copy(this.held, this.heldBytes);
    this.heldBytes = length;
    return this.held.subarray(0, length);
  }
}
