import { expect, test } from "vitest";
import { TOOLS } from "./catalogue.ts";
import { adviceForAPerson, resultForAPerson } from "./for-a-person.ts";

test.each([
  [
    "Wait for its run with run_inspect or end it with run_cancel, then try again.",
    "Wait for its run to end, or cancel it, then try again.",
  ],
  [
    "Wait for them with run_inspect, cancel some with run_cancel, or use another session.",
    "Wait for them, cancel some, or use another session.",
  ],
  [
    "Ask the person to run: sessionwell allow read /data\nOr write it in the workdir",
    "Run: `sessionwell allow read /data`\nOr write it in the workdir",
  ],
  [
    "2 private changes, not in the project until the person runs: sessionwell apply s",
    "2 private changes, not in the project until you run: `sessionwell apply s`",
  ],
  [
    "Split the work, or the person can set X=2 for new sessions.",
    "Split the work, or you can set X=2 for new sessions.",
  ],
  [
    'Call install_package {"session_id":"s","package":"six"}. Then run the code.',
    "Ask your agent to install it. Then run the code.",
  ],
  [
    "It has not finished: run_inspect has its output so far. Pass page_size for more.",
    "It has not finished.",
  ],
  [
    'The change to tools/session_list.py and "run_cancel" is private.',
    'The change to tools/session_list.py and "run_cancel" is private.',
  ],
])("a person reads: %s", (advice, expected) => {
  expect(adviceForAPerson(advice)).toBe(expected);
});

test("advice names no tool of the catalogue", () => {
  for (const { name } of TOOLS)
    expect(adviceForAPerson(`It is gone. ${name} shows others.`)).toBe("It is gone.");
});

test("a team's member is sent to the operator, and what code wrote is left alone", () => {
  const said = "Ask the person to run: sessionwell allow gpu";
  const run = { stdout: said, outputs: [{ data: { note: said } }] };
  expect(resultForAPerson({ runs: [{ ...run, blocked: { remedy: said } }] }, true)).toEqual({
    runs: [{ ...run, blocked: { remedy: "Ask the server's operator to run: `sessionwell allow gpu`" } }],
  });
});

test("in a cell's outputs, only Sessionwell's own lines are reworded", () => {
  const advice = "Mend that and run it again, or pass restart=true to give up this language's variables.";
  const text = `${advice}\n[sessionwell] ${advice}\n`;
  const printed = { form: "text", stream: "stdout", text };
  const own =
    "Mend that and run it again, or have your agent restart it, which gives up this language's variables.";
  expect(resultForAPerson({ outputs: [printed, { ...printed, stream: "stderr" }] }, false)).toMatchObject({
    outputs: [printed, { text: `${advice}\n[sessionwell] ${own}\n` }],
  });
});
