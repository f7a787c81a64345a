import { randomUUID } from "node:crypto";
import { appendFileSync } from "node:fs";
import { processTable } from "../../src/infra/processes/processes.ts";
import { newWorld } from "./world.ts";

export const LONG_AGO = Date.parse("2025-01-10T09:00:00Z");

/** Writes a made-up Claude Code transcript. Each method appends a record at once. */
export class Transcript {
  /** `file` is relative to the project's folder, and `fields` go on every conversation record. */
  constructor(
    world,
    { id = randomUUID(), cwd = "/home/ada/shop", file, at = Date.now() - 30_000, ...fields } = {},
  ) {
    Object.assign(this, { world, id, cwd, at, fields, parentUuid: null });
    const folder = cwd.replaceAll(/[^A-Za-z0-9]/g, "-");
    this.path = world.write(`claude/projects/${folder}/${file ?? `${id}.jsonl`}`, "");
  }

  raw(text) {
    appendFileSync(this.path, text);
    return this;
  }

  state(record) {
    return this.raw(`${JSON.stringify(record)}\n`);
  }

  line(type, fields) {
    const { parentUuid, id: sessionId, cwd } = this;
    this.parentUuid = randomUUID();
    const timestamp = new Date(++this.at).toISOString();
    const usual = {
      parentUuid,
      isSidechain: false,
      cwd,
      sessionId,
      gitBranch: "main",
      uuid: this.parentUuid,
    };
    return `${JSON.stringify({ ...usual, type, timestamp, ...this.fields, ...fields })}\n`;
  }

  record(type, fields) {
    return this.raw(this.line(type, fields));
  }

  user(content, fields = {}) {
    return this.record("user", { message: { role: "user", content }, ...fields });
  }

  reply(
    content,
    { id = `msg_${randomUUID()}`, usage = usageOf(1, 2, 3, 4), model = "claude-test", ...fields } = {},
  ) {
    const isText = typeof content === "string";
    const blocks = isText ? [{ type: "text", text: content }] : content;
    const message = { id, model, content: blocks, usage, stop_reason: isText ? "end_turn" : "tool_use" };
    return this.record("assistant", { message, ...fields });
  }

  /** A tool call, which stays unanswered without a `result`. */
  tool(name, input, result) {
    const id = `toolu_${randomUUID()}`;
    this.reply([{ type: "tool_use", id, name, input }]);
    return result ? this.user([{ type: "tool_result", tool_use_id: id, ...result }]) : this;
  }

  apiError(text) {
    return this.reply(text, { model: "<synthetic>", usage: usageOf(0, 0, 0, 0), isApiErrorMessage: true });
  }

  /** The file of a running Claude Code. The test's own process stands in for it. */
  live(status, { pid = process.pid, ...fields } = {}) {
    const file = {
      pid,
      sessionId: this.id,
      cwd: this.cwd,
      procStart: processTable.stat(pid)?.startTime,
      status,
    };
    this.world.write(`claude/sessions/${pid}.json`, JSON.stringify({ ...file, ...fields }));
    return this;
  }
}

export function usageOf(input_tokens, output_tokens, cache_creation_input_tokens, cache_read_input_tokens) {
  return { input_tokens, output_tokens, cache_creation_input_tokens, cache_read_input_tokens };
}

export function tokensOf(input, output, cache_write, cache_read) {
  return { input, output, cache_write, cache_read };
}

export function idsOf({ sessions }) {
  return sessions.map((row) => row.claude_code_session_id);
}

/** The watch tools of one server. Each takes a transcript, or anything with an `id`. */
export function toolsOf(agent) {
  const on = (verb) => (chat, input) =>
    agent.call(`well_${verb}_claude_code_session`, { claude_code_session_id: chat.id, ...input });
  const [get, update, remove] = ["get", "update", "delete"].map(on);
  const list = (input) => agent.call("well_list_claude_code_sessions", input);
  return { agent, list, get, update, remove, stop: (chat) => update(chat, { watch_state: "stopped" }) };
}

export async function watchedWorld(env = {}) {
  const world = newWorld(env);
  return { world, chat: (options) => new Transcript(world, options), ...toolsOf(await world.agent()) };
}
