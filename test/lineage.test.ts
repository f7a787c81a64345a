import { beforeAll, describe, expect, test } from "vitest";
import type { Session } from "./support/agent.ts";
import { type Cell, cellsOf, pickedIds, runAfresh, shown } from "./support/lineage.ts";
import { ANALYSIS, JAVASCRIPT_CASES, PYTHON_CASES, SHELL_CASES } from "./support/lineage-cases.ts";
import { generatedProgram, VARIABLES } from "./support/lineage-programs.ts";
import { needs } from "./support/programs.ts";
import { sharedWorld } from "./support/world.ts";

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
