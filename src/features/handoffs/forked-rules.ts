/** A fork of a chat has a new id, and must still keep the rules. This reads only files, so that the hook can use it. */
import type { AgentHomes } from "../../core/agents.ts";
import { attempt } from "../../core/errors.ts";
import { type Brief, type HookFiles, isPlainId } from "../conversations/hook-files.ts";
import type { AgentChat } from "../conversations/host-chat.ts";
import { agentNamed } from "../watch/agents/registry.ts";
import { outlineOf } from "../watch/transcript-end.ts";
import type { TranscriptFile } from "../watch/transcripts/files.ts";
import { eachLine } from "../watch/transcripts/lines.ts";

/** The hook's note that a chat began as a fork, which not every transcript says. */
export const FORKED = "forked";
/** The server's note that a fork has taken the rules over, so that one which it retires stays retired. */
export const RULES_TAKEN = "rules-taken";

const OWN_CONVERSATION = /conversation_id\\*":\\*"(conv_[0-9a-z]{16})/;

/** The rules of the chat's original, until the chat has taken them over. Undefined if there is nothing to take. */
export function originalsRules(
  { id, agent }: AgentChat,
  files: HookFiles,
  homes: AgentHomes,
): string[] | undefined {
  const said = isPlainId(id) ? files.said(id) : undefined;
  if (!said || said.includes(RULES_TAKEN)) return undefined;
  return attempt(() => {
    const file = agentNamed(agent).fileOf(homes[agent], id);
    if (!file) return undefined;
    const { forkedFrom } = outlineOf(file).summary;
    if (!forkedFrom && !said.includes(FORKED)) return undefined;
    return (files.read("briefs", forkedFrom ?? "") ?? lastBriefNamedIn(file, id, files))?.rules ?? [];
  });
}

/** A fork's transcript repeats the results that its original got from our tools. */
function lastBriefNamedIn(file: TranscriptFile, ownId: string, files: HookFiles): Brief | undefined {
  const others = files
    .chatsWith("briefs")
    .flatMap((chat) => (chat !== ownId && files.read("briefs", chat)) || []);
  let last: Brief | undefined;
  eachLine(file, (line) => {
    const named = line.includes("conv_") && OWN_CONVERSATION.exec(line.toString())?.[1];
    if (named) last = others.find(({ conversationId }) => conversationId === named) ?? last;
  });
  return last;
}
