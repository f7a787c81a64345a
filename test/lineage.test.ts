import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import type { Session } from "./support/agent.ts";
import { allow } from "./support/grants.ts";
import { type Cell, cellsOf, pickedIds, runAfresh, shown } from "./support/lineage.ts";
import {
  ANALYSIS,
  ARRAY_CASES,
  JAVASCRIPT_CASES,
  PYTHON_CASES,
  SHELL_CASES,
} from "./support/lineage-cases.ts";
import { generatedProgram, VARIABLES } from "./support/lineage-programs.ts";
import { needs } from "./support/programs.ts";
import { newWorld, sharedWorld } from "./support/world.ts";

const SEEDS = Number(process.env.SESSIONWELL_TEST_LINEAGE ?? 4);
const shared = sharedWorld();
let original: Session;
let replay: Session;
beforeAll(async () => {
  [original, replay] = [await shared.agent.start(), await shared.agent.start()];
});

async function picksOf(variable: string, cells: Cell[], ids: string[]): Promise<Cell[]> {
  const picked = await pickedIds(original, variable);
  return cells.filter((_, at) => picked.includes(ids[at]));
}

async function check(text: string, language: string): Promise<void> {
  const cells = cellsOf(text, language);
  const picked = await picksOf("x", cells, await runAfresh(original, cells));
  const value = await shown(original, "x", language);
  expect(value).not.toMatch(/^failed/);
  await runAfresh(replay, picked);
  expect(await shown(replay, "x", language), JSON.stringify(picked)).toBe(value);
  expect(picked.filter((cell) => cell.isUnrelated)).toEqual([]);
}

describe.each([
  ["python3", PYTHON_CASES],
  ["node", JAVASCRIPT_CASES],
  ["bash", SHELL_CASES],
])("in %s the picked runs give the same value, and leave unrelated ones out", (language, cases) => {
  test.each(Object.entries(cases))("%s", (_name, text) => check(text, language));
});

test.for(Object.entries(ARRAY_CASES))("arrays and frames: %s", async ([, text], context) => {
  needs(context, "pandas");
  await check(`import numpy as np, pandas as pd\n--\n${text}`, "python3");
});

test("an analysis keeps its steps, and not the cells that only look", async (context) => {
  needs(context, "matplotlib", "sklearn");
  await check(ANALYSIS, "python3");
});

test.each(Array.from({ length: SEEDS }, (_, seed) => seed))("generated program %i replays", async (seed) => {
  const cells = generatedProgram(seed);
  const ids = await runAfresh(original, cells);
  const picks = [];
  for (const name of VARIABLES) picks.push(await picksOf(name, cells, ids));
  for (const [at, name] of VARIABLES.entries()) {
    await runAfresh(replay, picks[at]);
    const listing = cells.map((cell) => `${picks[at].includes(cell) ? "keep" : "drop"} ${cell.code}`);
    expect(await shown(replay, name, "python3"), `${name} of\n${listing.join("\n")}\n`).toBe(
      await shown(original, name, "python3"),
    );
  }
});

async function codeThatMade(session: Session, variable: string): Promise<string[]> {
  const { runs } = await session.call("session_history", { variable });
  return runs.map((run) => run.code).reverse();
}

test("a function comes with the globals that it needs", async () => {
  const cells = cellsOf("def x(): return g()\n--\ndef g(): return k\n--\nk = 1\n--\nj = 2", "python3");
  expect(await picksOf("x", cells, await runAfresh(original, cells))).toEqual(cells.slice(0, 3));
});

test("a run that timed out is kept for the work that it did", async () => {
  const session = await shared.agent.start();
  const cells = ["x = []", "x.append(1)\nwhile True: pass"];
  await session.run(cells[0]);
  expect((await session.run(cells[1], { timeout: 1 })).verdict).toBe("TLE");
  expect(await codeThatMade(session, "x")).toEqual(cells);
});

test("a fork knows which restored variables share objects, and what their functions read", async () => {
  const parent = await shared.agent.start();
  const before = ["x = []", "box = [x]", "def put(): box[0].append(k)"];
  for (const code of [...before, "other = []"]) await parent.value(code);
  const { snapshot_id } = await parent.call("session_snapshot", { action: "save" });
  const { session_id } = await shared.agent.call("session_snapshot", { action: "restore", snapshot_id });
  for (const code of ["k = 1", "other.append(1)", "put()", "len(x)"]) await parent.run(code, { session_id });
  const { runs } = await shared.agent.call("session_history", { session_id, variable: "x" });
  expect(runs.map((run) => run.code).reverse()).toEqual([...before, "k = 1", "put()"]);
});

test("looking at values runs none of their code, and keeps none of them alive", async () => {
  const session = await shared.agent.start();
  await session.value(`import weakref
seen = []
class Spy:
  def __getattribute__(self, name): seen.append(name); raise AttributeError(name)
  def __eq__(self, other): seen.append("eq")
  def __len__(self): seen.append("len")
spies = [Spy()]; spy = spies[0]; gone = weakref.ref(spy)`);
  await session.value("spies.append(spy)");
  expect(await session.value("del spies, spy; gone() is None, seen")).toBe("(True, [])");
});

test("a file in a granted folder, which nothing watches, keeps the runs that may have written it", async () => {
  const world = newWorld();
  const folder = join(world.project, "reports");
  mkdirSync(folder);
  await allow(world, "write", folder);
  const session = await world.session();
  const cells = cellsOf(
    `-- bash\necho 1 > ${folder}/a\n--\nopen('${folder}/a', 'a').write('2')
-- drop\nopen('${folder}/b', 'w').write('3')\n--\nx = open('${folder}/a').read()`,
    "python3",
  );
  await runAfresh(session, cells);
  expect(await codeThatMade(session, "x")).toEqual(
    cells.flatMap((cell) => (cell.isUnrelated ? [] : cell.code)),
  );
});
