import { type Loose, objectOf, objectsOf, textOf } from "../../transcripts/loose.ts";

const NOT_A_REQUEST =
  /^(Caveat:|\[Request interrupted by user|<(command-(name|message|args)|local-command-\w+|bash-(input|stdout|stderr)|task-notification|teammate-message|user-prompt-submit-hook)\b)/;
const WITH_REFUSAL =
  /^The user doesn't want to proceed[^\n]{0,300} the user said:\n(.*?)(?:\n\nNote: The user's next message|$)/s;
const EDITOR_CONTEXT = /^<(ide_\w+|system-reminder)>/;

export function blocksOf(content: unknown): Loose[] {
  return typeof content === "string" ? [{ type: "text", text: content }] : objectsOf(content);
}

export function textsOf(blocks: Loose[]): string[] {
  // This runs for every record, and `flatMap` takes ten times as long.
  const texts: string[] = [];
  for (const { type, text } of blocks) {
    const words = type === "text" && textOf(text)?.trim();
    if (words) texts.push(words);
  }
  return texts;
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

export interface SlashCommand {
  name: string;
  /** What the person typed after the name. */
  words: string;
  /** Whether it goes to the model. The record of one that Claude Code handles itself opens with its name. */
  isPrompt: boolean;
}

export function slashCommandIn(text: string): SlashCommand | undefined {
  const name = text.startsWith("<command-") && /<command-name>([^<]{1,100})</.exec(text)?.[1];
  if (!name) return undefined;
  return { name, words: inside("command-args", text), isPrompt: text.startsWith("<command-message>") };
}

/** A shell command that the person ran with "!". */
export function shellCommandIn(text: string): string {
  return text.startsWith("<bash-input>") ? inside("bash-input", text) : "";
}

function inside(tag: string, text: string): string {
  const [start, end] = [text.indexOf(`<${tag}>`), text.lastIndexOf(`</${tag}>`)];
  return start < 0 || end < start ? "" : text.slice(start + tag.length + 2, end).trim();
}

/** What the person said in a tool's dialog: answers to the model's questions, or what to do instead. */
export function wordsInResult(tool: string, block: Loose, record: Loose): string {
  if (block.is_error === true) return WITH_REFUSAL.exec(resultText(block))?.[1]?.trim() ?? "";
  if (tool !== "AskUserQuestion") return "";
  return Object.entries(objectOf(objectOf(record.toolUseResult).answers))
    .flatMap(([question, answer]) => (textOf(answer) ? `${answer} (asked: ${question})` : []))
    .join("\n");
}

export function resultText(block: Loose): string {
  return textsOf(blocksOf(block.content)).join("\n");
}
