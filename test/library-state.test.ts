/** The state that libraries keep, against a session that nothing interrupted. */
import { expect, test } from "vitest";
import * as CASES from "./support/library-cases.ts";
import { CARRIED, compare } from "./support/oracle.ts";
import { needs } from "./support/programs.ts";
import { fork, snapshot } from "./support/snapshots.ts";
import { sharedWorld } from "./support/world.ts";

const shared = sharedWorld();

/** Starting a session costs more than any case, so the cases share one, with their cells side by side. */
function together(...cases: CASES.LibraryCase[]) {
  const count = Math.max(...cases.map(({ cells }) => cells.length));
  return {
    cells: Array.from({ length: count }, (_, at) => cases.flatMap(({ cells }) => cells[at] ?? []).join("\n")),
    probe: cases.flatMap(({ probe }) => probe),
  };
}

test("the standard library's state comes back through a crash, a fork and a roll-back", async () => {
  const { PROCESS, CACHES, LOGGERS, SPECIAL_VALUES, SQLITE } = CASES;
  const { cells, probe } = together(PROCESS, CACHES, LOGGERS, SPECIAL_VALUES, SQLITE);
  const by = ["crash", "fork", "roll-back"];
  expect(await compare(shared, { cells: [...cells, "pass"], probe, by })).toMatchObject(CARRIED);
});

test("DuckDB, pandas, scikit-learn, matplotlib and pydantic come back", async (context) => {
  needs(context, "pandas", "duckdb", "sklearn", "matplotlib", "pydantic");
  const cases = together(CASES.DUCKDB, CASES.ANALYSIS, CASES.PYDANTIC);
  const { answers, ...outcome } = await compare(shared, { ...cases, by: "fork" });
  expect(outcome).toMatchObject(CARRIED);
  expect(answers.filter((answer) => answer.startsWith("failed"))).toEqual([
    expect.stringContaining("foreign key"),
  ]);
});

test("what a database cannot bring back is named, and saving leaves it as it was", async (context) => {
  needs(context, "duckdb");
  const session = await shared.agent.start();
  await session.run(`import duckdb, functools, sqlite3
lite = sqlite3.connect("a.db"); lite.execute("create table t (a)"); lite.execute("insert into t values (1)")
duck = duckdb.connect(); duck.execute("create table t as select 1; begin; insert into t values (2)")
counting = "with recursive n(i) as (select 1 union all select i + 1 from n limit ?) select i from n"
within, beyond = (sqlite3.connect(":memory:").execute(counting, [count]) for count in (100_000, 100_001))
@functools.cache
def numbers(): return (n for n in range(3))
numbers() and None`);
  const forked = await fork(shared.agent, await snapshot(session));
  expect(forked.started.skipped_variables.map(({ name }) => name).sort()).toEqual([
    "beyond",
    "cache of numbers",
    "transaction of duck",
    "transaction of lite",
  ]);
  const rows = "[each.execute('select count(*) from t').fetchone()[0] for each in (lite, duck)]";
  expect((await forked.run(`${rows}, len(within.fetchall())`)).result).toBe("([0, 1], 100000)");
  expect((await session.run(`${rows}, next(beyond)`)).result).toBe("([1, 2], (1,))");
  expect((await session.run(`lite.rollback(); duck.rollback(); ${rows}`)).result).toBe("[0, 1]");
});
