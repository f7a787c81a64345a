import { randomUUID } from "node:crypto";
import { appendFileSync, mkdirSync } from "node:fs";
import { dirname, join } from "node:path";

export class GeminiWriter {
  static agent = "gemini";

  /** With `parent`, the writer of a subagent of that chat. */
  constructor(world, { cwd, at = Date.now() - 30_000, parent, id = randomUUID() }) {
    Object.assign(this, { id, at, resume: `gemini --resume ${id}` });
    const project = parent
      ? dirname(dirname(parent.path))
      : join(world.agentHomes.gemini, "tmp", randomUUID());
    const name = parent ? `${parent.id}/${id}` : `session-2026-01-01T00-00-${id.slice(0, 8)}`;
    this.path = join(project, "chats", `${name}.jsonl`);
    mkdirSync(dirname(this.path), { recursive: true });
    this.add({ sessionId: id, projectHash: "0".repeat(64), kind: parent ? "subagent" : "main" });
    const opening = `<session_context>\n- **Workspace Directories:**\n  - ${cwd}\n</session_context>`;
    if (!parent) this.message("user", [{ text: opening }], { id: "0pening" });
  }

  add(...records) {
    appendFileSync(this.path, records.map((record) => `${JSON.stringify(record)}\n`).join(""));
    return this;
  }

  /** `this.last` is the message, to write again or to rewind to. */
  message(type, content, fields = {}) {
    this.at = Math.min(this.at + 10, Date.now());
    const timestamp = new Date(this.at).toISOString();
    this.last = { id: randomUUID(), timestamp, type, content, ...fields };
    return this.add(this.last, { $set: { lastUpdated: timestamp } });
  }

  prompt(text) {
    return this.message("user", [{ text }]);
  }

  reply(text, { input = 0, output = 0, cache_read = 0 } = {}) {
    const thoughts = Math.floor(output / 5);
    const tokens = {
      input: input + cache_read,
      output: output - thoughts,
      cached: cache_read,
      thoughts,
      tool: 0,
    };
    this.contextTokens = tokens.input;
    return this.message("gemini", text, { tokens, model: "gemini-2.5-pro" });
  }

  command(command, exitCode) {
    const output = `Output: x${exitCode ? `\nExit Code: ${exitCode}` : ""}\nProcess Group PGID: 7`;
    return this.begin("run_shell_command", { command }).finish(
      `<untrusted_context>\n${output}\n</untrusted_context>`,
    );
  }

  cell(code, result) {
    return this.begin("mcp_sessionwell_execute_code", { code }).finish(JSON.stringify(result));
  }

  edit(file_path) {
    return this.begin("replace", { file_path, old_string: "a", new_string: "b" }).finish();
  }

  todos(texts) {
    return this.begin("write_todos", {
      todos: texts.map((description) => ({ description, status: "pending" })),
    }).finish();
  }

  begin(name, args, tokens) {
    this.reply("", tokens).last.toolCalls = [
      { id: `${name}__${randomUUID()}`, name, args, status: "scheduled" },
    ];
    return this.add(this.last);
  }

  finish(output = "", status = "success") {
    const [call] = this.last.toolCalls;
    const response = status === "success" ? { output } : { error: output };
    const result = [{ functionResponse: { id: call.id, name: call.name, response } }];
    return this.add({ ...this.last, toolCalls: [{ ...call, status, result }] }).message("user", result);
  }

  /** A compression, which writes the prompts that it keeps again under new ids. */
  compress(...kept) {
    this.add({ $set: { sessionId: this.id } }).prompt("<state_snapshot>So far.</state_snapshot>");
    this.message("gemini", [{ text: "Got it. Thanks for the additional context!" }]);
    for (const text of kept) this.prompt(text);
    return this.add({ $patch: { removeIds: [] } });
  }
}
