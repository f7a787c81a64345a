import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { FrameReader } from "../src/runtime/sandbox/frames.ts";
import { Worker } from "../src/runtime/supervisor/worker.ts";
import { launcherEntries, STATEFUL_WORKERS, WORKER_NAMES, WORKERS } from "../src/workers/descriptors.ts";
import { keepsState, LANGUAGES, workerOf } from "../src/workers/languages.ts";
import { runAndCheckpoint } from "./support/cells.ts";
import { scratchFolder } from "./support/folders.ts";
import { sandboxes } from "./support/nats-device.ts";
import { needs, python, SHARING_SANDBOX } from "./support/programs.ts";
import { fork, rollingBack, snapshot } from "./support/snapshots.ts";
import { newWorld, sharedWorld } from "./support/world.ts";

const JAVASCRIPT = {
  set: (value) => `var x = ${value}`,
  define: "function next() { return x + 1 }",
  show: "console.log(next())",
  interleave:
    'console.log("a"); require("child_process").execSync("echo b", { stdio: "inherit" }); console.log("c"); console.error("e")',
  echo: 'process.stdout.write(require("fs").readFileSync(0, "utf8"));',
  fail: 'console.log("a"); throw new Error("oh no")',
  exit: "process.exit(3)",
  spin: 'console.log("begun"); for (;;) {}',
  block: 'console.log("begun"); require("child_process").execSync("sleep 100")',
  late: 'setTimeout(() => { console.log("late"); require("fs").writeFileSync("done", "") }, 100);',
  crash: 'process.kill(process.pid, "SIGKILL")',
  read: (path) => `require("fs").readFileSync("${path}")`,
};

/** The same cells in each language that keeps state, and in one that stands for those that keep none. */
const CELLS = {
  python3: {
    set: (value) => `x = ${value}`,
    define: "def next(): return x + 1",
    show: "print(next())",
    interleave: 'import os, sys; print("a"); os.system("echo b"); print("c"); print("e", file=sys.stderr)',
    echo: 'import sys; print(sys.stdin.read(), end="")',
    fail: 'print("a"); raise ValueError("oh no")',
    exit: "raise SystemExit(3)",
    spin: 'print("begun")\nwhile True: pass',
    block: 'import subprocess; print("begun"); subprocess.run(["sleep", "100"])',
    late: 'import threading; threading.Timer(0.1, lambda: (print("late"), open("done", "w").close())).start()',
    crash: "import os; os.kill(os.getpid(), 9)",
    read: (path) => `open("${path}").close()`,
  },
  node: JAVASCRIPT,
  typescript: {
    ...JAVASCRIPT,
    set: (value) => `let x: number = ${value}`,
    define: "function next(): number { return x + 1 }",
  },
  bash: {
    set: (value) => `x=${value}`,
    define: "next() { echo $((x + 1)); }",
    show: "next",
    interleave: "echo a; /bin/echo b; echo c; echo e >&2",
    echo: "cat",
    fail: 'echo a; echo "oh no" >&2; false',
    exit: "exit 3",
    spin: "echo begun; while :; do :; done",
    block: "echo begun; sleep 100",
    late: "(sleep 0.1; echo late; : >done) &",
    crash: "kill -9 $$",
    read: (path) => `cat "${path}"`,
  },
  perl: {
    interleave: 'print "a\\n"; system "echo b"; print "c\\n"; warn "e\\n"',
    echo: "print <STDIN>",
    fail: 'print "a\\n"; warn "oh no"; exit 1',
    exit: "exit 3",
    spin: 'print "begun\\n"; 1 while 1',
    block: 'print "begun\\n"; exec "sleep", 100',
    read: (path) => `open my $file, "<", "${path}" or die`,
  },
};
const languagesOf = (worker) =>
  LANGUAGES.filter((language) => workerOf(language) === worker && (keepsState(language) || CELLS[language]));

const TRANSFER = { file: "saved", skip: {}, stallSeconds: 60 };
/** For each operation: a request, given the worker's language, and what its reply must hold. */
const EXCHANGES = {
  run: (language) => [
    { language, code: CELLS[language].set(1), cell: 1, isLast: false, canInstall: false },
    { exitCode: 0 },
  ],
  runProgram: () => [{ files: { main: "exit 3" }, run: ["sh", "$BUILD/main"] }, { exitCode: 3 }],
  describe: () => [{}, { variables: [{ name: "x", type: expect.any(String) }], total: 1 }],
  save: () => [
    { ...TRANSFER, mostBytes: 1e6, inChild: true, thorough: true },
    { variables: ["x"], skipped: [] },
  ],
  load: () => [TRANSFER, { variables: ["x"], skipped: [] }],
  imported: () => [{ modules: ["os", "absent"] }, { imported: ["os"] }],
};

