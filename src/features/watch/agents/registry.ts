import { type AgentName, DEFAULT_AGENT } from "../../../core/agents.ts";
import type { Agent } from "./agent.ts";
import { claudeCode } from "./claude-code/claude-code.ts";
import { codex } from "./codex/codex.ts";
import { gemini } from "./gemini/gemini.ts";

export const AGENTS: Agent[] = [claudeCode, codex, gemini];

export function agentNamed(name: AgentName = DEFAULT_AGENT): Agent {
  const agent = AGENTS.find((one) => one.name === name);
  if (!agent) throw new Error(`No agent is called ${name}.`);
  return agent;
}

/** The id of a chat on the web, from its link or id. Undefined for anything else. */
export function cloudIdOf(text: string): string | undefined {
  return cloudChatOf(text)?.id;
}

export function cloudChatOf(text: string): { agent: Agent; id: string } | undefined {
  for (const agent of AGENTS) {
    const id = agent.cloud?.idIn(text);
    if (id) return { agent, id };
  }
  return undefined;
}

/** What a tool asks the person for, which may be empty. Undefined for a tool that asks nothing. */
export function questionOf(tool: string): string | undefined {
  return AGENTS.find(({ questionTools }) => Object.hasOwn(questionTools, tool))?.questionTools[tool];
}
