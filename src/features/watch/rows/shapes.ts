import * as z from "zod";
import { AGENT_NAMES, DEFAULT_AGENT } from "../../../core/agents.ts";
import { nextCursor, pagingInput } from "../../../core/paging.ts";
import type { Parsed, Returned } from "../../../core/tool.ts";
import { ACTIVITIES } from "./activity.ts";

// Any text is a valid query, so a longer one is cut and not refused.
const LONGEST_QUERY = 2000; // @limit queryCharacters
export const COMMAND_OUTCOMES = ["ok", "failed", "denied", "interrupted", "background", "unknown"] as const;

const watchState = z.enum(["watching", "stopped"]);
const activity = z.enum(ACTIVITIES);
const words = (most: number) => z.string().trim().min(1).max(most).optional();
const tokens = z.object({ input: z.int(), output: z.int(), cache_write: z.int(), cache_read: z.int() });
const agent = z.enum(AGENT_NAMES);
const cost = {
  cost_usd: z
    .number()
    .nullable()
    .describe("At list prices, without unpriced_models. Null if no token has a price."),
  unpriced_models: z.array(z.string()).optional(),
};
const planLimit = z.object({
  window_minutes: z.number().nullable(),
  used_percent: z.number().nullable(),
  resets_at: z.string().nullable(),
  as_of: z.string(),
});
const indexing = z
  .object({ bytes_left: z.int() })
  .optional()
  .describe("Present while the index is incomplete.");

export const claudeCodeSessionId = z
  .string()
  .trim()
  .min(1)
  .max(2000)
  .describe("From well_list_claude_code_sessions, or a claude.ai/code link.");

export const listInput = {
  query: z
    .string()
    .trim()
    .overwrite((text) => text.slice(0, LONGEST_QUERY))
    .optional()
    .describe('Words or "a phrase" from what was said or run, a title, a branch, a path or an id.'),
  agent: z
    .enum([...AGENT_NAMES, "all"])
    .default(DEFAULT_AGENT)
    .describe("Whose chats and totals. Default claude-code."),
  watch_state: watchState.optional().describe("Only those watched, or stopped."),
  activity: activity.optional().describe("Only those in this state."),
  project: words(4096).describe("An absolute folder, or part of its path."),
  since: words(100).describe("Active since: an ISO date or time, or an age such as 7d."),
  until: words(100).describe("Started by: an ISO date or time, or an age such as 7d."),
  ...pagingInput,
};

export const row = {
  claude_code_session_id: z.string().describe("The agent's own id for the chat."),
  agent,
  workspace_id: z.string(),
  title: z.string(),
  cwd: z.string().nullable(),
  git_branch: z.string().nullable(),
  model: z.string().nullable(),
  watch_state: watchState,
  activity,
  waiting_for: z.string().nullable(),
  question: z.string().optional().describe("What a live, idle chat last asked."),
  last_reply: z.string().describe("Its last 200 characters; from well_get_claude_code_session, up to 2,000."),
  device: z.string().nullable(),
  pid: z.int().nullable().describe("While it is live."),
  context_tokens: z.int().nullable(),
  context_percent: z.number().nullable().describe("Null unless the window is known."),
  context_window: z
    .object({ tokens: z.int(), source: z.string() })
    .nullable()
    .describe("What that is a percentage of."),
  tokens,
  ...cost,
  plan_limits: z.array(planLimit).optional().describe("The plan's limits that have not reset since."),
  started_at: z.string().nullable(),
  last_activity_at: z.string().nullable(),
  resume_command: z.string().nullable().describe("Null while it is live, or once its transcript is gone."),
  resume_note: z.string().optional().describe("Where it runs, or why it cannot be resumed."),
  failure: z.string().optional().describe("The API error that it failed with."),
  cut_off: z
    .object({
      by: z.enum(["limit", "error", "crash"]),
      message: z.string().optional(),
      resets_at: z.string().optional(),
    })
    .optional()
    .describe("What ended its last turn early. session_resume with its id as chat_id carries it on."),
  forked_from: z.string().optional(),
  match: z
    .object({ in: z.string(), snippet: z.string(), missing: z.array(z.string()).optional() })
    .optional(),
};
export type Row = z.input<z.ZodObject<typeof row>>;

