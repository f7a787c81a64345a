// Made-up transcripts in the shape of real ones. Each megabyte has about 11 files, 340 records, 100 responses, 60
// replies and 30 commands. By bytes, 70% is tool results, and 60% is in lines that are not ASCII.
import { appendFileSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";

// The words that make the secret screen look twice, at about their rate in a programmer's chat.
const WATCHED_WORDS = ["tests pass", "token", "key", "auth", "passed", "tokens", "keys"];

export class TranscriptMaker {
  outputTokens = 0;
  bytes = 0;
  #seed = 1;
  #count = 0;
  #words = Array.from({ length: 20_000 }, () => this.#letters(2 + this.#below(9)));
  #code = Array.from(
    { length: 40_000 },
    () => `    const ${this.#word()} = ${this.#word()}("${this.#word()}", ${this.#below(999)});`,
  ).join("\n");

  /** A session of about `bytes`, with the small files that Claude Code leaves around it. Returns its file. */
  session(claudeDir, bytes) {
    const [sessionId, cwd] = [this.#uuid(), `/home/dev/project${this.#below(30)}`];
    const folder = join(claudeDir, "projects", cwd.replaceAll("/", "-"));
    const file = join(folder, `${sessionId}.jsonl`);
    const aside = { sessionId, cwd, isSidechain: true };
    this.grow(file, bytes, { sessionId, cwd });
    if (this.#below(100) < 55)
      this.grow(
        join(folder, sessionId, "subagents", `agent-${this.#letters(8)}.jsonl`),
        10_000 + this.#below(180_000),
        aside,
      );
    for (let warmUps = this.#below(10) < 7 ? 2 : 0; warmUps > 0; warmUps--)
      this.#append(join(folder, `agent-${this.#letters(8)}.jsonl`), this.#turn(aside, "Warmup", 0));
    if (this.#below(10) < 7) writeFileSync(join(folder, `${this.#uuid()}.jsonl`), "");
    return file;
  }

  grow(file, bytes, fields = {}) {
    mkdirSync(dirname(file), { recursive: true });
    for (let written = 0; written < bytes; ) {
      const steps = Math.min(this.#below(18), Math.ceil((bytes - written) / 10_000));
      written += this.#append(file, this.#turn(fields, this.#prose(this.#skewed(5, 800)), steps));
    }
  }

  /** From a few kilobytes to over a megabyte, and 250 KB on average. */
  sessionBytes() {
    return 1000 * this.#skewed(6, 1300);
  }

  #append(file, records) {
    const text = records.map((record) => `${JSON.stringify(record)}\n`).join("");
    appendFileSync(file, text);
    this.bytes += Buffer.byteLength(text);
    return Buffer.byteLength(text);
  }

  #turn(fields, prompt, steps) {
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
    add("user", { role: "user", content: prompt });
    for (let step = 0; step < steps; step++) {
      const id = `toolu_${this.#letters(24)}`;
      const { name, input, content, toolUseResult, is_error } = this.#toolCall();
      const thinking =
        this.#below(5) === 0
          ? [{ type: "thinking", thinking: this.#prose(80), signature: this.#letters(600) }]
          : [];
      const text = this.#below(2) === 0 ? [{ type: "text", text: this.#prose(this.#skewed(8, 50)) }] : [];
      respond(...thinking, ...text, { type: "tool_use", id, name, input });
      const result = { tool_use_id: id, type: "tool_result", content, is_error };
      add("user", { role: "user", content: [result] }, { toolUseResult });
      if (this.#below(6) === 0) add("system", undefined, { content: this.#prose(15), level: "info" });
    }
    respond({ type: "text", text: `✅ ${this.#prose(this.#skewed(30, 300))}` });
    return records;
  }

  #toolCall() {
    const file_path = `/home/dev/project/src/${this.#word()}/${this.#word()}.ts`;
    const numbered = (text) => text.replaceAll("\n", "\n    12→");
    const kind = this.#below(100);
    if (kind < 21) {
      const content = this.#source(this.#skewed(600, 18_000));
      const toolUseResult = { type: "text", file: { filePath: file_path, content } };
      return { name: "Read", input: { file_path }, content: numbered(content), toolUseResult };
    }
    if (kind < 51) {
      const content = this.#source(this.#skewed(50, 6000));
      const command = `npm test -- ${file_path} && echo "${this.#prose(this.#skewed(1, 70))}"`;
      const toolUseResult = { stdout: content, stderr: "", interrupted: false };
      return {
        name: "Bash",
        input: { command, description: this.#prose(5) },
        content,
        toolUseResult,
        is_error: false,
      };
    }
    if (kind < 75) {
      const input = { file_path, old_string: this.#source(550), new_string: this.#source(800) };
      const toolUseResult = { ...input, originalFile: this.#source(this.#skewed(2000, 30_000)) };
      return { name: "Edit", input, content: numbered(this.#source(1000)), toolUseResult };
    }
    if (kind < 87) {
      const todos = Array.from({ length: 5 }, () => ({
        content: this.#prose(9),
        status: "pending",
        activeForm: this.#prose(5),
      }));
      return {
        name: "TodoWrite",
        input: { todos },
        content: this.#prose(20),
        toolUseResult: { newTodos: todos, oldTodos: todos },
      };
    }
    const content = this.#source(this.#skewed(200, 7000));
    return { name: "Grep", input: { pattern: this.#word() }, content, toolUseResult: { content } };
  }

  /** Mostly near the least. */
  #skewed(least, most) {
    return Math.floor(least * (most / least) ** (this.#below(1000) / 1000));
  }

  #source(length) {
    const start = this.#below(this.#code.length - length);
    return this.#code.slice(start, start + length);
  }

  #prose(words) {
    return Array.from({ length: words }, () => WATCHED_WORDS[this.#below(700)] ?? this.#word()).join(" ");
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
