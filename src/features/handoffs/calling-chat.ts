import { existsSync } from "node:fs";
import type { Call } from "../../core/call.ts";
import { LARGEST_PAGE } from "../../core/paging.ts";
import type { Settings } from "../../core/settings/settings.ts";
import type { GitDevice } from "../../device/git-facts.ts";
import type { HookFiles } from "../conversations/hook-files.ts";
import { agentChatOf, hostChatOf } from "../conversations/host-chat.ts";
import type { TranscriptEnd } from "../watch/agents/agent.ts";
import { agentNamed } from "../watch/agents/registry.ts";
import { readLiveState } from "../watch/rows/live.ts";
import { contextOf } from "../watch/rows/rows.ts";
import type { Row } from "../watch/rows/shapes.ts";
import { TranscriptEnds } from "../watch/transcript-end.ts";
import type { Watch } from "../watch/watch.ts";
import { type Check, checksAmong } from "./checks.ts";
import { originalsRules, RULES_TAKEN } from "./forked-rules.ts";

const TRANSCRIPT_WAIT_MS = 12_000;

/** The same call, which waits only briefly for the transcript index. */
export function hurried(call: Call): Call {
  return { ...call, msLeft: () => Math.min(call.msLeft(), TRANSCRIPT_WAIT_MS) };
}

/** The machine and folder that a call comes from. */
export interface CallOrigin {
  git: GitDevice;
  folder: string | null;
  /** Why there is no folder, and the next step. */
  whyNone?: string;
  /** What was assumed in finding the folder. */
  assumed?: string;
  /** The chat's own test and build commands. */
  checks(notChecked: string[]): Promise<Check[]>;
  /** True on a team server, where a machine's name and a path do not tell whose repository it is, or which. */
  isRemote?: boolean;
  /** Git on another of the caller's machines, if that machine can be asked. */
  gitOn?(deviceName: string): GitDevice | undefined;
}

/** What can be known of the chat that a call comes from. */
export interface CallingChat {
  placeOf(call: Call): Promise<CallOrigin>;
  /** The same for another of the caller's chats, which is on the watch list. */
  placeOfChat(call: Call, chat: Row): Promise<CallOrigin>;
  /** How full the chat's context is. Null unless the window is known. */
  contextPercent(call: Call): number | null;
  /** Gives `take` the rules of the chat that this one is a fork of, once. */
  inheritRules?(call: Call, take: (rules: string[]) => Promise<void>): Promise<void>;
  /** Records an advisory, so that the hook does not repeat it. */
  noteAdvised(call: Call, advisory: string): void;
}

/** A chat on this machine. Most is known of it when it is one of the watched agents'. */
export class LocalChat implements CallingChat {
  private readonly transcriptEnds: TranscriptEnds;

  constructor(
    private readonly settings: Settings,
    private readonly hookFiles: HookFiles,
    private readonly git: GitDevice,
    private readonly watch: Watch,
  ) {
    this.transcriptEnds = new TranscriptEnds(settings.agentHomes);
  }

  async placeOf(call: Call): Promise<CallOrigin> {
    return {
      git: this.git,
      folder: this.folder(call),
      checks: (notChecked) => this.checks(call, notChecked),
    };
  }

  async placeOfChat(call: Call, { claude_code_session_id: id, agent, cwd }: Row): Promise<CallOrigin> {
    const last = this.transcriptEnds.at(id, agent)?.cwd;
    return {
      git: this.git,
      folder: last && existsSync(last) ? last : cwd,
      whyNone: "the chat's folder is not known",
      checks: (notChecked) => this.checks({ ...call, hostChat: () => hostChatOf(id, agent) }, notChecked),
    };
  }

  private async checks(call: Call, notChecked: string[]): Promise<Check[]> {
    const id = this.chatId(call);
    if (!id)
      throw new Error(
        "this chat is not one of Claude Code, Codex or Gemini CLI, so there is no transcript to read.",
      );
    const story = await this.watch.get(hurried(call), {
      claude_code_session_id: id,
      page_size: LARGEST_PAGE,
    });
    if (story.indexing || story.watch_state === "stopped")
      notChecked.push("The chat's latest commands: its transcript is not indexed up to date.");
    return checksAmong(story.commands);
  }

  private endOf(call: Call): TranscriptEnd | undefined {
    const chat = agentChatOf(call.hostChat());
    return chat && this.transcriptEnds.at(chat.id, chat.agent);
  }

  private chatId(call: Call): string | undefined {
    return agentChatOf(call.hostChat())?.id;
  }

  /** The session's present folder, else the project. */
  private folder(call: Call): string | null {
    const id = this.chatId(call);
    const present =
      id &&
      (this.endOf(call)?.cwd ?? readLiveState(this.settings.agentHomes, this.hookFiles).running.get(id)?.cwd);
    return present || this.settings.project;
  }

  contextPercent(call: Call): number | null {
    const id = this.chatId(call);
    const end = id && this.endOf(call);
    if (!id || !end) return null;
    const agent = agentNamed(agentChatOf(call.hostChat())?.agent);
    const autoCompactWindow =
      this.settings.autoCompactWindow ?? agent.autoCompactWindow?.(this.settings.agentHomes[agent.name]);
    return contextOf(agent.name, end, autoCompactWindow, this.hookFiles.read("windows", id)).context_percent;
  }

  async inheritRules(call: Call, take: (rules: string[]) => Promise<void>): Promise<void> {
    const chat = agentChatOf(call.hostChat());
    const rules = chat && originalsRules(chat, this.hookFiles, this.settings.agentHomes);
    if (!rules) return;
    await take(rules);
    this.hookFiles.addSaid(chat.id, RULES_TAKEN);
  }

  noteAdvised(call: Call, advisory: string): void {
    const id = this.chatId(call);
    if (id) this.hookFiles.addSaid(id, advisory);
  }
}
