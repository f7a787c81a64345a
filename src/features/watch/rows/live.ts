import { existsSync } from "node:fs";
import type { AgentHomes, AgentName } from "../../../core/agents.ts";
import { isOnLocalDisk } from "../../../core/file-systems.ts";
import type { ContextWindow, HookFiles, Wait } from "../../conversations/hook-files.ts";
import type { LiveSession } from "../agents/agent.ts";
import { AGENTS } from "../agents/registry.ts";
import { textOf, timeOf } from "../transcripts/loose.ts";
import { safeLine } from "../transcripts/words.ts";

/** What a machine's agents and hooks say of its chats at this moment. */
export interface LiveState {
  running: Map<string, LiveSession & { agent?: AgentName }>;
  /** Sessions whose process died and left its file. */
  dead: Set<string>;
  /** The agents whose live chats are all among `running`. For the others, the lack of a process means nothing. */
  withLiveFiles: AgentName[];
  /** The context size at which the person has each agent compact. */
  autoCompactWindows: Partial<Record<AgentName, number>>;
  /** What hooks have reported, by session. */
  waits: Map<string, Wait>;
  withEnd: Set<string>;
  windowOf(sessionId: string): ContextWindow | undefined;
  endOf(sessionId: string): string | undefined;
}

export function readLiveState(homes: AgentHomes, hookFiles: HookFiles): LiveState {
  const running: LiveState["running"] = new Map();
  const dead = new Set<string>();
  const withLiveFiles: AgentName[] = [];
  const autoCompactWindows: LiveState["autoCompactWindows"] = {};
  for (const agent of AGENTS) {
    const home = homes[agent.name];
    const processes = agent.processes?.(home, hookFiles);
    for (const [id, process] of processes?.running ?? []) running.set(id, { ...process, agent: agent.name });
    // Where other machines write transcripts too, a chat without a process here may be running there.
    const seesAll = !existsSync(home) || isOnLocalDisk(home);
    if (seesAll) for (const id of processes?.dead ?? []) dead.add(id);
    if (seesAll && processes?.hasLiveFiles) withLiveFiles.push(agent.name);
    autoCompactWindows[agent.name] = agent.autoCompactWindow?.(home);
  }
  const withWindow = new Set(hookFiles.chatsWith("windows"));
  const withEnd = new Set(hookFiles.chatsWith("ends"));
  return {
    running,
    dead,
    withLiveFiles,
    autoCompactWindows,
    waits: readWaits(hookFiles),
    withEnd,
    windowOf: (sessionId) => (withWindow.has(sessionId) ? hookFiles.read("windows", sessionId) : undefined),
    endOf: (sessionId) =>
      withEnd.has(sessionId) ? timeOf(hookFiles.read("ends", sessionId)?.at) : undefined,
  };
}

/** The waits are masked again, since the hook may be of a version that knows fewer kinds of secret. */
function readWaits(hookFiles: HookFiles): Map<string, Wait> {
  const waits = new Map<string, Wait>();
  const line = (value: unknown) => safeLine(textOf(value) ?? "", 300);
  for (const sessionId of hookFiles.chatsWith("waits")) {
    const wait = hookFiles.read("waits", sessionId);
    const at = timeOf(wait?.at);
    if (wait && at)
      waits.set(sessionId, {
        ...wait,
        at,
        client: AGENTS.find(({ name }) => name === wait.client)?.name,
        kind: line(wait.kind),
        tool: line(wait.tool),
        detail: line(wait.detail),
      });
  }
  return waits;
}
