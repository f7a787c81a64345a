import { ProtocolError, ProtocolErrorCode, type Server } from "@modelcontextprotocol/server";
import { quote } from "../../core/text.ts";

const PROMPTS = [
  {
    name: "handoff",
    title: "Hand this chat off",
    description: "Hand this chat over to a new one, with its code sessions and your rules.",
    arguments: [{ name: "focus", description: "What the new chat should do first." }],
    text: ({ focus }: Record<string, string>) =>
      "Hand this chat off to a new one. Call get_ai_session_status, then session_handoff. Put my standing rules in rules, word for word, " +
      `and what I have not answered in awaiting_user. Then tell me any warnings, and give me the resume phrase.${focus ? ` The new chat should start with: ${focus}` : ""}`,
  },
  {
    name: "resume",
    title: "Resume a handoff",
    description: "Take over from an earlier chat.",
    arguments: [{ name: "handoff_id", description: "Leave out for this worktree's open handoff." }],
    text: ({ handoff_id }: Record<string, string>) =>
      `Take over from my earlier chat: call session_resume${handoff_id ? ` with the handoff_id ${handoff_id}` : ""}. ` +
      "Tell me what has changed since and what still awaits my answer, keep to the rules, and go on with the first next step.",
  },
];

export function servePrompts(server: Server): void {
  server.setRequestHandler("prompts/list", () => ({ prompts: PROMPTS.map(({ text, ...prompt }) => prompt) }));
  server.setRequestHandler("prompts/get", ({ params }) => {
    const prompt = PROMPTS.find(({ name }) => name === params.name);
    if (!prompt)
      throw new ProtocolError(ProtocolErrorCode.InvalidParams, `There is no prompt ${quote(params.name)}.`);
    return {
      messages: [{ role: "user", content: { type: "text", text: prompt.text(params.arguments ?? {}) } }],
    };
  });
}
