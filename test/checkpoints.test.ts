import { execFileSync } from "node:child_process";
import { readdirSync, rmSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { holdNextSave, runAndCheckpoint, SAVE_GATE } from "./support/cells.ts";
import { sandboxes } from "./support/nats-device.ts";
import { needs, oldestPython, python, SHARING_SANDBOX } from "./support/programs.ts";
import { VARIABLE_CASES } from "./support/variable-cases.ts";
import { newWorld, sharedWorld } from "./support/world.ts";

const shared = sharedWorld({ SESSIONWELL_MEMORY_MB: "400" }, { steersClocks: true });
const CRASH = "import os; os._exit(9)";

const namesOf = (skipped) => skipped.map(({ name }) => name).sort();
const checkpointsOf = (session) => join(session.workdir, "../checkpoints");

async function afterCrash(session, code) {
  await session.run(CRASH);
  return session.run(code);
}

describe("the next run has the variables of the last checkpoint", () => {
  test.for([
    ["a segfault", "import ctypes; ctypes.string_at(0)", /SIGSEGV/],
    ["a forced kill at a timeout", "sum(range(10**12))", /ignored the interrupt/],
    [
      "a kill for memory",
      "import mmap, signal, time\nsignal.signal(signal.SIGINT, signal.SIG_IGN)\nblock = mmap.mmap(-1, 600 * 2**20)\nfor at in range(0, len(block), 4096): block[at] = 1\ntime.sleep(600)",
      /memory limit/,
    ],
  ])("after %s", async ([kind, code, why], context) => {
    needs(context, "linux");
    const session = await shared.agent.start();
    const at = await runAndCheckpoint(
      session,
      "x = 41\ndef next_x(): return x + 1\nstream = (n for n in [1])",
    );
    const fatal = await session.run(`x = 0\n${code}`, { timeout: kind.includes("timeout") ? 0.2 : 30 });
    const next = await session.run("next_x()");
    expect(next).toMatchObject({
      ok: true,
      result: "42",
      recovered: { checkpoint_at: at, lost_runs: [fatal.run_id] },
    });
    expect(next.recovered.why).toMatch(why);
    expect(next.recovered.skipped_variables).toEqual([
      { name: "stream", reason: expect.stringMatching(/generator/) },
    ]);
    expect(await session.run("x")).not.toHaveProperty("recovered");
  });

  test.for(sandboxes("bubblewrap", SHARING_SANDBOX))(
    "after the death of every process, under %s",
    async (sandbox, context) => {
      needs(context, sandbox);
      const world = newWorld({ SESSIONWELL_SANDBOX: sandbox });
      const first = await world.session();
      await runAndCheckpoint(
        first,
        'import os, tempfile\nos.mkdir("sub"); os.chdir("sub")\nnote = tempfile.mkstemp()[1]',
      );
      await first.agent.client.close();
      await world.reboot();
      const session = (await world.agent()).attach(first);
      expect(await session.call("session_inspect")).toMatchObject({
        state: "hibernated",
        variables: [{ name: "note" }],
      });
      const next = await session.run("os.path.basename(os.getcwd()), os.path.exists(note)");
      expect(next).toMatchObject({
        result: "('sub', True)",
        recovered: { lost_runs: [], skipped_variables: [] },
      });
      expect(next.recovered.why).toMatch(/as in a reboot/);
    },
  );

  test("but not after a restart", async () => {
    const session = await shared.agent.start();
    await runAndCheckpoint(session, "x = 41");
    await session.run("pass", { restart: true });
    expect((await afterCrash(session, '"x" in globals()')).result).toBe("False");
  });
});

test("a checkpoint leaves the worker without the modules that saving needs", async () => {
  const session = await shared.agent.start();
  await runAndCheckpoint(session, "import sys");
  expect(await session.value("[name for name in ('pickle', 'traceback') if name in sys.modules]")).toBe("[]");
});

test.for([
  ["emptied", "sys.path.clear()"],
  [
    "led by files with the names of standard modules",
    "for name in ('re', 'json', 'pickle', 'traceback', 'ast'): open(f'{name}.py', 'w').write('raise SystemExit')\nsys.path.insert(0, '.')",
  ],
  [
    "led by such files, which the code then imports",
    "for name in ('json', 'operator', 'ast'): open(f'{name}.py', 'w').close()\nsys.path.insert(0, '.')\nimport json, dataclasses, ast",
  ],
  ["as it was, and little room to recurse", "sys.setrecursionlimit(50)"],
])("tracebacks, magics and checkpoints work with sys.path %s", async ([, code]) => {
  const session = await shared.agent.start();
  await runAndCheckpoint(session, `import sys\nx = 41\n${code}`);
  expect((await session.run("x / 0")).stderr).toMatch(/^Traceback.*x \/ 0.*ZeroDivisionError/s);
  expect((await session.run("!echo hello")).stdout).toBe("hello\n");
  expect((await afterCrash(session, "x + 1")).result).toBe("42");
});

test("a first failure with no descriptor left still says what and where", async () => {
  const session = await shared.agent.start();
  const { stderr } = await session.run(
    "import resource\nresource.setrlimit(resource.RLIMIT_NOFILE, (50, 50))\nheld = []\nwhile True: held.append(open('/dev/null'))",
  );
  expect(stderr).toMatch(/File "<cell 1>", line 4.*Too many open files/s);
  expect((await session.run("x = (")).stderr).toMatch(/^SyntaxError: .*<cell 2>/);
});

test("a first cell has collections.abc from importing collections, as in a notebook", async () => {
  const session = await shared.agent.start();
  expect(await session.value("import collections\nisinstance({}, collections.abc.Mapping)")).toBe("True");
});

test("a run that arrives abandons the checkpoint in progress, and the one before stands", async () => {
  const session = await shared.agent.start();
  const at = await runAndCheckpoint(session, `${SAVE_GATE}\nx = 1`);
  const save = holdNextSave(session);
  await session.value("x = 2");
  await save.reached();
  expect((await session.run(`print(x)\n${CRASH}`)).stdout).toBe("2\n");
  save.release();
  expect(await session.run("x")).toMatchObject({
    result: "1",
    recovered: { checkpoint_at: at, lost_run_count: 2 },
  });
});

test("runs that keep arriving around checkpoints are never disturbed, and only those of undo points are kept", async () => {
  const session = await shared.agent.start();
  await session.value(`${SAVE_GATE}\nrows = [{'n': n} for n in range(200_000)]; count = 0`);
  const checkpoint = () => shared.clocks.advance(session, 600_000);
  let count = 0;
  async function expectUndisturbedRun() {
    const expected = { verdict: "OK", result: String(++count), stdout: "", stderr: "" };
    expect(await session.run("count += 1; count")).toMatchObject(expected);
  }
  // A run arrives while a checkpoint is held, then while one writes its rows, and then just after one.
  for (const isReleasedFirst of [false, true]) {
    await checkpoint();
    const save = holdNextSave(session);
    await expectUndisturbedRun();
    const saving = checkpoint();
    await save.reached();
    if (isReleasedFirst) save.release();
    await expectUndisturbedRun();
    if (!isReleasedFirst) save.release();
    await saving;
  }
  await checkpoint();
  await expectUndisturbedRun();
  await checkpoint();
  // The first run's point has no checkpoint, and the latest checkpoint has no run yet.
  const { runs } = await session.call("session_history");
  const points = runs.filter(({ undoable }) => undoable).length;
  await expect.poll(() => readdirSync(checkpointsOf(session))).toHaveLength(points);
  await expect
    .poll(() => readdirSync(join(session.workdir, "../tmp")).filter((name) => name.includes("sessionwell")))
    .toEqual([]);
});

test("a variable that crashes or hangs the save costs neither the worker nor another variable", async () => {
  const session = await shared.agent.start();
  const hostile =
    "import os, time\nclass Crash:\n  def __reduce__(self): os._exit(1)\nclass Hang:\n  def __reduce__(self): time.sleep(600)";
  await runAndCheckpoint(session, `${hostile}\nbefore = 1; crash = Crash(); hang = Hang(); after = 2`);
  expect(await session.run("type(crash).__name__")).not.toHaveProperty("recovered");
  const next = await afterCrash(session, "before, after");
  expect([next.result, namesOf(next.recovered.skipped_variables)]).toEqual(["(1, 2)", ["crash", "hang"]]);
});

test("a variable that crashes the load does not stop the others", async () => {
  const session = await shared.agent.start();
  await runAndCheckpoint(
    session,
    "import os\nclass Bomb:\n  def __reduce__(self): return os._exit, (7,)\nbefore = 1; bomb = Bomb(); after = 2",
  );
  const next = await afterCrash(session, "before, after");
  expect(next.result).toBe("(1, 2)");
  expect(next.recovered.skipped_variables).toEqual([
    { name: "bomb", reason: expect.stringMatching(/exited with code 7/) },
  ]);
});

test("a variable past the size budget is named, and saving it does not count as the code's disk use", async () => {
  const session = await newWorld({ SESSIONWELL_DISK_MB: "8" }).session();
  await runAndCheckpoint(
    session,
    'open("f", "wb").write(bytes(6 * 2**20)); large = b"x" * 9 * 2**20; fits = b"y" * 6 * 2**20',
  );
  const next = await afterCrash(session, "len(fits)");
  expect(next).toMatchObject({ verdict: "OK", result: String(6 * 2 ** 20) });
  expect(namesOf(next.recovered.skipped_variables)).toEqual(["large"]);
});

test.for([
  ["cut short", (file) => truncateSync(file, 10)],
  ["deleted", (file) => rmSync(file)],
])("a checkpoint that was %s is reported, and the session works", async ([, damage]) => {
  const session = await shared.agent.start();
  await runAndCheckpoint(session, "x = 41");
  damage(join(checkpointsOf(session), readdirSync(checkpointsOf(session))[0], "data"));
  const next = await afterCrash(session, '"x" in globals()');
  expect([next.result, namesOf(next.recovered.skipped_variables)]).toEqual(["False", ["x"]]);
});

test("background tasks go on during a checkpoint, and a busy session shows what it last saved", async () => {
  const session = await shared.agent.start();
  const ticker =
    'import asyncio, os, time\nasync def answer():\n  while not os.path.exists("saving"): await asyncio.sleep(0.01)\n  open("answered", "w").close()';
  const waiter =
    'class Waiter:\n  def __reduce__(self):\n    open("saving", "w").close()\n    while not os.path.exists("answered"): time.sleep(0.01)\n    return str, ("met",)';
  await runAndCheckpoint(session, `${ticker}\n${waiter}\nwaiter = Waiter(); asyncio.create_task(answer());`);
  expect((await afterCrash(session, "waiter")).result).toBe("'met'");
  await session.begin('print("on"); time.sleep(600)');
  expect((await session.call("session_inspect")).variables).toContainEqual(
    expect.objectContaining({ name: "waiter" }),
  );
});

test("of the 23 kinds of variable, 20 come back right through a fork and the rest are named", async (context) => {
  needs(context, "pandas");
  const session = await newWorld().session();
  for (const { setUp } of VARIABLE_CASES) await session.value(setUp);
  const { snapshot_id, skipped_variables } = await session.call("session_snapshot");
  const fork = await session.agent.call("session_snapshot", { action: "restore", snapshot_id });
  const named = VARIABLE_CASES.flatMap(({ skipped = [] }) => skipped).sort();
  expect([namesOf(skipped_variables), namesOf(fork.skipped_variables)]).toEqual([named, named]);
  const checked = VARIABLE_CASES.filter(({ check }) => check);
  for (const { name, check, expected } of checked) {
    expect((await session.run(check, { session_id: fork.session_id })).result, name).toBe(expected);
  }
  expect([checked.length, VARIABLE_CASES.length]).toEqual([20, 23]);
});

test("a session whose virtual environment was rebuilt on another Python loads what it can", async (context) => {
  needs(context, "oldestPython");
  const world = newWorld({ SESSIONWELL_PYTHON: "" });
  const buildVenv = (base) =>
    execFileSync(base, ["-m", "venv", "--clear", "--without-pip", join(world.project, ".venv")], {
      env: world.env,
    });
  buildVenv(oldestPython);
  const session = await world.session();
  await runAndCheckpoint(session, "data = {'a': [1]}\ndef f(): pass");
  await world.reboot();
  buildVenv(python);
  const next = await session.run("data");
  expect(next.result).toBe("{'a': [1]}");
  expect(next.recovered.skipped_variables).toEqual([{ name: "f", reason: expect.stringMatching(/3\.9/) }]);
});
