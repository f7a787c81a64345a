import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, readdirSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, test, vi } from "vitest";
import { Session } from "./support/agent.ts";
import { filesWithCredentials, worldWithRegistries } from "./support/installs.ts";
import { needs, oldestPython, python, uv } from "./support/programs.ts";

const shared = worldWithRegistries(({ registries, marker, world }) => {
  const trap = `open(${JSON.stringify(marker)}, "w")`;
  const requires = (...lines) => ({ metadata: lines.map((line) => `Requires-Dist: ${line}`) });
  registries.wheel(
    "base",
    "1.0",
    { "base/__init__.py": "V = 1", "base/old/gone.py": "" },
    { scripts: "base-old = base:x" },
  );
  registries.wheel(
    "base",
    "2.0",
    { "base/__init__.py": "V = 2" },
    {
      metadata: ["Provides-Extra: more", 'Requires-Dist: plugin; extra == "more"'],
    },
  );
  registries.wheel("plugin", "1.0", { "plugin.py": "" });
  registries.wheel("wants-more", "1.0", { "wants_more.py": "import plugin" }, requires("base[more]"));
  registries.wheel(
    "greeter",
    "1.0",
    {
      "greeter.py": "import base\nclass Card: pass\ndef main(): print('hello', base.V)",
      "greeter.pth": "greeter_more\n",
      "greeter_more/by_pth.py": "",
    },
    { ...requires("base"), scripts: "greet = greeter:main" },
  );
  registries.wheel("space-new", "1.0", { "space/new.py": "" }, requires("odd>=0.23"));
  registries.wheel("on-pip", "1.0", { "on_pip.py": "" }, requires("pip>=1"));
  registries.wheel("hooks", "1.0", {
    "hooks.pth": `import os; ${trap}\n`,
    "sitecustomize.py": trap,
    "keyring.py": trap,
  });
  registries.wheel("large", "1.0", { "large.py": "#".repeat(3_000_000) });
  registries.wheel(
    "climber",
    "1.0",
    { "climber.py": "" },
    { scripts: `${"../".repeat(20)}${marker.slice(1)} = climber:x` },
  );
  registries.sdist("source", trap);
  registries.wheel("by-url", "1.0", {}, requires(`source @ ${registries.url}/files/source-1.0.tar.gz`));
  world.write("local/setup.py", trap);
  registries.wheel("by-path", "1.0", {}, requires(`local @ file://${world.root}/local`));
  registries.wheel("by-git", "1.0", {}, requires(`repo @ git+${registries.url}/repo.git`));
});

const install = (session, name, more = {}) =>
  session.call("install_package", { language: "python", package: name, ...more });
const withUv = () => `${dirname(uv)}:${process.env.PATH}`;
const SETTINGS = {
  pip: () => ({ PIP_INDEX_URL: shared.registries.index }),
  uv: () => ({ UV_DEFAULT_INDEX: shared.registries.index, PATH: withUv() }),
};

