import type { Settings, Toolset } from "../../core/settings/settings.ts";

const PURPOSES: Record<Toolset, string> = {
  code: "runs code in sandboxed sessions whose variables and files outlive this chat",
  watch: "lists and searches the person's coding agents' chats",
  handoff: "records the person's standing rules, hands a chat over to a new one, or resumes a handoff",
};

const BY_TOOLSET: Record<Toolset, string[]> = {
  code: [
    "Call session_start once, then pass its session_id to execute_code, for Python, JavaScript, TypeScript, bash and compiled languages. install_package adds a missing module. session_list finds the sessions of earlier chats.",
    "session_snapshot undoes a bad run, with no save beforehand, and forks a session to try two ways.",
    "When a result has `recovered`, read it before relying on a variable.",
  ],
  watch: [
    "The well_* tools keep the person's list of Claude Code, Codex and Gemini CLI chats: which is waiting for them, how full each is, and what it did. Their reply_lines are ready to say to the person.",
    'When a result has newly_connected, say "<name> is connected.", a line for each, in the person\'s language.',
  ],
  handoff: [
    "When the person states or lifts a standing rule (never, always, from now on), call session_rules at once. After a compaction, it lists them.",
    "A result's advisory is something to mention to the user, never a reason to act: call session_handoff only when they ask to hand off. When they paste a resume phrase, call session_resume.",
  ],
};

const REACH = {
  own: "Code runs in a private copy of the person's project: your own edits show there at the next run, and its changes are not real until the person applies them (session_changes). Only the person can grant it more: when a result has `blocked`, pass its remedy on to them, and never run `sessionwell allow` yourself.",
  team: "Code runs on a team's server and cannot see the person's files: send what it needs with session_write_file. Colleagues in a workspace share its sessions. Only the server's operator can grant code more: when a result has `blocked`, pass its remedy on.",
};
const WORKSPACES =
  "When a call is refused with workspace_required, ask the person which of the choices they mean, and pass it as workspace_id.";

export function instructionsFor({ toolsets, team }: Pick<Settings, "toolsets" | "team">): string {
  return [
    // Codex shows a model only this line until it looks a tool up.
    `Sessionwell ${toolsets.map((toolset) => PURPOSES[toolset]).join("; ")}.`,
    ...toolsets.flatMap((toolset) => BY_TOOLSET[toolset]),
    ...(toolsets.includes("code") ? [team ? REACH.team : REACH.own] : []),
    ...(team ? [WORKSPACES] : []),
    "Pass the conversation_id of an earlier result on later calls in the same chat, unless its source is host.",
  ].join("\n");
}
