import { isAscii } from "node:buffer";
import { readFileSync, statSync } from "node:fs";
import { MB } from "../../../core/text.ts";

/** The agents' formats are internal and change between releases, so every field is read as optional. */
export type Loose = Record<string, unknown>;

export const LONGEST_ID = 200;

/** A time that matches needs no `Date`. Only the days that every month has match, so that each match is a real time. */
const SORTABLE_TIME = /^2\d{3}-(0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])T([01]\d|2[0-3]):[0-5]\d:[0-5]\d\.\d{3}Z$/;

export function objectOf(value: unknown): Loose {
  return typeof value === "object" && value !== null && !Array.isArray(value) ? (value as Loose) : {};
}

export function objectsOf(value: unknown): Loose[] {
  return Array.isArray(value) ? value.map(objectOf) : [];
}

export function textOf(value: unknown): string | undefined {
  return typeof value === "string" && value !== "" ? value : undefined;
}

export function idOf(value: unknown): string | undefined {
  return typeof value === "string" && value.length <= LONGEST_ID && /^[!-~]+$/.test(value)
    ? value
    : undefined;
}

export function countOf(value: unknown): number {
  return typeof value === "number" && value > 0 && value < 2 ** 40 ? Math.floor(value) : 0;
}

/** The time in the one form that sorts as text. */
export function timeOf(value: unknown): string | undefined {
  if (typeof value === "string" && SORTABLE_TIME.test(value)) return value;
  const time = new Date(typeof value === "string" || typeof value === "number" ? value : Number.NaN);
  return time.getUTCFullYear() >= 2000 && time.getUTCFullYear() <= 9999 ? time.toISOString() : undefined;
}

export function parseLoose(text: string): Loose | undefined {
  try {
    return objectOf(JSON.parse(text.charCodeAt(0) === 0xfeff ? text.slice(1) : text));
  } catch {
    return undefined;
  }
}

/** ASCII decodes several times faster than UTF-8 does. */
export function decoded(line: Buffer): string {
  return line.toString(isAscii(line) ? "latin1" : "utf8");
}

/** A file that is being rewritten reads as empty or half written, so a failed parse is tried once more. */
export function readSmallJson(path: string): Loose {
  try {
    const stats = statSync(path, { throwIfNoEntry: false });
    const read = () => parseLoose(readFileSync(path, "utf8"));
    return (stats?.isFile() && stats.size < MB && (read() ?? read())) || {};
  } catch {
    return {};
  }
}
