import { type Loose, objectsOf, textOf } from "../../transcripts/loose.ts";

const NOT_A_REQUEST =
  /^(Caveat:|\[Request interrupted by user|<(command-(name|message|args)|local-command-\w+|bash-(input|stdout|stderr)|task-notification|teammate-message|user-prompt-submit-hook)\b)/;
const EDITOR_CONTEXT = /^<(ide_\w+|system-reminder)>/;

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
