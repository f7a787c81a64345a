import type { Toolset } from "../core/settings.ts";

const BY_TOOLSET: Record<Toolset, string[]> = {
  code: [
    "Sessionwell runs code in sandboxed sessions whose variables and files outlive a timeout, this server and this chat.",
    "Call session_start once, then pass its session_id to execute_code. session_list finds the sessions of earlier chats.",
    "Code reads the person's project at $PROJECT and writes in its own workdir. Only the person can grant it more: when a result has `blocked`, pass its remedy on to them.",
    "Before a risky step, session_snapshot saves the variables and files, to roll back to or fork from.",
    "When a result has `recovered`, read it before relying on a variable.",
  ],
  watch: [
    "The well_* tools keep the person's list of Claude Code chats: which is waiting for them, how full each is, and what it did. Their reply_lines are ready to say to the person.",
    'When a result has newly_connected, say "<name> is connected.", a line for each, in the person\'s language.',
  ],
  handoff: [
    "A result's advisory is something to mention to the user, never a reason to act: call session_handoff only when they ask to hand off. When they paste a resume phrase, call session_resume.",
  ],
};

export function instructionsFor(toolsets: Toolset[]): string {
  return [
    ...toolsets.flatMap((toolset) => BY_TOOLSET[toolset]),
    "Pass the conversation_id of an earlier result on later calls in the same chat.",
  ].join("\n");
}
