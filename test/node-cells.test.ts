import { beforeAll, describe, expect, test } from "vitest";
import type { Session } from "./support/agent.ts";
import { sharedWorld } from "./support/world.ts";

const shared = sharedWorld();
let session: Session;
beforeAll(async () => {
  session = await shared.agent.start({ language: "node" });
});

const has = (text) => expect.stringContaining(text);
const like = (pattern) => expect.stringMatching(pattern);
const failure = (stderr) => ({ ok: false, verdict: "RTE", exit_code: 1, stderr });
const write = (path, text) =>
  `require("fs").mkdirSync(require("path").dirname("${path}"), { recursive: true });
   require("fs").writeFileSync("${path}", ${JSON.stringify(text)})`;

// A name, the cells, and the last cell's result or fields. Unless named, its streams are empty.
const JAVASCRIPT = [
  ["the last expression", ["const x = 20", "x; x + 1;"], "21"],
  ["an object", ["{ a: 1, b: new Map([[1, 2]]) }"], "{ a: 1, b: Map(1) { 1 => 2 } }"],
  ["only a comment", ["// nothing"], {}],
  ["the last result", ["6", "_ * 7"], "42"],
  ["any keyword again", ["const r = 1", "let r = 2", "class r {}", "function r() {}", "var r = 5", "r"], "5"],
  ["a let without a value", ["let u = 1", "let u\n[u]"], "[ undefined ]"],
  ["a failed initializer", ["const f1 = nope", "const f1 = 2; f1"], "2"],
  ["patterns", ["const { p, q: [s = 2, ...t] } = { p: 1, q: [] }", "[p, s, t]"], "[ 1, 2, [] ]"],
  ["var in blocks", ["for (var i of [1]) { var j = 2; let k }", "[i, j, typeof k]"], "[ 1, 2, 'undefined' ]"],
  ["hoisting", ["early()\nfunction early() { return 1 }\nearly()"], "1"],
  [
    "callers see a new function",
    ["function a() { return 1 }\nconst b = () => a()", "function a() { return 2 }", "b()"],
    "2",
  ],
  [
    "await",
    ["const w = await new Promise((r) => setTimeout(r, 1, 3))", "for await (const v of [w]) console.log(v)"],
    { stdout: "3\n" },
  ],
  ["a call's promise", ["async function main() { await null; return 1 }\nmain()"], "1"],
  ["a held promise", ["held = new Promise(() => {})"], "Promise { <pending> }"],
  [
    "imports",
    ['import path, { sep } from "node:path"; import * as os from "os"', "[path.sep, sep, os.EOL]"],
    "[ '/', '/', '\\n' ]",
  ],
  ["import() and require", ['(await import("node:fs")).default === require("fs")'], "true"],
  [
    "a missing export",
    ['\nimport { nope } from "os"'],
    failure(like(/no export named 'nope'\n +at <cell \d+>:2/)),
  ],
  [
    "workdir files",
    [
      write("m.mjs", "export default 1"),
      write("c.cjs", "exports.n = 2"),
      'import m from "./m.mjs"; m + require("./c.cjs").n',
    ],
    "3",
  ],
  [
    "a mended file",
    [
      write("bad.mjs", "("),
      'import "./bad.mjs"',
      write("bad.mjs", "export const n = 1"),
      'import { n } from "./bad.mjs"; n',
    ],
    "1",
  ],
  ["export", ["export const e = 1; export default function d() { return e }", "d()"], "1"],
  [
    "a pasted script",
    ["#!/usr/bin/env node\nrequire.main === module && import.meta.dirname === __dirname"],
    "true",
  ],
  ["globals", ["[fetch, URL, Buffer, structuredClone, TextEncoder].every(Boolean)"], "true"],
  ["a global's name", ['const crypto = require("crypto")', "typeof crypto.createHash"], "'function'"],
  [
    "ordered output",
    [
      'console.log(1); require("child_process").execSync("echo 2", { stdio: "inherit" }); console.log({ a: 3 })',
    ],
    { stdout: "1\n2\n{ a: 3 }\n" },
  ],
  [
    "a trace",
    ["function boom() {\n  throw new Error('no')\n}", "\n\nboom()"],
    failure(like(/^Error: no\n +at boom \(<cell \d+>:2:9\)\n +at <cell \d+>:3:\d+\n$/)),
  ],
  [
    "a trace after await",
    ["async function late() {\n await 0; null.x }\nawait late()"],
    failure(like(/late \(<cell \d+>:2:\d+\)\n +at async <cell \d+>:3:\d+\n$/)),
  ],
  [
    "a syntax error",
    ["console.log(1)\nlet = = 2"],
    failure(like(/^SyntaxError: .*\n +at <cell \d+>:2:7\nlet = = 2\n {6}\^\n$/)),
  ],
  ["a thrown value", ["throw { a: 1 }"], failure("Uncaught { a: 1 }\n")],
  ["a rejection", ["void Promise.reject(new Error('lost'))"], { stderr: has("rejection:\nError: lost") }],
  [
    "a callback's exception",
    ["setTimeout(() => { throw new Error('cb') }); await new Promise((r) => setTimeout(r, 5))"],
    { stderr: has("Error: cb") },
  ],
  [
    "process.exit",
    ["process.exit(3); console.log('no')"],
    { ok: false, exit_code: 3, stderr: has("process.exit(3)") },
  ],
  [
    "process.exit in a callback",
    ["await new Promise(() => setTimeout(process.exit, 1, 4))"],
    { ok: false, exit_code: 4, stderr: has("exit(4)") },
  ],
  ["process.exitCode", ["void (process.exitCode = 2)"], { ok: false, exit_code: 2 }],
  [
    "pipelines to stdout",
    [
      'for (const text of "ab") await require("stream/promises").pipeline(require("stream").Readable.from(text), process.stdout)',
    ],
    { stdout: "ab" },
  ],
  ["an ended stream", ["void process.stdout.end()", "console.log(1)"], { stdout: "1\n" }],
  [
    "a function in a thread",
    [
      "async function sum() { let n = 0; for (const i of [1, 2]) n += await i; while (n < 5) n++; return n }",
      `const thread = new (require("worker_threads").Worker)(sum + ";sum().then((n) => require('worker_threads').parentPort.postMessage(n))", { eval: true });
     await require("events").once(thread, "message")`,
    ],
    "[ 5 ]",
  ],
  [
    "no channel in children",
    ['require("child_process").execSync("(true <&3 || true >&4) 2>/dev/null || echo shut").toString()'],
    "'shut\\n'",
  ],
];

