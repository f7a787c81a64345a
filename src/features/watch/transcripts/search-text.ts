import { shorten } from "../../../core/text.ts";
import type { Summary } from "./summary.ts";

// These scripts put no spaces between words, so each character is a word and a query is a phrase of them.
const UNSPACED =
  /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Hangul}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}]/gu;
const MAY_BE_UNSPACED = /[\u0e00-\u11ff\u1780-\u17ff\u2e80-\ud87f\uf900-\ufaff\uff66-\uffdc]/;
// Up to 24 characters of each run of letters and digits.
const WORD_STARTS = /(?<![\p{L}\p{N}])[\p{L}\p{N}]{1,24}/gu;
const SNIPPET = { before: 60, length: 200 };

/** Null where the text can be indexed as it is. */
export function spacedForSearch(text: string): string | null {
  return MAY_BE_UNSPACED.test(text) ? text.normalize().replaceAll(UNSPACED, " $& ") : null;
}

export function labelsOf(title: string, { branches }: Summary): string[] {
  return [title, ...branches];
}

/** Each place in the labels at which a term can begin. */
export function labelWordsOf(labels: string[]): string[] {
  const text = fold(labels.join(" ").normalize());
  return [...new Set([...(text.match(WORD_STARTS) ?? []), ...unspacedIn(text)])];
}

/** The start of the label words that hold this word. */
export function labelWordOf(word: string): string {
  return unspacedIn(word)[0] ?? fold(word).match(WORD_STARTS)?.[0] ?? "";
}

function unspacedIn(text: string): string[] {
  return [...text.toWellFormed()].filter((character) => MAY_BE_UNSPACED.test(character));
}

/** The text without case and accents, and with every character still in its place. */
export function fold(text: string): string {
  return text.replaceAll(
    /[A-Z\u00c0-\u052f\u1e00-\u1fff]/g,
    (letter) => letter.toLowerCase().normalize("NFD")[0] ?? letter,
  );
}

export function snippetOf(text: string, patterns: RegExp[]): string {
  const line = text.normalize().replaceAll(/\s+/g, " ");
  const folded = fold(line);
  const at = patterns.map((pattern) => folded.search(pattern)).find((index) => index >= 0) ?? 0;
  const start = at <= SNIPPET.before ? 0 : at - SNIPPET.before;
  return shorten(
    `${start > 0 ? "…" : ""}${line.slice(start).replace(/^[\udc00-\udfff]/, "")}`,
    SNIPPET.length,
  );
}
