import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { kill, treeOf } from "./support/processes.ts";
import { needs } from "./support/programs.ts";
import { newWorld } from "./support/world.ts";

test("an agent loads a CSV, draws a chart, times out, loses its server and carries on", async (context) => {
  needs(context, "pandas", "matplotlib");
  const world = newWorld();
  const rows = Array.from({ length: 5000 }, (_, row) => `${["east", "west"][row % 2]},${row}\n`);
  world.write("project/sales.csv", `region,amount\n${rows.join("")}`);
  const session = await (await world.agent({}, { modern: true })).start();

  const loaded = await session.run(
    'import os, pandas as pd\ndf = pd.read_csv(os.environ["PROJECT"] + "/sales.csv")\ndf.head(2)',
  );
  expect(loaded).toMatchObject({
    ok: true,
    stderr: "",
    result: "  region  amount\n0   east       0\n1   west       1",
  });

  const chart = await session.run('totals = df.groupby("region").amount.sum()\ntotals.plot.bar();');
  expect(chart).toMatchObject({ ok: true, artifacts_created: [{ path: "figures/figure-1.png" }] });
  expect(chart.images).toHaveLength(1);
  expect(chart.images[0].data).toBe(readFileSync(join(session.workdir, "figures/figure-1.png"), "base64"));

  const late = await session.run('print("looking")\nwhile True: pass', { timeout: 0.5 });
  expect(late).toMatchObject({ ok: false, verdict: "TLE", stdout: "looking\n" });

  for (const pid of treeOf(session.agent.pid)) kill(pid);
  const after = await (await world.agent()).attach(session).run("len(df), totals.to_dict()");
  expect(after.result).toBe("(5000, {'east': 6247500, 'west': 6250000})");
  expect(after).not.toHaveProperty("recovered");
});
