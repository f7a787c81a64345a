/** `sessionwell hook`. The agent waits for it, so it is a bundle of its own, and it never fails. */
import { writeSync } from "node:fs";
import { distrust } from "../../core/supplied.ts";
import { loadSettings } from "../../settings.ts";
import { HOOK_AGENTS } from "./agents/registry.ts";
import { handle } from "./events.ts";
import { readEvent } from "./input.ts";

try {
  respond();
} catch {
  // Anything on stderr, or another exit code, would be shown in the person's chat.
}

function respond(): void {
  const event = readEvent();
  const agent = HOOK_AGENTS.get(flag("--agent") ?? "claude-code");
  if (!event || !agent) return;
  const flags = { home: flag("--home"), notify: flag("--notify"), tools: flag("--tools") };
  const settings = distrust(loadSettings(flags, process.env, startFolder()));
  const additionalContext = handle(agent.translate?.(event) ?? event, settings, agent);
  const hookSpecificOutput = { hookEventName: event.hook_event_name, additionalContext };
  if (additionalContext) writeSync(1, JSON.stringify({ hookSpecificOutput }));
}

function flag(name: string): string | undefined {
  const words = process.argv
    .slice(2)
    .flatMap((word) => (word.startsWith(`${name}=`) ? [name, word.slice(name.length + 1)] : word));
  return words.includes(name) ? words[words.indexOf(name) + 1] : undefined;
}

/** An agent can delete the folder that it works in. */
function startFolder(): string {
  try {
    return process.cwd();
  } catch {
    return "/";
  }
}
