import fc from "fast-check";
import { expect, test } from "vitest";
import { gemini } from "../../src/features/watch/agents/gemini/gemini.ts";
import { bent, jsonOf, promptly, pumped, runs, soup } from "../support/fuzz.ts";
import { CREDENTIAL, testAnyLines, transcriptReader } from "../support/fuzz-transcripts.ts";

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
const words = soup([...PIECES, CREDENTIAL], 6);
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

const newReader = () => transcriptReader(gemini, { name: "session-1" });

testAnyLines(newReader, lines, ENDING);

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
