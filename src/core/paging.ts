import * as z from "zod";
import { Refusal } from "./errors.ts";
import { fitting, MB, REPLY_CHARACTERS } from "./text.ts";

export const LARGEST_PAGE = 200; // @limit pageSize
// As base 64, and twice in a reply, this stays under the 10 MiB at which clients hang up.
export const MOST_READ_BYTES = 3 * MB; // @limit readBytes

export const pagingInput = {
  page_size: z.int().min(0).max(LARGEST_PAGE).optional().describe("Rows, up to 200. Default: what fits."),
  cursor: z.string().trim().min(1).optional().describe("The last next_cursor."),
};

export const nextCursor = z.string().nullable().describe("Null on the last page.");

export interface PageRequest {
  page_size?: number | undefined;
  cursor?: string | undefined;
}

/** One more than a page can hold, which tells whether another page follows. */
export function rowsToFetch(request: PageRequest): number {
  return (request.page_size || LARGEST_PAGE) + 1;
}

/** A cursor holds the last row's sort key, so rows that come and go do not shift later pages. */
export function keyAfter(list: string, request: PageRequest): string | undefined {
  if (request.cursor === undefined) return undefined;
  const text = Buffer.from(request.cursor, "base64url").toString();
  if (text.startsWith(`${list}\0`)) return text.slice(list.length + 1);
  throw new Refusal(
    "validation",
    "That cursor does not belong to this list.",
    "Pass next_cursor exactly as it came, with the same other arguments, or leave it out to start again.",
  );
}

export function toPage<Row>(
  list: string,
  request: PageRequest,
  fetched: readonly { key: string; row: Row }[],
  characters = REPLY_CHARACTERS,
): { rows: Row[]; next_cursor: string | null } {
  const candidates = fetched.slice(0, rowsToFetch(request) - 1).map(({ row }) => row);
  const rows = request.page_size ? candidates : fitting(candidates, characters);
  const last = rows.length < fetched.length ? fetched[rows.length - 1] : undefined;
  return { rows, next_cursor: last ? cursorAfter(list, last.key) : null };
}

export function cursorAfter(list: string, key: string): string {
  return Buffer.from(`${list}\0${key}`).toString("base64url");
}
