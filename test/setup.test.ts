import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { setImmediate } from "node:timers/promises";
import { expect, test } from "vitest";
import { clientsOf } from "../src/frontends/setup/clients.ts";
import { changeCommand, planCommand, planRemoval } from "../src/frontends/setup/command.ts";
import { updateFile } from "../src/frontends/setup/config-file.ts";
import { lastingNode, lastingProgram } from "../src/frontends/setup/launch.ts";
import { belongsInHome } from "../src/frontends/setup/purge.ts";
import { registrationsIn } from "../src/frontends/setup/steps.ts";
import { Agent } from "./support/agent.ts";
import { MAIN, newWorld } from "./support/world.ts";

const read = (path) => fs.readFileSync(path, "utf8");
const clientsIn = (world) =>
  clientsOf({ userHome: world.userHome, claudeConfigDir: world.claude }, world.env, process.platform);
const filesIn = (world) => Object.fromEntries(clientsIn(world).map(({ id, servers }) => [id, servers.path]));
// The machine's own clients must not be found.
const bareWorld = () => newWorld({ PATH: "" });

test("setup registers with all six clients, and removal restores every byte", async () => {
  const world = bareWorld();
  const files = filesIn(world);
  const originals = {
    "claude-code": '{\n  "mcpServers": {}\n}',
    codex: '[mcp_servers.a]\nenv = { KEY = "hunter2" }',
    "claude-desktop": "",
    gemini:
      '{\n  // mine\n  "hooks": { "AfterTool": [{ "hooks": [{ "type": "command", "command": "lint" }] }] }\n}',
    vscode: '\ufeff// mine\r\n{\r\n\t"servers": {\r\n\t},\r\n}',
  };
  for (const path of Object.values(files)) fs.mkdirSync(dirname(path), { recursive: true });
  for (const [id, text] of Object.entries(originals)) fs.writeFileSync(files[id], text, { mode: 0o640 });
  fs.symlinkSync(world.write("dotfiles/cursor.json", "{ }"), files.cursor);
  const contents = () => Object.values(files).map((path) => fs.existsSync(path) && read(path));
  const before = contents();

  const [unasked, dry] = await Promise.all([
    world.cli(["setup"]),
    world.cli(["setup", "--dry-run", "--yes"]),
  ]);
  expect([unasked.status, dry.status]).toEqual([1, 0]);
  expect(dry.stdout).toMatch(/Codex +server +add/);
  expect(dry.stdout).not.toContain("hunter2");
  expect([contents(), fs.existsSync(world.home)]).toEqual([before, false]);

  expect(await world.cli(["setup", "--yes", "--no-checks"])).toMatchObject({ status: 0, stderr: "" });
  for (const text of contents()) expect(text).toContain(world.home);
  expect(read(join(world.claude, "settings.json"))).toContain("hook --home");
  expect(fs.lstatSync(files.cursor).isSymbolicLink()).toBe(true);
  expect(fs.statSync(files.codex).mode & 0o777).toBe(0o640);
  const again = await world.json("setup", "--no-checks");
  expect(again.changes.map(({ action }) => action)).toEqual(Array(9).fill("none"));

  expect((await world.cli(["setup", "--remove", "--yes"])).status).toBe(0);
  expect(contents()).toEqual(before);
  expect(fs.readdirSync(world.claude)).toEqual([".claude.json"]);
});

test("a broken file is named and left, the rest are done, and the plugin is not doubled", async () => {
  const world = bareWorld();
  const broken = world.write("user/.cursor/mcp.json", '{\n"a" 1}');
  world.write("claude/settings.json", '{"enabledPlugins": {"sessionwell@sessionwell": true}}');
  const { status, stdout } = await world.cli([
    "setup",
    "--yes",
    "--no-checks",
    "--client",
    "cursor,gemini",
    "claude-code",
  ]);
  expect([status, read(broken)]).toEqual([1, '{\n"a" 1}']);
  expect(stdout).toContain(`${broken}: Left untouched: it is not JSON at line 2, column 5`);
  expect(read(join(world.claude, "settings.json"))).not.toContain("hooks");
  expect(registrationsIn(clientsIn(world))).toEqual([
    { name: "Claude Code (plugin)" },
    { name: "Gemini CLI" },
  ]);
});

