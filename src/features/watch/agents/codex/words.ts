import { objectsOf, textOf } from "../../transcripts/loose.ts";

const INJECTED =
  /^(# AGENTS\.md instructions|<(environment_context|user_instructions|user_shell_command|turn_aborted)>)/;
// The editor extension and the desktop app put the open files and the attachments before the request.
const EDITOR_CONTEXT = /^# (Context from my IDE setup|Files mentioned by the user|Response annotations)/;
const PERSONS_COMMAND =
  /^<user_shell_command>\n<command>\n(.*?)\n<\/command>\n<result>\nExit code: (-?\d{1,9})/s;
const REQUEST_HEADING = /^## My request(?: for Codex)?:/m;

/** The text of a message or of a tool's output, which is a string or a list of blocks. */
export function textIn(content: unknown): string {
  const texts = typeof content === "string" ? [content] : objectsOf(content).map(({ text }) => textOf(text));
  return texts.flatMap((text) => text?.trim() || []).join("\n\n");
}

/** What a person typed, without what Codex and the editor put into their messages. */
export function personsWords(content: unknown): string {
  const text = textIn(content);
  if (INJECTED.test(text)) return "";
  const heading = EDITOR_CONTEXT.test(text) && REQUEST_HEADING.exec(text);
  return heading ? text.slice(heading.index + heading[0].length).trim() : text;
}

/** A command that the person ran with "!". Older releases record it only as a message. */
export function personsCommand(content: unknown): { command: string; exit_code: number } | undefined {
  const [, command, code] = PERSONS_COMMAND.exec(textIn(content)) ?? [];
  return command ? { command, exit_code: Number(code) } : undefined;
}
