import { writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { gemini } from "../../src/features/watch/agents/gemini/gemini.ts";
import { SegmentReader } from "../../src/features/watch/reading/reader.ts";
import { scratchFolder } from "../support/folders.ts";
import { bent, jsonOf, promptly, pumped, runs, soup } from "../support/fuzz.ts";

const SECRET = "a1B2c3".repeat(6);
const PIECES = [
  ...[
    "<session_context>",
    "Workspace Directories:**\n  - ",
    "<hook_context>",
    "</hook_context>",
    "</state_snapshot>",
  ],
  ...[
    "[API Error: ",
    '"message":"',
    "quota will reset after 1h",
    "]",
    "\\",
    "Request cancelled",
    "\nExit Code: 1",
  ],
  ...['{"$set":', " ", "\n", "\0", "\ud83d", "é", "word"],
];
const words = soup([...PIECES, ` ${["gh", "p_", SECRET].join("")} `], 6);
const id = fc.constantFrom("m-1", "m-2", "7", "constructor", "__proto__");
const timestamp = fc.constantFrom(
  "2026-01-02T03:04:05.000Z",
  "2026-19-39T03:04:05.000Z",
  "2026-01-02",
  1.8e12,
);
const record = (fields) => fc.record(fields, { noNullPrototype: true });
const some = (kind) => fc.array(kind, { minLength: 1, maxLength: 2 });
const call = record({
  id,
  timestamp,
  name: fc.constantFrom("run_shell_command", "replace", "write_todos", "ask_user", "invoke_agent"),
  status: fc.constantFrom("scheduled", "success", "cancelled"),
  args: record({
    ...{ command: words, file_path: words, prompt: words, agent_name: words },
    ...{ todos: some(record({ description: words })), questions: some(record({ question: words })) },
  }),
  result: some(record({ functionResponse: record({ id, response: record({ output: words }) }) })),
});
const tokens = record({ input: fc.nat(9), cached: fc.nat(9), output: fc.nat(9) });
const content = fc.oneof(words, some(record({ text: words })));
const message = fc.oneof(
  record({ id, timestamp, type: fc.constantFrom("user", "user", "info", "error"), content }),
  record({
    id,
    timestamp,
    type: fc.constant("gemini"),
    content,
    model: words,
    tokens,
    toolCalls: some(call),
  }),
);
const records = fc.oneof(
  { arbitrary: message, weight: 5 },
  record({ sessionId: id, directories: some(words), messages: some(message) }),
  record({ $set: record({ summary: words, messages: some(message) }) }),
  record({ $rewindTo: id }),
);
const torn = fc.tuple(records, fc.nat(200)).map(([whole, cut]) => jsonOf(whole).slice(0, cut));
const lines = fc.array(fc.oneof({ arbitrary: bent(records).map(jsonOf), weight: 8 }, torn), { maxLength: 8 });
const ENDING = [{ $patch: {} }, { id: "last", type: "user", content: "the end" }].map(jsonOf);

function newReader() {
  const [path, reader] = [join(scratchFolder(), "session-1.jsonl"), new SegmentReader()];
  return (lines, from) => {
    const bytes = Buffer.from(lines.map((line) => `${line}\n`).join(""));
    writeFileSync(path, bytes);
    const file = { agent: "gemini", path, name: "session-1", isAgents: false, size: bytes.length };
    const { segment, failure } = reader.read({ file, from });
    expect(failure).toBeUndefined();
    gemini.endOf(file);
    return { ...segment, items: JSON.parse(segment.items), summary: segment.bookmark.summary };
  };
}

test("no line stops the reading, and what is kept is masked, storable and rightly dated", () => {
  const read = newReader();
  const property = fc.property(lines, (lines) => {
    const { items, summary, responses } = read([...lines, ...ENDING]);
    expect(items.at(-1)[3]).toBe("the end");
    const texts = [];
    JSON.stringify([items, summary], (_, value) => (typeof value === "string" ? texts.push(value) : value));
    expect(
      texts.filter((text) => text.includes(SECRET) || text.includes("\0") || !text.isWellFormed()),
    ).toEqual([]);
    for (const at of [summary.lastAt, summary.cutOff?.resetsAt, ...items.map((item) => item[2])].filter(
      Boolean,
    ))
      expect(new Date(at).toJSON()).toBe(at);
    const counts = JSON.parse(responses).flatMap((response) => response.slice(1, 5));
    expect(counts.filter((count) => !Number.isSafeInteger(count) || count < 0)).toEqual([]);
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

test("long, repetitive text is read promptly", () => {
  const read = newReader();
  const property = fc.property(pumped(PIECES, 100_000), (pump) => {
    const text = `${pump}`;
    const messages = [
      ...[text, `<session_context>${text}`].map((content) => ({ type: "user", content })),
      { type: "error", content: `[API Error: ${text}` },
    ];
    expect(promptly(() => read([...messages.map(jsonOf), text])).isLast).toBe(true);
  });
  fc.assert(property, runs(6));
});
