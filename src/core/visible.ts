/** Spells out the characters that would make a text look other than it is. */

/** These move a terminal's cursor, or reorder a line. A carriage return before a line feed does neither. */
const DECEIVING = /[^\P{Cc}\t\n\f\r]|\r(?!\n)|\p{Bidi_Control}/gu;
const UNSEEN = /[^\P{Cc}\t\n]|[\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}]/gu;

function spelled(character: string): string {
  const code = character.codePointAt(0) ?? 0;
  return code < 32 ? `^${String.fromCharCode(code + 64)}` : `<U+${hex(code, 4)}>`;
}

function hex(code: number, digits: number): string {
  return code.toString(16).toUpperCase().padStart(digits, "0");
}

export function isDeceiving(text: string): boolean {
  return text.search(DECEIVING) >= 0;
}

export function withoutDeceit(text: string): string {
  return text.replaceAll(DECEIVING, spelled);
}

/** Also spells out what has no width, such as a byte order mark, and each carriage return. */
export function visible(text: string): string {
  return text.replaceAll(UNSEEN, spelled);
}

/** In a line that is not UTF-8, each byte outside ASCII is given as `<E9>`. `raw` has one byte to a character. */
export function decoded(raw: string): string {
  const bytes = Buffer.from(raw, "latin1");
  const text = bytes.toString();
  // The page uses this file too, and has no `node:buffer` with `isUtf8`.
  if (Buffer.from(text).equals(bytes)) return text;
  const lines = raw.split("\n");
  if (lines.length > 1) return lines.map(decoded).join("\n");
  return raw.replaceAll(/[\x80-\xff]/g, (byte) => `<${hex(byte.charCodeAt(0), 2)}>`);
}
