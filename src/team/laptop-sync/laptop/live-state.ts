import { AGENT_NAMES, type AgentName, DEFAULT_AGENT } from "../../../core/agents.ts";
import { isPlainId } from "../../../features/conversations/hook-files.ts";
import type { WatchState } from "../../../features/watch/index/watch-store.ts";
import type { LiveState } from "../../../features/watch/rows/live.ts";
import { countOf } from "../../../features/watch/transcripts/loose.ts";
import { safeLine } from "../../../features/watch/transcripts/words.ts";
import { MOST_LIVE, type SentLive } from "../wire.ts";

/** What processes and hooks say of the sessions that this machine watches. `held` has the ids that the server knows. */
export function liveStateToSend(
  live: LiveState,
  states: Map<string, WatchState>,
  held: Set<string>,
): SentLive {
  const having = (state: WatchState) =>
    [...states.keys()].filter((id) => states.get(id) === state && isPlainId(id));
  const watched = having("watching");
  const each = <Value>(valueFor: (id: string) => Value | undefined) =>
    watched
      .flatMap((id): [string, Value][] => {
        const value = valueFor(id);
        return value === undefined ? [] : [[id, value]];
      })
      .slice(0, MOST_LIVE);
  const stateOf = (agent: AgentName) => ({
    hasLiveFiles: live.withLiveFiles.includes(agent),
    autoCompactWindow: live.autoCompactWindows[agent],
  });
  return {
    running: each((id) => {
      const process = live.running.get(id);
      return process && { ...process, status: process.status && safeLine(process.status, 40) };
    }),
    dead: watched.filter((id) => live.dead.has(id)).slice(0, MOST_LIVE),
    stopped: having("stopped")
      .filter((id) => held.has(id))
      .slice(0, MOST_LIVE),
    ...stateOf(DEFAULT_AGENT),
    otherAgents: Object.fromEntries(
      AGENT_NAMES.filter((agent) => agent !== DEFAULT_AGENT).map((agent) => [agent, stateOf(agent)]),
    ),
    waits: each((id) => {
      const wait = live.waits.get(id);
      if (!wait) return undefined;
      const { at, kind, tool, detail, agent, client } = wait;
      return { at, kind, tool, detail, client, agent: isPlainId(agent) ? agent : undefined };
    }),
    windows: each((id) => {
      const window = live.windowOf(id);
      return (
        window && {
          tokens: countOf(window.tokens),
          autoCompactWindow: countOf(window.autoCompactWindow) || undefined,
        }
      );
    }),
    ends: each(live.endOf),
  };
}
