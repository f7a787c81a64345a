export function maskOf(name: string): string {
  return `[masked ${name}]`;
}

/** The variables whose masks a text has in it. */
export function maskedNamesIn(text: string): string[] {
  return [...new Set(text.match(/(?<=\[masked )\w+(?=\])/g))];
}

/** `bytes` begin at `offset` of what the ranges count in. A range that they only touch gets its mask too. */
export function withMasks(bytes: Buffer, ranges: MaskedRange[], offset = 0): Buffer {
  const parts: Buffer[] = [];
  let passed = 0;
  for (const { start, end, name } of ranges) {
    if (end <= offset || start >= offset + bytes.length || bytes.length === 0) continue;
    parts.push(bytes.subarray(passed, Math.max(0, start - offset)), Buffer.from(maskOf(name)));
    passed = end - offset;
  }
  return parts.length === 0 ? bytes : Buffer.concat([...parts, bytes.subarray(passed)]);
}

/** Where a granted variable's value lies. */
export interface MaskedRange {
  start: number;
  end: number;
  name: string;
}
