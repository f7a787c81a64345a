import fc from "fast-check";
import { expect, test } from "vitest";
import { claudeCode } from "../../src/features/watch/agents/claude-code/claude-code.ts";
import { bent, jsonOf, promptly, pumped, runs, soup } from "../support/fuzz.ts";
import { CREDENTIAL, testAnyLines, transcriptReader } from "../support/fuzz-transcripts.ts";

const MARKS = ["<system-reminder>", "</system-reminder>", "<ide_x>", "<command-name>", "/exit", "<", "#1"];
const PIECES = [
  ...MARKS,
  "Exit code 1",
  "[Request interrupted by user",
  " ",
  "\n",
  "\0",
  "\ud83d",
  "é",
  "word",
];
const words = soup([...PIECES, CREDENTIAL], 6);
const id = fc.constantFrom("t1", "t2", "7", "constructor", "__proto__");
const time = fc.constantFrom("2026-01-02T03:04:05.000Z", "2026-19-39T03:04:05.000Z", "2026-01-02", 1.8e12);

const record = (fields) =>
  fc.record(
    Object.fromEntries(
      Object.entries(fields).map(([key, value]) => [
        key,
        value instanceof fc.Arbitrary ? value : fc.constant(value),
      ]),
    ),
    { noNullPrototype: true },
  );
const some = (...kinds) => fc.array(fc.oneof(...kinds), { minLength: 1, maxLength: 2 });
const text = record({ type: "text", text: words });
const use = (name, input) => record({ type: "tool_use", id, name, input: record(input) });
const uses = [
  use("Bash", { command: words }),
  use("Edit", { file_path: words }),
  use("TodoWrite", { todos: some(record({ content: words, status: "pending" })) }),
  use("TaskCreate", { subject: words }),
  use("TaskUpdate", { taskId: "1", subject: words, status: "completed" }),
  use("AskUserQuestion", { questions: some(record({ question: words })) }),
];
const result = record({ tool_use_id: id, type: "tool_result", content: words, is_error: fc.boolean() });
const usage = { input_tokens: 1, output_tokens: 2, iterations: [{ type: "message", input_tokens: 3 }] };
const message = (type, fields) =>
  record({ parentUuid: "p", type, message: record(fields), timestamp: time, cwd: words, gitBranch: words });
const records = fc.oneof(
  message("user", { role: "user", content: fc.oneof(words, some(text, result)) }),
  message("assistant", { id, model: words, content: some(...uses), stop_reason: "tool_use", usage }),
  message("assistant", { content: some(text), stop_reason: "end_turn" }),
  fc.oneof(
    record({ type: "attachment", attachment: record({ type: "queued_command", prompt: words }) }),
    record({ type: "system", subtype: fc.constantFrom("compact_boundary", "turn_duration") }),
    record({ type: "custom-title", customTitle: words }),
    record({ type: "last-prompt", lastPrompt: words }),
  ),
);
const lines = fc.array(
  fc.oneof(
    { arbitrary: bent(records).map(jsonOf), weight: 8 },
    {
      arbitrary: fc.tuple(records, fc.nat(200)).map(([whole, cut]) => jsonOf(whole).slice(0, cut)),
      weight: 1,
    },
    { arbitrary: soup(['{"parentUuid"', '{"type":"user"', "null", "[", "}", "\ufeff", "\r"], 3), weight: 1 },
  ),
  { maxLength: 8 },
);
const prompt = (content) => jsonOf({ type: "user", message: { content } });

const newReader = () => transcriptReader(claudeCode, { name: "chat", projectFolder: "-p" });

testAnyLines(newReader, lines, [prompt("the end")]);

test("a long, repetitive prompt is read promptly", () => {
  const read = newReader();
  const property = fc.property(pumped(PIECES, 300_000), (text) => {
    expect(promptly(() => read([prompt(`${text}`)])).isLast).toBe(true);
  });
  fc.assert(property, runs(6));
});

const assistant = (fields) => jsonOf({ type: "assistant", message: { content: "said", ...fields } });
const calls = (name, input, count = 1) =>
  assistant({
    content: Array.from({ length: count }, (_, at) => ({ type: "tool_use", id: `t${at}`, name, input })),
  });

test.for([
  ["a stop reason that has no text", () => [assistant({ stop_reason: { toString: 1 } })]],
  [
    "a task's id that has no text",
    () => [
      calls("TodoWrite", { todos: [{ content: "a" }] }),
      calls("TaskUpdate", { taskId: { toString: 1 } }),
    ],
  ],
  ["10,000 tool calls in one message", () => [calls("Read", {}, 10_000)]],
])("the reading goes on past %s", ([, lines]) => {
  const { items, summary } = promptly(() => newReader()([...lines(), prompt("the end")]));
  expect(items.at(-1)[3]).toBe("the end");
  expect(summary.pending).toEqual({});
});

test("a date that no calendar has does not become the session's last", () => {
  const at = (timestamp) => jsonOf({ type: "user", message: { content: "hello" }, timestamp });
  const { summary } = newReader()([at("2026-19-39T00:00:00.000Z"), at("2026-01-02T00:00:00.000Z")]);
  expect(summary.lastAt).toBe("2026-01-02T00:00:00.000Z");
});
