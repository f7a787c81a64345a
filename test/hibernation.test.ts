import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, test } from "vitest";
import { parseChecked, withChecksum } from "../src/core/damage.ts";
import type { Agent } from "./support/agent.ts";
import { holdNextSave, SAVE_GATE, WAIT_FOR_GO } from "./support/cells.ts";
import { DAY_MS } from "./support/clock.ts";
import { kill, processes, processesMentioning, treeOf } from "./support/processes.ts";
import { needs } from "./support/programs.ts";
import { sharedWorld } from "./support/world.ts";

const shared = sharedWorld({ SESSIONWELL_IDLE_SECONDS: "1800" }, { steersClocks: true });
const MINUTE_MS = 60_000;
const IDLE_MS = 30 * MINUTE_MS;

async function stateOf(session) {
  const { sessions } = await shared.agent.call("session_list", { page_size: 200 });
  return sessions.find(({ session_id }) => session_id === session.id).state;
}

async function stateAfter(session, ms) {
  await shared.clocks.advance(session, ms);
  return stateOf(session);
}

/** A file tool would count as a use of the session. */
const letGo = (session) => writeFileSync(join(session.workdir, "go"), "");

describe.concurrent("with no setting, an idle session", () => {
  let agent: Agent;
  beforeAll(async () => {
    agent = await shared.world.agent({ SESSIONWELL_IDLE_SECONDS: "" });
  });

  test("stays up for 7 days", async ({ expect }) => {
    const session = await agent.start();
    await session.value("x = 41");
    expect(await stateAfter(session, 7 * DAY_MS - 2 * MINUTE_MS)).toBe("idle");
    expect(await stateAfter(session, 2 * MINUTE_MS)).toBe("hibernated");
    expect(await session.value("x")).toBe("41");
  });

  test("hibernates after 30 minutes once memory is short, or after a day if that loses anything", async (context) => {
    needs(context, "linux");
    const [early, late, lossy] = await Promise.all([agent.start(), agent.start(), agent.start()]);
    await Promise.all([
      early.value("x = 1"),
      late.value("x = 1"),
      lossy.value("import socket; s = socket.socket()"),
    ]);
    const states = [await stateAfter(late, 3 * IDLE_MS)];
    for (const session of [early, late, lossy]) shared.clocks.runShortOfMemory(session);
    states.push(await stateAfter(late, MINUTE_MS));
    for (const [session, ms] of [
      [early, IDLE_MS],
      [lossy, DAY_MS],
    ])
      states.push(await stateAfter(session, ms - 2 * MINUTE_MS), await stateAfter(session, 2 * MINUTE_MS));
    context.expect(states).toEqual(["idle", "hibernated", "idle", "hibernated", "idle", "hibernated"]);
  });

  test("stays up too if its record holds the default of release 0.1.0", async ({ expect }) => {
    const session = await agent.start();
    const path = join(session.workdir, "../session.json");
    const record = parseChecked(readFileSync(path, "utf8"));
    writeFileSync(path, withChecksum({ ...record, hibernatesAfter: { saved: 1800, unsaved: 86_400 } }));
    for (const pid of treeOf(shared.world.supervisorOf(session))) kill(pid);
    await session.value("x = 1");
    expect(await stateAfter(session, 2 * DAY_MS)).toBe("idle");
  });
});