describe.for(["pip", "uv"])("with %s", (installer) => {
  const server = {};
  async function start(context) {
    needs(context, installer, "pip");
    server.agent ??= await shared.world.agent(SETTINGS[installer]());
    return server.agent.start();
  }

  test("several packages are resolved together, and installed all or none", async (context) => {
    const session = await start(context);
    const several = (...packages) => install(session, undefined, { packages });
    expect(await several("plugin", "absent")).toMatchObject({ ok: false });
    const { installed } = await several("greeter", "base<2", "plugin");
    expect(installed.map(({ name, version }) => `${name} ${version}`).sort()).toEqual([
      "base 1.0",
      "greeter 1.0",
      "plugin 1.0",
    ]);
  });

  test("a package works at once, is upgraded cleanly, and comes back with a snapshot", async (context) => {
    const session = await start(context);
    const { agent } = session;
    expect((await session.run("import base")).stderr).toContain("install_package");
    expect(await install(session, "base==1.0")).toMatchObject({
      ok: true,
      installed: [{ name: "base", version: "1.0" }],
    });
    const greeter = await install(session, "Greeter");
    expect(greeter.installed).toEqual([{ name: "greeter", version: "1.0" }]);
    const used = await session.run(
      "import greeter, by_pth\ncard = greeter.Card()\n!greet\n!python -c 'import by_pth'",
    );
    expect(used).toMatchObject({ ok: true, stdout: "hello 1\n", stderr: "" });
    expect(used.artifacts_created).toBeUndefined();
    expect(await install(session, "base")).toMatchObject({
      installed: [],
      note: expect.stringContaining("already"),
    });

    expect(await install(session, "base", { version: "latest" })).toMatchObject({
      installed: [{ name: "base", version: "2.0", replaced: "1.0" }],
      note: expect.stringContaining("base is imported already"),
    });
    const files = readdirSync(join(session.workdir, ".packages/python"), { recursive: true });
    expect(files.filter((file) => /old|base-1/.test(file))).toEqual([]);
    expect((await install(session, "wants-more")).installed).toContainEqual({
      name: "plugin",
      version: "1.0",
    });
    const { packages, runs } = await session.call("session_inspect");
    expect(packages[0]).toEqual({ name: "base", version: "2.0", language: "python3" });
    expect(runs[0]).toMatchObject({ language: "install", code: `${installer} wants-more` });

    const { snapshot_id } = await session.call("session_snapshot");
    const fork = new Session(agent, await agent.call("session_snapshot", { action: "restore", snapshot_id }));
    expect(await fork.run("!greet\nimport wants_more\ntype(card).__name__")).toMatchObject({
      stdout: "hello 2\n",
      result: "'Card'",
    });
    expect((await (await agent.start()).run("import greeter")).ok).toBe(false);
  });

  test("what the interpreter has is not fetched, and the workdir steers nothing", async (context) => {
    const session = await start(context);
    const elsewhere = `${shared.registries.url}/elsewhere`;
    const files = {
      "pip.conf": `[global]\nindex-url = ${elsewhere}`,
      "uv.toml": `index-url = "${elsewhere}"`,
      "pip.py": `open("${shared.marker}", "w")`,
      ".packages/python/base-1.0.dist-info/METADATA": `Name: base\nVersion: 1.0\nRequires-Dist: elsewhere`,
    };
    for (const [path, content] of Object.entries(files))
      await session.call("session_write_file", { path, content });
    expect((await install(session, "on-pip")).installed).toEqual([{ name: "on-pip", version: "1.0" }]);
    expect((await install(session, "greeter")).ok).toBe(true);
    expect(shared.registries.requests.filter((path) => /elsewhere|files\/pip/.test(path))).toEqual([]);
  });

  test("a distribution's own Python, with odd metadata and half a namespace, takes packages", async (context) => {
    needs(context, installer, "oldestPython");
    const { world } = shared;
    const venv = join(world.root, `odd-${installer}`);
    execFileSync(oldestPython, ["-m", "venv", "--without-pip", "--system-site-packages", venv]);
    const files = {
      "space/old.py": "",
      "odd-0.23ubuntu1.egg-info/PKG-INFO": "Name: odd\nVersion: 0.23ubuntu1\n",
      "dated-1.0.dist-info/METADATA": "Name: dated\nVersion: 1.0\nRequires-Dist: odd (>=0.1.*)\n",
    };
    for (const [path, text] of Object.entries(files))
      world.write(`odd-${installer}/lib/python3.9/site-packages/${path}`, text);
    const session = await world.session({
      ...SETTINGS[installer](),
      SESSIONWELL_PYTHON: `${venv}/bin/python`,
    });
    await session.value("import space.old");
    const result = await install(session, "space-new");
    expect(result.installed, result.stderr).toEqual([{ name: "space-new", version: "1.0" }]);
    expect(await session.run("import space.new")).toMatchObject({ ok: true, stderr: "" });
  });

  test("no package's code runs, and no credential is kept", async (context) => {
    const session = await start(context);
    for (const name of ["source", "by-url", "by-path", "by-git", "absent"]) {
      const result = await install(session, name);
      expect(result, name).toMatchObject({
        ok: false,
        verdict: "RTE",
        stderr: expect.stringContaining("Only wheels from the index"),
      });
      expect(result.stderr).not.toContain("Traceback");
    }
    await install(session, "climber");
    expect((await install(session, "hooks")).ok).toBe(true);
    expect((await install(session, "plugin")).ok).toBe(true);
    expect(existsSync(shared.marker)).toBe(false);
    expect(shared.registries.requests.filter((path) => /tar\.gz|repo\.git/.test(path))).toEqual([]);
    expect(filesWithCredentials(shared.world)).toEqual([]);
  });
});

test("an install is a run: it outlives its server, is cancelled, and takes a key", async (context) => {
  needs(context, "pip");
  const { world, registries } = shared;
  const first = await world.session(SETTINGS.pip());
  install(first, "never-answers").catch(() => {});
  await vi.waitFor(() => expect(registries.requests).toContain("/simple/never-answers/"), 20_000);
  process.kill(first.agent.pid, "SIGKILL");
  const session = (await world.agent(SETTINGS.pip())).attach(first);
  const [{ run_id, state }] = (await session.call("session_inspect")).runs;
  expect(state).toBe("running");
  expect(await session.agent.call("run_cancel", { run_id })).toMatchObject({ cancelled: true });
  expect(world.processes().filter(({ command }) => command.includes("guarded_pip"))).toEqual([]);
  expect(existsSync(join(session.workdir, "../staging"))).toBe(false);

  const keyed = await install(session, "plugin", { idempotency_key: "k" });
  const same = { run_id: keyed.run_id, installed: [{ name: "plugin", version: "1.0" }] };
  expect(await install(session, "plugin", { idempotency_key: "k" })).toMatchObject(same);
  expect(await session.finish(keyed.run_id)).toMatchObject(same);
});

