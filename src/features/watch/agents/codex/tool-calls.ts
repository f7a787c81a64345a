import { attempt } from "../../../../core/errors.ts";
import { shellWord } from "../../../../core/text.ts";
import { LONGEST_DETAIL } from "../../transcripts/digest.ts";
import { type Loose, objectOf, objectsOf, parseLoose, textOf } from "../../transcripts/loose.ts";
import { safeLine } from "../../transcripts/words.ts";
import { textIn } from "./words.ts";

/** The name that Codex's hooks give every tool that runs a command. */
export const SHELL = "Bash";
export const QUESTION = "request_user_input";

const SHELL_TOOLS = ["exec_command", "shell", "shell_command", "container.exec"];
const PATCHED_FILE = /^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+)$/gm;
const DENIED = /rejected by user|Rejected\(|reject command|blocked by PreToolUse/i;
const MOST_QUESTIONS = 10;
const LONGEST_SCRIPT = 200_000;
// A string, or else a call of a tool, a field's name or a bracket. An open string ends the scan.
const SCRIPT_TOKEN =
  /("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|`(?:[^`\\]|\\.)*`)(\s{0,9}:)?|\btools\.(\w+)\(|\b(\w+)\s{0,9}:|\/\/[^\n]*|[()}"'`]/gs;

export interface ToolCall {
  /** As Codex's hooks name it. */
  name: string;
  input: Loose;
}

/** The calls that a record makes. Codex's own models write a script, which may call several tools. */
export function callsIn({ type, name, namespace, input, action, arguments: json }: Loose): ToolCall[] {
  if (type === "local_shell_call") return [callOf("shell", objectOf(action))];
  if (name === "exec" && typeof input === "string") return callsInScript(input);
  const prefix = textOf(namespace)?.startsWith("mcp__") ? `${String(namespace).replace(/__$/, "")}__` : "";
  const given = typeof input === "string" ? { command: input } : parseLoose(textOf(json) ?? "");
  return [callOf(prefix + (textOf(name) ?? ""), given ?? {})];
}

function callOf(name: string, input: Loose): ToolCall {
  return SHELL_TOOLS.includes(name)
    ? { name: SHELL, input: { command: commandLine(input.cmd ?? input.command) } }
    : { name, input };
}

/**
 * Of a script's calls, only the arguments that are written out as strings are known. The objects within a call's
 * arguments, such as a plan's steps, are gathered as `parts`.
 */
function callsInScript(script: string): ToolCall[] {
  const calls: [name: string, input: Loose & { parts: Loose[] }][] = [];
  let [depth, key, part] = [0, "", {} as Loose];
  for (const [token, quoted, colon, tool, word] of script.slice(0, LONGEST_SCRIPT).matchAll(SCRIPT_TOKEN)) {
    const input = depth > 0 ? calls.at(-1)?.[1] : undefined;
    if (tool) {
      calls.push([tool, { parts: [] }]);
      [depth, key, part] = [1, "command", {}];
    } else if (word || colon) key = word ?? unquoted(quoted ?? "");
    else if (quoted) {
      if (input && key !== "parts" && /^[a-z]/.test(key)) input[key] = part[key] = unquoted(quoted);
      key = "";
    } else if (token === "}") {
      input?.parts.push(part);
      part = {};
    } else if (token === ")") depth = Math.max(0, depth - 1);
    else if (token === "(") [depth, key] = [depth && depth + 1, ""];
    else if (token.length === 1) break;
  }
  return calls.length > 0 ? calls.map(([name, input]) => callOf(name, input)) : [{ name: "exec", input: {} }];
}

function unquoted(literal: string): string {
  return literal
    .slice(1, -1)
    .replaceAll(/\\(u[\da-fA-F]{4}|.)/gs, (whole, rest) => attempt(() => JSON.parse(`"${whole}"`)) ?? rest);
}

/** A command as it was written, without the shell that Codex runs it in. */
export function commandLine(command: unknown): string {
  if (!Array.isArray(command)) return textOf(command) ?? "";
  const words = command.map((word) => textOf(word) ?? "");
  return words.length === 3 && /^-l?c$/.test(words[1] ?? "")
    ? (words[2] ?? "")
    : words.map(shellWord).join(" ");
}

export function patchedFiles({ input }: ToolCall): string[] {
  const patch = textOf(input.command) ?? textOf(input.input) ?? "";
  return [...patch.matchAll(PATCHED_FILE)].map(([, path = ""]) => path.trim());
}

/** What a person would be asked about the call. It is not masked yet. */
export function detailOf(call: ToolCall): string {
  const questions = objectsOf(call.input.questions).flatMap(({ question }) => textOf(question) ?? []);
  return questions.join(" ") || patchedFiles(call).join(", ") || (textOf(call.input.command) ?? "");
}

/** The questions whose answers may be kept, masked, each with its id. */
export function questionsIn({ name, input }: ToolCall): [id: string, text: string][] {
  return objectsOf(name === QUESTION && input.questions)
    .filter(({ isSecret }) => isSecret !== true)
    .slice(0, MOST_QUESTIONS)
    .map(({ id, question }) => [
      safeLine(textOf(id) ?? "", 100),
      safeLine(textOf(question) ?? "", LONGEST_DETAIL),
    ]);
}

export function answersIn(output: unknown, questions: [id: string, text: string][]): string {
  const all = objectOf(parseLoose(textIn(output))?.answers);
  const lines = questions.flatMap(([id, question]) => {
    const { answers } = objectOf(all[id]);
    const said = Array.isArray(answers) ? answers.filter(textOf).join(", ") : "";
    return said ? `${said} (asked: ${question})` : [];
  });
  return lines.join("\n");
}

export function exitOutcome(code: unknown): string {
  return code === 0 ? "ok" : Number.isSafeInteger(code) ? `failed ${code}` : "failed";
}

/** What a tool's output says of its command, and the number of the process if it is still running. */
export function outcomeIn(output: unknown): { outcome: string | undefined; process?: string } {
  const text = textIn(output);
  const older = text.startsWith('{"output":') ? objectOf(parseLoose(text)?.metadata).exit_code : undefined;
  if (older !== undefined) return { outcome: exitOutcome(older) };
  if (text.startsWith("Script completed")) {
    const codes = [
      ...text.matchAll(/^\{"chunk_id":"\w*","wall_time_seconds":[\d.e-]+,"exit_code":(-?\d{1,9})/gm),
    ];
    return { outcome: codes.length === 1 ? exitOutcome(Number(codes[0]?.[1])) : undefined };
  }
  // What the command itself printed comes after this heading, and may say anything.
  const [head = ""] = text.startsWith("Script failed") ? [text] : text.split(/^Output:$/m, 1);
  const code = /^(?:Process exited with code|Exit code:) (-?\d{1,9})$/m.exec(head)?.[1];
  if (code) return { outcome: exitOutcome(Number(code)) };
  const process = /^Process running with session ID (\d{1,12})$/m.exec(head)?.[1];
  if (process) return { outcome: "background", process };
  if (DENIED.test(head)) return { outcome: "denied" };
  if (/^aborted/m.test(head)) return { outcome: "interrupted" };
  return { outcome: /^(Script|\w+) failed/.test(head) ? "failed" : undefined };
}
