import { expect, test } from "vitest";
import { CASES, MODULES } from "./support/node-variable-cases.ts";
import { fork, snapshot } from "./support/snapshots.ts";
import { sharedWorld } from "./support/world.ts";

const shared = sharedWorld();

async function evaluate(session, code, language = "node") {
  const run = await session.run(code, { language });
  return run.ok ? run.result : `${run.stderr ?? run.error}`;
}

async function prepare(session, code, language = "node") {
  expect(await session.run(code, { language }), code).toMatchObject({ ok: true });
}

async function forkOf(session) {
  return fork(shared.agent, await snapshot(session));
}

test("variables come back right or are named, also in a fork of a fork", async () => {
  const session = await shared.agent.start({ language: "node" });
  for (const [path, content] of Object.entries(MODULES))
    await session.call("session_write_file", { path, content });
  for (const [cell] of CASES) await prepare(session, `${cell}; undefined`);
  const first = await forkOf(session);
  const { recovered } = await first.run("1", { language: "node" });
  const { skipped_variables } = recovered ?? first.started;
  expect
    .soft(skipped_variables.map(({ name }) => name).sort(), JSON.stringify(skipped_variables))
    .toEqual(CASES.flatMap(([, , named]) => named ?? []).sort());
  expect.soft(skipped_variables).toEqual(
    expect.arrayContaining([
      { name: "safe", reason: "it is an instance of Safe, which has #private members" },
      { name: "promise", reason: "it is a pending promise" },
    ]),
  );
  const second = await forkOf(first);
  expect.soft(second.started.skipped_variables).toEqual([]);
  for (const each of [first, second])
    for (const [, check] of CASES) expect.soft(await evaluate(each, check), check).toBe("true");
});

test("TypeScript's enums, namespaces and parameter properties come back", async () => {
  const session = await shared.agent.start({ language: "typescript" });
  const cell = `enum Colour { Red, Green }
    namespace Units { const factor = 3; export const base = 2; export function scale(n: number) { return n * factor * base } }
    class Box { constructor(private readonly size: number) {} area(): number { return this.size ** 2 } }
    const box = new Box(3)`;
  await prepare(session, cell, "typescript");
  const forked = await forkOf(session);
  const check = "[Colour[Colour.Green], Units.scale(1), box.area(), box instanceof Box]";
  expect(await evaluate(forked, check, "typescript")).toBe("[ 'Green', 6, 9, true ]");
});

test("variables that take the names of Node's globals are saved like any other", async () => {
  const names = "Map Set URL URLSearchParams Buffer BigInt DataView Error Symbol Uint8Array process".split(
    " ",
  );
  const session = await shared.agent.start({ language: "node" });
  await prepare(
    session,
    "const all = [new Map([[1, 2n]]), new URLSearchParams('a=1'), new DataView(new ArrayBuffer(1))]",
  );
  await prepare(session, `const ${names.map((name) => `${name} = 1`)}`);
  const check = `[${names.join("+")}, all[0].get(1), all[1].get('a'), all[2].byteLength]`;
  expect(await evaluate(await forkOf(session), check)).toBe("[ 11, 2n, '1', 1 ]");
});

test("a variable hides one of Node's globals from cells alone, also after a restore", async () => {
  const session = await shared.agent.start({ language: "node" });
  const content = `module.exports = () => new Promise((done) =>
    setTimeout(done, 1, [process.release.name, new URL("http://localhost/").host, typeof Request]))`;
  await session.call("session_write_file", { path: "library.cjs", content });
  await prepare(session, "import { setTimeout } from 'node:timers/promises'; const URL = 'old'");
  await prepare(
    session,
    "const URL = 'mine', size = process([1]); function process(all) { return all.length }",
  );
  await prepare(session, "import { Request } from 'node:fs'", "typescript");
  const check = `[...await require('./library.cjs')(), URL, eval('URL'), process([1, 2]), size,
    await setTimeout(1, 'slept'), typeof Request].join(' ')`;
  for (const each of [session, await forkOf(session)])
    expect(await evaluate(each, check)).toBe("'node localhost function mine mine 2 1 slept function'");
});

test("a cell that declares a namespace gives its last expression", async () => {
  const session = await shared.agent.start({ language: "typescript" });
  expect(await evaluate(session, "namespace N { export const a = 1 }\nN.a", "typescript")).toBe("1");
});

test("raw JSON is named, on a Node that has it", async () => {
  const session = await shared.agent.start({ language: "node" });
  await prepare(session, "const raw = JSON.rawJSON?.('1')");
  expect((await forkOf(session)).started.skipped_variables).toEqual(
    "rawJSON" in JSON ? [{ name: "raw", reason: "it is raw JSON" }] : [],
  );
});

test("a function is saved however its cell spells it", async () => {
  const session = await shared.agent.start({ language: "node" });
  const cells = [
    "var a = { m() /* c */ { return 1 } }",
    "var b = { get m()\n{ return 2 } }",
    "var C = class{m=3}",
  ];
  for (const cell of cells) await prepare(session, cell);
  await prepare(session, "var d = { m(): number { return 4 } }", "typescript");
  expect(await evaluate(await forkOf(session), "[a.m(), b.m, new C().m, d.m()].join()")).toBe("'1,2,3,4'");
});

test("a cell's text and source map last as long as one of its functions", async () => {
  const session = await shared.agent.start({ language: "typescript" });
  await prepare(session, "enum A {\n\n\nB }\nconst kept = () => new Error().stack", "typescript");
  await prepare(session, "enum C {\n\n\nD }\nfunction declared() { return new Error().stack }", "typescript");
  await prepare(session, "require('v8').setFlagsFromString('--expose-gc')");
  const heapMb = async () => {
    const code = "require('vm').runInNewContext('gc')(); process.memoryUsage().heapUsed / 2 ** 20";
    return Number(await evaluate(session, code));
  };
  const before = await heapMb();
  const padding = `void "${"x".repeat(500_000)}"; void [${"0,".repeat(5000)}]`;
  for (let round = 0; round < 20; round++)
    await prepare(session, `enum E {}; var replaced = () => ${round}; ${padding}`, "typescript");
  await heapMb();
  expect((await heapMb()) - before).toBeLessThan(4);
  const lines = "[kept(), declared()].map((stack) => /<cell \\d+>:(\\d+)/.exec(stack)[1]).join()";
  expect(await evaluate(session, lines)).toBe("'5,5'");
  const calls = "[typeof kept(), typeof declared(), replaced()].join()";
  expect(await evaluate(await forkOf(session), calls)).toBe("'string,string,19'");
});
