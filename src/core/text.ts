/** Unless more is asked for, a reply has about 10,000 characters. This is what is left after its ids and flags. */
export const REPLY_CHARACTERS = 9300;

export const KB = 1024;
export const MB = 1024 * KB;

function isContinuation(byte: number | undefined): boolean {
  return byte !== undefined && (byte & 0xc0) === 0x80;
}

/** The first offset at or after `offset` that does not lie inside a UTF-8 character. */
export function characterStart(bytes: Buffer, offset: number): number {
  let start = offset;
  while (start < offset + 3 && isContinuation(bytes[start])) start++;
  return start;
}

/** The last offset at or before `limit` that ends a whole UTF-8 character. */
export function characterEnd(bytes: Buffer, limit: number): number {
  const end = Math.min(limit, bytes.length);
  let lead = end - 1;
  while (lead > 0 && lead > end - 4 && isContinuation(bytes[lead])) lead--;
  const first = bytes[lead] ?? 0;
  const length = first >= 0xf8 ? 1 : first >= 0xf0 ? 4 : first >= 0xe0 ? 3 : first >= 0xc0 ? 2 : 1;
  return lead + length > end ? lead : end;
}

export function shorten(text: string, most: number): string {
  if (text.length <= most) return text;
  return `${text.slice(0, most - 1).replace(/[\ud800-\udbff]$/, "")}…`;
}

/** Quotes a user's text for a message of ours. */
export function quote(text: string): string {
  return JSON.stringify(shorten(text, 200));
}

export function formatBytes(bytes: number): string {
  if (bytes === 1) return "1 byte";
  const units = ["bytes", "KB", "MB", "GB", "TB"];
  const power = Math.min(units.length - 1, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  return `${Number((bytes / KB ** power).toFixed(1))} ${units[power]}`;
}

export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

/** The leading items whose JSON fits in `characters`. The first item is always among them. */
export function fitting<T>(items: readonly T[], characters: number): T[] {
  let used = 0;
  const firstOver = items.findIndex((item) => {
    used += JSON.stringify(item).length + 1;
    return used > characters;
  });
  return firstOver < 0 ? [...items] : items.slice(0, Math.max(1, firstOver));
}

export function ago(time: string): string {
  const minutes = Math.floor((Date.now() - Date.parse(time)) / 60_000);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes} min ago`;
  return minutes < 48 * 60 ? `${Math.floor(minutes / 60)} h ago` : `${Math.floor(minutes / 1440)} days ago`;
}

export function shellWord(text: string): string {
  return /^[\w./:-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`;
}

/** Text with a bare "%" in it is taken as it is. */
export function percentDecoded(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

/** The source of a regular expression that matches just this text. */
export function literalPattern(text: string): string {
  return text.replaceAll(/[\\^$.*+?()[\]{}|]/g, "\\$&");
}

export function inSlices<T>(items: readonly T[], length: number): T[][] {
  return Array.from({ length: Math.ceil(items.length / length) }, (_, index) =>
    items.slice(index * length, (index + 1) * length),
  );
}

/** Joins the parts that are there into one note. */
export function sentences(...parts: (string | false | null | undefined)[]): string | undefined {
  return parts.filter(Boolean).join(" ") || undefined;
}

/** The share of the shorter text's letter pairs that the other has too. */
export function similarity(a: string, b: string): number {
  const pairsOf = (text: string) => new Set([...text].slice(1).map((_, at) => text.slice(at, at + 2)));
  const [first, second] = [pairsOf(a.toLowerCase()), pairsOf(b.toLowerCase())];
  const shared = [...first].filter((pair) => second.has(pair)).length;
  return shared / Math.max(1, Math.min(first.size, second.size));
}

/** Tells texts apart, and is no defence against a forger. Loading node:crypto would take much of the hook's time. */
export function checksum(text: string): number {
  let sum = 0;
  for (let index = 0; index < text.length; index++) sum = (Math.imul(sum, 31) + text.charCodeAt(index)) >>> 0;
  return sum;
}
