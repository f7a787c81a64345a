import * as z from "zod";
import { nextCursor } from "../../core/paging.ts";
import { flag, id } from "../../core/tool.ts";
import { row } from "../watch/rows/shapes.ts";

export const LONGEST_PROMPT = 32_000; // @limit handoffPromptCharacters
export const MOST_RULES = 200; // @limit rules
export const LONGEST_RULE = 4000; // @limit ruleCharacters
export const LONGEST_TITLE = 200; // @limit handoffTitleCharacters

// A rule is kept word for word, so it is not trimmed.
const sentence = z
  .string()
  .max(LONGEST_RULE)
  .refine((text) => text.trim() !== "", "it must not be empty");
const sentences = (description: string) =>
  z.array(sentence).max(MOST_RULES).default([]).describe(description);
const texts = z.array(z.string());

export const statusInput = { ai_session_id: id("A conversation_id. Absent: this conversation.").optional() };

export const handoffInput = {
  ai_session_id: id("From get_ai_session_status."),
  action_id: id("From get_ai_session_status."),
  handoff_prompt: z
    .string()
    .max(LONGEST_PROMPT, `it has more than ${LONGEST_PROMPT} characters, and is never cut`)
    .refine((text) => text.trim() !== "" && !text.includes("\0"), "it must be text, and not empty")
    .describe("The takeover prompt, up to 32,000 characters."),
  task_count: z.int().min(0).describe("From get_ai_session_status."),
  workflow_id: id("From get_ai_session_status.").optional(),
  summary_title: z
    .string()
    .trim()
    .min(1)
    .max(LONGEST_TITLE)
    .optional()
    .describe("One line that names the work."),
  rules: sentences("The user's standing rules, word for word. Recorded ones are kept."),
  retire_rules: sentences("Rules that the user has lifted, by their exact text."),
  awaiting_user: sentences("Questions that the user has not answered."),
};

export const rulesInput = {
  add: sentences("New rules, in the person's own words."),
  retire: sentences("Rules that they have lifted, by their exact text."),
};

export const listedRules = { rules: texts, note: z.string().optional() };

export const resumeInput = {
  handoff_id: id("From the resume phrase. Absent: this worktree's open one.").optional(),
  chat_id: id("In place of handoff_id: a chat from chats or the watch list.").optional(),
  preview: flag("Read it without claiming it."),
  fork: flag("Take copies of the sessions, as when another chat has claimed it."),
};

export const observed = z.object({
  device: z.string(),
  worktree: z.string().nullable(),
  branch: z.string().nullable(),
  commit: z.string().nullable(),
  operation: z.string().nullable(),
  remote: z.string().nullable(),
  dirty_files: texts,
  dirty_file_count: z.int().nullable(),
  unpushed_commits: z.int().nullable(),
  sessions: z.array(
    z.object({
      session_id: z.string(),
      name: z.string().nullable(),
      state: z.string(),
      variables: texts,
      checkpoint_at: z.string().nullable(),
      private_changes: z.int().optional(),
    }),
  ),
  running_runs: z.array(z.object({ run_id: z.string(), session_id: z.string(), code: z.string() })),
  checks: z.array(
    z.object({
      command: z.string(),
      outcome: z.string(),
      at: z.string(),
      stale: z.boolean().nullable(),
      source: z.enum(["run", "transcript"]),
    }),
  ),
});
export type Observed = z.infer<typeof observed>;

const notChecked = texts.describe("What the server could not see. It does not mean unchanged.");

export const status = {
  ai_session_id: z.string(),
  status: z.enum(["ACTIVE", "HANDED_OFF"]),
  task_count: z.int(),
  handoff_threshold: z.int(),
  handoff_trigger_count: z.int().nullable(),
  action_id: z.string(),
  action_state: z.enum(["AVAILABLE", "PENDING"]),
  workflow_id: z.string(),
  rules: texts,
  observed,
  not_checked: notChecked,
};

