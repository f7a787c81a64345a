import { Agent } from "./agent.ts";
import { Dice } from "./kill-dice.ts";
import { isFinal, persistently } from "./retries.ts";

export const MOST_ATTEMPTS = 30;
const WORTH_RETRYING = ["worker_failure", "timeout"];

/** A client with a server of its own. It repeats each call, with the same key, until it has an answer. */
export class CarefulCaller {
  /** How many of each thing were checked. */
  checked = {};
  /** The calls and their results, for the report of a failure. */
  history = [];
  named = 0;

  constructor(name, { world, killer, seed }, project) {
    Object.assign(this, { name, world, killer, project, dice: new Dice(`${seed} ${name}`) });
  }

  async work() {
    try {
      await this.newChat();
      await this.start();
      while (!this.killer.isDone) await this.act();
      await this.stop();
    } catch (error) {
      this.killer.wanted = 0;
      console.error(`The last calls of ${this.name}:\n${this.history.slice(-12).join("\n")}`);
      throw error;
    }
  }

  count(what) {
    this.checked[what] = (this.checked[what] ?? 0) + 1;
  }

  async newChat() {
    this.conversationId = undefined;
    this.conversationId = (await this.call("look", "get_ai_session_status")).ai_session_id;
  }

  change(activity, tool, input) {
    return this.call(activity, tool, {
      ...input,
      session_id: this.session.id,
      idempotency_key: this.newName(),
    });
  }

  /** `afterEach` looks at what each attempt has left. */
  async call(activity, tool, input = {}, afterEach = () => {}) {
    this.isRetrying = false;
    return persistently(MOST_ATTEMPTS, async () => {
      this.agent ??= await this.connect();
      const { agent, conversationId: conversation_id } = this;
      const ask = () => agent.call(tool, { ...input, conversation_id });
      const result = await (activity === "look" ? ask() : this.killer.during(activity, this, ask)).catch(
        (error) => {
          if (this.agent === agent) throw error;
        },
      );
      this.history.push(`${activity} ${input.idempotency_key}: ${JSON.stringify(result) ?? "no answer"}`);
      this.isRetrying = true;
      afterEach();
      return isFinal(result, WORTH_RETRYING) && result;
    });
  }

  /** One attempt. Gives nothing if a kill cut the command off, or made it fail. */
  async command(activity, ...args) {
    this.isRetrying = false;
    const result = await this.killer.command(activity, this, args);
    this.history.push(`${activity}: ${JSON.stringify(result && { ...result, diff: undefined }) ?? "killed"}`);
    return isFinal(result, WORTH_RETRYING) ? result : undefined;
  }

  async connect() {
    const agent = await Agent.connect({ ...this.world.launch(["mcp"]), cwd: this.project });
    this.world.agents.push(agent);
    return agent;
  }

  newName() {
    return `${this.name}_${++this.named}`;
  }
}
