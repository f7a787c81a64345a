import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { beforeEach, expect, test } from "vitest";
import { makeVenv, writeScript } from "./support/environments.ts";
import { needs, python } from "./support/programs.ts";
import { newWorld } from "./support/world.ts";

const WITHOUT_SANDBOX = fileURLToPath(new URL("support/without_sandbox.py", import.meta.url));
const IN_A_TERMINAL = "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))";
const SETUP = ["setup", "--client", "cursor"];

function worldWithoutSandbox() {
  const world = newWorld({ SESSIONWELL_SANDBOX: undefined });
  world.command = [python, WITHOUT_SANDBOX, ...world.command];
  return world;
}

beforeEach((context) => needs(context, "linux"));

test("by default no code runs, not even to find the interpreter, and the refusal says what mends it", {
  timeout: 240_000,
}, async () => {
  const world = worldWithoutSandbox();
  const marker = join(world.root, "escaped");
  world.write(`${makeVenv(world)}/a.pth`, `import os; open("${marker}", "w")`);
  world.env.SESSIONWELL_PYTHON = "";
  const agent = await world.agent();
  for (const refused of [
    await agent.call("session_start"),
    await agent.call("execute_code", { code: "1" }),
  ]) {
    expect(refused).toMatchObject({
      code: "dependency_missing",
      error: "SESSIONWELL_SANDBOX is auto, and no sandbox works here.",
      remedy: expect.stringMatching(/(sudo|--security-opt) .*SESSIONWELL_SANDBOX=none/),
    });
  }
  expect((await agent.call("session_list")).ok).toBe(true);
  expect((await world.json("doctor")).ok).toBe(false);
  expect(await world.cli(["demo"])).toMatchObject({
    status: 0,
    stdout: expect.stringMatching(/^No sandbox works here, so this demo runs unconfined/),
  });
  expect(existsSync(marker)).toBe(false);
  const chosen = await world.session({ SESSIONWELL_SANDBOX: "none" });
  expect(chosen.started).toMatchObject({ sandbox: "none", confined: false });
});

test("setup offers to do without one, and --yes does not accept the offer", async () => {
  const world = worldWithoutSandbox();
  const mine = '// Mine.\n{\n  "memory_mb": 512 // enough\n}\n';
  const config = world.write("state/config.json", mine);
  expect((await world.cli([...SETUP, "--yes"])).stdout).toMatch(
    /will refuse to run code.*SESSIONWELL_SANDBOX=none/s,
  );
  await world.cli([...SETUP, "--sandbox", "none", "--dry-run"]);
  expect(readFileSync(config, "utf8")).toBe(mine);

  const plain = world.command;
  world.command = [python, "-c", IN_A_TERMINAL, ...plain];
  const asking = world.spawn(SETUP);
  for await (const text of asking.stdout) if (text.includes("[y/N]")) asking.stdin.write("y\n");
  world.command = plain;
  expect(readFileSync(config, "utf8")).toBe(
    '// Mine.\n{\n  "memory_mb": 512, // enough\n  "version": 1,\n  "sandbox": "none"\n}\n',
  );
  expect((await world.session()).started.sandbox).toBe("none");
});

test("the choice can be made without a terminal", async () => {
  const world = worldWithoutSandbox();
  expect((await world.json(...SETUP, "--yes", "--no-checks", "--sandbox", "none")).sandbox.name).toBe("none");
  expect((await world.session()).started.sandbox).toBe("none");
});

test("where only Landlock works, setup says how to get bubblewrap", async (context) => {
  needs(context, "landlock");
  const world = newWorld();
  writeScript(world, "bin/bwrap", "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1");
  const { stdout } = await world.cli([...SETUP, "--dry-run"], {
    env: { PATH: `${world.root}/bin:${world.env.PATH}` },
  });
  expect(stdout).toMatch(/under Landlock.*bwrap-userns-restrict/s);
  expect(existsSync(world.home)).toBe(false);
});
