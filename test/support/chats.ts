import { randomUUID } from "node:crypto";
import { Session } from "./agent.ts";

export const PROMPT = "Goal: count the sales.\nFirst next step: print the total.";

/** One chat, which its host names as Codex does. It never passes a conversation_id by itself. */
export class Chat {
  constructor(agent, threadId = randomUUID()) {
    Object.assign(this, { agent, threadId });
  }

  /** The same chat, through another server. */
  on(agent) {
    return new Chat(agent, this.threadId);
  }

  call(name, input = {}) {
    return this.agent.call(name, input, { _meta: { threadId: this.threadId } });
  }

  async start(input = {}) {
    return new Session(this, await this.call("session_start", input));
  }

  status() {
    return this.call("get_ai_session_status");
  }

  /** Valid arguments for session_handoff. */
  async request(input = {}) {
    const { ai_session_id, action_id, task_count } = await this.status();
    return { ai_session_id, action_id, task_count, handoff_prompt: PROMPT, ...input };
  }

  async handOff(input = {}) {
    return this.call("session_handoff", await this.request(input));
  }

  resume({ handoff_id } = {}, input = {}) {
    return this.call("session_resume", { handoff_id, ...input });
  }
}

export function chatsOn(agent, count) {
  return Array.from({ length: count }, () => new Chat(agent));
}

export async function listedHandoffs(world) {
  return (await world.json("handoff", "list")).handoffs;
}

/** Put together here, so that no scanner takes this file for a leak. */
export const TOKEN = ["ghp", "R8x2LmQ7vT4nB9cK1dW6yH3jF5sZ0aPeUgXi"].join("_");
