import { ClaudeCodeWriter } from "./claude-code.ts";
import { CodexWriter } from "./codex.ts";
import { GeminiWriter } from "./gemini.ts";

/** One writer of made-up transcripts for each agent. CONTRIBUTING.md says what a writer offers. */
export const WRITERS = [ClaudeCodeWriter, CodexWriter, GeminiWriter];
