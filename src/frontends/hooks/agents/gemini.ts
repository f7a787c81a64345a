import type { Settings } from "../../../core/settings/settings.ts";
import { type Lately, latelyIn } from "../../../features/watch/agents/gemini/end.ts";
import { compressionPoint, gemini as watched } from "../../../features/watch/agents/gemini/gemini.ts";
import {
  describeCall,
  isFinished,
  SHELL_TOOL,
  SUBAGENT_TOOL,
} from "../../../features/watch/agents/gemini/tool-calls.ts";
import { LONGEST_DETAIL } from "../../../features/watch/transcripts/digest.ts";
import { lookAtPath } from "../../../features/watch/transcripts/files.ts";
import { type Loose, objectOf, textOf } from "../../../features/watch/transcripts/loose.ts";
import { safeLine } from "../../../features/watch/transcripts/words.ts";
import { processTable } from "../../../infra/processes/processes.ts";
import type { HookAgent } from "./agent.ts";

const NAMES = new Map([
  ["BeforeAgent", "UserPromptSubmit"],
  ["AfterTool", "PostToolUse"],
  ["AfterAgent", "Stop"],
]);
const RUNS_HOOK = /hook[\0 ].*--agent[\0 =]gemini/s;
const MOST_WRAPPERS = 6;

export const gemini: HookAgent = {
  id: "gemini",
  name: "Gemini CLI",

  translate(sent) {
    const name = textOf(sent.hook_event_name) ?? "";
    const file = lookAtPath(textOf(sent.transcript_path) ?? "", "gemini");
    const lately = file && latelyIn(file);
    const { server_name: server, tool_name: tool } = objectOf(sent.mcp_context);
    // A subagent's events name only the chat. What they add to the context would never reach the chat's own model.
    const isSubagents =
      (name === "Notification" || (name === "AfterTool" && sent.tool_name !== SUBAGENT_TOOL)) &&
      lately?.calls.some((call) => call.name === SUBAGENT_TOOL && !isFinished(call));
    return {
      ...sent,
      hook_event_name: NAMES.get(name) ?? name,
      tool_name: textOf(tool) ? `mcp__${textOf(server)}__${tool}` : sent.tool_name,
      agent_id: isSubagents ? "subagent" : undefined,
      // Gemini CLI drops what a hook says after /clear, so every chat hears of earlier work with its first prompt.
      source: undefined,
      lately,
    };
  },

  askedIn(event) {
    if (event.hook_event_name !== "Notification" || event.notification_type !== "ToolPermission")
      return undefined;
    const details = objectOf(event.details);
    const [tool, detail] = subjectOf(details, latelyOf(event));
    return {
      client: "gemini",
      kind: Object.hasOwn(watched.questionTools, tool ?? "") ? "input needed" : "permission prompt",
      tool: safeLine(tool ?? "", 100) || undefined,
      detail: safeLine(textOf(detail) ?? "", LONGEST_DETAIL),
    };
  },

  contextPercent: (event, settings) => {
    const share = fullness(latelyOf(event), settings);
    return share === undefined ? null : Math.min(100, Math.round(100 * share));
  },

  /**
   * No event follows a compression, and PreCompress comes before every request. One that is due happens before this
   * event's text is sent, so the reminder goes now. It goes again once the transcript shows the compression.
   */
  unannouncedStart(event, settings) {
    const lately = latelyOf(event);
    if (event.hook_event_name === "UserPromptSubmit" && !lately?.hasReply)
      return { source: "startup", key: "start" };
    if (lately?.compression) return { source: "compact", key: `after-${lately.compression}` };
    const isDue = (fullness(lately, settings) ?? 0) >= 1;
    return isDue && event.hook_event_name === "UserPromptSubmit"
      ? { source: "compact", key: `before-${lately?.lastReply}` }
      : undefined;
  },

  agentPid() {
    let pid = process.ppid;
    for (let left = MOST_WRAPPERS; left > 0 && RUNS_HOOK.test(processTable.commandLine(pid)); left--)
      pid = processTable.parentOf(pid);
    return pid;
  },
};

function latelyOf(event: Loose): Lately | undefined {
  return event.lately as Lately | undefined;
}

/** The context's size, as a share of the size at which it is compressed. */
function fullness(lately: Lately | undefined, { agentHomes }: Settings): number | undefined {
  if (!lately?.contextTokens) return undefined;
  const autoCompactWindow = watched.autoCompactWindow?.(agentHomes.gemini);
  return lately.contextTokens / compressionPoint({ model: lately.model, autoCompactWindow });
}

/** The tool that a dialog is about, and what it would do. The event names only the kind of dialog. */
function subjectOf(details: Loose, lately: Lately | undefined): [tool: string | undefined, detail: unknown] {
  const type = textOf(details.type);
  if (type === "exec") return [SHELL_TOOL, details.command];
  if (type === "mcp") return [`mcp_${textOf(details.serverName)}_${textOf(details.toolName)}`, ""];
  if (type === "edit")
    return [textOf(details.title)?.startsWith("Confirm Write") ? "write_file" : "replace", details.filePath];
  if (type !== "ask_user" && type !== "exit_plan_mode") return [undefined, details.prompt ?? details.title];
  const call = lately?.calls.find((one) => one.name === type && !isFinished(one));
  return [type, call && describeCall(call, false).detail];
}
