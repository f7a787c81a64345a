import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { scratchFolder } from "../test/support/folders.ts";
import { loadSettings } from "./settings.ts";

function user(config) {
  const root = scratchFolder();
  const [home, state, app] = ["home", "home/.local/state/sessionwell", "home/my, app"].map((path) =>
    join(root, path),
  );
  for (const folder of [state, app]) mkdirSync(folder, { recursive: true });
  if (config) writeFileSync(join(state, "config.json"), config);
  const load = (env = {}, flags = {}, start = app) => loadSettings(flags, { HOME: home, ...env }, start);
  return { root, home, state, app, load };
}

test("a flag beats a variable, which beats config.json", () => {
  const { load } = user('\ufeff{"disk_mb": 3, "network": "on"}\r\n');
  expect(load()).toMatchObject({ diskMb: 3, network: true, maxRunSeconds: 86_400 });
  expect(load({ SESSIONWELL_DISK_MB: " 2 ", SESSIONWELL_NETWORK: "" })).toMatchObject({
    diskMb: 2,
    network: true,
  });
  expect(load({ SESSIONWELL_DISK_MB: "2" }, { disk_mb: "1" }).diskMb).toBe(1);
});

test("the home follows XDG_STATE_HOME", () => {
  const { load, root, state } = user();
  expect([load().home, load({ XDG_STATE_HOME: root }).home]).toEqual([state, join(root, "sessionwell")]);
});

test("the home folder and those above it are a project only when asked for", () => {
  const { load, root, home, app, state } = user();
  expect([app, home, root, "/", state].map((start) => load({}, {}, start).project)).toEqual([
    app,
    null,
    null,
    null,
    null,
  ]);
  expect(load({ CLAUDE_PROJECT_DIR: app }, {}, "/").project).toBe(app);
  expect(load({ SESSIONWELL_PROJECT: "~" }).project).toBe(home);
});

test("lists of folders take colons or commas", () => {
  const { load, root, home, app } = user();
  expect(load({ SESSIONWELL_ALLOW_READ: `${root},${home}:~/my, app` }).allowRead).toEqual([root, home, app]);
});

test.for([
  [{ SESSIONWELL_NETWORK: "yes" }, undefined, /SESSIONWELL_NETWORK is "yes".*on, off/],
  [{ SESSIONWELL_MEMORY_MB: "1.5" }, undefined, /SESSIONWELL_MEMORY_MB.*whole number/],
  [{ SESSIONWELL_ALLOW_READ: "~/absent" }, undefined, /absent is not a folder/],
  [{ SESSIONWELL_ALLOW_WRITE: "~/.local/state/sessionwell" }, undefined, /own home/],
  [{}, '{"disk_mb": 0}', /"disk_mb" in .*config.json/],
  [{}, '{"disk": 1}', /unknown key "disk"/],
  [{}, '{"version": 2}', /version 2.*Upgrade/],
  [{}, "{", /config.json cannot be read/],
])("an invalid value is named: %j %s", ([env, config, words]) => {
  expect(() => user(config).load(env)).toThrow(words);
});

test("config.json may have comments and trailing commas", () => {
  const { load } = user('\ufeff// Mine.\r\n{\r\n  "disk_mb": 3, /* small */\r\n  "allow_env": ["A",],\r\n}');
  expect(load()).toMatchObject({ diskMb: 3, allowEnv: ["A"] });
  expect(user("// Nothing yet.\n").load().diskMb).toBe(10_240);
});

test("a fault in config.json is named by its line and column, and never quoted", () => {
  const { load } = user('// Mine.\n{\n  "database_url": hunter2\n}');
  expect(load).toThrow(/config.json cannot be read: it is not JSON at line 3, column 19/);
  expect(load).not.toThrow("hunter2");
});
