import { shorten } from "../../../core/text.ts";
import { mask } from "../../../infra/secrets/screen.ts";
import { type Loose, objectsOf, textOf } from "./loose.ts";

// Masking sees this much past a cut, so that it still knows a secret that the cut goes through.
const MASKING_MARGIN = 8192;
const NOT_A_REQUEST =
  /^(Caveat:|\[Request interrupted by user|<(command-(name|message|args)|local-command-\w+|bash-(input|stdout|stderr)|task-notification|teammate-message|user-prompt-submit-hook)\b)/;
const EDITOR_CONTEXT = /^<(ide_\w+|system-reminder)>/;

/** Masks and shortens a transcript's text. All such text passes through here before it is kept or shown. */
export function safe(text: string, most: number): string {
  // A NUL cuts text short in a database, and must not hide a secret by splitting it either.
  const clean = wholeWordsOf(text, most + MASKING_MARGIN)
    .replaceAll("\0", "")
    .toWellFormed();
  return shorten(mask(clean), most);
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
      .replaceAll(/[\s\p{Cc}]+/gu, " ")
      .trim(),
    most,
  );
}

export function blocksOf(content: unknown): Loose[] {
  return typeof content === "string" ? [{ type: "text", text: content }] : objectsOf(content);
}

export function textsOf(blocks: Loose[]): string[] {
  return blocks.flatMap(({ type, text }) => (type === "text" && textOf(text)?.trim()) || []);
}

/** What a person typed, without what Claude Code and the editor put into user records. */
export function personsWords(texts: string[]): string {
  const words = texts.map(afterEditorContext).filter((text) => text && !NOT_A_REQUEST.test(text));
  return words.join("\n\n");
}

function afterEditorContext(text: string): string {
  let rest = text;
  for (let tag = EDITOR_CONTEXT.exec(rest); tag; tag = EDITOR_CONTEXT.exec(rest)) {
    const closing = `</${tag[1]}>`;
    const end = rest.indexOf(closing);
    rest = end < 0 ? "" : rest.slice(end + closing.length).trimStart();
  }
  return rest;
}

export function slashCommandIn(text: string): string | undefined {
  return text.startsWith("<command-") ? /<command-name>([^<]{1,100})</.exec(text)?.[1] : undefined;
}