const TYPESCRIPT = [
  ["types", ["interface P { x: number }\nconst tp: P = { x: 1 } satisfies P", "(tp as P).x"], "1"],
  ["enums", ["enum Color { Red, Blue }", "enum Color { Green }", "Color"], "{ '0': 'Green', Green: 0 }"],
  ["type arguments", ["const id = (v) => v", "id<Number>(2)"], "2"],
  ["namespaces", ["namespace N { export const v = 1 }", "N.v"], "1"],
  ["parameter properties", ["class V { constructor(public x: number) {} }", "new V(await 1)"], "V { x: 1 }"],
  ["an import for later", ['import { EOL, CpuInfo } from "os"; enum Z {}', "EOL"], "'\\n'"],
  [
    "a trace",
    ["type A = 1\nenum B {\n\n\nC }\n\n\nthrow new Error('ts')"],
    failure(like(/^Error: ts\n +at <cell \d+>:8:\d+\n$/)),
  ],
  ["a syntax error", ["\nlet a: = 1"], failure(like(/^SyntaxError: .*\n +at <cell \d+>:2:/))],
  [
    "files",
    [
      write("lib/e.ts", "export enum E { A = 7 }\nexport type T = 1"),
      write("lib/index.ts", 'import { E, T } from "./e.js"\nexport const seven: T = E.A'),
      'import { seven } from "./lib"; seven',
    ],
    "7",
  ],
  ["a required file", [write("r.ts", "const r: number = 1; module.exports = r"), 'require("./r.ts")'], "1"],
];

describe.each([
  ["node", JAVASCRIPT],
  ["typescript", TYPESCRIPT],
])("%s", (language, cases) => {
  test.each(cases)("%s", async (_name, cells, expected) => {
    let run = {};
    for (const cell of cells) run = await session.run(cell, { language });
    const fields = typeof expected === "string" ? { result: expected } : expected;
    expect(run).toMatchObject({ ok: true, stdout: "", stderr: "", ...fields });
    expect(run.result).toBe(fields.result);
    expect(run.recovered).toBeUndefined();
  });
});

test.each([
  'console.log(require("fs").readFileSync(0, "utf8"))',
  'console.log(require("fs").readFileSync("/dev/stdin", "utf8"))',
  'require("readline").createInterface({ input: process.stdin }).on("line", console.log)',
  'import { stdin } from "node:process"; for await (const part of stdin) console.log(String(part))',
  'require("child_process").execSync("cat; echo", { stdio: "inherit" })',
])("stdin and then its end: %s", async (code) => {
  for (const stdin of ["one", "twö", undefined]) {
    const { stdout, stderr } = await session.run(code, { stdin });
    expect([stdout.trim(), stderr]).toEqual([stdin ?? "", ""]);
  }
});

test.each([
  ["required", 'require("required")'],
  ["imported", 'import imported from "imported"; imported'],
])("a missing package names the tool, and works once it is %s again", async (name, code) => {
  await session.value(write("node_modules/other/index.js", ""));
  const { stderr } = await session.run(code);
  expect(stderr).not.toContain("runtime");
  expect(stderr.trim().split("\n").at(-1)).toMatch(new RegExp(`install_package.*"${name}"`));
  await session.value(write(`node_modules/${name}/package.json`, '{"exports":"./lib.js"}'));
  await session.value(write(`node_modules/${name}/lib.js`, "module.exports = 9"));
  expect(await session.value(code)).toBe("9");
});

test("a throw-away run waits for its timers, as a script does", async () => {
  const run = (code) => shared.agent.call("execute_code", { language: "js", code });
  expect(await run("void setTimeout(() => console.log(1), 50)")).toMatchObject({ ok: true, stdout: "1\n" });
  expect(await run("setTimeout(() => null.x, 5)")).toMatchObject(failure(has("TypeError")));
});

test("variables are listed without running code, and outlive shadowed globals", async () => {
  const own = await shared.agent.start({ language: "node" });
  await own.value(`import fs from "fs"
    const list = [1, 2], bytes = new Uint16Array(2), trap = new Proxy({}, { getPrototypeOf() { throw 1 } })
    class Sly extends Map { get size() { throw 1 } }
    const sly = new Sly(), JSON = 1, process = 2
    void Object.defineProperty(globalThis, "lazy", { get() { throw 1 } })`);
  await own.run("const never = nope");
  const { variables } = await own.call("session_inspect");
  expect(
    Object.fromEntries(variables.map(({ name, type, size }) => [name, [type, size].join(" ").trim()])),
  ).toEqual({
    list: "Array 2",
    bytes: "Uint16Array 2",
    trap: "Proxy",
    Sly: "class",
    sly: "Sly 0",
    JSON: "number",
    process: "number",
    lazy: "getter",
  });
});
