import * as z from "zod";
import { nextCursor, pagingInput } from "../../core/paging.ts";
import { defineTool, id } from "../../core/tool.ts";
import { VERDICTS } from "../../device/device.ts";
import { runResult, runState, sessionId } from "./shapes.ts";

const LONGEST_QUERY = 1000; // @limit historyQueryCharacters

export const historyInput = {
  session_id: sessionId,
  query: z.string().min(1).max(LONGEST_QUERY).optional().describe("Text in the code, in any case."),
  variable: id("Only the runs that made it.").optional(),
  run_id: id("One run, with its whole code and outputs.").optional(),
  ...pagingInput,
};

export const shownOutput = z.object({
  kind: z.enum(["stdout", "stderr", "result", "display", "error"]),
  text: z.string(),
  data: z
    .record(z.string(), z.string())
    .optional()
    .describe("Its other MIME types. A long one gives its size."),
  continued: z.boolean().optional().describe("It began on the page before."),
});

export const shownRun = z.object({
  run_id: z.string(),
  number: z.int().describe("As in a traceback's <cell 3>."),
  language: z.string().describe("install for install_package."),
  code: z.string(),
  code_truncated: z.boolean().optional().describe("run_id gives it whole."),
  cut: z.boolean().optional().describe("Only its first 200 characters were stored, as by release 0.1.0."),
  state: runState,
  verdict: z.enum(VERDICTS).nullable(),
  fate: z.enum(["undone", "lost"]).optional().describe("A roll-back undid it, or a crash lost its work."),
  undoable: z.boolean().optional().describe("session_snapshot can restore the state before it."),
  restart: z.boolean().optional().describe("It began with no variables."),
  submitted_at: z.string(),
  duration_ms: z.number().nullable(),
  by: z
    .object({ person: z.string().optional(), via: z.string(), conversation_id: z.string().optional() })
    .optional(),
  files: z.array(z.string()).optional().describe("The files that it created. A list shows the first five."),
  installed: runResult.installed,
  blocked: runResult.blocked,
  last_words: z.string().optional().describe("In a list: the end of its error, result or text."),
  stdin: z.string().optional().describe("With run_id."),
  outputs: z.array(shownOutput).optional().describe("With run_id, in order."),
  outputs_dropped: z.boolean().optional().describe("Some or all have gone, as the oldest do."),
});

export const historyOutput = {
  session_id: z.string(),
  runs: z.array(shownRun).describe("Newest first."),
  next_cursor: nextCursor,
  note: z.string().optional().describe("What is missing, or how to read on."),
};

export const sessionHistory = defineTool({
  name: "session_history",
  title: "Read a session's code and outputs",
  description:
    "Read the code that a session has run, newest first, that of earlier chats too. " +
    "Use it to learn how a variable or file was made, or to redo lost work; for a run that is going on use run_inspect. It only reads. " +
    "Returns runs with code (cut at 4,000 characters), verdict, last_words, undoable, and fate if a roll-back undid it or a crash lost it.",
  effect: { readOnly: true },
  input: historyInput,
  output: historyOutput,
  run: ({ histories, sessions }, call, input) =>
    sessions.withLoss(call, input.session_id, histories.read(call, input)),
});

export const historyTools = [sessionHistory];
