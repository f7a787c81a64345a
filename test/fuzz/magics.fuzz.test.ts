import { spawnSync } from "node:child_process";
import { fileURLToPath } from "node:url";
import fc from "fast-check";
import { expect, test } from "vitest";
import { ALL_CASES_MS, pumped, runs, soup } from "../support/fuzz.ts";
import { python } from "../support/programs.ts";

const SHELL = [
  "echo ",
  "'",
  '"',
  "(",
  ")",
  "[",
  "{a}",
  "$a",
  "#",
  "007",
  "1x",
  " ",
  "é",
  "?",
  "%",
  "\\\n",
  "\\ ",
];
const command = fc.array(fc.constantFrom(...SHELL), { maxLength: 5 }).map((parts) => `x ${parts.join("")}.`);
const line = command.filter((text) => !text.includes("\n"));
/** A piece of a Python cell, and what it logs. */
const pythonParts = fc.oneof(
  command.map((text) => [`!${text}`, text]),
  command.map((text) => [`if True:\n    out = !${text}`, text]),
  line.map((text) => [`%time ${text}`, ["time", text]]),
  line.map((text) => [`for _ in [1]:\n\tt, [u] = %timeit ${text}`, ["timeit", text]]),
  fc.constantFrom(
    ["log(7\n%len('abcd'))", 3],
    ["log(1\n!= 2)", true],
    ["log('''\n!ls\n%time\nlen?\n''')", "\n!ls\n%time\nlen?\n"],
    ["%env a=\\\nb", ["env", "a= b"]],
    ["a.*b*?", ["psearch", "a.*b*"]],
    ["log('a = !b')", "a = !b"],
    ["len?", ["pinfo", "len"]],
    ["log([1,\n2])", [1, 2]],
  ),
);

/** What each cell logs, or the name of what it raises. One Python does them all. */
function throughMagics(cells) {
  const [script, package_] = ["../support/run_magics.py", "../../src/workers/python"].map((path) =>
    fileURLToPath(new URL(path, import.meta.url)),
  );
  const options = {
    input: JSON.stringify(cells),
    encoding: "utf8",
    env: {},
    timeout: ALL_CASES_MS,
    maxBuffer: 2 ** 26,
  };
  const { stdout, stderr, status } = spawnSync(python, ["-B", "-W", "ignore", script, package_], options);
  expect(status, stderr).toBe(0);
  return JSON.parse(stdout);
}

test("each magic and shell line arrives word for word, and Python's own lines stay", () => {
  const found = ["pip download a \\\n  --build 007", "grep \\\n?1x."].map((text) => [[`!${text}`, text]]);
  const cells = [...found, ...fc.sample(fc.array(pythonParts, { maxLength: 5 }), runs(300))];
  const sources = cells.map((parts) => parts.map(([text]) => text).join("\n"));
  for (const [at, logged] of throughMagics(sources).entries())
    expect(logged, sources[at]).toEqual(cells[at].map(([, expected]) => expected));
});

test("a cell magic gets its body word for word, wherever it stands", () => {
  const parts = fc.array(pythonParts, { maxLength: 3 });
  const cells = fc.sample(
    fc.tuple(parts, fc.constantFrom("", "\n", "# a\n"), soup([...SHELL, "\n!", "\n%", "\n", '"""'])),
    runs(300),
  );
  cells.push([[["if True:\n    out = !x", "x"]], "", "\0"]);
  const sources = cells.map(
    ([before, gap, body]) => `${before.map(([text]) => `${text}\n`).join("")}${gap}%%bash -s a\n${body}.`,
  );
  for (const [at, logged] of throughMagics(sources).entries()) {
    const [before, , body] = cells[at];
    expect(logged, sources[at]).toEqual([
      ...before.map(([, expected]) => expected),
      ["bash", "-s a", `${body}.\n`],
    ]);
  }
});

test("any other text runs or gets an ordinary error, promptly", () => {
  const pieces = [
    ...SHELL,
    "!",
    "%%",
    "bash",
    "pip",
    "%time ",
    "-n",
    "--out",
    ">>> ",
    "*",
    "a",
    ".",
    "=",
    "\n",
    "\r",
    "\t",
    "\f",
    "\ufeff",
    "if a:",
    "{",
    "}",
  ];
  // Each line that is rewritten costs one more parse, so these are single lines.
  const long = fc.sample(
    pumped(
      pieces.filter((piece) => !/[\n\r]/.test(piece)),
      50_000,
    ),
    runs(15),
  );
  const sources = [...fc.sample(soup(pieces), runs(500)), ...long.map((text) => `${text}`)];
  sources.push(">>> ".repeat(25_000));
  const ORDINARY = /^(Syntax|Indentation|Tab|Usage|Value|Recursion|Memory)Error$/;
  for (const [at, outcome] of throughMagics(sources).entries())
    if (!Array.isArray(outcome)) expect(outcome, sources[at].slice(0, 200)).toMatch(ORDINARY);
});
