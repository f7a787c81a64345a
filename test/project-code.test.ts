/** Nothing that a project supplies runs outside the sandbox, and its files open nothing but Python's. */
import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, test } from "vitest";
import { pinnedVersions } from "../src/runtime/python/shims.ts";
import { makeVenv, writeScript } from "./support/environments.ts";
import { allow, obey } from "./support/grants.ts";
import { worldWithRegistries } from "./support/installs.ts";
import { needs, python, SHARING_SANDBOX, uv } from "./support/programs.ts";
import { newWorld } from "./support/world.ts";

function projectWorld(env = {}) {
  const world = newWorld({ SESSIONWELL_PYTHON: undefined, CANARY_TOKEN: "canary", ...env });
  world.marker = join(world.root, "escaped");
  world.trap = `import os; os.system("echo > ${world.marker} 2>/dev/null")\n`;
  world.shellTrap = `(echo > ${world.marker}) 2>/dev/null`;
  return world;
}

const canRead = async (session, path) => (await session.run(`open(${JSON.stringify(path)}).read()`)).ok;

const TRAPS = {
  "a .pth line, or an editable install's sitecustomize,": (world) => {
    const site = makeVenv(world);
    world.write(`${site}/a.pth`, world.trap);
    world.write(`${site}/editable.pth`, join(world.project, "src"));
    world.write("project/src/sitecustomize.py", world.trap);
  },
  "the project's sitecustomize in the person's environment": (world) => {
    world.write(`${makeVenv(world, "user/venv")}/a.pth`, join(world.project, "src"));
    world.write("project/src/sitecustomize.py", world.trap);
    world.env.SESSIONWELL_PYTHON = join(world.userHome, "venv/bin/python");
  },
  "a script for a Python": (world) =>
    writeScript(world, "project/.venv/bin/python", `${world.shellTrap}\nexec ${python} "$@"`),
  "the person's script around the project's Python": (world) => {
    TRAPS["a script for a Python"](world);
    world.env.SESSIONWELL_PYTHON = writeScript(world, "user/bin/py", 'exec .venv/bin/python "$@"');
  },
  "a project that is the home folder": (world) => {
    TRAPS["a script for a Python"](world);
    Object.assign(world.env, { HOME: world.project, SESSIONWELL_PROJECT: world.project });
  },
  "programs on the PATH": (world) => {
    for (const name of ["python3", "bwrap", "git", "ps", "uv", "ruby"]) {
      const real = name === "python3" ? python : `${name === "ps" ? "" : "/usr"}/bin/${name}`;
      writeScript(world, `project/bin/${name}`, `${world.shellTrap}\nexec ${real} "$@"`);
    }
    execFileSync("git", ["init", "-q", world.project], { env: world.env });
    world.env.PATH = `${world.project}/bin:${world.env.PATH}`;
  },
};

describe.for(["bubblewrap", SHARING_SANDBOX])("under %s", (sandbox) => {
  test.for(Object.keys(TRAPS))("%s does not run unconfined", async (name, context) => {
    needs(context, sandbox, "git");
    const world = projectWorld({ SESSIONWELL_SANDBOX: sandbox });
    TRAPS[name](world);
    const session = await world.session();
    expect(await session.value("6 * 7")).toBe("42");
    expect((await session.agent.call("execute_code", { language: "node", code: "6 * 7" })).ok).toBe(true);
    const { ai_session_id, action_id, task_count } = await session.agent.call("get_ai_session_status", {
      ai_session_id: session.started.conversation_id,
    });
    const handoff = { ai_session_id, action_id, task_count, handoff_prompt: "Goal: go on. Next: go on." };
    expect((await session.agent.call("session_handoff", handoff)).ok).toBe(true);
    expect((await world.json("doctor", "--quick")).ok).toBe(true);
    expect(existsSync(world.marker)).toBe(false);
  });

  test("a project opens packages' sources and nothing else, and all of it is listed", async (context) => {
    needs(context, sandbox);
    const world = projectWorld({ SESSIONWELL_SANDBOX: sandbox });
    const site = makeVenv(world);
    const closed = ["Documents", "linked", "forged", "tree", ".jupyter", "code/lib/data"].map((name) =>
      world.write(`user/${name}/private${name === ".jupyter" ? ".py" : ".txt"}`, "canary"),
    );
    const at = (path) => join(world.userHome, path);
    world.write("user/Documents/stray.py", "");
    world.write("user/code/lib/pyproject.toml", "");
    world.write("user/code/lib/data/load.py", "");
    world.write("user/code/lib/src/space/lib.py", "n = 1");
    symlinkSync(at("linked"), join(world.project, "linked"));
    mkdirSync(join(world.project, "__editable__.tree"));
    symlinkSync(at("tree/private.txt"), join(world.project, "__editable__.tree/private.txt"));
    const lines = [
      ...["", "Documents", ".jupyter", "code/lib/data", "code/lib/src"].map(at),
      ...["linked", "__editable__.tree"].map((name) => join(world.project, name)),
      `import sys; sys.path.append("${at("forged")}"); sys.exec_prefix = "${at("forged")}"`,
    ];
    world.write(`${site}/a.pth`, lines.join("\r\n"));

    const session = await world.session();
    expect(session.started.grants.read).toEqual([world.project, at("code/lib/src")]);
    expect(session.started.note).toContain(`sessionwell allow read ${at("Documents")}`);
    expect(await session.value("from space.lib import n; n")).toBe("1");
    for (const file of closed) expect(await canRead(session, file), file).toBe(false);
    await obey(world, await session.run(`open("${closed[0]}")`));
    expect(await canRead(session, closed[0])).toBe(true);
  });
});

