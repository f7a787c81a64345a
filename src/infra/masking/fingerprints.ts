/** What is kept of a granted value: enough to recognise it, and not the value. */
import { isCommonSetting, secretPartsOf } from "./secret-parts.ts";

// Masking a value such as "1" or "on" would garble all output, and hide nothing.
export const SHORTEST_MASKED = 4;
/** Of a password or a token, this many bytes in a row are masked too. */
export const PIECE_BYTES = 12;
export const MOST_TAG_BITS = 22;
// A tag then fits one place in a thousand, so it spares most hashing and tells a guesser little.
export const SPARE_TAG_BITS = 10;

// node:crypto is loaded late, since every session waits for its supervisor and few are granted a value.
const crypto = () => process.getBuiltinModule("node:crypto");

/** Undefined for a value that is too short or too common to mask. */
export function fingerprintOf(name: string, value: string): Fingerprint | undefined {
  if (isCommonSetting(name, value)) return undefined;
  const secrets = secretPartsOf(name, value.trim());
  const spell = (texts: string[]) =>
    [...new Set(texts.flatMap(spellingsOf))].filter(({ length }) => length >= SHORTEST_MASKED);
  const wholes = secrets.includes(value.trim()) ? [] : spell([value, value.trim()]);
  const needles = [
    ...wholes.map((text) => Buffer.from(text)),
    ...spell(secrets).flatMap((text) => piecesOf(Buffer.from(text))),
  ];
  if (needles.length === 0) return undefined;
  const salt = crypto().randomBytes(16).toString("hex");
  // The hashes are sorted, since the order of the pieces would help to guess them.
  const hashes = [...new Set(needles.map((needle) => saltedHash(salt, needle)))].sort();
  const tagBits = Math.min(MOST_TAG_BITS, Math.ceil(Math.log2(hashes.length)) + SPARE_TAG_BITS);
  const tags = needles.map((needle) => tagOf(needle) >>> (MOST_TAG_BITS - tagBits));
  return {
    name,
    salt,
    whole: saltedHash(salt, Buffer.from(value)),
    lengths: ascending(needles.map(({ length }) => length)),
    hashes,
    tagBits,
    tags: ascending(tags),
    hasSpace: value.includes(" "),
  };
}

export function isFingerprintOf(fingerprint: Fingerprint, name: string, value: string): boolean {
  return fingerprint.name === name && fingerprint.whole === saltedHash(fingerprint.salt, Buffer.from(value));
}

export function saltedHash(salt: string, bytes: Buffer): string {
  return crypto()
    .hash("sha256", salt + bytes.toString("latin1"), "base64url")
    .slice(0, 12);
}

/** A quick hash of up to `PIECE_BYTES`, given as three words with the last byte lowest. */
export function tagOfWords(high: number, middle: number, low: number): number {
  let mixed = Math.imul(high ^ 0x5bd1e995, 0x9e3779b1);
  mixed = Math.imul(mixed ^ (mixed >>> 15) ^ middle, 0x85ebca6b);
  mixed = Math.imul(mixed ^ (mixed >>> 13) ^ low, 0xc2b2ae35);
  return Math.imul(mixed ^ (mixed >>> 16), 0x27d4eb2f) >>> (32 - MOST_TAG_BITS);
}

function tagOf(needle: Buffer): number {
  const words = Buffer.alloc(PIECE_BYTES);
  const start = needle.subarray(0, PIECE_BYTES);
  start.copy(words, PIECE_BYTES - start.length);
  return tagOfWords(words.readInt32BE(0), words.readInt32BE(4), words.readInt32BE(8));
}

function piecesOf(secret: Buffer): Buffer[] {
  const count = Math.max(1, secret.length - PIECE_BYTES + 1);
  return Array.from({ length: count }, (_, at) => secret.subarray(at, at + PIECE_BYTES));
}

function ascending(numbers: number[]): number[] {
  return [...new Set(numbers)].sort((a, b) => a - b);
}

/** A text as it is, and as a URL, JSON, a repr or a shell would show it. */
function spellingsOf(text: string): string[] {
  const inJson = JSON.stringify(text).slice(1, -1);
  const inRepr = inJson.replaceAll('\\"', '"');
  const inUrl = encodeURIComponent(text.toWellFormed());
  const strictly = inUrl.replace(/[!'()*]/g, (mark) => `%${mark.charCodeAt(0).toString(16).toUpperCase()}`);
  return [
    text,
    inJson,
    inJson.replace(/[^\0-\x7f]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`),
    inRepr,
    inRepr.replaceAll("'", "\\'"),
    inRepr.replace(/[^\0-\x7f]+/g, (run) => Buffer.from(run).toString("hex").replace(/../g, "\\x$&")),
    inUrl,
    strictly,
    strictly.replaceAll("%2F", "/"),
    strictly.replaceAll("%20", "+"),
    new URLSearchParams([["", text]]).toString().slice(1),
    text.replace(/["$`\\]/g, "\\$&"),
    text.replaceAll("'", "'\\''"),
  ];
}

/** Enough to recognise a granted variable's value, its spellings and its pieces, without holding them. */
export interface Fingerprint {
  name: string;
  salt: string;
  /** The salted hash of the value itself. */
  whole: string;
  /** The salted hash of each text that is masked, and the lengths in bytes that those texts have. */
  hashes: string[];
  lengths: number[];
  /** The first `tagBits` of a quick hash of each text's start. */
  tags: number[];
  tagBits: number;
  hasSpace: boolean;
}