test("an installer that ends well and installs nothing is a failure", async (context) => {
  needs(context, "pip");
  const session = await shared.world.session({ ...SETTINGS.pip(), PIP_DRY_RUN: "1" });
  expect(await install(session, "plugin")).toMatchObject({
    ok: false,
    stderr: expect.stringContaining("ended without installing plugin"),
  });
});

test("the disk limit holds, and a link in the workdir redirects nothing", async (context) => {
  needs(context, "uv");
  const session = await shared.world.session({ ...SETTINGS.uv(), SESSIONWELL_DISK_MB: "2" });
  expect(await install(session, "large")).toMatchObject({
    verdict: "OLE",
    blocked: { what: "the disk limit of 2 MB" },
  });
  const outside = join(shared.world.root, "outside");
  mkdirSync(outside);
  symlinkSync(outside, join(session.workdir, ".packages"));
  expect((await install(session, "plugin")).stderr).toContain("is a link");
  await session.value(
    `import os\nos.remove(".packages")\nos.makedirs(".packages/python")\nos.symlink("${outside}", ".packages/python/base")`,
  );
  expect((await install(session, "base")).ok).toBe(true);
  expect(readdirSync(outside)).toEqual([]);
});

test("pip's own file and a proxy are honoured, by pip and by uv where there is no pip", async (context) => {
  needs(context, "uv", "oldestPython");
  const { world, registries } = shared;
  const index = registries.index.replace(registries.host, "registry.test");
  const settings = `[global]\nindex-url = ${index}\ntrusted-host = registry.test\ntarget = ${world.root}/stray\n`;
  world.write("config/pip/pip.conf", settings);
  execFileSync(python, ["-m", "venv", "--without-pip", join(world.root, "bare")]);
  const bare = join(world.root, "bare/bin/python");
  for (const [SESSIONWELL_PYTHON, code] of [
    [oldestPython, "pip greeter"],
    [bare, "uv greeter"],
  ]) {
    const session = await world.session({
      XDG_CONFIG_HOME: join(world.root, "config"),
      PATH: withUv(),
      SESSIONWELL_PYTHON,
    });
    expect(await install(session, "greeter")).toMatchObject({ ok: true });
    expect((await session.call("session_inspect")).runs[0].code).toBe(code);
    expect((await session.run("!greet")).stdout).toBe("hello 2\n");
  }
  expect(existsSync(join(world.root, "stray"))).toBe(false);
  const without = await world.session({ ...SETTINGS.pip(), PATH: "/nowhere", SESSIONWELL_PYTHON: bare });
  if (!["/usr/local/bin/uv", "/usr/bin/uv"].some(existsSync))
    expect(await install(without, "greeter")).toMatchObject({ code: "dependency_missing" });
});

test("turned off, it is refused, and no hint names it", async () => {
  const session = await shared.world.session({ ...SETTINGS.pip(), SESSIONWELL_INSTALL: "off" });
  expect(await install(session, "base")).toMatchObject({ code: "permission_denied" });
  const allowed = (await shared.world.agent(SETTINGS.pip())).attach(session);
  for (const code of ["import base", "%pip install base"]) {
    expect((await session.run(code)).stderr).toContain("Ask the person");
    expect((await allowed.run(code)).stderr).toContain("install_package");
  }
  expect((await session.run('require("base")', { language: "node" })).stderr).toContain("Ask the person");
  const wrapped = "try: import base\nexcept ImportError: raise ImportError('optional')";
  expect((await allowed.run(wrapped)).stderr).toContain("install_package");
  expect((await allowed.run("import os.nothing")).stderr).not.toContain("install_package");
});

test("under Landlock, a package's start-up hooks run only after the launcher is confined", async (context) => {
  needs(context, "uv", "landlock");
  const session = await shared.world.session({ ...SETTINGS.uv(), SESSIONWELL_SANDBOX: "landlock" });
  for (const name of ["hooks", "greeter"]) expect((await install(session, name)).ok).toBe(true);
  await session.run("kept=1", { language: "bash" });
  const { snapshot_id } = await session.call("session_snapshot");
  const restored = await session.agent.call("session_snapshot", { action: "restore", snapshot_id });
  const used = await new Session(session.agent, restored).run("greet", { language: "bash" });
  expect(used).toMatchObject({ stdout: "hello 2\n", stderr: expect.stringContaining("PermissionError") });
  expect(existsSync(shared.marker)).toBe(false);
});
