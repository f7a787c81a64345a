import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { obey } from "./support/grants.ts";
import { needs } from "./support/programs.ts";
import { startPostgres } from "./support/services.ts";
import { newWorld } from "./support/world.ts";

const PASSWORD = "made-up p@ss/word";

test("a file in Downloads and a table in PostgreSQL become a report in the repository", async (context) => {
  needs(context, "bubblewrap", "postgres", "pandas", "psycopg2");
  const port = await startPostgres(PASSWORD, "create table prices as values ('tea', 3), ('jam', 5)");
  const world = newWorld();
  const file = world.write("user/Downloads/my sales.csv", `item,count\n${"tea,2\njam,1\n".repeat(200_000)}`);
  const session = await world.session();
  const forProject = `--project ${world.project}`;

  const load = 'import pandas as pd\nsales = pd.read_csv("~/Downloads/my sales.csv")';
  const unread = await session.run(load);
  expect(unread.blocked.remedy).toContain(`sessionwell allow read '${file}' ${forProject}`);
  await obey(world, unread);
  await session.value(load);

  const query = `import psycopg2
with psycopg2.connect(host="localhost", port=${port}, user="team", dbname="postgres") as db, db.cursor() as rows:
    rows.execute("select * from prices")
    prices = dict(rows.fetchall())
del db, rows`;
  const unreached = await session.run(query);
  expect(unreached.blocked.remedy).toContain(`sessionwell allow net localhost:${port} ${forProject}`);
  await obey(world, unreached);
  const unknown = await session.run(query);
  expect(unknown.blocked.remedy).toContain(`sessionwell allow env PGPASSWORD ${forProject}`);
  await obey(world, unknown, { PGPASSWORD: PASSWORD });
  await session.value(query);
  expect((await session.run('import os; print(os.environ["PGPASSWORD"])')).stdout).toBe(
    "[masked PGPASSWORD]\n",
  );

  await session.value("report = f\"Revenue: {(sales['count'] * sales['item'].map(prices)).sum()}\"");
  const unwritten = await session.run(`open("${world.project}/report.md", "w")`);
  expect(unwritten.blocked.remedy).toContain("Use the relative path report.md");
  await session.value('with open("report.md", "w") as file: file.write(report)');
  expect(await world.cli(["apply", session.id, "report.md", "--yes"])).toMatchObject({ status: 0 });
  expect(readFileSync(join(world.project, "report.md"), "utf8")).toBe("Revenue: 2200000");

  const holders = execFileSync("grep", ["-rlF", PASSWORD, world.home], { encoding: "utf8" });
  expect(holders).toMatch(/^\S+\/grants\/env-\w+\.json\n$/);
});
