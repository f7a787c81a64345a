import type { Fingerprint } from "./fingerprints.ts";
import { MOST_TAG_BITS, PIECE_BYTES, saltedHash, tagOfWords } from "./fingerprints.ts";
import type { MaskedRange } from "./masks.ts";

interface Known extends Omit<Fingerprint, "hashes" | "tags"> {
  hashes: Set<string>;
  tags: Set<number>;
}

/** Finds granted values in bytes, by their fingerprints. */
export class ValueFinder {
  /** The most bytes that one match needs. */
  readonly longest: number;
  private readonly known: Known[];
  /** How many bytes the tags cover. Each width takes one pass over the bytes. */
  private readonly widths: number[];
  /** A bit for each tag that any fingerprint has. */
  private readonly mayMatch: Uint8Array;

  constructor(readonly fingerprints: Fingerprint[]) {
    this.known = fingerprints.map((one) => ({
      ...one,
      hashes: new Set(one.hashes),
      tags: new Set(one.tags),
    }));
    const lengths = fingerprints.flatMap((one) => one.lengths);
    this.longest = lengths.reduce((most, length) => Math.max(most, length), 0);
    this.widths = [...new Set(lengths.map((length) => Math.min(length, PIECE_BYTES)))];
    this.mayMatch = new Uint8Array(this.isEmpty ? 0 : 2 ** MOST_TAG_BITS / 8);
    for (const { tags, tagBits } of fingerprints) {
      const span = 2 ** (MOST_TAG_BITS - tagBits);
      for (const tag of tags)
        for (let bit = tag * span; bit < (tag + 1) * span; bit++)
          this.mayMatch[bit >> 3] = (this.mayMatch[bit >> 3] ?? 0) | (1 << (bit & 7));
    }
  }

  get isEmpty(): boolean {
    return this.known.length === 0;
  }

  /** The matches in order, with overlaps joined. `undecided` gets each place where a value may begin that the bytes cut short. */
  find(bytes: Buffer, undecided: number[] = []): MaskedRange[] {
    const found: MaskedRange[] = [];
    for (const width of this.widths) this.scan(bytes, width, found, undecided);
    const joined: MaskedRange[] = [];
    for (const range of found.sort((a, b) => a.start - b.start || b.end - a.end)) join(joined, range);
    return joined;
  }

  private scan(bytes: Buffer, width: number, found: MaskedRange[], undecided: number[]): void {
    const { mayMatch } = this;
    const bitsOf = (count: number) => (count >= 4 ? -1 : (1 << (8 * Math.max(0, count))) - 1);
    const [ofHigh, ofMiddle] = [bitsOf(width - 8), bitsOf(width - 4)];
    let high = 0;
    let middle = 0;
    let low = 0;
    for (let last = 0; last < bytes.length; last++) {
      high = ((high << 8) | (middle >>> 24)) & ofHigh;
      middle = ((middle << 8) | (low >>> 24)) & ofMiddle;
      low = (low << 8) | (bytes[last] as number);
      const tag = tagOfWords(high, middle, low);
      if (((mayMatch[tag >> 3] as number) & (1 << (tag & 7))) === 0 || last + 1 < width) continue;
      this.check(bytes, last + 1 - width, width, tag, found, undecided);
    }
  }

  private check(
    bytes: Buffer,
    start: number,
    width: number,
    tag: number,
    found: MaskedRange[],
    undecided: number[],
  ): void {
    for (const { name, salt, lengths, hashes, tags, tagBits } of this.known) {
      if (!tags.has(tag >>> (MOST_TAG_BITS - tagBits))) continue;
      for (const length of lengths) {
        if (Math.min(length, PIECE_BYTES) !== width) continue;
        const end = start + length;
        if (end > bytes.length) undecided.push(start);
        else if (hashes.has(saltedHash(salt, bytes.subarray(start, end)))) join(found, { start, end, name });
      }
    }
  }
}

function join(ranges: MaskedRange[], range: MaskedRange): void {
  const last = ranges.at(-1);
  if (last && last.start <= range.start && range.start < last.end) last.end = Math.max(last.end, range.end);
  else ranges.push(range);
}
