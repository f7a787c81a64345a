// Made-up transcripts in the proportions of real ones: by bytes about 70% tool results, 15% tool
// calls and 3% words, with one response for every 10 KB.
import { appendFileSync, mkdirSync } from "node:fs";
import { dirname, join } from "node:path";

export class TranscriptMaker {
  outputTokens = 0;
  #seed = 1;
  #count = 0;
  #words = Array.from({ length: 20_000 }, () => this.#letters(2 + this.#below(9)));
  #code = Array.from(
    { length: 40_000 },
    (_, line) =>
      `${line % 900}→    const ${this.#word()} = ${this.#word()}("${this.#word()}", ${this.#below(999)});`,
  ).join("\n");

  /** A session of about `bytes`. Every fourth has a subagent too. Returns its file. */
  session(claudeDir, bytes) {
    const [sessionId, cwd] = [this.#uuid(), `/home/dev/project${this.#below(30)}`];
    const file = join(claudeDir, "projects", cwd.replaceAll("/", "-"), `${sessionId}.jsonl`);
    const agentBytes = this.#below(4) === 0 ? Math.min(bytes / 4, 300_000) : 0;
    this.grow(file, bytes - agentBytes, { sessionId, cwd });
    if (agentBytes)
      this.grow(file.replace(".jsonl", `/subagents/agent-${this.#letters(8)}.jsonl`), agentBytes, {
        sessionId,
        cwd,
        isSidechain: true,
      });
    return file;
  }

  grow(file, bytes, fields = {}) {
    mkdirSync(dirname(file), { recursive: true });
    for (let written = 0; written < bytes; ) {
      const text = this.#turn(fields)
        .map((record) => `${JSON.stringify(record)}\n`)
        .join("");
      appendFileSync(file, text);
      written += Buffer.byteLength(text);
    }
  }

  /** Mostly small, and a few of many megabytes. */
  sessionBytes() {
    return 60_000 * 2 ** (this.#below(1000) ** 2 / 140_000);
  }

  #turn(fields) {
    const records = [];
    const add = (type, message, more) => {
      const timestamp = new Date(Date.UTC(2026, 0, 1) + 1000 * this.#count++).toISOString();
      const place = {
        parentUuid: records.at(-1)?.uuid ?? this.#uuid(),
        isSidechain: false,
        userType: "external",
        ...fields,
      };
      records.push({
        ...place,
        version: "2.1.114",
        gitBranch: "main",
        type,
        message,
        uuid: this.#uuid(),
        timestamp,
        ...more,
      });
    };
    const respond = (...blocks) => {
      const [id, requestId] = [`msg_${this.#letters(24)}`, `req_${this.#letters(24)}`];
      const output_tokens = 20 + this.#below(400);
      const cache_creation = { ephemeral_5m_input_tokens: 900, ephemeral_1h_input_tokens: 0 };
      const usage = {
        input_tokens: 4,
        cache_creation_input_tokens: 900,
        cache_read_input_tokens: 40_000,
        cache_creation,
        output_tokens,
        service_tier: "standard",
      };
      this.outputTokens += output_tokens;
      for (const block of blocks)
        add(
          "assistant",
          {
            model: "claude-sonnet-4-5",
            id,
            type: "message",
            role: "assistant",
            content: [block],
            stop_reason: null,
            usage,
          },
          { requestId },
        );
    };
    add("user", { role: "user", content: this.#prose(10 + this.#below(80)) });
    for (let step = 2 + this.#below(10); step > 0; step--) {
      const id = `toolu_${this.#letters(24)}`;
      const { name, input, content, toolUseResult } = this.#toolCall();
      const thinking =
        this.#below(5) === 0
          ? [{ type: "thinking", thinking: this.#prose(90), signature: this.#letters(500) }]
          : [];
      const text = this.#below(2) === 0 ? [{ type: "text", text: this.#prose(8 + this.#below(30)) }] : [];
      respond(...thinking, ...text, { type: "tool_use", id, name, input });
      add(
        "user",
        { role: "user", content: [{ tool_use_id: id, type: "tool_result", content }] },
        { toolUseResult },
      );
    }
    respond({ type: "text", text: this.#prose(60 + this.#below(200)) });
    return records;
  }

  #toolCall() {
    const file_path = `/home/dev/project/src/${this.#word()}.ts`;
    const kind = this.#below(10);
    if (kind < 3) {
      const content = this.#source(1000 + this.#below(7000));
      return {
        name: "Read",
        input: { file_path },
        content,
        toolUseResult: { type: "text", file: { filePath: file_path, content } },
      };
    }
    if (kind < 7) {
      const content = this.#source(50 + this.#below(1500));
      const input = { command: `npm test -- ${this.#word()} ${file_path}`, description: this.#prose(5) };
      return {
        name: "Bash",
        input,
        content,
        toolUseResult: { stdout: content, stderr: "", interrupted: false },
      };
    }
    const input = { file_path, old_string: this.#source(600), new_string: this.#source(900) };
    return {
      name: "Edit",
      input,
      content: this.#source(600),
      toolUseResult: { ...input, originalFile: this.#source(2000 + this.#below(14_000)) },
    };
  }

  #source(length) {
    const start = this.#below(this.#code.length - length);
    return this.#code.slice(start, start + length);
  }

  #prose(words) {
    return Array.from({ length: words }, () => this.#word()).join(" ");
  }

  /** A few words are common and most are rare, as in a language. */
  #word() {
    return this.#words[Math.floor(this.#words.length ** (this.#below(10_000) / 10_000))];
  }

  #letters(length) {
    return String.fromCharCode(...Array.from({ length }, () => 97 + this.#below(26)));
  }

  #uuid() {
    return [8, 4, 4, 4, 12]
      .map((length) => Array.from({ length }, () => this.#below(16).toString(16)).join(""))
      .join("-");
  }

  #below(limit) {
    this.#seed = (this.#seed * 48_271) % 2_147_483_647;
    return this.#seed % limit;
  }
}
