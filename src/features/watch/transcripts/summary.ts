export interface Todo {
  id?: string;
  text: string;
  status: string;
}

export interface PendingTool {
  name: string;
  /** What a person would be asked about the call, or the todo that it creates. */
  detail: string;
  /** The file that the call changes if it succeeds. */
  file?: string | undefined;
  /** The subagent that the call has started. */
  subagent?: { type: string; at: string } | undefined;
  isSubagents: boolean;
}

/** How the main thread's last record left things. */
export type Tail = "working" | "replied" | "done" | "failed" | "exited";

export interface CutOff {
  by: "limit" | "error";
  message: string;
  resetsAt?: string | undefined;
}

export interface PlanLimit {
  windowMinutes?: number | undefined;
  usedPercent?: number | undefined;
  resetsAt?: string | undefined;
  at: string;
}

/** What is known of a transcript after the lines read so far. All its text is masked. */
export interface Summary {
  /** The chat's id, where the file's name does not give it. */
  chatId?: string | undefined;
  /** Whether the transcript has a conversation of its own, and is not a subagent's or a teammate's. */
  isMain?: boolean;
  isTeammates?: boolean;
  /** The session that a subagent's records name. */
  parentId?: string | undefined;
  forkedFrom?: string | undefined;
  isCopy?: boolean;
  bridgeId?: string | undefined;
  /** The folder whose name the transcript is filed under, else the first one seen. */
  cwd?: string;
  branch?: string;
  branches: string[];
  model?: string;
  startedAt?: string;
  lastAt?: string;
  titles: { custom?: string; ai?: string; lastPrompt?: string; firstPrompt?: string; command?: string };
  lastReply?: string;
  /** What the last reply asks, until anything follows it. */
  question?: string | undefined;
  /** The context's size, which is unknown from a compaction until the next response. */
  contextTokens?: number | undefined;
  /** The model's window, where the transcript states it. */
  contextWindow?: number | undefined;
  tail?: Tail;
  /** Set when the last turn ended so, and cleared by the next reply. */
  cutOff?: CutOff | undefined;
  /** The latest that the transcript says of the plan's limits. */
  planLimits?: PlanLimit[] | undefined;
  /** The conversation that our tools' results name. A team server has no other way to tie most chats to one. */
  conversationId?: string | undefined;
  /** The keys of the prompts that the person took back. What answered such a prompt was taken back with it. */
  rewound?: string[] | undefined;
  /** What the agent's digest must remember between segments. It never leaves this machine. */
  own?: Record<string, unknown> | undefined;
  error?: string | undefined;
  pending: Record<string, PendingTool>;
  todos: Todo[];
}

export function emptySummary(): Summary {
  return { branches: [], titles: {}, pending: {}, todos: [] };
}

export type ItemKind = "prompt" | "reply" | "aside" | "file" | "command" | "cell" | "id" | "subagent";

/** `detail` is a command's outcome or a subagent's type. `searchText` is set where it differs from `text`. */
export type Item = [
  kind: ItemKind,
  key: string,
  at: string,
  text: string,
  detail: string | null,
  searchText: string | null,
];

/** The counts are disjoint: `input` is without cached tokens, and `output` is with reasoning. */
export type Response = [
  messageId: string,
  input: number,
  output: number,
  cacheWrite: number,
  cacheRead: number,
  atSeconds?: number,
  /** A tier with rates of its own follows the name, as in "gpt-5.5 (priority)". */
  model?: string,
  /** The part of `cacheWrite` that is cached for an hour. */
  hourCacheWrite?: number,
  /** The size of one request's prompt, where the counts are those of several requests. */
  prompt?: number,
];
