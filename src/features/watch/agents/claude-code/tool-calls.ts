import { LONGEST_DETAIL, MOST_TODOS } from "../../transcripts/digest.ts";
import { type Loose, objectOf, objectsOf, textOf } from "../../transcripts/loose.ts";
import type { PendingTool, Summary } from "../../transcripts/summary.ts";
import { safe, safeLine } from "../../transcripts/words.ts";
import { blocksOf, textsOf } from "./words.ts";

const CHANGES_FILES = new Set(["Edit", "MultiEdit", "Write", "NotebookEdit"]);
const DENIED =
  /^(The user doesn't want|Claude requested permissions|Permission to use|This (Bash )?command (requires|contains))/;

export function describeToolUse(name: string, input: Loose, isSubagents: boolean): PendingTool {
  const path = textOf(input.file_path) ?? textOf(input.notebook_path);
  const questions = objectsOf(input.questions).flatMap(({ question }) => textOf(question) ?? []);
  const detail =
    questions.join(" ") || path || [input.command, input.subject, input.url, input.plan].find(textOf);
  return {
    name: safeLine(name, 100),
    detail: detail ? safeLine(String(detail), LONGEST_DETAIL) : "",
    file: path && CHANGES_FILES.has(name) ? safe(path, 4096) : undefined,
    isSubagents,
  };
}

export function commandOutcome(block: Loose, record: Loose): string {
  const result = objectOf(record.toolUseResult);
  if (result.interrupted === true) return "interrupted";
  if (block.is_error !== true) return result.backgroundTaskId ? "background" : "ok";
  const [text = ""] = textsOf(blocksOf(block.content));
  if (DENIED.test(text)) return "denied";
  if (text.startsWith("[Request interrupted")) return "interrupted";
  const code = /^(?:Error: )?Exit code (\d{1,3})/.exec(text)?.[1];
  return code ? `failed ${code}` : "failed";
}

/** Older Claude Code releases write the whole todo list each time, and newer ones change one task by its id. */
export function applyTodoUse(summary: Summary, name: string, input: Loose): void {
  if (name === "TodoWrite") {
    summary.todos = objectsOf(input.todos)
      .filter(({ content, status }) => textOf(content) && status !== "completed")
      .slice(0, MOST_TODOS)
      .map(({ content, status }) => ({
        text: safeLine(String(content), LONGEST_DETAIL),
        status: statusOf(status),
      }));
  } else if (name === "TaskUpdate") {
    const taskId = typeof input.taskId === "object" ? "" : String(input.taskId);
    const todo = summary.todos.find(({ id }) => id === taskId);
    if (todo && textOf(input.subject)) todo.text = safeLine(String(input.subject), LONGEST_DETAIL);
    if (todo && input.status) todo.status = statusOf(input.status);
    if (input.status === "completed" || input.status === "deleted")
      summary.todos = summary.todos.filter((other) => other !== todo);
  }
}

export function applyTaskCreated(summary: Summary, tool: PendingTool, block: Loose): void {
  const id = /#(\w{1,40})/.exec(textsOf(blocksOf(block.content)).join())?.[1];
  if (summary.todos.length < MOST_TODOS) summary.todos.push({ id, text: tool.detail, status: "pending" });
}

function statusOf(status: unknown): string {
  return status === "in_progress" ? status : "pending";
}
