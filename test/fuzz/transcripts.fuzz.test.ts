import { writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { SegmentReader } from "../../src/features/watch/reading/reader.ts";
import { scratchFolder } from "../support/folders.ts";
import { bent, jsonOf, promptly, pumped, runs, soup } from "../support/fuzz.ts";

const SECRET = "a1B2c3".repeat(6);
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
const words = soup([...PIECES, ` ${["gh", "p_", SECRET].join("")} `], 6);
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

function newReader() {
  const [path, reader] = [join(scratchFolder(), "chat.jsonl"), new SegmentReader()];
  return (lines, from) => {
    const bytes = Buffer.from(lines.map((line) => `${line}\n`).join(""));
    writeFileSync(path, bytes);
    const file = { path, name: "chat", projectFolder: "-p", isAgents: false, size: bytes.length };
    const { segment, failure } = reader.read({ file, from });
    expect(failure).toBeUndefined();
    expect(segment.bookmark.offset).toBe(bytes.length);
    return { ...segment, items: JSON.parse(segment.items), summary: segment.bookmark.summary };
  };
}

test("no line stops the reading, and what is kept is masked, storable and rightly dated", () => {
  const read = newReader();
  const property = fc.property(lines, (lines) => {
    const { items, summary } = read([...lines, prompt("the end")]);
    expect(items.at(-1)[3]).toBe("the end");
    const texts = [];
    JSON.stringify([items, summary], (_, value) => (typeof value === "string" ? texts.push(value) : value));
    expect(
      texts.filter((text) => text.includes(SECRET) || text.includes("\0") || !text.isWellFormed()),
    ).toEqual([]);
    for (const at of [summary.startedAt, summary.lastAt, ...items.map((item) => item[2])].filter(Boolean))
      expect(new Date(at).toJSON()).toBe(at);
  });
  fc.assert(property, runs(150));
});

test("reading on from a bookmark gives the summary that reading it whole gives", () => {
  const read = newReader();
  const property = fc.property(lines, lines, (first, second) => {
    const stored = JSON.parse(JSON.stringify(read(first).bookmark));
    expect(read([...first, ...second], stored).summary).toEqual(read([...first, ...second]).summary);
  });
  fc.assert(property, runs(40));
});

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