/** Starts a worker from its descriptor, under the real launcher but with no sandbox and no supervisor. */
function launch(name) {
  const dist = join(import.meta.dirname, "../dist");
  const runtime = join(
    dist,
    readdirSync(dist).find((entry) => entry.startsWith("runtime-")),
  );
  const folder = scratchFolder();
  const start = "import sys; sys.path[0] = sys.argv[1]; from _sessionwell.launcher import main; main()";
  const launcher = spawn(python, ["-B", "-c", start, runtime], {
    env: { HOME: folder, TMPDIR: folder, PATH: "/usr/bin:/bin" },
    stdio: ["pipe", "pipe", "inherit"],
  });
  const closed = once(launcher, "close");
  onTestFinished(async () => {
    launcher.stdin.end();
    await closed;
  });
  const host = { runtime, node: process.execPath, bash: "/bin/bash", memoryMb: 500, nodeReservedBytes: 0 };
  const config = {
    workdir: folder,
    project: null,
    rlimits: {},
    memoryBytes: null,
    homeLinks: {},
    ownVariables: [],
    mark: null,
  };
  launcher.stdin.write(`${JSON.stringify({ ...config, workers: launcherEntries(host) })}\n`);
  const send = (verb, to, payload = "") => launcher.stdin.write(`${verb} ${to} ${payload}\n`);
  const worker = new Worker({ send }, name, () => true);
  const frames = new FrameReader(({ kind, payload }) => {
    if (kind === "reply") worker.receive(payload);
    if (kind === "exit") worker.exited(Number(payload), undefined);
  });
  launcher.stdout.on("data", (bytes) => frames.feed(bytes));
  return worker;
}

const shared = sharedWorld();
const sleepy = sharedWorld({ SESSIONWELL_IDLE_SECONDS: "1" });

async function shown(session, language) {
  return (await session.run(CELLS[language].show, { language })).stdout;
}

async function give(session, language, value) {
  const cells = CELLS[language];
  expect(await session.run(`${cells.set(value)}\n${cells.define}`, { language })).toMatchObject({ ok: true });
}

test.for(WORKER_NAMES)("the %s worker answers its descriptor's operations", async (name) => {
  const worker = launch(name);
  const [language] = languagesOf(name);
  expect(CELLS).toHaveProperty(language);
  for (const op of WORKERS[name].operations) {
    const [request, reply] = EXCHANGES[op](language);
    expect(await worker.ask({ op, ...request }, () => {}), op).toMatchObject({ reply });
  }
});

