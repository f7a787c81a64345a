import { describeToolUse } from "../../../features/watch/agents/claude-code/tool-calls.ts";
import { agentNamed } from "../../../features/watch/agents/registry.ts";
import { asksThePerson } from "../../../features/watch/rows/activity.ts";
import { contextOf } from "../../../features/watch/rows/rows.ts";
import { transcriptEndAt } from "../../../features/watch/transcript-end.ts";
import { objectOf, textOf } from "../../../features/watch/transcripts/loose.ts";
import { safeLine } from "../../../features/watch/transcripts/words.ts";
import type { HookAgent } from "./agent.ts";

const ASKING_NOTICES = ["elicitation_dialog", "elicitation_url_dialog", "agent_needs_input"];

export const claudeCode: HookAgent = {
  id: "claude-code",
  name: "Claude Code",

  askedIn(event, standing) {
    if (event.hook_event_name === "PermissionRequest") {
      // `claude -p` has nobody to ask, and refuses at once.
      if (process.env.CLAUDE_CODE_ENTRYPOINT === "sdk-cli") return undefined;
      const tool = describeToolUse(textOf(event.tool_name) ?? "", objectOf(event.tool_input), false);
      const kind = asksThePerson(tool) ? "input needed" : "permission prompt";
      return { kind, tool: tool.name || undefined, detail: tool.detail };
    }
    if (event.hook_event_name !== "Notification") return undefined;
    // This notice comes seconds after the request, and says less.
    const isPermission = event.notification_type === "permission_prompt" && !standing;
    if (!isPermission && !ASKING_NOTICES.includes(textOf(event.notification_type) ?? "")) return undefined;
    const detail = safeLine(textOf(event.message) ?? "", 300);
    return { kind: isPermission ? "permission prompt" : "input needed", detail };
  },

  contextPercent(event, settings, window) {
    const tokens = transcriptEndAt(textOf(event.transcript_path) ?? "")?.contextTokens;
    const autoCompactWindow =
      settings.autoCompactWindow ?? agentNamed("claude-code").autoCompactWindow?.(settings.claudeConfigDir);
    return contextOf("claude-code", { contextTokens: tokens }, autoCompactWindow, window).context_percent;
  },
};
