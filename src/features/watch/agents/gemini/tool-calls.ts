import { isAbsolute, join } from "node:path";
import { LONGEST_DETAIL, MOST_TODOS } from "../../transcripts/digest.ts";
import { type Loose, objectOf, objectsOf, parseLoose, textOf } from "../../transcripts/loose.ts";
import type { PendingTool, Todo } from "../../transcripts/summary.ts";
import { safe, safeLine } from "../../transcripts/words.ts";

export const SHELL_TOOL = "run_shell_command";
export const SUBAGENT_TOOL = "invoke_agent";
const CHANGES_FILES = ["write_file", "replace"];
const FINAL_STATUSES = ["success", "error", "cancelled"];
// The shell tool puts these lines after the command's output. Older releases always gave a code.
const SHELL_ENDING =
  /(?:\nExit Code: (\d{1,3}|\(none\)))?(?:\nSignal: (\S+))?(?:\nBackground PIDs: .*)?(?:\nProcess Group PGID: \S+)?(?:\n<\/untrusted_context>)?$/;

export function isFinished({ status }: Loose): boolean {
  return FINAL_STATUSES.includes(textOf(status) ?? "");
}

export function describeCall(call: Loose, isSubagents: boolean): PendingTool {
  const args = objectOf(call.args);
  const questions = objectsOf(args.questions).flatMap(({ question }) => textOf(question) ?? []);
  const detail = questions.join(" ") || textOf(args.file_path) || textOf(args.command);
  return {
    name: safeLine(textOf(call.name) ?? "", 100),
    detail: safeLine(detail ?? "", LONGEST_DETAIL),
    isSubagents,
  };
}

/** The model may name a file from the chat's folder. */
export function changedFile({ name, args, status }: Loose, cwd: string | undefined): string | undefined {
  const path = textOf(objectOf(args).file_path);
  if (!path || status !== "success" || !CHANGES_FILES.includes(textOf(name) ?? "")) return undefined;
  return safe(cwd && !isAbsolute(path) ? join(cwd, path) : path, 4096);
}

/** The text that the model was given for the call. A result may hold those of the calls beside it too. */
export function resultOf({ id, result }: Loose): string {
  const answers = objectsOf(result).map(({ functionResponse }) => objectOf(functionResponse));
  const { output, error } = objectOf((answers.find((one) => one.id === id) ?? answers[0])?.response);
  return (textOf(error) ?? textOf(output) ?? "").split("\n\n<hook_context>")[0] ?? "";
}

export function commandOutcome(status: unknown, result: string): string {
  const opening = result.slice(0, 300).replace("<untrusted_context>\n", "");
  if (status === "cancelled") return /User (denied|did not allow)/.test(opening) ? "denied" : "interrupted";
  if (/^Command was (automatically )?cancelled/.test(opening)) return "interrupted";
  if (/^Command (moved to|is running in) background/.test(opening)) return "background";
  const [, code, signal = "(none)"] = SHELL_ENDING.exec(result.slice(-1000)) ?? [];
  if (Number(code)) return `failed ${code}`;
  if (status === "success") return signal === "(none)" ? "ok" : "failed";
  return /denied by policy|^Tool execution blocked/.test(opening) ? "denied" : "failed";
}

/** What the person answered to the model's questions. */
export function answersIn(call: Loose): string {
  if (call.name !== "ask_user") return "";
  const answers = objectOf(parseLoose(resultOf(call))?.answers);
  return objectsOf(objectOf(call.args).questions)
    .flatMap(({ question }, index) =>
      textOf(answers[index]) ? `${answers[index]} (asked: ${textOf(question)})` : [],
    )
    .join("\n");
}

/** The open todos, if the call set them. The task tracker's tools show the whole list as their result. */
export function todosAfter({ name, args, status, resultDisplay }: Loose): Todo[] | undefined {
  const { todos } = objectOf(name === "write_todos" ? args : resultDisplay);
  if (status !== "success" || !Array.isArray(todos)) return undefined;
  return objectsOf(todos)
    .filter(
      ({ description, status }) => textOf(description) && status !== "completed" && status !== "cancelled",
    )
    .slice(0, MOST_TODOS)
    .map(({ description, status }) => ({
      text: safeLine(String(description), LONGEST_DETAIL),
      status: status === "in_progress" ? status : "pending",
    }));
}
