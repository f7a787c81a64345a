import { expect, test } from "vitest";
import { cellCodeOf, idsIn } from "./searched-calls.ts";

const IN_JSON = JSON.stringify('a = "b"\nplot()');
const PATCH = `*** Update File: a.py\n+other\n*** Update File: a.ipynb\n@@\n-old\n+${IN_JSON}\n*** End Patch`;

test.each([
  ["mcp_sessionwell_execute_code", { code: "1" }, "1"],
  ["replace", { file_path: "a.ipynb", new_string: IN_JSON }, '"a = "b"\nplot()"'],
  ["apply_patch", { patch: PATCH }, '"a = "b"\nplot()"'],
  ["write_file", { file_path: "a.py", content: "1" }, undefined],
])("the cell's code in a call of %s", (tool, input, code) => {
  expect(cellCodeOf(tool, input)).toBe(code);
});

test("a new commit is found in plain output and in JSON, and one that is only listed is not", () => {
  const output = "[main (root-commit) 1234abc] One\n5678def Listed\n[detached HEAD 9012fed] Two";
  for (const text of [output, JSON.stringify({ output })])
    expect(idsIn(text)).toEqual(["1234abc", "9012fed"]);
});
