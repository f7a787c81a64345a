/** Checksums for stored JSON, and the refusal of what fails them. */
import { crc32 } from "node:zlib";
import { attempt, newerFormat, Refusal } from "./errors.ts";

// Checked text has a mark at each end, so that no single fault makes it pass for unchecked. No JSON writer puts a
// space before a colon, so text that release 0.1.0 has read and written back has neither mark, and no stale
// checksum.
const OPENING = '{"checked" :true';
const CLOSING = ',"crc32" :';
const CLOSING_LENGTH = closingFor("").length;

/** The value with its checksum. The result is still plain JSON, on one line unless it is indented. */
export function withChecksum(value: object, indent?: number): string {
  const fields = JSON.stringify(value, null, indent).slice(1, -1);
  const body = fields ? `${OPENING},${fields}` : OPENING;
  return body + closingFor(body);
}

/** Undefined when the text is damaged. Release 0.1.0 stored no checksum, and its text only has to parse. */
export function parseChecked<T extends object>(text: string): T | undefined {
  const [body, closing] = [text.slice(0, -CLOSING_LENGTH), text.slice(-CLOSING_LENGTH)];
  const isMarked = text.startsWith(OPENING) || closing.startsWith(CLOSING);
  if (isMarked && closing !== closingFor(body)) return undefined;
  const parsed = attempt(() => JSON.parse(text));
  if (typeof parsed !== "object" || parsed === null) return undefined;
  const { checked, crc32: _, ...value } = parsed;
  return value;
}

function closingFor(body: string): string {
  return `${CLOSING}"${crc32(body).toString(16).padStart(8, "0")}"}`;
}

/** Stored data has changed since it was written. The message names the data, with the word "damaged". */
export class Damaged extends Refusal {
  constructor(message: string, remedy: string) {
    super("conflict", message, remedy);
  }
}

/** The refusal for a newer version stamp that no checksum vouches for, since a flipped bit can raise it. */
export function newerOrDamaged(what: string, found: unknown, known: number): Refusal {
  const { code, message, remedy } = newerFormat(what, found, known);
  return new Refusal(code, `${message} If no later release has been used here, it is damaged.`, remedy);
}
