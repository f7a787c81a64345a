import fc from "fast-check";
import { expect, test } from "vitest";
import { codex } from "../../src/features/watch/agents/codex/codex.ts";
import { bent, jsonOf, promptly, pumped, runs, soup } from "../support/fuzz.ts";
import { CREDENTIAL, testAnyLines, transcriptReader } from "../support/fuzz-transcripts.ts";

const PIECES = [
  ...["tools.exec_command(", "tools.update_plan(", "cmd:", "step:", '"', "'", "`", "\\", "(", ")", "}", "//"],
  ...["*** Add File: ", "Output:", "Script completed", "Process running with session ID 7", "Exit code: 1"],
  ...["# Context from my IDE setup", "## My request:", "<user_shell_command>\n<command>\n", "</command>"],
  ...[" ", "\n", "\0", "\ud83d", "é", "word"],
];
const words = soup([...PIECES, CREDENTIAL], 8);
const id = fc.constantFrom("c1", "c2", "constructor", "__proto__");
const time = fc.constantFrom(
  "2026-01-02T03:04:05.000Z",
  "2026-01-02T03:04:09.000Z",
  "2026-19-39T03:04:05.000Z",
);
const usage = { input_tokens: 5, cached_input_tokens: 9, output_tokens: 2, total_tokens: 7 };

const event = (type, fields) => ["event_msg", { type, ...fields }];
const item = (type, key, fields) => event("item_completed", { item: { type, id: key, ...fields } });
const call = (call_id, name, input) => [
  "response_item",
  { type: "function_call", call_id, name, arguments: jsonOf(input) },
];
const kinds = (text, key) => [
  ["session_meta", { id: key, cwd: text, git: { branch: text }, forked_from_id: key }],
  [
    "session_meta",
    { id: key, history_mode: "paginated", history_base: { thread_id: key, end_byte_offset: 9 } },
  ],
  ["turn_context", { cwd: text, model: text }],
  ["compacted", {}],
  ["token_usage_record", { response_id: key, model: text, usage }],
  ["response_item", { type: "custom_tool_call", call_id: key, name: "exec", input: text }],
  ["response_item", { type: "function_call_output", call_id: key, output: [{ text }] }],
  ["response_item", { type: "message", role: "user", content: [{ text }] }],
  call(key, "shell", { command: ["sh", text] }),
  call(key, text, { command: text }),
  call(key, "update_plan", { plan: [{ step: text }] }),
  call(key, "request_user_input", { questions: [{ id: text, question: text }] }),
  item("UserMessage", key, { content: [{ text }] }),
  item("CommandExecution", key, { command: [text], exit_code: 1, aggregated_output: text }),
  item("FileChange", key, { status: "completed", changes: { [text]: { move_path: text } } }),
  item("McpToolCall", key, {
    tool: "execute_code",
    arguments: { code: text },
    result: { content: [{ text }] },
  }),
  event("user_message", { message: text }),
  event("agent_message", { message: text }),
  event("task_started", { turn_id: key, model_context_window: 9 }),
  event("task_complete", { error: { message: text, codex_error_info: "usage_limit_exceeded" } }),
  event("thread_rolled_back", { num_turns: 1 }),
  event("token_count", {
    info: { total_token_usage: usage, last_token_usage: usage },
    rate_limits: { primary: { used_percent: 100, window_minutes: 5, resets_at: 1.8e9 } },
  }),
];
const records = fc.tuple(words, id, time, fc.noBias(fc.nat())).map(([text, key, timestamp, pick]) => {
  const all = kinds(text, key);
  const [type, payload] = all[pick % all.length];
  return { timestamp, type, payload };
});
const lines = fc.array(
  fc.oneof(
    { arbitrary: bent(records).map(jsonOf), weight: 8 },
    { arbitrary: records.map(({ payload }) => jsonOf(payload)), weight: 1 },
    { arbitrary: fc.tuple(records, fc.nat(200)).map(([one, cut]) => jsonOf(one).slice(0, cut)), weight: 1 },
  ),
  { maxLength: 10 },
);
const lineOf = ([type, payload]) => jsonOf({ type, payload });

const newReader = () => transcriptReader(codex, { name: "chat" });

testAnyLines(newReader, lines, [lineOf(event("user_message", { message: "the end" }))]);

test("a long, repetitive script, output or prompt is read promptly", () => {
  const read = newReader();
  const property = fc.property(pumped(PIECES, 200_000), (pump) => {
    const all = kinds(`${pump}`, "c1");
    const chosen = [all[5], all[6], all[7], all[16]].map(lineOf);
    expect(promptly(() => read(chosen)).isLast).toBe(true);
  });
  fc.assert(property, runs(8));
});
