import { existsSync, readdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { Session } from "./support/agent.ts";
import { filesWithCredentials, worldWithRegistries } from "./support/installs.ts";
import { needs } from "./support/programs.ts";
import { TOKEN } from "./support/registries.ts";

const shared = worldWithRegistries(({ registries, marker, world }) => {
  const scripts = Object.fromEntries(
    ["preinstall", "postinstall", "prepare"].map((name) => [name, `touch ${marker}`]),
  );
  const main = (value) => ({ "lib/main.js": `module.exports = ${value}` });
  const fields = { main: "lib/main.js" };
  registries.npm("base", "1.0.0", { ...main(1), "old.js": "" }, { ...fields, bin: { old: "old.js" } });
  registries.npm("base", "2.0.0", main(2), fields);
  registries.npm(
    "@team/greeter",
    "1.0.0",
    { ...main('"hello " + require("base")'), "cli.js": '#!/usr/bin/env node\nconsole.log(require("./"))' },
    { ...fields, bin: { greet: "cli.js" }, dependencies: { base: "^2" } },
  );
  registries.npm("scripted", "1.0.0", main(0), { scripts });
  registries.npm("stray", "1.0.0", main(0), { scripts });
  world.write("local/package.json", JSON.stringify({ name: "local", version: "1.0.0", scripts }));
  const from = {
    url: `${registries.url}/npm/stray/-/1.0.0.tgz`,
    git: `git+${registries.url}/stray.git`,
    path: `file:${world.root}/local`,
  };
  for (const [kind, stray] of Object.entries(from))
    registries.npm(`by-${kind}`, "1.0.0", {}, { dependencies: { stray } });
  const pinned = { "": {}, "node_modules/base": { version: "1.0.0", resolved: from.url } };
  registries.npm(
    "pinned",
    "1.0.0",
    { "npm-shrinkwrap.json": JSON.stringify({ lockfileVersion: 3, packages: pinned }) },
    { _hasShrinkwrap: true, dependencies: { base: "1" } },
  );
  world.write(
    "user/.npmrc",
    `registry=${registries.url}/npm/\n//${registries.host}/:_authToken=\${MY_TOKEN}\n`,
  );
});

const install = (session, name, more = {}) =>
  session.call("install_package", { language: "js", package: name, ...more });
async function start(context) {
  needs(context, "npm");
  shared.agent ??= await shared.world.agent({ MY_TOKEN: TOKEN });
  return shared.agent.start();
}

test("several packages are installed together or not at all", async (context) => {
  const session = await start(context);
  const several = (...packages) => install(session, undefined, { packages });
  expect(await several("base@1", "absent")).toMatchObject({ ok: false });
  expect(existsSync(join(session.workdir, "node_modules/base"))).toBe(false);
  for (const bad of [[], ["base", "base@2"], ["base", "--global"]])
    expect(await several(...bad)).toMatchObject({ code: "validation" });
  expect((await several("base@1", "@team/greeter")).installed.map(({ name }) => name).sort()).toEqual([
    "@team/greeter",
    "base",
  ]);
  expect(await several("base", "scripted")).toMatchObject({
    installed: [{ name: "scripted" }],
    note: expect.stringContaining("base 1.0.0 was there already"),
  });
});

test("an install in a view keeps the project's packages, and is no change to the project", async (context) => {
  needs(context, "npm");
  const { world } = shared;
  const files = {
    "package.json": '{"dependencies":{"base":"0.5.0"}}',
    "node_modules/.pnpm/base/package.json": '{"version":"0.5.0"}',
    "node_modules/.pnpm/base/index.js": "module.exports = 0.5",
    "node_modules/@team/own/package.json": '{"version":"1.0.0"}',
    "node_modules/@team/own/index.js": "module.exports = 'own'",
    "node_modules/.bin/tool": "",
  };
  for (const [path, content] of Object.entries(files)) world.write(`app/${path}`, content);
  const project = join(world.root, "app");
  symlinkSync(".pnpm/base", join(project, "node_modules/base"));
  const listed = readdirSync(project, { recursive: true });
  const agent = await world.agent({ MY_TOKEN: TOKEN, SESSIONWELL_PROJECT: project });
  const session = await agent.start({ language: "node" });

  expect((await install(session, "base")).note).toContain("base 0.5.0 was there already");
  const { installed } = await install(session, undefined, { packages: ["base@1", "@team/greeter"] });
  expect(installed).toContainEqual({ name: "base", version: "1.0.0", replaced: "0.5.0" });
  const code = '["base", "@team/own", "@team/greeter"].map(require).join()';
  expect(await session.run(code)).toSatisfy((run) => run.result === "'1,own,hello 2'" && !run.note);
  expect((await session.call("session_changes")).changes).toEqual([]);
  const { snapshot_id } = await session.call("session_snapshot", { action: "save" });
  const fork = new Session(agent, await agent.call("session_snapshot", { action: "restore", snapshot_id }));
  expect(await fork.value(code)).toBe("'1,own,hello 2'");
  expect((await fork.run("greet; ls node_modules/.bin", { language: "bash" })).stdout).toBe(
    "hello 2\ngreet\nold\ntool\n",
  );
  expect(readdirSync(project, { recursive: true })).toEqual(listed);
});

test("installs add up, are upgraded cleanly, and come back with a snapshot", async (context) => {
  const session = await start(context);
  await session.call("session_write_file", {
    path: ".npmrc",
    content: `registry=${shared.registries.url}/elsewhere/`,
  });
  await session.call("session_write_file", {
    path: "package.json",
    content: '{"dependencies":{"elsewhere":"1"}}',
  });
  expect(await install(session, "base@1")).toMatchObject({
    ok: true,
    installed: [{ name: "base", version: "1.0.0" }],
  });
  const inNode = (code) => session.run(code, { language: "node" });
  for (const code of ['require("@team/greeter")', 'await import("@team/greeter")'])
    expect((await inNode(code)).stderr).toContain("install_package");
  expect((await install(session, "@team/greeter")).installed).toEqual([
    { name: "@team/greeter", version: "1.0.0" },
  ]);
  const both =
    'import greeting from "@team/greeter"; console.log(greeting, require("@team/greeter"), require("base"))';
  expect(await inNode(both)).toMatchObject({ stdout: "hello 2 hello 2 1\n", stderr: "" });
  const use = `!greet\n!node -p 'require("base")'`;
  expect(await session.run(use)).toMatchObject({ stdout: "hello 2\n1\n", stderr: "" });
  expect((await install(session, "base", { version: "^2" })).installed).toEqual([
    { name: "base", version: "2.0.0", replaced: "1.0.0" },
  ]);
  expect(
    readdirSync(join(session.workdir, "node_modules"), { recursive: true }).filter((file) =>
      file.includes("old"),
    ),
  ).toEqual([]);
  expect(shared.registries.requests.filter((path) => path.includes("elsewhere"))).toEqual([]);

  const { snapshot_id } = await session.call("session_snapshot");
  const fork = new Session(
    shared.agent,
    await shared.agent.call("session_snapshot", { action: "restore", snapshot_id }),
  );
  expect((await fork.run(use)).stdout).toBe("hello 2\n2\n");
  expect((await fork.call("session_inspect")).packages.slice(0, 2)).toEqual([
    { name: "@team/greeter", version: "1.0.0", language: "node" },
    { name: "base", version: "2.0.0", language: "node" },
  ]);
});

test("no package's code runs, no link is followed, and no credential is kept", async (context) => {
  const session = await start(context);
  expect(await install(session, "scripted")).toMatchObject({
    ok: true,
    note: expect.stringContaining("scripts of scripted were not run"),
  });
  for (const name of ["by-url", "by-git", "by-path"]) {
    expect(await install(session, name), name).toMatchObject({
      verdict: "RTE",
      stderr: expect.stringContaining("is not from the registry"),
    });
  }
  expect((await install(session, "pinned")).ok).toBe(true);
  symlinkSync(shared.world.project, join(session.workdir, "node_modules/@team"));
  expect((await install(session, "@team/greeter")).stderr).toContain("is a link");
  expect(readdirSync(shared.world.project)).toEqual([]);
  expect(existsSync(shared.marker)).toBe(false);
  expect(shared.registries.requests.filter((path) => path.includes("stray"))).toEqual([]);
  expect(filesWithCredentials(shared.world)).toEqual([]);
});
