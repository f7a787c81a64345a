import type { AgentName } from "../../../core/agents.ts";
import type { ContextWindow, HookFiles } from "../../conversations/hook-files.ts";
import type { Digest } from "../transcripts/digest.ts";
import type { Layout, TranscriptFile } from "../transcripts/files.ts";
import type { Summary } from "../transcripts/summary.ts";

/** All that the watch list knows of one coding agent. `home` is the agent's own folder, which is only ever read. */
export interface Agent {
  name: AgentName;
  /** The name that people know. */
  label: string;
  /** The folders that hold transcripts. */
  layouts: Layout[];
  /** Starts on a transcript's next lines. `summary` is what the lines before them came to. */
  digest(summary: Summary, file: TranscriptFile): Digest;
  /** Titles that are kept outside the transcripts, by chat id. They are read again when one of `files` changes. */
  titles?: { files(home: string): string[]; read(home: string): Map<string, string> };
  /** Finds a chat's own transcript without the index. The id has only letters, digits, `_` and `-`. */
  fileOf(home: string, chatId: string): TranscriptFile | undefined;
  /** Reads only what it needs of the transcript's end, since a hook waits for it. */
  endOf(file: TranscriptFile): TranscriptEnd;
  /** Which chats have a process. Without this, activity comes from transcripts and hooks alone. */
  processes?(home: string, hookFiles: HookFiles): Processes;
  /** The context size at which the person has the agent compact. */
  autoCompactWindow?(home: string): number | undefined;
  /** What a context's size is a share of. Null where that is not known. */
  windowOf(context: Context): { tokens: number; source: string } | null;
  /** The tools that ask the person something, each with what it asks for where the call itself does not say. */
  questionTools: Record<string, string>;
  /** The shell command that resumes a chat from its folder. */
  resumeCommand(chatId: string, transcript?: string): string;
  /** True if each MCP call says which chat it comes from. */
  namesChatInCalls?: boolean;
  /** True if resuming an open chat starts no second copy. Its process may then be a server with no terminal. */
  resumesWhileOpen?: boolean;
  /** The folder that was masked as `masked`, read again from the transcript so that the name is never stored. */
  exactFolder(transcript: string, masked: string): string | undefined;
  /** For an agent whose chats can also be on the web. */
  cloud?: Cloud;
}

export interface TranscriptEnd {
  /** The folder that the chat is in now, which may not be where it started. */
  cwd: string | undefined;
  contextTokens: number | undefined;
  contextWindow?: number | undefined;
  model?: string | undefined;
}

export interface LiveSession {
  pid: number;
  /**
   * `idle`, `busy` or `waiting`. Without it, the transcript says what the process is doing. So it does with `open`,
   * which adds that a hook reports every wait since `updatedAt`.
   */
  status?: string;
  /** With `open`: the hook reports only the waits of tool calls, so a turn that is quiet between calls may be waiting. */
  onlyToolsAreReported?: boolean;
  waitingFor?: string;
  cwd?: string;
  updatedAt?: string;
}

export interface Processes {
  running: Map<string, LiveSession>;
  /** The chats whose process died and left its file. */
  dead: Set<string>;
  /** True when every live chat is among `running`, so that a quiet chat which is not has ended. */
  hasLiveFiles: boolean;
}

export interface Context {
  tokens: number;
  model: string | undefined;
  /** The window that the transcript states. */
  recorded: number | undefined;
  /** The window that a hook has reported. */
  reported: ContextWindow | undefined;
  autoCompactWindow: number | undefined;
}

export interface Cloud {
  /** How a link looks, for a person who gave another. */
  linkForm: string;
  /** The chat's id, from its link or any form of its id. Undefined for anything else. */
  idIn(text: string): string | undefined;
  linkTo(chatId: string): string;
  resumeCommand(chatId: string): string;
}
