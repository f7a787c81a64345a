import { isReviewedByModel } from "../../../features/watch/agents/codex/end.ts";
import { detailOf, QUESTION } from "../../../features/watch/agents/codex/tool-calls.ts";
import { contextOf } from "../../../features/watch/rows/rows.ts";
import { transcriptEndAt } from "../../../features/watch/transcript-end.ts";
import { LONGEST_DETAIL } from "../../../features/watch/transcripts/digest.ts";
import { lookAtPath } from "../../../features/watch/transcripts/files.ts";
import { type Loose, objectOf, textOf } from "../../../features/watch/transcripts/loose.ts";
import { safeLine } from "../../../features/watch/transcripts/words.ts";
import type { HookAgent } from "./agent.ts";

export const codex: HookAgent = {
  id: "codex",
  name: "Codex",
  isOnlySignOfWaits: true,

  // A call names its own chat, so its id needs no note.
  translate: (sent) => ({ ...sent, tool_use_id: undefined }),

  askedIn(event) {
    const name = textOf(event.tool_name) ?? "";
    const isQuestion = event.hook_event_name === "PreToolUse" && name === QUESTION;
    if (!isQuestion && !asksPermission(event)) return undefined;
    return {
      client: "codex",
      kind: isQuestion ? "input needed" : "permission prompt",
      tool: safeLine(name, 100) || undefined,
      detail: safeLine(detailOf({ name, input: objectOf(event.tool_input) }), LONGEST_DETAIL),
    };
  },

  contextPercent(event) {
    const end = transcriptEndAt(textOf(event.transcript_path) ?? "", "codex");
    return end ? contextOf("codex", end, undefined, undefined).context_percent : null;
  },
};

function asksPermission({ hook_event_name, transcript_path }: Loose): boolean {
  if (hook_event_name !== "PermissionRequest") return false;
  const file = lookAtPath(textOf(transcript_path) ?? "", "codex");
  return !(file && isReviewedByModel(file));
}