export const handedOff = {
  handoff_id: z.string(),
  workspace_id: z.string(),
  resume_phrase: z.string().describe("One line to paste into the new chat."),
  observed,
  not_checked: notChecked,
  warnings: texts,
  replayed: z.boolean(),
};

const run = z.object({
  run_id: z.string(),
  state: z.string(),
  verdict: z.string().nullable(),
  code: z.string(),
  code_truncated: z.boolean().optional().describe("session_history has it whole."),
  fate: z.enum(["undone", "lost"]).optional().describe("A roll-back undid it, or a crash lost its work."),
  last_lines: z.string(),
});
const takenSession = z.object({
  session_id: z.string(),
  name: z.string().nullable(),
  state: z.string(),
  variables: texts,
  runs: z.array(run),
  copy_of: z.string().optional(),
  private_changes: z.int().optional(),
  note: z.string().optional(),
});
export type TakenSession = z.infer<typeof takenSession>;

const drift = z.object({ kind: z.string(), detail: z.string() });
export type Drift = z.infer<typeof drift>;

export const listedHandoff = z.object({
  handoff_id: z.string(),
  workspace_id: z.string(),
  author: z.string().describe("The person whose chat wrote it."),
  workflow_id: z.string(),
  summary_title: z.string().nullable(),
  worktree: z.string().nullable(),
  branch: z.string().nullable(),
  state: z.enum(["open", "claimed", "revised", "expired"]),
  created_at: z.string(),
  age: z.string(),
});
export type ListedHandoff = z.infer<typeof listedHandoff>;

export const resumed = {
  handoff_id: z.string().describe("Absent from the preview of a chat that has no handoff yet."),
  workspace_id: z.string(),
  author: listedHandoff.shape.author,
  handoff_prompt: z.string(),
  summary_title: z.string().nullable(),
  written_by: z.enum(["model", "server"]),
  created_at: z.string(),
  rules: texts,
  awaiting_user: texts.describe("Still open: a handoff grants no approval."),
  observed: observed.describe("What the server saw at the handoff."),
  warnings: texts.describe("Where the prompt contradicted that."),
  drift: z.array(drift).describe("What has changed since."),
  not_checked: notChecked,
  sessions: z.array(takenSession),
  workflow_id: z.string(),
  ai_session_id: z.string().nullable().describe("The caller's."),
  note: z.string(),
};

const standingHandoff = listedHandoff.extend({
  claimer: z.string().nullable(),
  resume_phrase: z.string().nullable(),
});

export const chainedHandoffs = {
  handoffs: z.array(
    standingHandoff.extend({
      parent_id: z.string().nullable(),
      is_fork: z.boolean().describe("Its chat took the parent as a fork."),
    }),
  ),
  next_cursor: nextCursor,
  damaged: texts,
};

export const reviewed = {
  ...standingHandoff.shape,
  ...z.object(resumed).pick({
    handoff_prompt: true,
    written_by: true,
    rules: true,
    awaiting_user: true,
    warnings: true,
    drift: true,
    not_checked: true,
  }).shape,
  observed: observed.describe("What the server saw at the handoff, with each check's staleness as of now."),
  are_files_compared: z.boolean(),
  not_observed: texts.describe("What the server could not see at the handoff."),
  present_sessions: texts,
  gone_on_chat_id: z.string().optional().describe("Its chat, if that was given more prompts afterwards."),
};

const offeredChat = z.object({
  chat_id: z.string(),
  agent: row.agent,
  title: row.title,
  git_branch: row.git_branch,
  activity: row.activity,
  cut_off: row.cut_off,
  age: z.string().nullable(),
});
export type OfferedChat = z.infer<typeof offeredChat>;

export const foundChat = { chat_id: z.string(), title: row.title, folder: z.string().nullable() };
export const toContinue = { handoff_id: z.string(), resume_phrase: z.string() };

export const unclear = {
  chats: z
    .array(offeredChat)
    .optional()
    .describe("With no handoff open here: this folder's chats that have ended."),
  candidates: z.array(listedHandoff).describe("In place of the rest, where it is unclear which is meant."),
  note: z.string(),
};
