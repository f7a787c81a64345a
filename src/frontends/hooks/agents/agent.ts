import type { AgentName } from "../../../core/agents.ts";
import type { Settings } from "../../../core/settings/settings.ts";
import type { ContextWindow, Wait } from "../../../features/conversations/hook-files.ts";
import type { Loose } from "../../../features/watch/transcripts/loose.ts";

export type Asked = Omit<Wait, "at" | "agent">;

/** What the hook must know of the agent that runs it. */
export interface HookAgent {
  id: AgentName;
  /** The name that a person knows. */
  name: string;
  /** True if nothing but the hook tells a tool that runs from one that waits. */
  isOnlySignOfWaits?: boolean;
  /** The event with Claude Code's names and fields, in which the rest of the hook is written. */
  translate?(sent: Loose): Loose;
  /** What the person is asked, if the event begins a wait. */
  askedIn(event: Loose, standing: Wait | undefined): Asked | undefined;
  /** A start or a compaction that the agent has no usable event for. The model hears of each `key` once. */
  unannouncedStart?(event: Loose, settings: Settings): { source: string; key: string } | undefined;
  /** The agent's own process, for an agent that lists its processes nowhere and names no chat in its calls. */
  agentPid?: () => number;
  /** How full the chat's context is. `window` is the one that an event last reported. */
  contextPercent(event: Loose, settings: Settings, window: ContextWindow | undefined): number | null;
}
