import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "vitest";

export const ROWS = 1_000_000;
export const REQUEST = "Clean data/trips.csv, chart the fares, and fit a model of the fare.";
export const NEEDS = ["bubblewrap", "pandas", "matplotlib", "sklearn"];

/** Writes a million seeded taxi trips into the project. Some lack a fare, and some have a negative distance. */
export function writeTrips(world) {
  let state = 1;
  const draw = () => {
    state = (state * 48271) % 2147483647;
    return state / 2147483647;
  };
  const lines = ["km,minutes,hour,fare"];
  let cleanRows = 0;
  for (let row = 0; row < ROWS; row++) {
    const km = 0.5 + 20 * draw();
    const minutes = km * (1.5 + 2 * draw());
    const hour = Math.floor(24 * draw());
    const fare = 3 + 1.2 * km + 0.4 * minutes + (hour < 6 ? 4 : 0) + 2 * (draw() - 0.5);
    const flaw = draw();
    if (flaw >= 0.015) cleanRows++;
    const shownKm = flaw < 0.005 ? -km : km;
    const shownFare = flaw >= 0.005 && flaw < 0.015 ? "" : fare.toFixed(2);
    lines.push(`${shownKm.toFixed(2)},${minutes.toFixed(1)},${hour},${shownFare}`);
  }
  world.write("project/data/trips.csv", `${lines.join("\n")}\n`);
  return { cleanRows };
}

export const CELLS = {
  load: 'import pandas as pd\ntrips = pd.read_csv("data/trips.csv")\ntrips.describe().round(2)',
  clean: 'trips = trips.dropna().query("km > 0")\nlen(trips)',
  chart: `import matplotlib.pyplot as plt
trips.groupby("hour").fare.mean().plot.bar(ylabel="mean fare")
plt.show()`,
  // The slip: it was meant to drop the fares over 50.
  bad: "trips = trips[trips.fare > 50]\nlen(trips)",
  fit: `from sklearn.linear_model import LinearRegression
from sklearn.model_selection import train_test_split
train, test = train_test_split(trips, random_state=0)
model = LinearRegression().fit(train[["km"]], train.fare)
len(trips), round(model.score(test[["km"]], test.fare), 4)`,
};

/** Claude Code defers our tools, so a model loads those it wants first. Codex has nothing to load. */
export async function loadTools(model, ...tools) {
  if (!(await model.request()).tools?.some(({ name }) => name === "ToolSearch")) return;
  await model.use("ToolSearch", { query: `select:${tools.map((tool) => `mcp__sessionwell__${tool}`)}` });
}

/** Runs a cell that must work, and waits for it as a model would on a slow machine. */
export async function runCell(model, session_id, code) {
  let shown = await model.call("execute_code", { session_id, code });
  while (shown.data.state === "running")
    shown = await model.call("run_inspect", { run_id: shown.data.run_id, wait: 40 });
  expect(shown.data).toMatchObject({ verdict: "OK" });
  return { ...shown.data, images: shown.images };
}

/** What `session_inspect` says, asked outside the job so that it is not counted. */
export async function inspect(world, session_id) {
  return JSON.parse((await world.cli(["call", "session_inspect", JSON.stringify({ session_id })])).stdout);
}

/**
 * A real model takes seconds to write a cell. This waits as long: until the session has saved its last run, and has
 * been quiet for the second that earns the next run an undo point.
 */
export async function untilSaved(world, session_id) {
  const isSaved = async () => {
    const { checkpoint_at, runs } = await inspect(world, session_id);
    return Date.parse(checkpoint_at) >= Date.parse(runs[0].submitted_at) + runs[0].duration_ms;
  };
  await sleep(1000);
  await expect.poll(isSaved, { timeout: 120_000, interval: 500 }).toBe(true);
}

/**
 * The first half of the analysis, in either client: load, clean, chart, undo a bad cell, and fit. It leaves `trips`,
 * `train`, `test` and `model` in the session "trips". Gives `session_id`, and `fit`, the last cell's result.
 */
export async function firstHalf(model, world, { cleanRows }) {
  await loadTools(model, "session_start", "execute_code", "session_snapshot");
  const { session_id } = (await model.call("session_start", { name: "trips" })).data;
  const run = (code) => runCell(model, session_id, code);
  expect((await run(CELLS.load)).result).toContain(`${ROWS}.00`);
  expect((await run(CELLS.clean)).result).toBe(String(cleanRows));
  expect((await run(CELLS.chart)).images).toHaveLength(1);

  await untilSaved(world, session_id);
  const bad = await run(CELLS.bad);
  expect(Number(bad.result)).toBeLessThan(cleanRows / 10);
  const undo = await model.call("session_snapshot", {
    action: "restore",
    before_run: bad.run_id,
    replace: true,
  });
  expect(undo.data).toMatchObject({ ok: true, variables: expect.arrayContaining(["trips"]) });

  const { result: fit } = await run(CELLS.fit);
  expect(fit).toMatch(new RegExp(`^\\(${cleanRows}, 0\\.\\d+\\)$`));
  return { session_id, fit };
}
