import type { JSX } from "preact";
import type { AgentName } from "../../src/core/agents.ts";
import { type Chat, isTeam } from "../api.ts";
import { shellWord } from "../format.ts";
import { Copyable } from "../parts/actions.tsx";
import { Choice } from "./choice.tsx";
import { useKept } from "./kept.ts";

const AGENTS: Record<AgentName, string> = {
  "claude-code": "Claude Code",
  codex: "Codex",
  gemini: "Gemini CLI",
};

/** The command needs the chat's folder on the machine where it is typed. Without that, the person tells the agent. */
export function ContinueIn({ chat }: { chat: Chat }): JSX.Element {
  const { claude_code_session_id: id, cwd, activity, cut_off } = chat;
  const [agent, setAgent] = useKept<AgentName>("agent", chat.agent === "codex" ? "claude-code" : "codex");
  const hasCommand = !isTeam && cwd !== null;
  const isAtWork = !cut_off && (activity === "working" || activity === "waiting");
  return (
    <section class="chat-part">
      <div class="choices">
        <h3>Continue in…</h3>
        {hasCommand && <Choice label="Continue in" of={AGENTS} value={agent} onChange={setAgent} />}
      </div>
      {hasCommand ? (
        <Copyable text={`sessionwell continue ${shellWord(id)} --in ${agent}`} what="continue command" />
      ) : (
        <Copyable text={`Carry on the chat ${id} with session_resume.`} what="phrase" />
      )}
      <p class="meta">
        {hasCommand
          ? `Run it in a terminal. It starts a new ${AGENTS[agent]} chat with a handoff of this one.`
          : "Start any agent that has Sessionwell in the folder of the work, and say this."}
        {isAtWork && ` This chat is still ${activity}, so let its turn end first.`}
      </p>
    </section>
  );
}
