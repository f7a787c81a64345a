import { once } from "node:events";
import { chmodSync, readdirSync, statSync } from "node:fs";
import { expect, test } from "vitest";
import { defineProgram } from "../src/frontends/cli/program.ts";
import { SETTINGS } from "../src/settings.ts";
import { processesMentioning } from "./support/processes.ts";
import { oldestPython } from "./support/programs.ts";
import { newWorld } from "./support/world.ts";

test("--help has every command on one page, a newcomer's first, and `help settings` has the settings", async () => {
  const world = newWorld();
  const [help, settings] = await Promise.all([world.cli(["--help"]), world.cli(["help", "settings"])]);
  expect([help.status, settings.status]).toEqual([0, 0]);
  expect(help.stdout.split("\n").length).toBeLessThan(60);
  expect(help.stdout).toMatch(/\nGet started:\n +setup .*sessionwell help settings/s);
  const named = (text, pattern) => [...text.matchAll(pattern)].map(([, name]) => name).sort();
  const commands = defineProgram().commands.map((command) => command.name());
  expect(named(help.stdout, /^ {2}(\w+)/gm)).toEqual([...commands, "help"].sort());
  const flags = Object.keys(SETTINGS).map((key) => key.replaceAll("_", "-"));
  expect(named(settings.stdout, /^ {2}--(\S+)/gm)).toEqual(flags.sort());
  expect((await world.cli(["help", "exec"])).stdout).toContain("--session");
});

test("call, exec, ls and stop share sessions between processes", async () => {
  const world = newWorld();
  const { session_id } = JSON.parse((await world.cli(["call", "session_start", '{"name":"sales"}'])).stdout);
  expect(statSync(world.home).mode & 0o777).toBe(0o700);
  expect(await world.cli(["exec", "-s", "sales"], { input: "x = 41" })).toEqual({
    status: 0,
    stdout: "",
    stderr: "",
  });
  expect((await world.cli(["exec", "--session", session_id, 'print("is"); x + 1'])).stdout).toBe("is\n42\n");
  expect((await world.cli(["ls"])).stdout).toMatch(
    new RegExp(`^SESSION +NAME.*\n${session_id} +sales +python3 +idle +just now`),
  );
  expect((await world.json("ls")).sessions).toMatchObject([{ session_id }]);
  expect(await world.cli(["stop", "sales"])).toMatchObject({ status: 0, stdout: `Stopped ${session_id}.\n` });
  expect((await world.cli(["ls"])).stdout).toMatch(/^No sessions/);
});

test("exec shows all of a long output, passes stdin, and fails with the code", async () => {
  const world = newWorld();
  expect((await world.cli(["exec", 'print("é" * 1_500_000)'])).stdout).toBe(`${"é".repeat(1_500_000)}\n`);
  const file = world.write("project/job.py", "print(input().upper())");
  expect((await world.cli(["exec", "--file", file, "--stdin"], { input: "quiet\n" })).stdout).toBe("QUIET\n");
  expect(await world.cli(["exec", "1/0"])).toMatchObject({
    status: 1,
    stderr: expect.stringMatching(/ZeroDivisionError/),
  });
  const late = await world.cli(["exec", "--json", "--timeout", "0.2", "while True: pass"]);
  expect([late.status, JSON.parse(late.stdout).verdict]).toEqual([1, "TLE"]);
});

test("Ctrl-C interrupts the code that exec is showing", async () => {
  const child = newWorld().spawn(["exec", 'print("on")\nwhile True: pass']);
  await once(child.stdout, "data");
  child.kill("SIGINT");
  expect((await once(child, "close"))[0]).toBe(1);
});

test.for([
  [["frobnicate"], {}, 2, /frobnicate/],
  [["ls", "--frob"], {}, 2, /--frob/],
  [["call", "no_such_tool"], {}, 2, /execute_code/],
  [["call", "session_list", "{oops"], {}, 2, /JSON object/],
  [["exec", "--file", "absent.py"], {}, 2, /absent.py/],
  [["exec", "-s", "absent", "1"], {}, 1, /no session "absent"/],
  [["mcp"], { SESSIONWELL_MEMORY_MB: "lots" }, 2, /SESSIONWELL_MEMORY_MB is "lots"/],
  [["ls", "--sandbox", "docker"], {}, 2, /--sandbox is "docker"/],
])("%j is explained on stderr", async ([args, env, status, words]) => {
  expect(await newWorld().cli(args, { env })).toEqual({
    status,
    stdout: "",
    stderr: expect.stringMatching(words),
  });
});

test("call exits with 1 for a refusal", async () => {
  const { status, stdout } = await newWorld().cli(["call", "run_inspect", "-"], { input: '{"run_id":"x"}' });
  expect([status, JSON.parse(stdout).code]).toEqual([1, "not_found"]);
});

test("doctor --quick tries a real session", async () => {
  const world = newWorld();
  const healthy = await world.cli(["doctor", "--quick"]);
  expect(healthy).toMatchObject({ status: 0, stdout: expect.stringMatching(/session +Ran code/) });
  expect(readdirSync(`${world.home}/sessions`)).toEqual([]);
});

test("the demo tells its three jobs on a bare Python, and leaves nothing behind", {
  timeout: 240_000,
}, async () => {
  const world = newWorld(oldestPython ? { SESSIONWELL_PYTHON: oldestPython } : {});
  const demo = await world.cli(["demo"], { env: { TMPDIR: world.userHome } });
  expect(demo).toMatchObject({ status: 0, stderr: "" });
  expect(demo.stdout).toMatch(
    /made up.*Analyse +\d+ +\d+ +1 +0\n +Debug +\d+ +\d+ +0 +1\n +Carry on +\d+ +\d+ +1 +0\n.*Every step above was checked/s,
  );
  expect(readdirSync(world.userHome)).toEqual([]);
  expect(processesMentioning(world.userHome)).toEqual([]);
});

test("exec shows a progress bar once, in its last state", async () => {
  const code =
    'import sys, time\nfor n in range(4): print(n); sys.stderr.write(f"\\r{n}%"); time.sleep(0.15)';
  expect(await newWorld().cli(["exec", code])).toEqual({ status: 0, stdout: "0\n1\n2\n3\n", stderr: "3%" });
});

test("a shared folder is refused as a home, and keeps its mode", async () => {
  const world = newWorld();
  chmodSync(world.root, 0o1777);
  expect(await world.cli(["ls", "--home", world.root])).toMatchObject({
    status: 1,
    stderr: expect.stringMatching(/shared folder/),
  });
  expect(statSync(world.root).mode & 0o7777).toBe(0o1777);
});
