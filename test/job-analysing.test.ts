import { execFile, execFileSync } from "node:child_process";
import { readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { sha256 } from "../src/core/ids.ts";
import { executeCode } from "../src/features/sessions/run-tools.ts";
import {
  firstHalf,
  inspect,
  loadTools,
  NEEDS,
  REQUEST,
  runCell,
  untilSaved,
  writeTrips,
} from "./support/analysis.ts";
import { obey } from "./support/grants.ts";
import { Job } from "./support/job.ts";
import { needs, python } from "./support/programs.ts";
import { startPostgres } from "./support/services.ts";
import { newWorld } from "./support/world.ts";

const PASSWORD = "made-up p@ss/word";
const JUPYTER = fileURLToPath(new URL("support/jupyter.py", import.meta.url));

// It would take many minutes, so the kill finds it running.
const FOREST = `from sklearn.ensemble import RandomForestRegressor
model = RandomForestRegressor(1000).fit(train[["km", "minutes"]], train.fare)`;
const FEATURES = {
  minutes: 'rows[["km", "minutes"]]',
  night: 'rows[["km", "minutes"]].assign(night=rows.hour < 6)',
};
const fitOn = (features) => `features = lambda rows: ${features}
better = LinearRegression().fit(features(train), train.fare)
better.score(features(test), test.fare) - model.score(test[["km"]], test.fare), better.coef_.round(1).tolist()`;

test("a million rows are analysed through a kill, and Jupyter gives the same numbers", {
  timeout: 400_000,
}, async (context) => {
  needs(context, ...NEEDS, "claude", "nbclient");
  const world = newWorld();
  const data = writeTrips(world);
  expect(statSync(join(world.project, "data/trips.csv")).size).toBeGreaterThan(16 * 2 ** 20);
  const job = await Job.setUp(world, "claude-code");

  const { value: first } = await job.chat("claude", { prompt: REQUEST, lastWords: null }, async (model) => {
    const { session_id, fit } = await firstHalf(model, world, data);
    const loaded = (await model.request()).tools.find(({ name }) => name.endsWith("execute_code"));
    expect(loaded.description).toBe(executeCode.description);
    expect(/"data":"iVBORw0KGgo/.test(await model.context()), "the chart, as a PNG").toBe(true);
    await untilSaved(world, session_id);
    model.call("execute_code", { session_id, code: FOREST }).catch(() => {});
    const lastRun = async () => (await inspect(world, session_id)).runs[0];
    await expect.poll(lastRun, { timeout: 120_000, interval: 500 }).toMatchObject({ state: "running" });
    await job.killEverything();
    return { session_id, fit };
  });
  expect(world.processes()).toEqual([]);

  const { value: last } = await job.chat("claude", { args: ["--continue"] }, async (model) => {
    expect(await model.sees("session_snapshot undoes a bad run")).toBe(true);
    expect(await model.sees(first.session_id)).toBe(true);
    const tryFork = async (name) => {
      const fork = await model.call("session_snapshot", {
        action: "fork",
        session_id: first.session_id,
        name,
      });
      const { result } = await runCell(model, fork.data.session_id, fitOn(FEATURES[name]));
      return { ...fork.data, result, gain: Number.parseFloat(result.slice(1)) };
    };
    const [minutes, night] = [await tryFork("minutes"), await tryFork("night")];
    expect([minutes.name, night.name]).toEqual(["minutes", "night"]);
    expect(minutes.note).toMatch(/lack the last 1 run/);
    expect(night.gain).toBeGreaterThan(minutes.gain);
    // These are the rates that the fares were made with.
    expect(night.result).toContain("[1.2, 0.4, 4.0]");

    await loadTools(model, "session_export");
    const { data } = await model.call("session_export", {
      session_id: night.session_id,
      path: "trips.ipynb",
    });
    expect(data).toMatchObject({ cells: 5, not_run: 1 });
    return { ...night, ...data };
  });

  expect(readdirSync(world.project)).toEqual(["data"]);
  expect(await job.type(last.copy_command.split(" ").slice(1))).toMatchObject({ status: 0 });
  const scratch = `/tmp/sessionwell-${sha256(last.session_id).slice(0, 8)}`;
  onTestFinished(() => rmSync(scratch, { recursive: true, force: true }));
  const options = { cwd: world.project, env: { PATH: world.env.PATH, HOME: world.userHome } };
  const { stdout } = await promisify(execFile)(python, [JUPYTER, "trips.ipynb"], options);
  const table = JSON.parse(job.steps.find(({ tool }) => tool === "execute_code").shown).result;
  expect(JSON.parse(stdout)).toEqual([
    table.trim().replaceAll(/\s+/g, " "),
    String(data.cleanRows),
    expect.stringContaining("<Figure"),
    first.fit,
    last.result,
  ]);
  expect(readdirSync(world.project)).toEqual(["data", "trips.ipynb"]);
  job.expectAtMost({ calls: 13, otherCalls: 2, tokens: 2000, commands: 1, approvals: 0 });
});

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
