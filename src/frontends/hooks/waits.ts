import { basename } from "node:path";
import { ownEnvironment } from "../../core/supplied.ts";
import type { Wait } from "../../features/conversations/hook-files.ts";
import { isPlainId } from "../../features/conversations/hook-files.ts";
import { describeWait } from "../../features/watch/rows/activity.ts";
import { type Loose, textOf } from "../../features/watch/transcripts/loose.ts";
import { safeLine } from "../../features/watch/transcripts/words.ts";
import type { HookAgent } from "./agents/agent.ts";

const ANSWERED_NOTICES = ["idle_prompt", "elicitation_complete", "elicitation_response"];
const ENDS_ANY_WAIT = ["SessionStart", "SessionEnd", "UserPromptSubmit", "Interrupt"];
const ENDS_OWN_WAIT = [
  "PreToolUse",
  "PostToolUse",
  "PostToolUseFailure",
  "Stop",
  "StopFailure",
  "SubagentStop",
];

/** The wait that an event begins. */
export function waitIn(event: Loose, standing: Wait | undefined, agent: HookAgent): Wait | undefined {
  const asked = agent.askedIn(event, standing);
  // The person may have answered by the time that this process has started.
  const at = new Date(Date.now() - 1000 * process.uptime()).toISOString();
  return asked && { at, agent: agentOf(event), ...asked };
}

/** One agent's work says nothing of another's question. */
export function endsWait(event: Loose, wait: Wait): boolean {
  const name = textOf(event.hook_event_name) ?? "";
  if (name === "Notification") return ANSWERED_NOTICES.includes(textOf(event.notification_type) ?? "");
  return ENDS_ANY_WAIT.includes(name) || (ENDS_OWN_WAIT.includes(name) && agentOf(event) === wait.agent);
}

function agentOf({ agent_id }: Loose): string | undefined {
  return isPlainId(agent_id) ? agent_id : undefined;
}

// The texts are arguments, and never part of the script.
const APPLESCRIPT = [
  "on run argv",
  "display notification (item 2 of argv) with title (item 1 of argv)",
  "end run",
];

export function showNotice(wait: Wait, cwd: string | undefined, agent: HookAgent): void {
  const title = `${agent.name} is waiting${cwd ? ` in ${safeLine(basename(cwd), 60)}` : ""}`;
  const body = describeWait(wait);
  const [program, args] =
    process.platform === "darwin"
      ? ["osascript", [...APPLESCRIPT.flatMap((line) => ["-e", line]), title, body]]
      : ["notify-send", ["--app-name=Sessionwell", "--", title, withoutMarkup(body)]];
  // node:child_process is loaded here, so that no other event pays for it.
  const { spawn } = process.getBuiltinModule("node:child_process");
  spawn(program, args, { env: ownEnvironment(), detached: true, stdio: "ignore" })
    .on("error", () => {})
    .unref();
}

/** notify-send reads backslash escapes in a body, and the desktop reads tags. */
function withoutMarkup(text: string): string {
  return text
    .replaceAll("\\", "\\\\")
    .replaceAll("&", "&amp;")
    .replaceAll("<", "&lt;")
    .replaceAll(">", "&gt;");
}
