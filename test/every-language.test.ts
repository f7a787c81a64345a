import { describe, expect, test } from "vitest";
import { runAndCheckpoint } from "./support/cells.ts";
import { sandboxes } from "./support/nats-device.ts";
import { needs } from "./support/programs.ts";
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

/** The same cells in each language that keeps state. */
const LANGUAGES = {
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
};

const shared = sharedWorld();
const sleepy = sharedWorld({ SESSIONWELL_IDLE_SECONDS: "1" });

async function shown(session, language) {
  return (await session.run(LANGUAGES[language].show, { language })).stdout;
}

async function give(session, language, value) {
  const cells = LANGUAGES[language];
  expect(await session.run(`${cells.set(value)}\n${cells.define}`, { language })).toMatchObject({ ok: true });
}

describe.for(Object.keys(LANGUAGES))("%s", (language) => {
  const cells = LANGUAGES[language];
  async function start() {
    const session = await shared.agent.start({ language });
    await give(session, language, 41);
    return session;
  }

  test("gives output in order, reads stdin, and keeps its state through a failure", async () => {
    const session = await start();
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
    const early = await session.run(cells.late);
    await expect.poll(async () => (await session.call("session_read_file", { path: "done" })).ok).toBe(true);
    expect(early.stdout + (await shown(session, language))).toBe("late\n42\n");
    expect((await session.call("session_inspect")).variables).toContainEqual(
      expect.objectContaining({ name: "x", language: language === "typescript" ? "node" : language }),
    );
    await session.run("", { restart: true });
    expect(await shown(session, language)).toBe("");
  });

  test("is interrupted with its state and output kept", async () => {
    const session = await start();
    expect(await session.run(cells.spin, { timeout: 0.3 })).toMatchObject({
      verdict: "TLE",
      stdout: "begun\n",
    });
    const run_id = await session.begin(`${cells.block}\n${cells.set(0)}`);
    expect(await shared.agent.call("run_cancel", { run_id })).toMatchObject({ cancelled: true });
    const after = await session.run(cells.show);
    expect(after.stdout).toBe("42\n");
    expect(after).not.toHaveProperty("recovered");
  });

  test("is forked, rolled back, and recovered from a checkpoint", async () => {
    const session = await start();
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
  const WORKERS = ["python3", "node", "bash"];

  test.for(sandboxes("bubblewrap", "landlock"))("are all confined by %s", async (sandbox, context) => {
    needs(context, sandbox);
    const world = newWorld({ SESSIONWELL_SANDBOX: sandbox });
    const [open, closed] = [world.write("project/open", ""), world.write("user/closed", "")];
    const session = await world.session();
    for (const [language, { read }] of Object.entries(LANGUAGES)) {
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
    for (const [value, language] of WORKERS.entries()) await give(session, language, value);
    const copy = await fork(shared.agent, await snapshot(session));
    await session.run(LANGUAGES.node.crash, { language: "node" });
    for (const [value, language] of WORKERS.entries()) {
      expect(await shown(copy, language)).toBe(`${value + 1}\n`);
      const run = await session.run(LANGUAGES[language].show, { language });
      expect([run.stdout, run.recovered?.language]).toEqual([
        `${value + 1}\n`,
        language === "node" ? "node" : undefined,
      ]);
    }
  });

  test("hibernate together, and each wakes when it is used", async () => {
    const session = await sleepy.agent.start();
    for (const [value, language] of WORKERS.entries()) await give(session, language, value);
    const state = async () => (await sleepy.agent.call("session_list")).sessions[0].state;
    await expect.poll(state, { interval: 200, timeout: 30_000 }).toBe("hibernated");
    for (const [value, language] of WORKERS.entries())
      expect(await session.run(LANGUAGES[language].show, { language })).toMatchObject({
        stdout: `${value + 1}\n`,
        recovered: { language, lost_runs: [], skipped_variables: [] },
      });
  });
});