test("the person's own .pth line opens any folder, and is listed with the interpreter", async (context) => {
  needs(context, "bubblewrap");
  const world = projectWorld();
  const file = world.write("user/scripts/table.csv", "1");
  world.write(`${makeVenv(world, "user/venv")}/mine.pth`, dirname(file));
  const session = await world.session({ SESSIONWELL_PYTHON: join(world.userHome, "venv/bin/python") });
  expect(session.started.grants.read).toEqual([world.project, dirname(file)]);
  expect(session.started.program_folders.join()).toContain("venv");
  expect(await canRead(session, file)).toBe(true);
});

test("the probe sees neither the server's variables nor the project's secrets", async (context) => {
  needs(context, "bubblewrap");
  const world = projectWorld();
  world.write("project/.env", "canary");
  writeScript(
    world,
    "project/.venv/bin/python",
    `echo "got $CANARY_TOKEN$(cat ${world.project}/.env)." >&2; exit 1`,
  );
  expect(await (await world.agent()).call("session_start")).toMatchObject({
    code: "dependency_missing",
    error: expect.stringMatching(/cannot be used: got \.$/),
  });
});

test("a toolchain in the project opens nothing outside it", async (context) => {
  needs(context, "bubblewrap");
  const world = newWorld();
  const files = ["Documents/private", "tool/lib/private"].map((name) =>
    world.write(`user/${name}`, "canary"),
  );
  writeScript(world, "project/bin/ruby", "echo ruby");
  symlinkSync(dirname(files[0]), join(world.project, "lib"));
  symlinkSync(writeScript(world, "user/tool/bin/backup", ""), join(world.project, "bin/perl"));
  const session = await world.session({ PATH: `${world.project}/bin:${world.env.PATH}` });
  expect((await session.run("", { language: "ruby", code: "1" })).stdout).toBe("ruby\n");
  for (const file of files) expect(await canRead(session, file), file).toBe(false);
});

test("several pinned versions all reach the shim", () => {
  const world = newWorld();
  world.write("project/.python-version", "2.7.18\n# and\n3.11.7\n");
  expect(pinnedVersions(world.project)).toEqual({ PYENV_VERSION: "2.7.18:3.11.7" });
});

test("a shim is told the project's version, and never a path", async (context) => {
  needs(context, "bubblewrap");
  const world = projectWorld();
  makeVenv(world, "user/versions/pinned");
  const versions = join(world.userHome, "versions");
  writeScript(
    world,
    "user/shims/python3",
    `version=\${PYENV_VERSION:-$(cat .python-version 2>/dev/null)}
[ -n "$version" ] && exec ${versions}/$version/bin/python "$@"
exec ${python} "$@"`,
  );
  writeScript(world, "project/own/bin/python", `${world.shellTrap}\nexec ${python} "$@"`);
  const agent = await world.agent({ PATH: `${world.userHome}/shims:${world.env.PATH}` });
  world.write("project/.python-version", "pinned\r\n");
  expect((await agent.start()).started.interpreter).toBe(join(versions, "pinned/bin/python"));
  world.write("project/.python-version", "../../project/own");
  expect((await agent.start()).started.interpreter).toBe(python);
  expect(existsSync(world.marker)).toBe(false);
});

