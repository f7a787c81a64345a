import { execFileSync } from "node:child_process";
import { cpSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { afterAll, beforeAll, expect, test } from "vitest";
import { isLater } from "../src/runtime/link/releases.ts";
import type { Agent } from "./support/agent.ts";
import { SupervisorClocks } from "./support/clock.ts";
import { isStandIn, rewriteAsOnMacos } from "./support/macos/stand-in.ts";
import { MAIN, World } from "./support/world.ts";

const CHECKOUT = fileURLToPath(new URL("..", import.meta.url));
// A supervisor moves a quiet session well within this time.
const CHANCE_TO_MOVE_MS = 60_000;
let world: World;
let clocks: SupervisorClocks;
let oldPackage: string;
let oldServer: Agent;
let newServer: Agent;

/** Version 0.0.1, whose supervisor has no `inspect`. */
function buildOldRelease(folder) {
  for (const name of readdirSync(CHECKOUT).filter((name) =>
    /^(src|web|scripts|(package|tsconfig)\.json)$/.test(name),
  ))
    cpSync(join(CHECKOUT, name), join(folder, name), { recursive: true });
  symlinkSync(join(CHECKOUT, "node_modules"), join(folder, "node_modules"));
  const edit = (file, from, to) =>
    writeFileSync(join(folder, file), readFileSync(join(folder, file), "utf8").replace(from, to));
  edit("package.json", /"version": ".*"/, '"version": "0.0.1"');
  edit("src/runtime/supervisor/supervisor.ts", "  inspect(", "  examine(");
  execFileSync(process.execPath, [join(folder, "scripts/build.mjs")]);
  if (isStandIn) rewriteAsOnMacos(join(folder, "dist"));
}

function versionOf(session) {
  const pid = world.supervisorOf(session);
  const { command } = world.processes().find((process) => process.pid === pid) ?? {};
  return command && (command.includes("0.0.1") ? "old" : "new");
}

beforeAll(async () => {
  world = new World();
  clocks = new SupervisorClocks(world);
  oldPackage = join(world.root, "old");
  buildOldRelease(oldPackage);
  world.command = [process.execPath, join(oldPackage, "dist/main.js")];
  oldServer = await world.agent();
  world.command = [process.execPath, MAIN];
  newServer = await world.agent();
});
afterAll(() => world.dispose());

test("a session moves once its run has ended, says so, and is not taken back", async () => {
  const old = await oldServer.start();
  const runId = await old.begin(
    "import os, time\nx = 42\nprint('go')\nwhile not os.path.exists('done'): time.sleep(0.02)",
  );
  const session = newServer.attach(old);
  expect(await session.call("session_inspect")).toMatchObject({
    code: "conflict",
    error: expect.stringMatching(/0\.0\.1 that lacks "inspect".* it is busy/),
  });
  await session.call("session_write_file", { path: "done", content: "" });
  expect(await session.finish(runId)).toMatchObject({ verdict: "OK" });

  await expect.poll(() => versionOf(session)).toBeUndefined();
  expect(await old.run("x")).toMatchObject({
    result: "42",
    recovered: { why: expect.stringContaining("upgrade"), lost_runs: [], skipped_variables: [] },
  });
  expect(versionOf(session)).toBe("new");
  const supervisor = world.supervisorOf(session);
  await session.value("x += 1");
  await old.value("x += 1");
  await clocks.advance(session, CHANCE_TO_MOVE_MS);
  expect(await session.value("x")).toBe("44");
  expect(world.supervisorOf(session)).toBe(supervisor);
});

test("a live child and an unsaveable variable each keep a session where it is", async () => {
  const old = await oldServer.start();
  await old.value(
    "import subprocess\nx = 1\ng = (n for n in [7])\nchild = subprocess.Popen(['sleep', '600'])",
  );
  const supervisor = world.supervisorOf(old);
  const session = newServer.attach(old);
  expect((await session.call("session_inspect")).error).toContain("is still running");
  await clocks.advance(session, CHANCE_TO_MOVE_MS);
  expect(await session.value("child.poll() is None")).toBe("True");
  await session.value("child.kill(); child.wait(); del child");
  expect((await session.call("session_inspect")).error).toContain("cannot be saved: g");
  await clocks.advance(session, CHANCE_TO_MOVE_MS);
  expect(world.supervisorOf(session)).toBe(supervisor);

  expect(await session.value("n = next(g); del g; n")).toBe("7");
  const { variables } = await session.call("session_inspect");
  expect(variables.map(({ name }) => name)).toContain("x");
  expect(versionOf(session)).toBe("new");
});

test("a server outlives its package, and says when it needs a file that has gone", async () => {
  const before = await oldServer.start();
  await before.value("x = 5");
  rmSync(join(oldPackage, "dist"), { recursive: true });
  cpSync(dirname(MAIN), join(oldPackage, "dist"), { recursive: true });
  expect(await before.value("x")).toBe("5");
  const after = await oldServer.start({ language: "node" });
  expect(await after.value("6 * 7")).toBe("42");
  expect(versionOf(after)).toBe("old");

  for (const session of [before, after]) await session.call("session_stop");
  expect(await world.cli(["gc"])).toMatchObject({ status: 0 });
  expect(await oldServer.call("session_start")).toMatchObject({
    code: "dependency_missing",
    remedy: expect.stringContaining("restart the server"),
  });
});

test("builds are ordered by version, then by when they were installed", () => {
  const release = (version, installedAt) => ({ version, installedAt });
  expect(isLater(release("0.10.0", 1), release("0.9.0", 2))).toBe(true);
  expect(isLater(release("0.9.0", 2), release("0.10.0", 1))).toBe(false);
  expect(isLater(release("1.0.0", 2), release("1.0.0", 1))).toBe(true);
  expect(isLater(release("1.0.0", 1), release("1.0.0", 1))).toBe(false);
});
