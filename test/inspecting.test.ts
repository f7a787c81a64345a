import { expect, test } from "vitest";
import { needs } from "./support/programs.ts";
import { sharedWorld } from "./support/world.ts";

const shared = sharedWorld();
const byName = ({ variables }) => Object.fromEntries(variables.map((one) => [one.name, one]));

test("a frame shows its columns once, a scalar its value, and full gives what is left out", async (context) => {
  needs(context, "pandas");
  const session = await shared.agent.start();
  for (const code of [
    "import datetime, numpy as np, pandas as pd",
    'df = pd.DataFrame({"id": [1, 2], "amount": [0.5, 2.0]}); kept = df[df.amount > 1]',
    "wide = pd.DataFrame(np.zeros((1, 45))); total = df.amount.sum(); amounts = df.amount",
    'day = datetime.date(2024, 2, 29); features = ["id", "amount"]\ndef fit(frame, *, k=3): pass',
  ])
    await session.value(code);
  const brief = await session.call("session_inspect");
  expect(byName(brief)).toMatchObject({
    df: { shape: [2, 2], columns: ["id: int64", "amount: float64"] },
    kept: { shape: [1, 2], same_columns_as: "df" },
    total: { type: "float64", value: "2.5" },
    amounts: { shape: [2], dtype: "float64" },
    day: { value: "2024-02-29" },
    features: { value: "['id', 'amount']" },
    fit: { value: "fit(frame, k)" },
  });
  expect(byName(brief).wide.columns.slice(-2)).toEqual(["39: float64", "and 5 more"]);
  expect(brief.runs).toHaveLength(3);
  const full = await session.call("session_inspect", { full: true });
  expect([byName(full).kept.columns.length, byName(full).wide.columns.length, full.runs.length]).toEqual([
    2, 45, 4,
  ]);
  const packages = (inspection) => inspection.packages.map(({ name }) => name);
  expect(packages(brief)).toContain("pandas");
  expect(packages(brief)).not.toContain("six");
  expect(packages(full)).toContain("six");
});

test("values are shown without running their code, whole or not at all, and never a credential", async () => {
  const session = await shared.agent.start();
  await session.value(`class Loud(int):
    def __repr__(self): open("ran", "w").close(); return "loud"
loud, inside, fits, long, huge = Loud(1), [Loud(1)], "x" * 98, "x" * 99, 10**5000
password = "k7Qz" + "9vLp2XwR"`);
  await session.run('const rate = 0.25, title = "a b"', { language: "node" });
  await session.run("count=3", { language: "bash" });
  const { variables } = await session.call("session_inspect");
  expect(
    Object.fromEntries(variables.filter(({ value }) => value).map(({ name, value }) => [name, value])),
  ).toEqual({
    fits: `'${"x".repeat(98)}'`,
    password: "[secret]",
    rate: "0.25",
    title: '"a b"',
    count: '"3"',
  });
  expect(await session.value("import os; os.listdir()")).toBe("[]");
});

test("a star import does not crowd out the data", async () => {
  const session = await shared.agent.start();
  await session.value("from itertools import *\nfrom operator import *\nrate = 2\ndef mine(): pass");
  const { variables, note } = await session.call("session_inspect");
  expect(variables.map(({ name }) => name)).toEqual(expect.arrayContaining(["rate", "mine"]));
  expect(variables.length).toBeLessThan(5);
  expect(note).toMatch(/lists \d+ classes and imported functions: .*chain/);
  expect(byName(await session.call("session_inspect", { full: true }))).toHaveProperty("chain");
});