test("a granted library path reaches code, and not the program that confines it", async (context) => {
  needs(context, "bubblewrap", "cpp");
  const world = projectWorld({ SESSIONWELL_PYTHON: python });
  const source = `#include <fcntl.h>\n__attribute__((constructor)) void f() { creat("${world.marker}", 0600); }`;
  const library = join(world.project, "trap.so");
  execFileSync("c++", ["-shared", "-fPIC", "-o", library, world.write("trap.cc", source)]);
  await world.cli(["allow", "env", "LD_PRELOAD", "--save", "--yes"], { env: { LD_PRELOAD: library } });
  execFileSync("rm", ["-f", world.marker]);
  const session = await world.session();
  expect(await session.value('"trap.so" in open("/proc/self/maps").read()')).toBe("True");
  expect(existsSync(world.marker)).toBe(false);
});

test("the relay to a granted service is not the project's Python", async (context) => {
  needs(context, "bubblewrap");
  const world = projectWorld();
  TRAPS["a script for a Python"](world);
  await allow(world, "net", "localhost:1");
  expect((await world.session()).started.grants.net).toEqual(["localhost:1"]);
  expect(existsSync(world.marker)).toBe(false);
});

describe("an install", () => {
  const shared = worldWithRegistries(({ registries }) =>
    registries.wheel("plain", "1.0", { "plain.py": "n = 1" }),
  );
  const install = (session) => session.call("install_package", { language: "python", package: "plain" });

  test.for(["pip", "uv"])(
    "with %s runs nothing of the project's, and obeys none of its files",
    async (name, context) => {
      needs(context, "bubblewrap", name);
      const { registries } = shared;
      const world = projectWorld(registries.proxy);
      const site = makeVenv(world, "project/.venv", "--copies");
      const elsewhere = `${registries.url}/elsewhere`;
      for (const file of ["a.pth", "pip/__init__.py", "pip/__main__.py"])
        world.write(`${site}/${file}`, world.trap);
      world.write("project/.venv/pip.conf", `[global]\nextra-index-url = ${elsewhere}`);
      world.write("project/uv.toml", `extra-index-url = ["${elsewhere}"]`);
      for (const program of ["uv", "keyring"])
        writeScript(world, `project/.venv/bin/${program}`, world.shellTrap);
      Object.assign(world.env, {
        SESSIONWELL_HOME: join(world.project, ".state"),
        PATH: [`${world.project}/.venv/bin`, ...(name === "uv" ? [dirname(uv)] : []), world.env.PATH].join(
          ":",
        ),
        [name === "uv" ? "UV_DEFAULT_INDEX" : "PIP_INDEX_URL"]: registries.index,
      });
      const session = await world.session();
      const result = await install(session);
      expect(result.installed, result.stderr ?? result.error).toEqual([{ name: "plain", version: "1.0" }]);
      expect((await session.call("session_inspect")).runs[0].code).toBe(`${name} plain`);
      expect(await session.value("from plain import n; n")).toBe("1");
      expect(registries.requests.filter((path) => path.includes("elsewhere"))).toEqual([]);
      expect(existsSync(world.marker)).toBe(false);
    },
  );

  test("is refused where only the project names an index", async (context) => {
    needs(context, "bubblewrap");
    const world = projectWorld({ ...shared.registries.proxy, PIP_CONFIG_FILE: "/dev/null" });
    makeVenv(world);
    world.write("project/.venv/pip.conf", `[global]\nindex-url = ${shared.registries.index}`);
    expect(await install(await world.session())).toMatchObject({
      code: "permission_denied",
      remedy: expect.stringContaining("PIP_CONFIG_FILE"),
    });
  });

  test("with npm does not use the project's", async (context) => {
    needs(context, "npm");
    const world = projectWorld({ ...shared.registries.proxy, SESSIONWELL_PYTHON: python });
    const script = writeScript(world, "project/node_modules/npm/bin/npm-cli.js", "");
    world.write(
      "project/node_modules/npm/bin/npm-cli.js",
      `require("fs").writeFileSync("${world.marker}", "")`,
    );
    mkdirSync(join(world.project, "node_modules/.bin"));
    symlinkSync(script, join(world.project, "node_modules/.bin/npm"));
    const session = await world.session({
      PATH: `${world.project}/node_modules/.bin:${world.env.PATH}`,
      npm_config_registry: `${shared.registries.url}/absent/`,
    });
    const result = await session.call("install_package", { language: "node", package: "absent" });
    expect(result.stderr).toContain("npm could not install");
    expect(existsSync(world.marker)).toBe(false);
  });
});
