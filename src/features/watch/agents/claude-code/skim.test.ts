import fc from "fast-check";
import { expect, test } from "vitest";
import { runs } from "../../../../../test/support/fuzz.ts";
import { skimToolResult } from "./records.ts";

const FILLER = "x".repeat(3000);
const result = (content, more) => ({ tool_use_id: "toolu_1", type: "tool_result", content, ...more });
const recordOf = (...content) => ({
  parentUuid: "p",
  cwd: "/é",
  type: "user",
  message: { role: "user", content },
  uuid: "u",
  timestamp: "t",
});
const lineOf = (record, details = FILLER) =>
  Buffer.from(JSON.stringify({ ...record, toolUseResult: details }));
const skim = (line) => skimToolResult(line, () => false);

test("a skimmed record is the record without its content, whatever that imitates", () => {
  const marks = fc.constantFrom(
    '"}]},"',
    "}]},",
    ',"toolUseResult":',
    '},{"',
    '{"parentUuid"',
    "\\",
    '"',
    "é",
    "\n",
  );
  const property = fc.property(fc.array(marks), fc.array(marks), (content, details) => {
    const line = lineOf(recordOf(result(`${content.join("")}.`)), { file: FILLER + details.join("") });
    expect(skim(line)).toEqual(recordOf(result("")));
  });
  fc.assert(property, runs(100));
});

test.for([
  ["an error", lineOf(recordOf(result("no", { is_error: true })))],
  ["two results", lineOf(recordOf(result("a"), result("b")))],
  ["a result with a person's words", lineOf(recordOf(result("a"), { type: "text", text: "stop" }))],
  [
    "a torn record with the next one after it",
    Buffer.concat([lineOf(recordOf(result("a"))).subarray(0, -9), lineOf(recordOf())]),
  ],
])("%s is left to the parser", ([, line]) => {
  expect(skim(line)).toBeUndefined();
});
