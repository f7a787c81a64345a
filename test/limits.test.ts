import { beforeEach, describe, expect, onTestFinished, test } from "vitest";
import { isOneMachine } from "./support/nats-device.ts";
import { asOrdinaryUser } from "./support/ordinary-user.ts";
import { needs } from "./support/programs.ts";
import { newWorld, sharedWorld } from "./support/world.ts";

const shared = sharedWorld({
  SESSIONWELL_MEMORY_MB: "200",
  SESSIONWELL_DISK_MB: "10",
  SESSIONWELL_MAX_RUN_SECONDS: "100",
});

async function sessionWithVariable(agent = shared.agent) {
  const session = await agent.start();
  onTestFinished(() => session.call("session_stop"));
  await session.value("import os, subprocess, sys, time\nMB = 2 ** 20\nkept = 42");
  return session;
}

function expectBlocked(run, verdict, what) {
  expect(run).toMatchObject({ ok: false, verdict, blocked: { what } });
}

async function expectUsable(session) {
  const run = await session.run("kept");
  expect(run).toMatchObject({ ok: true, verdict: "OK", result: "42" });
  expect(run).not.toHaveProperty("recovered");
}

describe("memory", () => {
  const LIMIT = "the memory limit of 200 MB";
  // Only Linux refuses an allocation. Elsewhere the limit is sampled.
  beforeEach((context) => (/\bcounts?\b/.test(context.task.name) ? undefined : needs(context, "linux")));

  test("one large allocation", async () => {
    const session = await sessionWithVariable();
    const run = await session.run("big = bytearray(300 * MB)");
    expectBlocked(run, "MLE", LIMIT);
    expect(run.blocked.remedy).toContain("SESSIONWELL_MEMORY_MB=400");
    await expectUsable(session);
  });

  test("max_memory_mb tightens one run, and never loosens", async () => {
    const session = await sessionWithVariable();
    const allocate = (mb, max_memory_mb) => session.run(`len(bytearray(${mb} * MB))`, { max_memory_mb });
    expectBlocked(await allocate(100, 50), "MLE", "the memory limit of 50 MB");
    expect(await allocate(100, 0)).toMatchObject({ ok: true, result: "104857600" });
    expectBlocked(await allocate(300, 1000), "MLE", LIMIT);
    await expectUsable(session);
  });

  test("a max_memory_mb below what the session holds already costs no variables", async () => {
    const session = await sessionWithVariable();
    await session.value('held = b"x" * (100 * MB)');
    const run = await session.run("more = [str(n) for n in range(10 ** 6)]", { max_memory_mb: 20 });
    expectBlocked(run, "MLE", "the memory limit of 20 MB");
    await expectUsable(session);
  });

  test.for(["items.append(str(len(items)))", "items = (items, 1.5)"])(
    "code that fills it with small objects can delete them: %s",
    async (step) => {
      const session = await sessionWithVariable();
      await session.value("items = []");
      for (let round = 0; round < 3; round++)
        expectBlocked(await session.run(`while True: ${step}`), "MLE", LIMIT);
      await expectUsable(session);
      await session.value("del items");
      expect(await session.value("len(bytearray(100 * MB))")).toBe("104857600");
    },
  );

  test("children count together", async () => {
    const session = await sessionWithVariable();
    const run = await session.run(`hog = "import time; held = b'x' * (120 * 2 ** 20); time.sleep(50)"
for child in [subprocess.Popen([sys.executable, "-c", hog]) for _ in range(3)]: child.wait()`);
    expectBlocked(run, "MLE", LIMIT);
    await expectUsable(session);
  });

  test("shared memory counts", async () => {
    const session = await sessionWithVariable();
    const run = await session.run(`import mmap
with mmap.mmap(-1, 300 * MB) as shared:
    for _ in range(300): shared.write(b"x" * MB)
    time.sleep(50)`);
    expectBlocked(run, "MLE", LIMIT);
    await expectUsable(session);
  });
});

describe("processes", () => {
  test.for([
    ["bubblewrap", "an ordinary user"],
    ["bubblewrap", "root"],
    ...(isOneMachine ? [["landlock", "an ordinary user"]] : []),
  ])("under %s as %s", async ([sandbox, user], context) => {
    needs(context, "linux", sandbox, ...(user === "root" ? ["root"] : []));
    const world = newWorld({ SESSIONWELL_SANDBOX: sandbox });
    if (user !== "root") asOrdinaryUser(world);
    const agent = await world.agent();
    const session = await agent.start();
    const { processes } = session.started.limits;
    const run = await session.run(`import os, time
kept, children = 42, []
for _ in range(${processes + 20}): children.append(os.posix_spawnp("sleep", ["sleep", "50"], {}))
time.sleep(50)`);
    expectBlocked(run, "RTE", `the limit of ${processes} processes and threads`);
    // Children that have ended, and that nobody has waited for, must not be held against later runs.
    expect(await session.run("time.sleep(0.6)")).toMatchObject({ verdict: "OK" });
    await session.value("for pid in children: os.kill(pid, 9); os.waitpid(pid, 0)");
    expect(await session.value('os.system("true")')).toBe("0");
    await expectUsable(session);
  });
});

