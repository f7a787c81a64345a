import { shellWord } from "../../core/text.ts";

// An older Claude Code may refuse a whole settings file over an event that it does not know, so there is
// no Interrupt here. Nor is there a PostToolUse, which would double the cost of every tool call.
const HOOK_EVENTS = [
  "SessionStart",
  "UserPromptSubmit",
  "PreToolUse",
  "PermissionRequest",
  "Notification",
  "Stop",
  "SessionEnd",
] as const;

const TIMEOUT_SECONDS = 5;
// Once Node or the package has been removed, every tool call would otherwise show an error in the chat.
const NEVER_FAILING = " 2>/dev/null || true";
const PLUGIN_PATH = /^\$\{CLAUDE_PLUGIN_(?:ROOT|DATA)\}[\w./-]*$/;

export interface HookGroup {
  hooks: { type: "command"; command: string; timeout: number }[];
}

/** The value of Claude Code's `hooks` key. The command is one line for a shell, since `args` is recent. */
export function hookSettings(command: string[]): Record<string, HookGroup[]> {
  const line = command.map((word) => (PLUGIN_PATH.test(word) ? `"${word}"` : shellWord(word))).join(" ");
  return Object.fromEntries(
    HOOK_EVENTS.map((event) => [
      event,
      [{ hooks: [{ type: "command", command: line + NEVER_FAILING, timeout: TIMEOUT_SECONDS }] }],
    ]),
  );
}