describe.for(WORKER_NAMES.flatMap(languagesOf))("%s", (language) => {
  const cells = CELLS[language];
  const hasState = WORKERS[workerOf(language)].keepsState;
  async function start(context) {
    if (!hasState) needs(context, language);
    const session = await shared.agent.start({ language });
    expect(session.started.stateful).toBe(hasState);
    if (hasState) await give(session, language, 41);
    return session;
  }

  test("gives output in order, reads stdin, and keeps any state through a failure", async (context) => {
    const session = await start(context);
    expect(await session.run(cells.interleave)).toMatchObject({ stdout: "a\nb\nc\n", stderr: "e\n" });
    expect(await session.run(cells.echo, { stdin: "é\n2" })).toMatchObject({ ok: true, stdout: "é\n2" });
    expect(await session.run(cells.echo)).toMatchObject({ ok: true, stdout: "" });
    expect(await session.run(cells.fail)).toMatchObject({
      verdict: "RTE",
      exit_code: 1,
      stdout: "a\n",
      stderr: expect.stringContaining("oh no"),
    });
    expect(await session.run(cells.exit)).toMatchObject({ verdict: "RTE", exit_code: 3 });
    if (!hasState) return;

    const early = await session.run(cells.late);
    await expect.poll(async () => (await session.call("session_read_file", { path: "done" })).ok).toBe(true);
    expect(early.stdout + (await shown(session, language))).toBe("late\n42\n");
    expect((await session.call("session_inspect")).variables).toContainEqual(
      expect.objectContaining({ name: "x", language: workerOf(language) }),
    );
    await session.run("", { restart: true });
    expect(await shown(session, language)).toBe("");
  });

  test("is interrupted with its output and any state kept", async (context) => {
    const session = await start(context);
    expect(await session.run(cells.spin, { timeout: hasState ? 0.3 : 1 })).toMatchObject({
      verdict: "TLE",
      stdout: "begun\n",
    });
    const run_id = await session.begin(hasState ? `${cells.block}\n${cells.set(0)}` : cells.block);
    expect(await shared.agent.call("run_cancel", { run_id })).toMatchObject({ cancelled: true });
    const after = await session.run(hasState ? cells.show : cells.echo, { stdin: "42\n" });
    expect(after.stdout).toBe("42\n");
    expect(after).not.toHaveProperty("recovered");
  });

  if (!hasState) return;
  test("is forked, rolled back, and recovered from a checkpoint", async (context) => {
    const session = await start(context);
    const saved = await snapshot(session);
    expect(saved).toMatchObject({ variables: expect.arrayContaining(["x"]), skipped_variables: [] });
    const copy = await fork(shared.agent, saved);
    await give(session, language, 1);
    expect(await shown(copy, language)).toBe("42\n");
    await snapshot(session, rollingBack(saved));
    expect(await shown(session, language)).toBe("42\n");

    await runAndCheckpoint(session, cells.set(6));
    const crash = await session.run(cells.crash);
    expect(crash.ok).toBe(false);
    expect(await session.run(cells.show)).toMatchObject({
      stdout: "7\n",
      recovered: { lost_runs: [crash.run_id], skipped_variables: [] },
    });
  });
});

describe("the languages of one session", () => {
  test.for(sandboxes("bubblewrap", SHARING_SANDBOX))("are all confined by %s", async (sandbox, context) => {
    needs(context, sandbox, "perl");
    const world = newWorld({ SESSIONWELL_SANDBOX: sandbox });
    const [open, closed] = [world.write("project/open", ""), world.write("user/closed", "")];
    const session = await world.session();
    for (const [language, { read }] of Object.entries(CELLS)) {
      expect(await session.run(read(open), { language })).toMatchObject({ verdict: "OK" });
      expect(await session.run(read(closed), { language })).toMatchObject({ verdict: "RTE" });
    }
  });

  test("share a loopback and a temp folder", async (context) => {
    needs(context, "bubblewrap", "curl");
    const session = await shared.agent.start();
    await session.value(`import http.server as h, threading
open("/tmp/name", "w").write("page"); open("page", "w").write("served")
threading.Thread(target=h.HTTPServer(("127.0.0.1", 8123), h.SimpleHTTPRequestHandler).serve_forever).start()`);
    const curl = await session.run("curl -s localhost:8123/$(cat /tmp/name)", { language: "sh" });
    expect(curl.stdout).toBe("served");
    const fetched = await session.run('await (await fetch("http://127.0.0.1:8123/page")).text()', {
      language: "js",
    });
    expect(fetched.result).toContain("served");
  });

  test("are saved together, and one's death leaves the others", async () => {
    const session = await shared.agent.start();
    for (const [value, language] of STATEFUL_WORKERS.entries()) await give(session, language, value);
    const copy = await fork(shared.agent, await snapshot(session));
    await session.run(CELLS.node.crash, { language: "node" });
    for (const [value, language] of STATEFUL_WORKERS.entries()) {
      expect(await shown(copy, language)).toBe(`${value + 1}\n`);
      const run = await session.run(CELLS[language].show, { language });
      expect([run.stdout, run.recovered?.language]).toEqual([
        `${value + 1}\n`,
        language === "node" ? "node" : undefined,
      ]);
    }
  });

  test("hibernate together, and each wakes when it is used", async () => {
    const session = await sleepy.agent.start();
    for (const [value, language] of STATEFUL_WORKERS.entries()) await give(session, language, value);
    const state = async () => (await sleepy.agent.call("session_list")).sessions[0].state;
    await expect.poll(state, { interval: 200, timeout: 30_000 }).toBe("hibernated");
    for (const [value, language] of STATEFUL_WORKERS.entries())
      expect(await session.run(CELLS[language].show, { language })).toMatchObject({
        stdout: `${value + 1}\n`,
        recovered: { language, lost_runs: [], skipped_variables: [] },
      });
  });
});
