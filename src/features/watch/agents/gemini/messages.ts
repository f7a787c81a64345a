/** What one of Gemini CLI's messages says, without what the program put into it. */
import { countOf, type Loose, objectOf, objectsOf, textOf } from "../../transcripts/loose.ts";
import type { CutOff } from "../../transcripts/summary.ts";
import { safeLine } from "../../transcripts/words.ts";

const LONGEST_ERROR = 200;
const ADDED_BLOCK = /^<(session_context|hook_context|loaded_context|system_note)>/;
const NOT_A_REQUEST =
  /^(Please continue\.$|\[?System: |I ran the following shell command:\n|Here is (the|a summary of changes in the) user's editor context)/;
const REFERENCED_FILES = "--- Content from referenced files ---";
const FOLDER = /Workspace Directories:\*\*\n +- ([^\n]+)|I'm currently working in the directory: ([^\n]+)/;
const AFTER_SUMMARY = "Got it. Thanks for the additional context!";
const LIMIT =
  /RESOURCE_EXHAUSTED|"code": ?429|\bquota\b|exhausted your|(usage|rate) limit|too many requests/i;
const RESET = /reset after (?=\d)(?:(\d{1,4})h)?(?:(\d{1,4})m(?!s))?(?:(\d{1,6})(?:\.\d+)?s)?/;

export function textsOf(content: unknown): string[] {
  const parts: unknown[] = Array.isArray(content) ? content : [content];
  return parts.flatMap((part) => {
    const { text = part, thought } = objectOf(part);
    return (!thought && textOf(text)?.trim()) || [];
  });
}

/** `displayContent` is what was typed, where a command or an `@` made more of it. */
export function personsWords({ content, displayContent }: Loose): string {
  const texts = textsOf(displayContent ?? content);
  const filesAt = texts.findIndex((text) => text.startsWith(REFERENCED_FILES));
  return (filesAt < 0 ? texts : texts.slice(0, filesAt))
    .map(afterAddedBlocks)
    .filter((text) => text && !NOT_A_REQUEST.test(text))
    .join("\n\n");
}

function afterAddedBlocks(text: string): string {
  let rest = text;
  for (let tag = ADDED_BLOCK.exec(rest); tag; tag = ADDED_BLOCK.exec(rest)) {
    const closing = `</${tag[1]}>`;
    const end = rest.indexOf(closing);
    rest = end < 0 ? "" : rest.slice(end + closing.length).trimStart();
  }
  return rest;
}

/** The message with which Gemini CLI opens every history. */
export function isOpening({ type, content }: Loose): boolean {
  return type === "user" && textsOf(content)[0]?.startsWith("<session_context>") === true;
}

export function folderIn(message: Loose): string | undefined {
  const found = isOpening(message) ? FOLDER.exec(textsOf(message.content).join("\n")) : undefined;
  return found?.[1] ?? found?.[2];
}

/** A compression writes its summary as the person's message, and then a set answer. This is true of both. */
export function isCompression({ type, content, model }: Loose): boolean {
  const text = textsOf(content).at(-1) ?? "";
  if (type === "user") return /<\/state_snapshot>\s*(```)?$/.test(text.slice(-40));
  return type === "gemini" && !model && text === AFTER_SUMMARY;
}

/** The messages of a record that holds a whole history. */
export function historyIn(record: Loose): Loose[] {
  return objectsOf(objectOf(record.$set).messages ?? record.messages);
}

export function contextTokensOf({ type, tokens }: Loose): number | undefined {
  return (type === "gemini" && countOf(objectOf(tokens).input)) || undefined;
}

/** Undefined for an error that did not come from the model's API, such as a mistyped command. */
export function cutOffBy(error: string, at: string): CutOff | undefined {
  const text = /^\[API Error: (.*)/s.exec(error.slice(0, 10_000))?.[1];
  if (!text) return undefined;
  const reason = /"message\\*": ?\\*"([^"\\{]+)/.exec(text)?.[1] ?? text.replace(/\](\n.*)?$/s, "");
  const message = safeLine(reason, LONGEST_ERROR);
  if (!LIMIT.test(text)) return { by: "error", message };
  const [isSaid, hours = 0, minutes = 0, seconds = 0] = RESET.exec(text) ?? [];
  const reset = Date.parse(at) + 1000 * (3600 * Number(hours) + 60 * Number(minutes) + Number(seconds));
  return { by: "limit", message, resetsAt: isSaid && reset ? new Date(reset).toISOString() : undefined };
}