const replyLines = {
  reply_lines: z.array(z.string()).describe("Short sentences, ready to say to the person."),
};

export const workspaces = {
  workspaces: z.array(
    z.object({
      workspace_id: z.string(),
      workspace_name: z.string(),
      is_primary: z.boolean(),
      parent_id: z.string().nullable(),
    }),
  ),
  ...replyLines,
};

export const listed = {
  sessions: z.array(z.object(row)),
  next_cursor: nextCursor,
  totals: z
    .object({ workspace_id: z.string(), sessions: z.int(), tokens, ...cost })
    .describe("Of one workspace and the chosen agent, whatever the other filters."),
  indexing,
  ...replyLines,
};

export const story = {
  prompts: z
    .array(
      z.object({
        at: z.string(),
        text: z.string(),
        rewound: z.boolean().optional().describe("The person took it back."),
      }),
    )
    .describe("The person's own words, oldest first."),
  next_cursor: nextCursor,
  files_changed: z.array(z.string()).describe("The latest first."),
  commands: z
    .array(
      z.object({
        at: z.string(),
        command: z.string(),
        outcome: z.enum(COMMAND_OUTCOMES),
        exit_code: z.int().nullable(),
      }),
    )
    .describe("The latest first."),
  open_todos: z.array(z.object({ text: z.string(), status: z.string() })),
  subagents: z.array(
    z.object({ agent_id: z.string(), type: z.string().nullable(), description: z.string(), at: z.string() }),
  ),
  note: z.string().optional().describe("What was cut, and how to get it."),
};
export type Story = Returned<typeof story>;

export const detailed = { ...row, ...story, indexing, ...replyLines };
export const updated = { ...row, ...replyLines };
export const removed = { claude_code_session_id: z.string(), ...replyLines };

const warnings = z.array(z.string()).describe("Why this may lack something, in words for a person.");

export const listedForPerson = {
  sessions: listed.sessions,
  next_cursor: nextCursor,
  count: z.int().describe("The rows on all pages."),
  indexing,
  warnings,
};

export const readByPerson = {
  chat: z.object({ ...row, open_todos: story.open_todos, withholds_text: z.boolean() }).optional(),
  removed_from: z.string().optional().describe("In place of chat: the workspace that it can be put back in."),
  indexing,
};

export const SHOWN_KINDS = {
  everything: ["prompt", "reply", "command"],
  prompts: ["prompt"],
  replies: ["reply"],
  commands: ["command"],
  files: ["file"],
  subagents: ["subagent"],
} as const;
export const itemsInput = {
  claude_code_session_id: claudeCodeSessionId,
  show: z.enum(Object.keys(SHOWN_KINDS) as (keyof typeof SHOWN_KINDS)[]).default("everything"),
  newest_first: z.boolean().optional(),
  ...pagingInput,
};
export const itemsPage = {
  items: z.array(
    z.object({
      item_id: z.int(),
      kind: z.string(),
      at: z.string(),
      text: z.string(),
      is_cut: z.boolean().describe("The index keeps only its start."),
      rewound: z.boolean().optional(),
      outcome: z.enum(COMMAND_OUTCOMES).optional(),
      exit_code: z.int().nullable().optional(),
      type: z.string().nullable().optional(),
    }),
  ),
  next_cursor: nextCursor,
};
export type ItemsWanted = Parsed<typeof itemsInput>;
export type ItemsPage = Returned<typeof itemsPage>;

export const tokensOverTime = {
  use: z
    .array(
      z.object({ at: z.string(), project: z.string().nullable(), agent, model: z.string(), tokens, ...cost }),
    )
    .describe("By quarter of an hour, of which every time zone's days are made."),
  plan_limits: z.array(planLimit.extend({ agent })),
  indexing,
  warnings,
  ...replyLines,
};
