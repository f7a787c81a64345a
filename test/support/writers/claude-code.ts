import { randomUUID } from "node:crypto";
import { Transcript, usageOf } from "../transcripts.ts";

export class ClaudeCodeWriter {
  static agent = "claude-code";

  constructor(world, { cwd, at }) {
    this.transcript = new Transcript(world, { cwd, at });
    this.id = this.transcript.id;
    this.path = this.transcript.path;
    this.resume = `claude --resume ${this.id}`;
  }

  prompt(text) {
    this.transcript.user(text);
    return this;
  }

  command(command, exitCode) {
    return this.tool(
      "Bash",
      { command },
      exitCode ? { content: `Exit code ${exitCode}`, is_error: true } : {},
    );
  }

  cell(code, result) {
    return this.tool("mcp__sessionwell__execute_code", { code }, { content: JSON.stringify(result) });
  }

  edit(file_path) {
    return this.tool("Edit", { file_path, old_string: "a", new_string: "b" });
  }

  todos(texts) {
    return this.tool("TodoWrite", { todos: texts.map((content) => ({ content, status: "pending" })) });
  }

  reply(text, { input, output, cache_read }) {
    this.transcript.reply(text, { usage: usageOf(input, output, 0, cache_read), model: "claude-sonnet-4-6" });
    this.contextTokens = input + cache_read;
    return this;
  }

  tool(name, input, result = {}) {
    const id = `toolu_${randomUUID()}`;
    this.transcript
      .reply([{ type: "tool_use", id, name, input }], { usage: usageOf(0, 0, 0, 0) })
      .user([{ type: "tool_result", tool_use_id: id, content: "", ...result }]);
    return this;
  }
}
