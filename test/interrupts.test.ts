import { existsSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { findProgram } from "../src/runtime/programs/programs.ts";
import { WAIT_FOR_GO, whenBegun } from "./support/cells.ts";
import { writeScript } from "./support/environments.ts";
import { needs } from "./support/programs.ts";
import { newWorld, sharedWorld } from "./support/world.ts";

const shared = sharedWorld();

async function sessionWithWork() {
  const session = await shared.agent.start();
  await session.value('x = 41\nopen("kept.txt", "w").write("file")');
  return session;
}

describe("an interrupt keeps the variables", () => {
  test.for([
    ["a loop", "while True: pass"],
    ["a sleep", "import time; time.sleep(600)"],
    ["an await", "import asyncio; await asyncio.sleep(600)"],
    ["a child", 'import subprocess; subprocess.run(["sleep", "600"])'],
    ["a shell line", "!sleep 600"],
    [
      "os.system, which swallows the first interrupt",
      'import os, time; os.system("sleep 600"); time.sleep(600)',
    ],
    ["a child that ignores it", "import os; os.system('trap \"\" INT; sleep 600')"],
  ])("in %s", async ([, code]) => {
    const session = await sessionWithWork();
    const run = await session.run(`print("before")\n${code}`, { timeout: 1 });
    expect(run).toMatchObject({ ok: false, verdict: "TLE", stdout: "before\n", exit_code: 1 });
    expect(run.blocked.what).toBe("the time limit of 1 s");
    const next = await session.run("x + 1");
    expect(next.result).toBe("42");
    expect(next).not.toHaveProperty("recovered");
  });

  test("and spares a server that an earlier run started", async () => {
    const session = await shared.agent.start();
    await session.value('import subprocess; server = subprocess.Popen(["sleep", "600"])');
    await session.run("while True: pass", { timeout: 0.2 });
    expect(await session.value("server.poll() is None")).toBe("True");
  });

  test("from run_cancel, which is idempotent", async () => {
    const session = await sessionWithWork();
    const run_id = await session.begin('print("working")\nwhile True: pass');
    for (const _ of [1, 2]) {
      expect(await shared.agent.call("run_cancel", { run_id })).toMatchObject({
        ok: true,
        cancelled: true,
        state: "finished",
      });
    }
    expect(await session.finish(run_id)).toMatchObject({
      ok: false,
      verdict: "CANCELLED",
      stdout: "working\n",
    });
    expect(await session.value("x")).toBe("41");
  });

  test.for([false, true])("from an MCP cancellation (2026 revision: %s)", async (modern) => {
    const session = (await shared.world.agent({}, { modern })).attach(await sessionWithWork());
    const cancel = new AbortController();
    const options = { signal: cancel.signal, onprogress: () => cancel.abort() };
    await expect(session.run('print("going")\nwhile True: pass', {}, options)).rejects.toThrow();
    expect(await session.value("x")).toBe("41");
    const { runs } = await session.call("session_inspect");
    expect(await session.finish(runs[1].run_id)).toMatchObject({ verdict: "CANCELLED", stdout: "going\n" });
  });

  test("however soon it follows the run, and never reaches the next one", async () => {
    const session = await sessionWithWork();
    for (let round = 0; round < 30; round++) {
      const { run_id } = await session.run(round % 2 ? "while True: pass" : "pass", { background: true });
      await shared.agent.call("run_cancel", { run_id });
      expect(await session.run("x")).toMatchObject({ verdict: "OK", result: "41" });
    }
  });
});

test("cancelling a finished run changes nothing, and a queued one never runs", async () => {
  const session = await sessionWithWork();
  const done = await session.run("1");
  expect(await shared.agent.call("run_cancel", { run_id: done.run_id })).toMatchObject({
    cancelled: false,
    state: "finished",
  });
  const first = await session.begin('print("first")\nwhile True: pass');
  const queued = await session.run("x = 0", { background: true });
  expect(queued).toMatchObject({ ok: true, state: "running", queued: true, stdout: "" });
  expect(await shared.agent.call("run_cancel", { run_id: queued.run_id })).toMatchObject({ cancelled: true });
  expect((await shared.agent.call("run_inspect", { run_id: first })).state).toBe("running");
  await shared.agent.call("run_cancel", { run_id: first });
  expect(await session.value("x")).toBe("41");
});

describe("a worker that dies is replaced, with the files intact, and the next run says so once", () => {
  test.for([
    [
      "code that ignores the interrupt",
      "import time\nwhile True:\n  try: time.sleep(600)\n  except: pass",
      "TLE",
      1,
      /ignored the interrupt/,
    ],
    ["code stuck in C", "sum(range(10**12))", "TLE", 1, /ignored the interrupt/],
    ["a segfault", "import ctypes; ctypes.string_at(0)", "RTE", 139, /SIGSEGV/],
    ["os._exit", "import os; os._exit(3)", "RTE", 3, /exited with code 3/],
    [
      "rubbish on the control channel",
      "import os\nfor fd in range(3, 40):\n  try: os.write(fd, b'junk\\n')\n  except OSError: pass\nwhile True: pass",
      "RTE",
      1,
      /control channel/,
    ],
  ])("after %s", async ([, code, verdict, exit_code, why]) => {
    const session = await sessionWithWork();
    const fatal = await session.run(`y = 1; print("last words")\n${code}`, { timeout: 1 });
    expect(fatal).toMatchObject({ ok: false, verdict, exit_code });
    expect(fatal.stdout).toMatch(/^last words\n/);
    expect(fatal.stderr).toMatch(why);
    const next = await session.run('open("kept.txt").read(), "y" in globals()');
    expect(next).toMatchObject({ ok: true, result: "('file', False)", recovered: { language: "python3" } });
    expect(next.recovered.why).toMatch(why);
    expect(next.recovered.lost_runs).toContain(fatal.run_id);
    expect(await session.run("1")).not.toHaveProperty("recovered");
  });
});

test("restart gives a clean worker with the same files, and is no loss to report", async () => {
  const session = await sessionWithWork();
  const run = await session.run('"x" in globals(), open("kept.txt").read()', { restart: true });
  expect(run.result).toBe("(False, 'file')");
  expect(run).not.toHaveProperty("recovered");
});

test("a cancellation reaches a run whose sandbox is still starting", async (context) => {
  needs(context, "linux", "bubblewrap");
  const world = newWorld();
  const [hold, held] = ["hold", "held"].map((name) => join(world.root, name));
  const waitWhileHeld = `while [ -e ${hold} ]; do : > ${held}; sleep 0.01; done`;
  writeScript(world, "bin/bwrap", `${waitWhileHeld}\nexec ${findProgram("bwrap")} "$@"`);
  const session = await world.session({ PATH: `${world.root}/bin:${world.env.PATH}` });
  await world.reboot();
  writeFileSync(hold, "");
  const cancel = new AbortController();
  const run = session.run("import time; time.sleep(600)", {}, { signal: cancel.signal });
  await expect.poll(() => existsSync(held)).toBe(true);
  cancel.abort();
  await expect(run).rejects.toThrow();
  // The server reads its messages in order, so it has the cancellation by the time that it answers this call.
  await session.agent.call("session_list");
  rmSync(hold);
  expect(await session.run("1", { timeout: 5 })).toMatchObject({ verdict: "OK" });
});

test("cancelling a keyed retry interrupts the run", async () => {
  const session = await shared.agent.start();
  const input = { idempotency_key: "retried" };
  const first = session.run(WAIT_FOR_GO, input);
  await whenBegun(session);
  const cancel = new AbortController();
  await expect(
    session.run(WAIT_FOR_GO, input, { signal: cancel.signal, onprogress: () => cancel.abort() }),
  ).rejects.toThrow();
  expect(await first).toMatchObject({ verdict: "CANCELLED" });
});

test("a result that nobody reads does not use up `recovered`", async () => {
  const session = await sessionWithWork();
  const fatal = await session.run(`${WAIT_FOR_GO}os._exit(3)`, { background: true });
  await session.run("pass", { background: true });
  writeFileSync(join(session.workdir, "go"), "");
  expect((await session.run("1")).recovered.lost_runs).toContain(fatal.run_id);
  expect(await session.run("1")).not.toHaveProperty("recovered");
});
