import { runInNewContext, Script } from "node:vm";
import fc from "fast-check";
import { expect, test } from "vitest";
import { attempt } from "../../src/core/errors.ts";
import { rewrite } from "../../src/workers/node/rewrite.ts";
import { transformCell } from "../../src/workers/node/typescript.ts";
import { promptly, pumped, runs } from "../support/fuzz.ts";

// What well-formed programs do once rewritten is in src/workers/node/rewrite.test.ts.
const STATEMENTS = [
  ...[
    "var a",
    "var a = 1, [b] = []",
    "let c",
    "const {d} = {}",
    "class E {}",
    "function f() { while (a) a }",
  ],
  ...[
    "async function* g() { l: for (;;) await 1 }",
    "a",
    "(a)",
    "[a]",
    "`\n`",
    "/a/",
    "await a",
    "a++",
    "{}",
  ],
  ...[
    "{ a: 1 }",
    "() => {}",
    '"use strict"',
    "var async",
    "return",
    "class H { static { var i } [await 1] }",
  ],
];
const HEADS = [
  ...[
    "",
    "",
    "",
    "if (a) ",
    "else ",
    "l: ",
    "while (a) ",
    "do ",
    "for (var a of []) ",
    "for (var async of []) ",
  ],
  ...["for (var {a} = {};;) ", "for await (var [a] of []) ", "with (a) ", "await "],
];
const GAPS = ["\n", "\n", ";", ";", " ", "\r\n", "\u2028", "/*\n*/", "//\n", ")+(", ","];
const javaScript = fc
  .array(fc.tuple(...[GAPS, HEADS, STATEMENTS].map((all) => fc.constantFrom(...all))), { maxLength: 3 })
  .map((parts) => parts.flat().slice(1).join(""));

const compiles = (code) => attempt(() => new Script(code)) !== undefined;
const linesIn = (text) => text.split(/\r\n|[\n\r\u2028\u2029]/).length;

function checkRewriting(code) {
  const cell = attempt(() => rewrite(code));
  if (!cell) expect(() => rewrite(code)).toThrow(SyntaxError);
  const isValid =
    compiles(`(async () => {\n${code}\n})`) || (/^\{.*\}$/s.test(code) && compiles(`async () => [${code}]`));
  expect(cell !== undefined && compiles(cell.body) && compiles(cell.functions)).toBe(isValid);
  if (cell) expect(linesIn(cell.body)).toBe(linesIn(code) + 2);
}

test("JavaScript compiles once rewritten exactly where it did before, and keeps its lines", () => {
  const examples = [["{})+({}"], ["for (var async of []) a"]];
  fc.assert(fc.property(javaScript, checkRewriting), { ...runs(500), examples });
});

test("deep or endless JavaScript is rewritten or refused promptly", () => {
  const pieces = [
    "(",
    "[",
    "{",
    "}",
    " ",
    "\n",
    "a",
    ".a",
    "+",
    "=>",
    "`${",
    "/",
    "await ",
    "if(a)",
    "for(;;)",
    ";",
  ];
  const property = fc.property(pumped(pieces, 30_000), (code) => {
    try {
      expect(promptly(() => rewrite(`${code}`))).toHaveProperty("body");
    } catch (error) {
      expect(error.message).toMatch(/\(\d+:\d+\)$|call stack/);
    }
  });
  fc.assert(property, runs(15));
});

test.for(["function f(){for(;;);}\n", 'import"a"\n'])("30,000 times %j is rewritten promptly", (unit) => {
  const { imports, functions } = promptly(() => rewrite(unit.repeat(30_000)));
  expect(imports.at(-1)?.line ?? linesIn(functions) - 1).toBe(30_000);
});

test("TypeScript gives what the same code gives without its types", () => {
  const type = fc.letrec((tie) => ({
    type: fc.oneof(
      { maxDepth: 3 },
      fc.constantFrom("number", '"é😀"', "`a`", "typeof n"),
      fc
        .tuple(
          fc.constantFrom("Array<@>", "{\na?: @ }", "((x: @) => void)", "[@, ...any[]]", "(@ | null)"),
          tie("type"),
        )
        .map(([outer, inner]) => outer.replace("@", () => inner)),
    ),
  })).type;
  // What is between « and » is TypeScript's alone.
  const statement = fc.constantFrom(
    "var v«: @» = n++",
    "n += (1« as @»)«!»",
    "«type T = @»",
    "«interface I { a: @ }»",
    "n = («<U,>»(x«: @»)«: @» => x * 2)«<@>»(n)",
    "n += new (class { «private »a«: @» = 3 })().a",
    "«enum E { A }»",
    "«namespace N { export const a: @ = 1 }»",
  );
  const property = fc.property(fc.array(fc.tuple(statement, type), { maxLength: 4 }), (parts) => {
    const marked = `${parts.map(([text, type]) => `${text.replaceAll("@", () => type)};\n`).join("")}n`;
    const { names, body } = rewrite(transformCell(marked.replace(/[«»]/g, "")).code);
    const globals = { ...Object.fromEntries(names.map((name) => [name, undefined])), n: 1 };
    expect(runInNewContext(body, globals)()).toEqual([
      runInNewContext(marked.replace(/«[^»]*»/g, ""), { n: 1 }),
    ]);
  });
  fc.assert(property, runs(30));
});
