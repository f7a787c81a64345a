import { isMasked } from "../../../infra/secrets/screen.ts";

// What a title leaves out of a prompt's Markdown: links' targets, the languages of code blocks, and tags.
const MARKUP = /\]\([^()\s]{0,2000}\)|^ {0,3}(?:```|~~~).*|<\/?[a-z][^<>]{0,200}>/gim;

/**
 * Whether a title may be the words of a prompt. Codex names a chat after its prompt, keeps that name among those that a
 * person or a model chose, and can write it before the prompt itself.
 */
export function mayQuotePrompt(title: string, prompts: string[]): boolean {
  if (prompts.length === 0 || isMasked(title)) return true;
  const letters = lettersOf(title);
  return prompts.some((prompt) =>
    [prompt, prompt.replaceAll(MARKUP, "")].some((text) => lettersOf(text).includes(letters)),
  );
}

function lettersOf(text: string): string {
  return text
    .normalize()
    .toLowerCase()
    .replaceAll(/\P{L}+/gu, "");
}
