import { randomUUID } from "node:crypto";
import { appendFileSync, statSync } from "node:fs";

/** An id that sorts by time, as Codex's do. */
export function timedId(at) {
  const time = at.toString(16).padStart(12, "0");
  return `${time.slice(0, 8)}-${time.slice(8)}-7${randomUUID().slice(15)}`;
}

/** Writes a made-up rollout. With `isLegacy`, it has the events of releases before 0.147. */
export class CodexWriter {
  static agent = "codex";

  constructor(world, { cwd = "/home/ada/shop", at = Date.now() - 30_000, id, isLegacy, header } = {}) {
    this.fileId = timedId(at);
    Object.assign(this, { world, cwd, at, isLegacy, id: id ?? this.fileId, total: 0 });
    const time = new Date(at).toISOString().slice(0, 19).replaceAll(":", "-");
    const name = `rollout-${time}-${id ? `${id}_` : ""}${this.fileId}.jsonl`;
    this.path = world.write(`user/.codex/sessions/${time.slice(0, 10).replaceAll("-", "/")}/${name}`, "");
    this.resume = `codex resume ${this.id}`;
    const history_mode = isLegacy ? undefined : "paginated";
    this.record("session_meta", { id: this.id, cwd, source: "cli", history_mode, ...header });
  }

  record(type, payload) {
    const timestamp = new Date(++this.at).toISOString();
    appendFileSync(this.path, `${JSON.stringify({ timestamp, type, payload })}\n`);
    return this;
  }

  event(type, fields = {}) {
    return this.record("event_msg", { type, ...fields });
  }

  item(type, fields) {
    return this.event("item_completed", { item: { type, id: randomUUID(), ...fields } });
  }

  prompt(text) {
    const message = (text) => ({ type: "message", role: "user", content: [{ type: "input_text", text }] });
    this.event("task_started", { turn_id: timedId(this.at), model_context_window: 100_000 })
      .record("response_item", message("<skill>Injected words.</skill>"))
      .record("turn_context", { cwd: this.cwd, model: "gpt-5.5", approvals_reviewer: "user" })
      .record("response_item", message(text));
    if (this.isLegacy) return this.event("user_message", { message: text });
    return this.item("UserMessage", { content: [{ type: "text", text }] });
  }

  /** A string is a free-form input. `during` writes the call's events. Without `output`, the call stays open. */
  tool(name, input, output, during) {
    const call_id = `call_${randomUUID()}`;
    const [type, given] =
      typeof input === "string"
        ? ["custom_tool_call", { input }]
        : ["function_call", { arguments: JSON.stringify(input) }];
    this.record("response_item", { type, name, ...given, call_id });
    during?.();
    return output === undefined
      ? this
      : this.record("response_item", { type: `${type}_output`, call_id, output });
  }

  script(tool, input, during) {
    return this.tool(
      "exec",
      `text(await tools.${tool}(${JSON.stringify(input)}))`,
      "Script completed",
      during,
    );
  }

  command(cmd, exit_code) {
    const status = exit_code ? "failed" : "completed";
    return this.script("exec_command", { cmd }, () =>
      this.item("CommandExecution", { command: ["/bin/bash", "-lc", cmd], status, exit_code }),
    );
  }

  cell(code, result) {
    const script = `text(await tools.mcp__sessionwell__execute_code(${JSON.stringify({ code })}))`;
    return this.tool("exec", script, `Script completed\n${JSON.stringify(result)}`);
  }

  edit(path) {
    return this.script("apply_patch", `*** Begin Patch\n*** Update File: ${path}\n*** End Patch`, () =>
      this.item("FileChange", { changes: { [path]: { type: "update" } }, status: "completed" }),
    );
  }

  todos(texts) {
    return this.script("update_plan", { plan: texts.map((step) => ({ step, status: "pending" })) });
  }

  reply(text, { input, output, cache_read } = { input: 100, output: 10, cache_read: 0 }) {
    this.contextTokens = input + cache_read + output;
    this.total += this.contextTokens;
    this.usage = {
      input_tokens: input + cache_read,
      cached_input_tokens: cache_read,
      output_tokens: output,
      total_tokens: this.contextTokens,
    };
    if (this.isLegacy) this.event("agent_message", { message: text });
    else
      this.item("AgentMessage", { content: [{ type: "Text", text }] }).record("token_usage_record", {
        response_id: `resp_${randomUUID()}`,
        usage: this.usage,
      });
    return this.count().event("task_complete", { last_agent_message: text });
  }

  count(rate_limits) {
    const info = { total_token_usage: { total_tokens: this.total }, last_token_usage: this.usage };
    return this.event("token_count", { info: this.usage ? info : null, rate_limits });
  }

  /** What a later file's header says to take over the history so far. */
  base() {
    return { thread_id: this.fileId, end_byte_offset: statSync(this.path).size };
  }
}
