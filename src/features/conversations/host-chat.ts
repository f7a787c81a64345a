import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { processTable } from "../../infra/processes/processes.ts";
import { type HookFiles, isPlainId } from "./hook-files.ts";

const META_KEYS = ["well/conversation_id", "threadId", "vscode.conversationId", "openai/session"];
const LONGEST_CHAT_NAME = 500;
// Enough parent processes to see past npx, its shell and a version manager's shim.
const MOST_ANCESTORS = 6;

interface Ancestor {
  pid: number;
  sessionFile: string;
  startTime: string | undefined;
}

/** Finds the host's own name for the chat that a call comes from. */
export class HostChats {
  private ancestors: Ancestor[] | undefined;

  private readonly sessionFiles: string;

  /** The hook's note of a call is read once, and a call may ask several times. */
  private readonly noted = new WeakMap<object, string | undefined>();

  constructor(
    claudeConfigDir: string,
    private readonly hookFiles: HookFiles,
    /** True on a team server: the chat that started the server is not its callers' chat. */
    private readonly callersAreRemote: boolean,
  ) {
    this.sessionFiles = join(claudeConfigDir, "sessions");
  }

  of(meta: Record<string, unknown> | undefined): string | undefined {
    for (const key of META_KEYS) {
      // A Codex subagent has a thread of its own, and its calls belong to the chat that started it.
      const name = (key === "threadId" && meta?.["x-codex-turn-metadata"] && meta.sessionId) || meta?.[key];
      if (isChatName(name)) return `${key}:${name}`;
    }
    if (this.callersAreRemote) return undefined;
    const noted = meta && this.notedByHook(meta);
    if (noted) return hostChatOf(noted);
    if (!existsSync(this.sessionFiles) && !this.hookFiles.hasEver("processes")) return undefined;
    // The session files are read on every call: the server outlives /clear and --continue, which change the
    // session.
    this.ancestors ??= this.findAncestors();
    for (const ancestor of this.ancestors) {
      const name = claudeCodeSessionOf(ancestor);
      if (name) return hostChatOf(name);
      // Gemini CLI's calls name no chat, and its hook notes which one each process runs.
      const note = this.hookFiles.read("processes", String(ancestor.pid));
      if (note && processTable.isSameStart(ancestor.startTime ?? "", note.startTime ?? ""))
        return hostChatOf(note.chat, "gemini");
    }
    return undefined;
  }

  private notedByHook(meta: Record<string, unknown>): string | undefined {
    const toolUseId = toolUseIdIn(meta);
    if (toolUseId && !this.noted.has(meta)) this.noted.set(meta, this.hookFiles.takeCall(toolUseId));
    return this.noted.get(meta);
  }

  private findAncestors(): Ancestor[] {
    const ancestors: Ancestor[] = [];
    for (
      let pid = process.ppid;
      pid > 0 && ancestors.length < MOST_ANCESTORS;
      pid = processTable.parentOf(pid)
    ) {
      const sessionFile = join(this.sessionFiles, `${pid}.json`);
      ancestors.push({ pid, sessionFile, startTime: processTable.stat(pid)?.startTime });
    }
    return ancestors;
  }
}

export function toolUseIdIn(meta: Record<string, unknown> | undefined): string | undefined {
  const id = meta?.["claudecode/toolUseId"];
  return isPlainId(id) ? id : undefined;
}

function isChatName(value: unknown): value is string {
  return typeof value === "string" && value !== "" && value.length <= LONGEST_CHAT_NAME;
}

function claudeCodeSessionOf({ sessionFile, startTime }: Ancestor): string | undefined {
  if (!existsSync(sessionFile)) return undefined;
  try {
    const { sessionId, procStart } = JSON.parse(readFileSync(sessionFile, "utf8"));
    // A killed Claude Code leaves its file behind, and another process may have its pid by now.
    const isLeftOver = startTime && procStart && !processTable.isSameStart(startTime, String(procStart));
    return isChatName(sessionId) && !isLeftOver ? sessionId : undefined;
  } catch {
    return undefined;
  }
}

// Conversations store these names. Codex sends its chat's id as `threadId`.
const PREFIXES = { "claude-code": "claude-code:", codex: "threadId:", gemini: "gemini:" };

export interface AgentChat {
  agent: keyof typeof PREFIXES;
  id: string;
}

export function hostChatOf(id: string, agent: AgentChat["agent"] = "claude-code"): string {
  return PREFIXES[agent] + id;
}

/** Undefined for the chat of a host that is none of the agents. */
export function agentChatOf(hostChat: string | undefined): AgentChat | undefined {
  for (const [agent, prefix] of Object.entries(PREFIXES) as [AgentChat["agent"], string][])
    if (hostChat?.startsWith(prefix)) return { agent, id: hostChat.slice(prefix.length) };
  return undefined;
}
