import { spawnSync } from "node:child_process";
import { cpSync, existsSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { hookSettings } from "../src/frontends/hooks/registration.ts";
import { needs } from "./support/programs.ts";
import { chatIn, runClient } from "./support/real-clients.ts";
import { MAIN, newWorld } from "./support/world.ts";

const CHECKOUT = dirname(dirname(MAIN));
const SOURCE = /^(\.claude-plugin|plugin|src|web|scripts|(package|tsconfig)\.json)$/;
const SERVER = "mcp__plugin_sessionwell_sessionwell";
// biome-ignore lint/suspicious/noTemplateCurlyInString: Claude Code fills it in
const HOOK = "${CLAUDE_PLUGIN_ROOT}/plugin/hook.cjs";

const read = (file) => JSON.parse(readFileSync(join(CHECKOUT, file), "utf8"));

test("the plugin has the hooks that setup installs", () => {
  expect(read("plugin/hooks.json")).toEqual({ hooks: hookSettings(["node", HOOK, "hook"]) });
});

test("the plugin and the registry entry name this package and version", () => {
  const { name, version, mcpName } = read("package.json");
  expect(read(".claude-plugin/plugin.json")).toMatchObject({ name, version });
  expect(read(".claude-plugin/marketplace.json").plugins).toMatchObject([{ name }]);
  expect(read("server.json")).toMatchObject({
    name: mcpName,
    description: expect.stringMatching(/^.{1,100}$/),
    version,
    packages: [{ identifier: name, version }],
  });
});

test("Claude Code validates the plugin, installs it unbuilt, and runs code through it", async (context) => {
  needs(context, "bubblewrap", "claude");
  const world = newWorld();
  const claude = (...args) => runClient(world, "claude", ["plugin", ...args]);
  const source = join(world.root, "source");
  for (const name of readdirSync(CHECKOUT).filter((name) => SOURCE.test(name)))
    cpSync(join(CHECKOUT, name), join(source, name), { recursive: true });
  for (const file of ["marketplace.json", "plugin.json"]) {
    const report = await claude("validate", join(source, ".claude-plugin", file));
    expect(report).toMatchObject({ status: 0, stdout: expect.stringMatching(/Validation passed\s*$/) });
  }
  expect(await claude("marketplace", "add", source)).toMatchObject({ status: 0 });
  expect(await claude("install", "sessionwell@sessionwell")).toMatchObject({ status: 0 });

  // With a lock file and a network, Claude Code would have installed these.
  const [{ installPath }] = JSON.parse((await claude("list", "--json")).stdout);
  for (const root of new Set([source, installPath]))
    symlinkSync(join(CHECKOUT, "node_modules"), join(root, "node_modules"));
  expect(existsSync(join(installPath, "dist"))).toBe(false);
  const hook = [join(installPath, "plugin/hook.cjs"), "hook"];
  expect(spawnSync(process.execPath, hook, { env: world.env, input: "{}", encoding: "utf8" })).toMatchObject({
    status: 0,
    stdout: "",
    stderr: "",
  });

  const options = { args: ["--allowedTools", SERVER], env: world.env };
  const { value } = await chatIn(world, "claude", options, (model) =>
    model.use(`${SERVER}__execute_code`, { code: "6 * 7" }),
  );
  expect(value.text).toContain('"result":"42"');
  // Only the PreToolUse hook makes this folder.
  expect(existsSync(join(world.home, "hooks-v1/calls"))).toBe(true);
});
