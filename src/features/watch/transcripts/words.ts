import { shorten } from "../../../core/text.ts";
import { mask } from "../../../infra/secrets/screen.ts";

// Masking sees this much past a cut, so that it still knows a secret that the cut goes through.
const MASKING_MARGIN = 8192;
// A chat repeats its paths and todos, and a command is masked both for its item and for its pending call.
const REMEMBERED = { texts: 64, characters: 1000 };
// White space and control characters, but for a lone space, which needs no replacing.
const GAPS = /[\s\p{Cc}]{2,}|[^\S ]|\p{Cc}/gu;
const remembered = new Map<string, string>();

/** Masks and shortens a transcript's text. All such text passes through here before it is kept or shown. */
export function safe(text: string, most: number): string {
  // A NUL cuts text short in a database, and must not hide a secret by splitting it either.
  const clean = wholeWordsOf(text, most + MASKING_MARGIN)
    .replaceAll("\0", "")
    .toWellFormed();
  return shorten(masked(clean), most);
}

function masked(text: string): string {
  if (text.length > REMEMBERED.characters) return mask(text);
  const known = remembered.get(text);
  if (known !== undefined) return known;
  if (remembered.size === REMEMBERED.texts) remembered.clear();
  const result = mask(text);
  remembered.set(text, result);
  return result;
}

/** Masking can shrink text until the cut shows, and half of a secret is no longer recognised. */
function wholeWordsOf(text: string, most: number): string {
  if (text.length <= most) return text;
  const end = Math.max(text.lastIndexOf(" ", most), text.lastIndexOf("\n", most));
  return text.slice(0, end > most - MASKING_MARGIN / 2 ? end : most);
}

export function safeLine(text: string, most: number): string {
  return shorten(
    safe(text, 4 * most)
      .replaceAll(GAPS, " ")
      .trim(),
    most,
  );
}
