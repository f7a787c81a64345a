import { createContext, runInContext } from "node:vm";
import fc from "fast-check";
import { expect, test } from "vitest";
import { runs } from "../../../test/support/fuzz.ts";
import { Edits } from "./edits.ts";
import { DUE, HOOKS } from "./guards.ts";
import { rewrite } from "./rewrite.ts";
import { Run } from "./run.ts";

// `#` becomes a number of the statement's own, and `@` another statement.
const SIMPLE = [
  "log(#)",
  "var v# = #, w#",
  "log(await #)",
  "n += await(1)",
  "var [p#, { q# = 2 }] = [#, {}]",
  "log(line())",
];
const NESTING = [
  "if (n % 2) @",
  "if (n > 99) {} else @",
  "for (var i# = 0; i# < 2; i#++) @",
  "for (var k# in { a: 1 }) @",
  "for await (const e of [1, 2]) @",
  "l#: m#: for (let j = 0; j < 2; j++) { @\ncontinue l# }",
  "do @\nwhile (false)",
  "try { @ } finally { log(n) }",
  "{ let n = #; @ }",
  "await (async () => { @ })()",
];
const OUTERMOST = [
  "let a#",
  "const { b# = await 1 } = {}",
  "const c# = () => #",
  "class D# { static { for (var z of [1]) log(z) } }",
  "log(f#());function f#() {\nwhile (n < 3) n++\nreturn line() }",
];

const { statement } = fc.letrec((tie) => ({
  statement: fc.oneof(
    { maxDepth: 3 },
    fc.constantFrom(...SIMPLE),
    fc.tuple(fc.constantFrom(...NESTING), tie("statement")).map(([outer, inner]) => (depth) => {
      const text = typeof inner === "string" ? inner : inner(depth + 1);
      return outer.replaceAll("#", `#${depth}`).replace("@", text);
    }),
  ),
}));
const programs = fc
  .array(
    fc.tuple(
      fc.oneof(statement, fc.constantFrom(...OUTERMOST)),
      fc.constantFrom("\n", ";", ";\r\n", " // é\n"),
    ),
  )
  .map((parts) =>
    parts
      .map(
        ([part, gap], at) => (typeof part === "string" ? part : part(0)).replaceAll("#", `${at + 1}0`) + gap,
      )
      .join(""),
  );

function newContext() {
  const logged = [];
  const line = () => /cell:(\d+)/.exec(new Error().stack)[1];
  const hooks = { poll() {}, run: new Run(() => {}) };
  const context = createContext({
    n: 0,
    log: (value) => void logged.push(value),
    line,
    [HOOKS]: hooks,
    [DUE]: [1],
  });
  return {
    logged,
    run: hooks.run,
    evaluate: (code) => runInContext(code, context, { filename: "cell", lineOffset: -1 }),
  };
}

test("a rewritten cell does what its text does, on the same lines, and leaves its names behind", async () => {
  await fc.assert(
    fc.asyncProperty(programs, async (program) => {
      const { names, functions, body } = rewrite(`${program}n`);
      const shown = `JSON.stringify([${names}].map((value) => value?.name ?? value))`;
      const plain = newContext();
      const expected = await plain.evaluate(`(async () => {\n${program}return [n, ${shown}] })()`);
      const cell = newContext();
      cell.evaluate(names.map((name) => `globalThis.${name} = undefined;`).join(""));
      cell.evaluate(functions);
      const [value] = await cell.evaluate(body)(cell.run);
      expect([value, cell.evaluate(shown), cell.logged]).toEqual([...expected, plain.logged]);
    }),
    runs(200),
  );
});

test.each([
  ['import a, { b as c, "d-e" as f } from "m"', ["a", "c", "f"]],
  ["export class A {}\nexport default 1\nexport { A as B }", ["A"]],
  ["for (var [a, ...b] of []) { let c; var d }", ["a", "b", "d"]],
  ["function f() { var inner }\n{ class Inner {} }", ["f"]],
])("the names of %s", (code, names) => {
  expect(rewrite(code).names).toEqual(names);
});

test("the guards of a function's loops move no column of the cell", () => {
  const code = "function f(){for(;;){}} throw new Error('x')";
  const edits = new Edits(code);
  edits.appendLeft(code.indexOf("{}") + 1, "guard();");
  edits.replaceInPlace({ start: 0, end: code.indexOf(" throw") }, ";");
  expect(edits.toString().indexOf("throw")).toBe(code.indexOf("throw"));
});
