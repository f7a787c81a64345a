/** The coding agents whose chats Sessionwell reads. */
export const AGENT_NAMES = ["claude-code", "codex", "gemini"] as const;
export type AgentName = (typeof AGENT_NAMES)[number];

/** The agent of whatever names none, since release 0.1.0 knew no other. */
export const DEFAULT_AGENT: AgentName = "claude-code";

/** Each agent's own folder, such as `~/.codex`. */
export type AgentHomes = Record<AgentName, string>;
