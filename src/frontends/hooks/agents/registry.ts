import type { HookAgent } from "./agent.ts";
import { claudeCode } from "./claude-code.ts";
import { codex } from "./codex.ts";
import { gemini } from "./gemini.ts";

/** By the value of `--agent`. */
export const HOOK_AGENTS = new Map<string, HookAgent>([
  ["claude-code", claudeCode],
  ["codex", codex],
  ["gemini", gemini],
]);
