import { setTimeout as sleep } from "node:timers/promises";
import type { Settings } from "../../../core/settings/settings.ts";
import { HookFiles } from "../../../features/conversations/hook-files.ts";
import { type Check, checksAmong, latestChecks } from "../../../features/handoffs/checks.ts";
import { agentNamed } from "../../../features/watch/agents/registry.ts";
import type { ListOwner } from "../../../features/watch/index/index-store.ts";
import { WatchStore } from "../../../features/watch/index/watch-store.ts";
import type { LiveState } from "../../../features/watch/rows/live.ts";
import type { Watched } from "../../../features/watch/rows/watched.ts";
import type { OwnMachine } from "../../../features/watch/source.ts";
import { commandOf } from "../../../features/watch/story.ts";
import { TranscriptEnds } from "../../../features/watch/transcript-end.ts";
import type { Database } from "../../../infra/db/schema.ts";

const INDEX_WAIT_MS = 3000;
// Claude Code writes a call to its transcript a moment after it makes it.
const TRANSCRIPT_LAG_MS = 400;
const MOST_COMMANDS = 1000;
const LONGEST_COMMAND = 2000;

export interface Chat {
  sessionId: string;
  folder: string;
}

/** This machine's watched sessions, as far as a handoff needs them. Stopped and removed sessions are withheld. */
export class OwnChats {
  private readonly store: WatchStore;
  private readonly transcriptEnds: TranscriptEnds;
  private readonly hookFiles: HookFiles;

  constructor(
    db: Database,
    private readonly owner: ListOwner,
    private readonly machine: OwnMachine,
    settings: Settings,
  ) {
    this.store = new WatchStore(db);
    this.transcriptEnds = new TranscriptEnds(settings.agentHomes);
    this.hookFiles = new HookFiles(settings.home);
  }

  /**
   * Finds the chat that made a call. `isWithheld` says that it may be an unwatched one, so no other may be taken
   * for it.
   */
  async locate(
    toolUseId: string | undefined,
    chatId?: string,
  ): Promise<{ caller?: Chat; live: Chat[]; isWithheld: boolean }> {
    let noted = chatId ?? (toolUseId && this.hookFiles.takeCall(toolUseId));
    let { live } = await this.machine.look(INDEX_WAIT_MS);
    if (toolUseId && !noted) noted = await this.chatThatCalled(toolUseId);
    if (toolUseId && !noted) {
      await sleep(TRANSCRIPT_LAG_MS);
      ({ live } = await this.machine.look(INDEX_WAIT_MS));
      noted = await this.chatThatCalled(toolUseId);
    }
    const caller = noted ? await this.chatOf(noted, live) : undefined;
    const unnamed = [...live.running].filter(([, { agent }]) => !agentNamed(agent).namesChatInCalls);
    const running = await Promise.all(unnamed.map(([id]) => this.chatOf(id, live)));
    return {
      caller,
      live: running.filter((chat) => chat !== undefined),
      isWithheld: !caller && (Boolean(noted) || running.includes(undefined)),
    };
  }

  /** The folders in which the watched sessions began. */
  async folders(): Promise<string[]> {
    return [...new Set((await this.watched()).flatMap(({ summary }) => summary.cwd ?? []))];
  }

  async checks(sessionId: string): Promise<{ checks: Check[]; isIndexed: boolean }> {
    const { index } = await this.machine.look(INDEX_WAIT_MS);
    const [session] = await this.watched(sessionId);
    const items = session ? await this.store.items(session, "command", MOST_COMMANDS, { newest: true }) : [];
    return {
      checks: latestChecks(checksAmong(items.map((item) => commandOf(item, LONGEST_COMMAND)))),
      isIndexed: session !== undefined && index.bytesLeft === 0,
    };
  }

  private async chatThatCalled(toolUseId: string): Promise<string | undefined> {
    const sessions = await this.watched();
    return sessions.find(({ summary }) => Object.hasOwn(summary.pending, toolUseId))?.session_id;
  }

  private async chatOf(sessionId: string, live: LiveState): Promise<Chat | undefined> {
    if (((await this.store.stateOf(this.owner.person_id, sessionId)) ?? "watching") !== "watching")
      return undefined;
    const folder = this.transcriptEnds.at(sessionId)?.cwd ?? live.running.get(sessionId)?.cwd;
    return folder ? { sessionId, folder } : undefined;
  }

  private async watched(only?: string): Promise<Watched[]> {
    const sessions = await this.store.sessions(this.owner.person_id, [this.owner.workspace_id], only);
    return sessions.filter(({ watch_state }) => watch_state === "watching");
  }
}
