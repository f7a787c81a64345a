import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { BUILT_INS, CLOSURES, FILES, MODULES, ORDINARY } from "./support/node-state-cases.ts";
import { CARRIED, compare } from "./support/oracle.ts";
import { fork, snapshot } from "./support/snapshots.ts";
import { sharedWorld } from "./support/world.ts";

const shared = sharedWorld();

function write(name, content) {
  const path = join(shared.world.project, name);
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, content);
}

beforeAll(() => {
  for (const [name, content] of Object.entries(FILES)) write(name, content);
});

test.for([
  ["patches of Node", BUILT_INS],
  ["closures, private fields and modules", [...ORDINARY, ...CLOSURES, ...MODULES]],
])("%s come back through a crash and a fork, and nothing is named", async ([, cases]) => {
  const cells = [`${cases.map(([cell]) => cell).join(";\n")}; void 0`, "0"];
  const probe = cases.map(([, question]) => question);
  const outcome = await compare(shared, { language: "node", cells, probe, by: ["crash", "fork"] });
  expect(outcome).toMatchObject(CARRIED);
  expect(outcome.answers.filter((answer) => answer.includes("failed with"))).toEqual([]);
});

test("a module whose state does not come back is named, with the runs that changed it", async () => {
  const session = await shared.agent.start({ language: "node" });
  const run = async (code) => {
    const { ok, run_id, stderr } = await session.run(code, { language: "node" });
    expect(ok, stderr).toBe(true);
    return run_id;
  };
  await run("const load = (name) => require(process.env.PROJECT + '/' + name)");
  await run(
    "const db = load('db.cjs'), plugged = load('node_modules/plugged'); function start() { db.open() }",
  );
  await run("require('fs').writeFileSync('rows.json', '[1]'); const { rows } = load('reads.cjs')");
  await run("require('fs').writeFileSync('rows.json', '[2]')");
  await run("console.time('load'); performance.mark('start'); const { take } = load('tickets.cjs'); take()");
  await snapshot(session);
  const opened = await run("start()");
  await run("1 + 1");
  const extended = await run("plugged.extend('utc')");
  const patched = await run("Math.pending = new Promise(() => {}); Math.answer = 42");
  await run("require.cache[process.env.PROJECT + '/shared.cjs'] = { exports: {} }");
  const forked = await fork(shared.agent, await snapshot(session));
  expect(forked.started.skipped_variables).toEqual(
    expect.arrayContaining([
      { name: "module db.cjs", reason: expect.stringMatching(/^its server cannot be saved/), runs: [opened] },
      { name: "module plugged", reason: expect.stringMatching(/^its utc cannot be saved/), runs: [extended] },
      {
        name: "module Math",
        reason: "its Math.pending cannot be saved: it holds a pending promise",
        runs: [patched],
      },
      expect.objectContaining({ name: "module tickets.cjs" }),
      { name: "module node:console", reason: expect.stringMatching(/console.time/) },
      { name: "module node:perf_hooks", reason: expect.stringMatching(/performance.mark/) },
      { name: "module shared.cjs", reason: "it was replaced in require.cache" },
      { name: "module reads.cjs", reason: "importing it again gave it other data than it had" },
    ]),
  );
  expect(forked.started.skipped_variables).toHaveLength(8);
  // A module is never left half changed.
  expect((await forked.run("[db.isReady(), Math.answer]", { language: "node" })).result).toBe(
    "[ false, 42 ]",
  );
});

test("a module that was edited is named, and keeps the cells' changes but not its old constants", async () => {
  const source = (step) => `let n = 0; const step = ${step}; exports.next = () => (n += step)`;
  write("edited.cjs", source(1));
  write("script.cjs", "require('fs').appendFileSync('ran', '.')");
  const session = await shared.agent.start({ language: "node" });
  const code =
    "require(process.env.PROJECT + '/script.cjs'); const { next } = require(process.env.PROJECT + '/edited.cjs'); next()";
  await session.run(code, { language: "node" });
  const saved = await snapshot(session);
  write("edited.cjs", source(10));
  const forked = await fork(shared.agent, saved);
  expect(forked.started.skipped_variables).toEqual([
    { name: "module edited.cjs", reason: expect.stringMatching(/^its file has changed/) },
  ]);
  const asked = await forked.run("[next(), require('fs').readFileSync('ran', 'utf8')]", { language: "node" });
  expect(asked.result).toBe("[ 11, '.' ]");
});
