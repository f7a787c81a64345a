import { characterEnd } from "../../core/text.ts";
import type { Fingerprint } from "./fingerprints.ts";
import { fingerprintOf, isFingerprintOf, PIECE_BYTES } from "./fingerprints.ts";
import { maskOf, withMasks } from "./masks.ts";
import { ValueFinder } from "./value-finder.ts";

const NOTHING = Buffer.of();

/** The end of a stream, in which a value may have begun. */
interface Tail {
  bytes: Buffer;
  /** How many of the bytes have been passed on. */
  passed: number;
  /** Where the last mask ended, so that a value that goes on gets no second one. */
  maskedTo: number;
}

/** Replaces the values of granted variables in text and in streams, also where a value spans two pieces. */
export class ValueMask {
  finder = new ValueFinder([]);
  private readonly tails = new Map<string, Tail>();

  /** A value is never forgotten, since variables can still hold it after a revocation. */
  add(values: Record<string, string>): this {
    const isKnown = ([name, value]: [string, string]) =>
      this.finder.fingerprints.some((one) => isFingerprintOf(one, name, value));
    const fresh = Object.entries(values).filter((entry) => !isKnown(entry));
    return this.load(fresh.flatMap(([name, value]) => fingerprintOf(name, value) ?? []));
  }

  load(fingerprints: Fingerprint[]): this {
    const known = this.finder.fingerprints;
    const fresh = fingerprints.filter(({ salt }) => !known.some((one) => one.salt === salt));
    if (fresh.length > 0) this.finder = new ValueFinder([...known, ...fresh]);
    return this;
  }

  /** Holds back the end of an unfinished line, which may be the start of a value, until more comes or `release`. */
  pass(stream: string, bytes: Buffer): Buffer {
    return this.finder.isEmpty ? bytes : this.advance(stream, bytes, false);
  }

  release(stream: string): Buffer | undefined {
    const rest = this.tails.has(stream) ? this.advance(stream, NOTHING, true) : undefined;
    this.tails.delete(stream);
    return rest;
  }

  whole(bytes: Buffer): Buffer {
    return withMasks(bytes, this.finder.find(bytes));
  }

  text(text: string): string {
    return this.finder.isEmpty ? text : this.whole(Buffer.from(text)).toString();
  }

  private advance(stream: string, more: Buffer, isEnd: boolean): Buffer {
    let { bytes, passed, maskedTo } = this.tails.get(stream) ?? { bytes: NOTHING, passed: 0, maskedTo: 0 };
    bytes = Buffer.concat([bytes, more]);
    const undecided: number[] = [];
    const ranges = this.finder.find(bytes, undecided);
    const cut = isEnd ? bytes.length : this.settledTo(bytes, undecided);
    const parts: Buffer[] = [];
    for (const { start, end, name } of ranges) {
      if (start >= cut || end <= passed) continue;
      if (start >= maskedTo) parts.push(bytes.subarray(passed, start), Buffer.from(maskOf(name)));
      passed = maskedTo = end;
    }
    parts.push(bytes.subarray(passed, cut));
    // What was passed on stays in sight, since a value with line breaks may go on.
    const kept = Math.max(0, cut - PIECE_BYTES + 1);
    this.tails.set(stream, {
      bytes: Buffer.from(bytes.subarray(kept)),
      passed: Math.max(passed, cut) - kept,
      maskedTo: maskedTo - kept,
    });
    return Buffer.concat(parts);
  }

  private settledTo(bytes: Buffer, undecided: number[]): number {
    const { longest, fingerprints } = this.finder;
    const lastSpace = fingerprints.some(({ hasSpace }) => hasSpace) ? -1 : bytes.lastIndexOf(" ");
    const lastWord = Math.max(bytes.lastIndexOf("\n"), lastSpace) + 1;
    const unseen = bytes.length - Math.min(longest, PIECE_BYTES) + 1;
    const first = undecided.reduce((least, at) => (at >= lastWord ? Math.min(least, at) : least), unseen);
    return first <= lastWord ? lastWord : characterEnd(bytes, first);
  }
}

/** The fields in which code has a say. Ids, verdicts and the like stay, though a value may be "python3" or "idle". */
const FROM_CODE = new Set([
  ...["name", "type", "variables", "reason", "path", "stale_modules", "code", "progress_bar"],
  ...["what", "remedy", "note", "why", "loss", "unsaved", "message", "value", "dtype", "columns", "rows"],
]);

/** A copy of plain data, with granted values masked in the texts that code can fill. */
export function withMaskedFields<T>(data: T, mask: ValueMask): T {
  const visit = (value: unknown, field: string): unknown => {
    if (typeof value === "string") return FROM_CODE.has(field) ? mask.text(value) : value;
    if (Array.isArray(value)) return value.map((item) => visit(item, field));
    if (typeof value !== "object" || value === null) return value;
    return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, visit(item, key)]));
  };
  return mask.finder.isEmpty ? data : (visit(data, "") as T);
}
