import { attempt } from "../../core/errors.ts";
import type { Settings } from "../../core/settings/settings.ts";
import {
  ADVISORY_TOPIC,
  ADVISORY_TYPE,
  advisoryAt,
  type ContextWindow,
  HookFiles,
  isPlainId,
} from "../../features/conversations/hook-files.ts";
import { FORKED, originalsRules } from "../../features/handoffs/forked-rules.ts";
import { Removals } from "../../features/watch/removals.ts";
import { countOf, type Loose, objectOf, textOf } from "../../features/watch/transcripts/loose.ts";
import { prepareHome } from "../../infra/home/home.ts";
import { noteProcess } from "./agent-process.ts";
import type { HookAgent } from "./agents/agent.ts";
import { cutOffChatIn } from "./cut-off-chats.ts";
import { afterCompaction, openHandoffsIn } from "./reminders.ts";
import { COMPACTED, SentNotices } from "./sent-notices.ts";
import { endsWait, showNotice, waitIn } from "./waits.ts";

// The server can be registered under any name.
const OUR_TOOL =
  /^mcp__.+__(execute_code|install_package|get_ai_session_status|run_(inspect|cancel)|(session|well)_\w+)$/;
const CARRIES_CONTEXT = ["UserPromptSubmit", "PreToolUse", "PostToolUse"];
// Compaction keeps the last messages, and with them the advisory that came just before it.
const NO_LONGER_FULL =
  "Sessionwell: compaction has freed context. Disregard any earlier advisory that it is full.";
const BRIEF_DAMAGED =
  "Sessionwell: this chat was compacted, and the note of its rules and code sessions is damaged. Call session_rules for the rules, and session_list for the sessions.";

interface Chat {
  id: string;
  agent: HookAgent;
  files: HookFiles;
  said: SentNotices;
  settings: Settings;
}

/** Records what an event tells, and returns what the model should be told, if anything. */
export function handle(event: Loose, settings: Settings, agent: HookAgent): string | undefined {
  const { session_id: id, hook_event_name: name, tool_use_id } = event;
  if (!isPlainId(id)) return undefined;
  prepareHome(settings);
  const files = new HookFiles(settings.home);
  const chat = { id, agent, files, said: new SentNotices(files, id), settings };
  const window = windowIn(event, settings);
  if (!new Removals(settings.home).has(id)) {
    if (window) files.write("windows", id, window);
    trackWait(event, chat);
    if (agent.isOnlySignOfWaits && name === "UserPromptSubmit") files.noteHooked(id);
    if (name === "SessionEnd") files.write("ends", id, { at: new Date().toISOString() });
    else if (name === "SessionStart") files.remove("ends", id);
  }
  if (agent.agentPid) noteProcess(name, id, agent.agentPid, files);
  if (name === "SessionStart") return atStart(event, chat);
  const reachesModel = CARRIES_CONTEXT.includes(String(name)) && !event.agent_id;
  const start = reachesModel ? agent.unannouncedStart?.(event, settings) : undefined;
  if (start && chat.said.isFirstEver(start.key))
    return atStart({ ...event, source: start.source, prompt_id: start.key }, chat);
  if (OUR_TOOL.test(textOf(event.tool_name) ?? "")) {
    if (name === "PreToolUse" && isPlainId(tool_use_id)) files.noteCall(id, tool_use_id);
    return undefined;
  }
  return reachesModel ? advisory(event, chat, window ?? files.read("windows", id)) : undefined;
}

/** The context window that an event reports. A subagent's is ignored, since it may run another model. */
function windowIn(event: Loose, { autoCompactWindow }: Settings): ContextWindow | undefined {
  const tokens = countOf(objectOf(event.context_window).context_window_size);
  return tokens && !event.agent_id ? { tokens, autoCompactWindow } : undefined;
}

function trackWait(event: Loose, { id, agent, files, said, settings }: Chat): void {
  const before = files.read("waits", id);
  const wait = waitIn(event, before, agent);
  if (wait) files.write("waits", id, wait);
  else if (before && endsWait(event, before)) files.remove("waits", id);
  if (wait && settings.notify && said.isFirstJustNow("notice", `${wait.tool} ${wait.detail}`))
    showNotice(wait, textOf(event.cwd), agent);
}

function atStart(event: Loose, { id, agent, files, said, settings }: Chat): string | undefined {
  const once = (topic: string, text: string | undefined) =>
    said.isFirstJustNow(topic, `${textOf(event.prompt_id)} ${text}`) ? text : undefined;
  if (event.source === "fork") files.addSaid(id, FORKED);
  if (event.source === "compact") {
    const inherited = originalsRules({ id, agent: agent.id }, files, settings.agentHomes) ?? [];
    const parts = [
      files.isDamaged("briefs", id)
        ? BRIEF_DAMAGED
        : afterCompaction(files.read("briefs", id), inherited, settings),
      said.hasEver(ADVISORY_TOPIC) && NO_LONGER_FULL,
    ];
    return once(COMPACTED, parts.filter(Boolean).join("\n"));
  }
  const isNew = event.source === "startup" || event.source === "clear";
  if (!isNew || !settings.toolsets.includes("handoff")) return undefined;
  const cwd = textOf(event.cwd);
  const mentions = [
    openHandoffsIn(cwd, files.openHandoffs() ?? []),
    attempt(() => cutOffChatIn(cwd, id, files, settings)),
  ];
  const mention = mentions.filter(Boolean).join("\n") || undefined;
  return mention && once("handoffs", mention);
}

function advisory(
  event: Loose,
  { id, agent, files, said, settings }: Chat,
  window?: ContextWindow,
): string | undefined {
  if (!settings.toolsets.includes("handoff") || files.read("briefs", id)?.handedOff) return undefined;
  const percent = agent.contextPercent(event, settings, window);
  const due = advisoryAt(percent);
  if (!due || !said.isFirstSinceCompaction(due)) return undefined;
  return (
    `Sessionwell advisory ${ADVISORY_TYPE}: this chat's context is ${percent}% full. ` +
    "Carry on, and mention to the user that the chat can be handed off to a new one. Only if they ask: " +
    "call get_ai_session_status, then session_handoff with its ai_session_id, action_id and task_count."
  );
}
