import { shellWord } from "../../core/text.ts";

/** The events that an agent is to send, each with its time limit in the agent's own unit. */
export type HookEvents = Record<string, number>;

const TIMEOUT_SECONDS = 5;

// An older Claude Code may refuse a whole settings file over an event that it does not know, so there is
// no Interrupt here. Nor is there a PostToolUse, which would double the cost of every tool call.
export const CLAUDE_CODE_EVENTS = within(TIMEOUT_SECONDS, [
  "SessionStart",
  "UserPromptSubmit",
  "PreToolUse",
  "PermissionRequest",
  "Notification",
  "Stop",
  "SessionEnd",
]);

export const CODEX_EVENTS = {
  ...within(TIMEOUT_SECONDS, ["SessionStart", "UserPromptSubmit", "PreToolUse", "PermissionRequest", "Stop"]),
  // Codex warns of a longer time.
  SessionEnd: 3,
};

// Gemini CLI counts in milliseconds. Only AfterTool, and not BeforeTool, can add to the context.
export const GEMINI_EVENTS = within(1000 * TIMEOUT_SECONDS, [
  "SessionStart",
  "BeforeAgent",
  "AfterTool",
  "Notification",
  "AfterAgent",
  "SessionEnd",
]);

/** Gemini CLI shows a running hook's name, or else its whole command. */
export const HOOK_NAME = "sessionwell";

// Once Node or the package has been removed, every tool call would otherwise show an error in the chat.
const NEVER_FAILING = " 2>/dev/null || true";
const PLUGIN_PATH = /^\$\{CLAUDE_PLUGIN_(?:ROOT|DATA)\}[\w./-]*$/;

export interface HookGroup {
  hooks: { name?: string; type: "command"; command: string; timeout: number }[];
}

/** The value of an agent's `hooks` key. The command is one line for a shell, since `args` is recent. */
export function hookSettings(
  command: string[],
  events = CLAUDE_CODE_EVENTS,
  name?: string,
): Record<string, HookGroup[]> {
  const line = command.map((word) => (PLUGIN_PATH.test(word) ? `"${word}"` : shellWord(word))).join(" ");
  return Object.fromEntries(
    Object.entries(events).map(([event, timeout]) => [
      event,
      [{ hooks: [{ ...(name && { name }), type: "command", command: line + NEVER_FAILING, timeout }] }],
    ]),
  );
}

function within(timeout: number, events: string[]): HookEvents {
  return Object.fromEntries(events.map((event) => [event, timeout]));
}