test("an entry made from npx's cache outlives the cache, and --purge ends its sessions", async () => {
  const world = bareWorld();
  const packages = join(world.root, "_npx/abc/node_modules");
  fs.cpSync(dirname(MAIN), join(packages, "sessionwell/dist"), { recursive: true });
  world.write("_npx/abc/node_modules/sessionwell/package.json", '{"type": "module"}');
  fs.symlinkSync(join(MAIN, "../../node_modules/@photostructure"), join(packages, "@photostructure"));
  world.command = [process.execPath, join(packages, "sessionwell/dist/main.js")];
  const { status, stdout } = await world.cli(["setup", "--yes"], { env: { SHELL: "/bin/zsh" } });
  expect([status, stdout]).toEqual([
    0,
    expect.stringMatching(/\nok +session .*ask the agent:\n {2}Use .*\n$/s),
  ]);
  fs.rmSync(packages, { recursive: true });
  // No folder is on the PATH, so the person is given a line, and only that line writes their profile.
  expect(fs.readdirSync(world.userHome)).toEqual([".local"]);
  const typed = `${stdout.match(/printf .*/)}; . ~/.zshrc; sessionwell allow read /usr --project . --yes`;
  execFileSync("/bin/sh", ["-ec", typed], { cwd: world.project, env: { HOME: world.userHome, PATH: "" } });
  expect(fs.readdirSync(join(world.home, "grants"))).toHaveLength(1);
  const installed = join(world.userHome, ".local/bin/sessionwell");
  world.command = [installed];

  const { command, args, env } = JSON.parse(read(filesIn(world)["claude-code"])).mcpServers.sessionwell;
  const base = {
    HOME: world.userHome,
    PATH: process.env.PATH,
    SESSIONWELL_PYTHON: world.env.SESSIONWELL_PYTHON,
  };
  const agent = await Agent.connect({ command, args, env: { ...base, ...env }, cwd: world.project }, {});
  const session = await agent.start();
  await agent.client.close();
  expect(world.supervisorOf(session)).toBeDefined();

  const purge = ["setup", "--remove", "--purge"];
  expect((await world.cli(purge)).status).toBe(1);
  const mine = world.write("state/thesis.tex", "mine");
  expect((await world.cli([...purge, "--yes"])).stderr).toContain("thesis.tex");
  fs.rmSync(mine);
  expect(await world.cli([...purge, "--yes"])).toMatchObject({ status: 0, stderr: "" });
  await expect.poll(() => world.processes()).toEqual([]);
  expect([fs.existsSync(world.home), fs.readdirSync(world.claude)]).toEqual([false, []]);
  expect(fs.existsSync(installed)).toBe(false);
  world.command = [process.execPath, MAIN];

  const lookAlike = world.write("state/sessions/notes.txt", "mine");
  expect((await world.cli([...purge, "--yes"])).stderr).toContain("not a Sessionwell home");
  expect(read(lookAlike)).toBe("mine");
});

test("an upgrade keeps the path that clients name, and only the copies that may be in use", () => {
  const world = bareWorld();
  const main = world.write("_npx/a/node_modules/sessionwell/dist/main.js", "same");
  const copies = [];
  const mains = ["named", "old", "previous", "new"].map((text) => {
    world.write("_npx/a/node_modules/sessionwell/dist/page/main.js", text);
    const program = lastingProgram(main, world.home);
    program.copy((folder) => copies[0].startsWith(folder));
    expect(read(join(program.main, "../page/main.js"))).toBe(text);
    copies.push(fs.realpathSync(program.main));
    return program.main;
  });
  expect([new Set(mains).size, copies.map(fs.existsSync)]).toEqual([1, [true, false, true, true]]);
  expect(lastingProgram(copies[3], world.home)).toEqual({ main: mains[0], isCopy: true });
});