describe("disk", () => {
  const LIMIT = "the disk limit of 10 MB";
  const fill = (folder, files) => `os.makedirs(${folder}, exist_ok=True)
for n in range(${files}):
    with open(f"{${folder}}/{n}", "wb") as file: file.write(b"x" * MB)`;

  test("one big file", async () => {
    const session = await sessionWithVariable();
    const run = await session.run('with open("big", "wb") as file: file.write(b"x" * (11 * MB))');
    expectBlocked(run, "OLE", LIMIT);
    expect(run.blocked.remedy).toContain("SESSIONWELL_DISK_MB=20");
    await expectUsable(session);
  });

  test.for([
    ["the workdir", "'data'"],
    ["the temp folder", "os.environ['TMPDIR'] + '/data'"],
  ])("many files in %s, and deleting one's way back", async ([, folder]) => {
    const session = await sessionWithVariable();
    await session.value(`folder = ${folder}`);
    expectBlocked(await session.run(fill("folder", 14)), "OLE", LIMIT);
    await expectUsable(session);
    await session.value('os.remove(folder + "/0"); time.sleep(0.6)');
    await session.value("import shutil; shutil.rmtree(folder)");
    expect(await session.run(fill("folder", 8))).toMatchObject({ verdict: "OK" });
  });

  test("tiny files count as the blocks that they take", async () => {
    const session = await sessionWithVariable();
    await session.value(fill("'data'", 9));
    expectBlocked(
      await session.run('for n in range(400): open(f"data/tiny{n}", "w").write("x" * 200)'),
      "OLE",
      LIMIT,
    );
    await session.value("time.sleep(0.6)");
  });

  test("a session that wakes over the limit may take its time to delete", async () => {
    const world = newWorld({ SESSIONWELL_DISK_MB: "10" });
    const session = await world.session();
    expectBlocked(await session.run(`import os\nMB = 2 ** 20\n${fill("'data'", 14)}`), "OLE", LIMIT);
    await world.reboot();
    const run = await session.run('import os, time; time.sleep(0.6); os.remove("data/0")');
    expect(run).toMatchObject({ verdict: "OK" });
  });

  test("a throw-away run has the limit too", async () => {
    const code = `import os\nMB = 2 ** 20\n${fill("'data'", 11)}`;
    expectBlocked(await shared.agent.call("execute_code", { code }), "OLE", LIMIT);
  });

  test("over the limit, a few more blocks are not held against a run", async () => {
    const session = await sessionWithVariable();
    expectBlocked(await session.run(fill("'data'", 11)), "OLE", LIMIT);
    expect(await session.run('os.mkdir("empty"); time.sleep(0.6)')).toMatchObject({ verdict: "OK" });
    expectBlocked(await session.run(fill("'more'", 1)), "OLE", LIMIT);
  });

  test("rewriting a file is not growth, and does not hide growth", async () => {
    const session = await sessionWithVariable();
    for (let round = 0; round < 4; round++) await session.value(fill("'same'", 4));
    expectBlocked(await session.run(fill("'more'", 7)), "OLE", LIMIT);
  });

  test("a run that keeps writing is interrupted", async () => {
    const session = await sessionWithVariable();
    const run = await session.run(`${fill("'node_modules'", 1000)}; time.sleep(0.05)`);
    expectBlocked(run, "OLE", LIMIT);
    expect(run.stderr).toContain("KeyboardInterrupt");
    await expectUsable(session);
  });

  test("a run that passes the limit at once and then waits is interrupted", async () => {
    const session = await sessionWithVariable();
    expectBlocked(await session.run(`${fill("'data'", 12)}\ntime.sleep(50)`), "OLE", LIMIT);
  });

  test("session_write_file is refused past the limit, but may shrink a file", async () => {
    const session = await sessionWithVariable();
    const write = (path, mb) =>
      session.call("session_write_file", { path, content: "x".repeat(mb * 2 ** 20) });
    await session.value(fill("'data'", 9));
    expect(await write("more", 2)).toMatchObject({
      code: "resource_exhausted",
      error: `That file would take the session past ${LIMIT}.`,
    });
    for (const path of ["data/0", "data/1"]) expect(await write(path, 0)).toMatchObject({ ok: true });
    expect(await write("more", 2)).toMatchObject({ ok: true, size: 2 ** 21 });
  });
});

describe("time", () => {
  test("timeout", async () => {
    const session = await sessionWithVariable();
    const run = await session.run("time.sleep(50)", { timeout: 0.3 });
    expectBlocked(run, "TLE", "the time limit of 0.3 s");
    expect(run.blocked.remedy).toBe("Pass a larger timeout, up to 100 s, or background=true.");
    await expectUsable(session);
  });

  test("max_cpu counts work, a child's too, and not waiting", async () => {
    const session = await sessionWithVariable();
    for (const code of ["while True: pass", 'subprocess.run([sys.executable, "-c", "while True: pass"])'])
      expectBlocked(await session.run(code, { max_cpu: 0.3 }), "TLE", "the limit of 0.3 CPU seconds");
    expect(await session.run("time.sleep(0.7)", { max_cpu: 0.3 })).toMatchObject({ verdict: "OK" });
    await expectUsable(session);
  });

  test("MAX_RUN_SECONDS binds a longer timeout and a background run", async () => {
    const session = await sessionWithVariable(await shared.world.agent({ SESSIONWELL_MAX_RUN_SECONDS: "1" }));
    expectBlocked(await session.run("time.sleep(50)", { timeout: 40 }), "TLE", "the time limit of 1 s");
    const { run_id } = await session.run("time.sleep(50)", { background: true });
    expect((await session.finish(run_id)).blocked).toEqual({
      what: "the time limit of 1 s",
      remedy: "Split the work, or the person can set SESSIONWELL_MAX_RUN_SECONDS=2 for new sessions.",
    });
    await expectUsable(session);
  });
});
