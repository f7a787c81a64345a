import { basename } from "node:path";
import { ownEnvironment } from "../../core/supplied.ts";
import type { Wait } from "../../features/conversations/hook-files.ts";
import { isPlainId } from "../../features/conversations/hook-files.ts";
import { asksThePerson, describeWait } from "../../features/watch/rows/activity.ts";
import { type Loose, objectOf, textOf } from "../../features/watch/transcripts/loose.ts";
import { describeToolUse } from "../../features/watch/transcripts/tool-calls.ts";
import { safeLine } from "../../features/watch/transcripts/words.ts";

const ASKING_NOTICES = ["elicitation_dialog", "elicitation_url_dialog", "agent_needs_input"];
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
export function waitIn(event: Loose, standing: Wait | undefined): Wait | undefined {
  // The person may have answered by the time that this process has started.
  const begun = { at: new Date(Date.now() - 1000 * process.uptime()).toISOString(), agent: agentOf(event) };
  if (event.hook_event_name === "PermissionRequest") {
    // `claude -p` has nobody to ask, and refuses at once.
    if (process.env.CLAUDE_CODE_ENTRYPOINT === "sdk-cli") return undefined;
    const tool = describeToolUse(textOf(event.tool_name) ?? "", objectOf(event.tool_input), false);
    const kind = asksThePerson(tool) ? "input needed" : "permission prompt";
    return { ...begun, kind, tool: tool.name || undefined, detail: tool.detail };
  }
  if (event.hook_event_name !== "Notification") return undefined;
  // This notice comes seconds after the request, and says less.
  const isPermission = event.notification_type === "permission_prompt" && !standing;
  if (!isPermission && !ASKING_NOTICES.includes(textOf(event.notification_type) ?? "")) return undefined;
  const detail = safeLine(textOf(event.message) ?? "", 300);
  return { ...begun, kind: isPermission ? "permission prompt" : "input needed", detail };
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

export function showNotice(wait: Wait, cwd: string | undefined): void {
  const title = `Claude Code is waiting${cwd ? ` in ${safeLine(basename(cwd), 60)}` : ""}`;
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
