import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, test } from "vitest";
import { kill, processesMentioning } from "./support/processes.ts";
import { needs } from "./support/programs.ts";
import { sharedWorld } from "./support/world.ts";

const shared = sharedWorld({ SESSIONWELL_IDLE_SECONDS: "1" });
// Three idle periods.
const LONG_ENOUGH_MS = 3000;

async function stateOf(session) {
  const { sessions } = await shared.agent.call("session_list", { page_size: 200 });
  return sessions.find(({ session_id }) => session_id === session.id).state;
}

const untilHibernated = (session, expect) =>
  expect.poll(() => stateOf(session), { interval: 200, timeout: 30_000 }).toBe("hibernated");

describe.concurrent("an idle session", () => {
  test("saves itself, leaves no process, and wakes at the next run", async ({ expect }) => {
    const session = await shared.agent.start();
    await session.value('with open("f", "w") as f: f.write("kept")\nx = 41');
    await untilHibernated(session, expect);
    await expect.poll(() => processesMentioning(session.id)).toEqual([]);

    expect((await session.call("session_read_file", { path: "f" })).content).toBe("kept");
    expect((await session.call("session_inspect")).variables).toContainEqual(
      expect.objectContaining({ name: "x" }),
    );
    expect(await session.call("session_snapshot")).toMatchObject({ files: 1, variables: ["f", "x"] });
    expect(await stateOf(session)).toBe("hibernated");

    const woken = await session.run("x + 1");
    expect(woken).toMatchObject({ result: "42", recovered: { lost_runs: [], skipped_variables: [] } });
    expect(woken.recovered.why).toMatch(/hibernated/);
  });

  test("that never ran anything wakes with nothing to report", async ({ expect }) => {
    const session = await shared.agent.start();
    await untilHibernated(session, expect);
    expect(await session.run("1")).not.toHaveProperty("recovered");
  });

  test("stays up while a job runs", async ({ expect }) => {
    const session = await shared.agent.start();
    expect(await session.run(`import time; time.sleep(${LONG_ENOUGH_MS / 1000})`)).toMatchObject({
      verdict: "OK",
    });
  });

  test("stays up while a child lives, and not after", async (context) => {
    needs(context, "linux");
    const session = await shared.agent.start();
    await session.value('import os; os.system("(while [ ! -e go ]; do sleep 0.1; done) &");');
    await sleep(LONG_ENOUGH_MS);
    context.expect(await stateOf(session)).toBe("idle");
    await session.call("session_write_file", { path: "go", content: "" });
    await untilHibernated(session, context.expect);
  });

  test("waits for a thread, and keeps what it did", async ({ expect }) => {
    const session = await shared.agent.start();
    await session.value("import threading; done = []; threading.Timer(1.5, done.append, [1]).start()");
    await untilHibernated(session, expect);
    expect(await session.run("done")).toMatchObject({ result: "[1]", recovered: { skipped_variables: [] } });
  });

  test("is not kept up by the resource tracker", async ({ expect }) => {
    const session = await shared.agent.start();
    await session.value("from multiprocessing import resource_tracker; resource_tracker.ensure_running()");
    await untilHibernated(session, expect);
  });

  test("is not bound by the budget of a checkpoint", async ({ expect }) => {
    const session = await shared.agent.start();
    await session.value(
      "import time\nclass Slow:\n  def __reduce__(self): time.sleep(6); return int, (7,)\nslow = Slow()",
    );
    await untilHibernated(session, expect);
    expect(await session.run("slow")).toMatchObject({ result: "7", recovered: { skipped_variables: [] } });
  });

  test("with a variable that cannot be saved stays up for a day first, and names it on waking", async ({
    expect,
  }) => {
    const session = await shared.agent.start();
    const file = join(session.workdir, "../session.json");
    const record = JSON.parse(readFileSync(file, "utf8"));
    expect(record.hibernatesAfter).toEqual({ saved: 1, unsaved: 24 * 3600 });
    // A supervisor reads the record as it starts, so shorten the day and end this one.
    writeFileSync(file, JSON.stringify({ ...record, hibernatesAfter: { saved: 1, unsaved: 8 } }));
    for (const { pid } of processesMentioning(session.id)) kill(pid);
    await expect.poll(() => processesMentioning(session.id)).toEqual([]);

    await session.value("import sqlite3; db = sqlite3.connect(':memory:'); x = 41");
    await sleep(LONG_ENOUGH_MS);
    expect(await stateOf(session)).toBe("idle");
    await untilHibernated(session, expect);
    expect(await session.run("x")).toMatchObject({
      result: "41",
      recovered: { skipped_variables: [{ name: "db" }] },
    });
  });

  test("loses nothing to runs that arrive as it falls asleep", async ({ expect }) => {
    const session = await shared.agent.start();
    await session.value("count = 0");
    for (let round = 1; round <= 10; round++) {
      await sleep(970 + 35 * round);
      const run = await session.run("count += 1; count");
      expect([run.result, run.recovered?.lost_runs ?? []]).toEqual([String(round), []]);
    }
  });
});