describe.concurrent("with SESSIONWELL_IDLE_SECONDS, an idle session", () => {
  test("saves itself, leaves no process, and wakes at the next run", async ({ expect }) => {
    const session = await shared.agent.start();
    await session.value('with open("f", "w") as f: f.write("kept")\nx = 41');
    expect(await stateAfter(session, IDLE_MS - 2 * MINUTE_MS)).toBe("idle");
    expect(await stateAfter(session, 2 * MINUTE_MS)).toBe("hibernated");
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
    expect(await stateAfter(session, IDLE_MS)).toBe("hibernated");
    expect(await session.run("1")).not.toHaveProperty("recovered");
  });

  test("stays up while a job runs", async ({ expect }) => {
    const session = await shared.agent.start();
    const runId = await session.begin(WAIT_FOR_GO);
    expect(await stateAfter(session, 3 * IDLE_MS)).toBe("busy");
    letGo(session);
    expect(await session.finish(runId)).toMatchObject({ verdict: "OK" });
  });

  const JOB = "while [ ! -e go ]; do sleep 0.2; done";
  test.for([
    [
      "python3",
      `import subprocess; subprocess.Popen("(${JOB}) &", shell=True, start_new_session=True).wait()`,
    ],
    ["bash", `nohup sh -c '${JOB}' >/dev/null 2>&1 & disown`],
    ["node", `require("node:child_process").spawn("${JOB}", { shell: true, stdio: "ignore" }).unref()`],
  ])("stays up while a child of %s lives, and not after", async ([language, code], context) => {
    const session = await shared.agent.start({ language });
    await session.value(code);
    context.expect(await stateAfter(session, 3 * IDLE_MS)).toBe("idle");
    letGo(session);
    await context.expect.poll(() => stateAfter(session, IDLE_MS), { timeout: 30_000 }).toBe("hibernated");
  });

  test("waits for a thread, and keeps what it did", async ({ expect }) => {
    const session = await shared.agent.start();
    await session.value(`import os, threading, time
done = []
def work():
  while not os.path.exists("go"): time.sleep(0.01)
  done.append(1)
threading.Thread(target=work).start()`);
    expect(await stateAfter(session, IDLE_MS)).toBe("idle");
    letGo(session);
    await expect.poll(() => stateAfter(session, IDLE_MS), { timeout: 30_000 }).toBe("hibernated");
    expect(await session.run("done")).toMatchObject({ result: "[1]", recovered: { skipped_variables: [] } });
  });

  test("is not kept up by the resource tracker", async ({ expect }) => {
    const session = await shared.agent.start();
    await session.value("from multiprocessing import resource_tracker; resource_tracker.ensure_running()");
    expect(await stateAfter(session, IDLE_MS)).toBe("hibernated");
  });

  test("is not bound by the budget of a checkpoint", async ({ expect }) => {
    const session = await shared.agent.start();
    await session.value(
      "import time\nclass Slow:\n  def __reduce__(self): time.sleep(6); return int, (7,)\nslow = Slow()",
    );
    expect(await stateAfter(session, IDLE_MS)).toBe("hibernated");
    expect(await session.run("slow")).toMatchObject({ result: "7", recovered: { skipped_variables: [] } });
  });

  test("with a variable that cannot be saved stays up for a day first, and names it on waking", async ({
    expect,
  }) => {
    const session = await shared.agent.start();
    await session.value("import socket; db = socket.socket(); x = 41");
    expect(await stateAfter(session, DAY_MS - 2 * MINUTE_MS)).toBe("idle");
    expect(await stateAfter(session, 2 * MINUTE_MS)).toBe("hibernated");
    expect(await session.run("x")).toMatchObject({
      result: "41",
      recovered: { skipped_variables: [{ name: "db" }] },
    });
  });

  test("stays up for a run that arrives while its variables are being saved", async ({ expect }) => {
    const session = await shared.agent.start();
    await session.value(`${SAVE_GATE}\ncount = 0`);
    // The checkpoint comes first, so that the save at the gate is that of hibernation.
    await shared.clocks.advance(session, MINUTE_MS);
    const save = holdNextSave(session);
    const hibernating = shared.clocks.advance(session, IDLE_MS);
    await save.reached();
    const run = await session.run("count += 1; count");
    save.release();
    await hibernating;
    expect([run.result, run.recovered, await stateOf(session)]).toEqual(["1", undefined, "idle"]);
  });

  test("wakes for a run that arrives while its sandbox is closing", async (context) => {
    needs(context, "linux", "bubblewrap");
    const session = await shared.agent.start();
    await session.value("count = 0");
    // The supervisor waits for the outermost process of the sandbox, which cannot end while it is stopped.
    const [, outermost, ...inside] = treeOf(shared.world.supervisorOf(session));
    kill(outermost, "SIGSTOP");
    const hibernating = shared.clocks.advance(session, IDLE_MS);
    await context.expect.poll(() => processes().filter(({ pid }) => inside.includes(pid))).toEqual([]);
    const arriving = session.run("count += 1; count");
    await hibernating;
    context.expect(await arriving).toMatchObject({ result: "1", recovered: { lost_runs: [] } });
  });
});
