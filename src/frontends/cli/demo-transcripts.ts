/** Made-up transcripts, in the formats of the agents that the demo stands in for. */
import { randomUUID } from "node:crypto";
import { appendFileSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";

function append(path: string, records: object[]): void {
  mkdirSync(dirname(path), { recursive: true });
  const timestamp = new Date().toISOString();
  appendFileSync(path, records.map((record) => `${JSON.stringify({ timestamp, ...record })}\n`).join(""));
}

/** A chat that this process runs, as far as a server that it starts can tell. */
export class ClaudeCodeChat {
  readonly id = randomUUID();
  private parentUuid: string | null = null;

  constructor(
    private readonly home: string,
    private readonly cwd: string,
  ) {}

  prompt(content: string): void {
    this.record("user", { message: { role: "user", content } });
    this.setStatus("busy");
  }

  reply(text: string): void {
    const usage = { input_tokens: 30_000, output_tokens: 2000 };
    this.record("assistant", { message: messageOf("claude-sonnet-4-5", text, usage) });
  }

  hitLimit(): void {
    this.record("assistant", {
      message: messageOf("<synthetic>", "You've hit your limit", {}),
      isApiErrorMessage: true,
      error: "rate_limit",
    });
    this.setStatus("idle");
  }

  private record(type: string, fields: object): void {
    const { id: sessionId, cwd, parentUuid } = this;
    this.parentUuid = randomUUID();
    const path = join(this.home, "projects", cwd.replaceAll(/[^A-Za-z0-9]/g, "-"), `${sessionId}.jsonl`);
    append(path, [{ type, sessionId, cwd, parentUuid, uuid: this.parentUuid, ...fields }]);
  }

  private setStatus(status: string): void {
    const { pid } = process;
    mkdirSync(join(this.home, "sessions"), { recursive: true });
    const live = { pid, sessionId: this.id, cwd: this.cwd, status };
    writeFileSync(join(this.home, "sessions", `${pid}.json`), JSON.stringify(live));
  }
}

function messageOf(model: string, text: string, usage: object) {
  const content = [{ type: "text", text }];
  return { id: `msg_${randomUUID()}`, model, content, usage, stop_reason: "end_turn" };
}

export function writeCodexChat(home: string, id: string, cwd: string, prompt: string, reply: string): void {
  const time = new Date().toISOString().slice(0, 19).replaceAll(":", "-");
  const path = join(home, "sessions", ...time.slice(0, 10).split("-"), `rollout-${time}-${id}.jsonl`);
  const usage = { input_tokens: 12_000, output_tokens: 500, total_tokens: 12_500 };
  const events = [
    { type: "user_message", message: prompt },
    { type: "agent_message", message: reply },
    { type: "token_count", info: { total_token_usage: usage, last_token_usage: usage } },
    { type: "task_complete" },
  ];
  append(path, [
    { type: "session_meta", payload: { id, cwd, source: "cli" } },
    { type: "turn_context", payload: { cwd, model: "gpt-5.5" } },
    ...events.map((payload) => ({ type: "event_msg", payload })),
  ]);
}