test("the command goes where the shell looks, and never over another program", async () => {
  const world = bareWorld();
  const at = (path) => join(world.userHome, path);
  const launch = { node: "/no/node", main: "/it's/main.js", env: { SESSIONWELL_HOME: world.home } };
  const plan = (...folders) => planCommand(launch, world.userHome, { PATH: folders.map(at).join(":") });
  for (const folder of ["_npx/a/node_modules/.bin", ".local/bin"])
    fs.chmodSync(world.write(`user/${folder}/sessionwell`, "theirs"), 0o755);
  expect(plan(".local/bin", "bin").next).toContain(`runs ${at(".local/bin/sessionwell")}`);
  expect(plan(".local/bin").next).toMatch(/another install.*is not on your PATH/s);
  const command = plan("_npx/a/node_modules/.bin", "bin");
  expect(command).toMatchObject({ file: at("bin/sessionwell"), action: "add", next: undefined });
  await changeCommand(command);
  expect(plan("bin").action).toBe("none");
  const others = { ...launch, env: { SESSIONWELL_HOME: "/another" } };
  expect(planCommand(others, world.project, { PATH: at("bin") }).file).toBe(
    join(world.project, ".local/bin/sessionwell"),
  );
  const removed = (home) => planRemoval(home, launch.node, world.userHome, {}).map(({ file }) => file);
  expect([removed(world.home), removed("/another")]).toEqual([[command.file], []]);
});

test("--purge knows every name that the manual lists in the home", () => {
  const section = read(new URL("../docs/storage.md", import.meta.url))
    .split(/^#+ /m)
    .find((text) => text.startsWith("What is in the home"));
  const names = section
    .match(/^\| `[^|]*/gm)
    .join("")
    .match(/(?<=[|,] `)[^`/]+/g);
  expect(names.filter((name) => !belongsInHome(name.replace("*", "12-a1B2c3")))).toEqual([]);
  expect(["sessionwell.db.bak", "handoff-notes.md", "handoff-2026-03.tar"].filter(belongsInHome)).toEqual([]);
});

test("what a client writes meanwhile, or under its lock, is kept", async () => {
  const path = bareWorld().write("claude/.claude.json", "first");
  // A file that has just been written is left alone for that reason, and this test is about the lock.
  fs.utimesSync(path, 1, 1);
  fs.mkdirSync(`${path}.lock`);
  const updating = updateFile({ path, isLocked: true }, (text) => {
    if (text === "second") fs.writeFileSync(path, "third");
    return `${text}, ours`;
  });
  await setImmediate();
  expect(read(path)).toBe("first");
  fs.writeFileSync(path, "second");
  fs.rmdirSync(`${path}.lock`);
  await updating;
  expect([read(path), fs.readdirSync(dirname(path))]).toEqual(["third, ours", [".claude.json"]]);
});

test("a path that is gone is found in an entry and in a hook", () => {
  const world = bareWorld();
  const command = `${process.execPath} '/no such/dist/main.js' hook --home /h`;
  world.write("claude/settings.json", JSON.stringify({ hooks: { Stop: [{ hooks: [{ command }] }] } }));
  world.write("user/.codex/config.toml", '[mcp_servers.sessionwell]\ncommand = "/no/node"');
  expect(registrationsIn(clientsIn(world)).map(({ gone }) => gone)).toEqual([
    "/no such/dist/main.js",
    "/no/node",
  ]);
});

test("a link to Node that ends with its shell is not used", () => {
  const world = bareWorld();
  const folder = dirname(world.write("fnm_multishells/1/bin/other", ""));
  const node = world.write("versions/v22.1.0/bin/node", "");
  fs.symlinkSync(node, join(folder, "node"));
  expect(lastingNode(node, folder)).toBe(node);
});

test("each client's file follows the platform and its variables", () => {
  const paths = (env, platform) =>
    clientsOf({ userHome: "/u", claudeConfigDir: "/c" }, env, platform).map(({ servers }) => servers.path);
  expect(paths({ XDG_CONFIG_HOME: "/x" }, "darwin")).toEqual([
    "/u/.claude.json",
    "/u/.codex/config.toml",
    "/u/Library/Application Support/Claude/claude_desktop_config.json",
    "/u/.cursor/mcp.json",
    "/u/Library/Application Support/Code/User/mcp.json",
    "/u/.gemini/settings.json",
  ]);
  const env = { CLAUDE_CONFIG_DIR: "/c", CODEX_HOME: "/o", XDG_CONFIG_HOME: "/x", GEMINI_CLI_HOME: "/g" };
  expect(paths(env, "linux")).toEqual([
    "/c/.claude.json",
    "/o/config.toml",
    "/x/Claude/claude_desktop_config.json",
    "/u/.cursor/mcp.json",
    "/x/Code/User/mcp.json",
    "/g/.gemini/settings.json",
  ]);
});
