/** Developers' tools in the workdir, with no grant in the project. src/runtime/view/git.test.ts has git's many cases. */
import { execFileSync } from "node:child_process";
import {
  mkdirSync,
  readdirSync,
  readFileSync,
  realpathSync,
  statSync,
  symlinkSync,
  truncateSync,
} from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { makeVenv, writeScript } from "./support/environments.ts";
import { shellWithGit } from "./support/git.ts";
import { needs, python, SHARING_SANDBOX } from "./support/programs.ts";
import { newWorld } from "./support/world.ts";

const PACKAGES = realpathSync("node_modules");
const LARGE = 9 * 1024 * 1024;
const COMMIT = "git init -qb main; git add -A; git commit -qm First";
const shell = (session, code) => session.run(code, { language: "bash" });
const treeOf = (folder) =>
  readdirSync(folder, { recursive: true }).filter((path) => !/^node_modules\/.+\//.test(path));

async function output(session, code) {
  const run = await shell(session, `set -e; ${code}`);
  expect(run.ok, run.stdout + run.stderr).toBe(true);
  return run.stdout;
}

async function forkOf(session) {
  const { snapshot_id } = await session.call("session_snapshot", { action: "save" });
  const started = await session.agent.call("session_snapshot", { action: "restore", snapshot_id });
  expect(started.skipped_variables, started.error).toEqual([]);
  return session.agent.attach({ started });
}

/** Vite, vitest and tsc are this checkout's. The project has a package of its own, and one of its workspace. */
function viteWorld(sandbox) {
  const world = newWorld({ SESSIONWELL_SANDBOX: sandbox, SESSIONWELL_ALLOW_READ: PACKAGES });
  const files = {
    "package.json": '{"type": "module", "scripts": {"build": "tsc --build && vite build"}}',
    "tsconfig.json":
      '{"compilerOptions": {"composite": true, "outDir": "out", "types": []}, "files": ["src/sum.ts"]}',
    "vite.config.ts": "export default { build: { assetsInlineLimit: 0 } };",
    "index.html":
      '<link rel="stylesheet" href="/src/main.css"><script type="module" src="/src/sum.ts"></script>',
    "src/main.css": '@import "font/index.css";',
    "src/sum.ts": 'import { n } from "@app/lib"; export const sum = n + 3;',
    "src/sum.test.ts":
      'import { expect, test } from "vitest"; import { sum } from "./sum"; test("sum", () => expect(sum).toBe(5));',
    "lib/package.json": '{"name": "@app/lib", "type": "module", "exports": "./index.js"}',
    "lib/index.js": "export const n = 1;",
    "lib/index.d.ts": "export const n: number;",
    "node_modules/font/package.json": '{"name": "font"}',
    "node_modules/font/index.css": "@font-face { font-family: a; src: url(./a.woff2) }",
    "node_modules/font/a.woff2": "glyphs",
    ".gitignore": "node_modules/\ndist\nout\n",
  };
  for (const [name, text] of Object.entries(files)) world.write(`project/${name}`, text);
  const at = (name) => join(world.project, "node_modules", name);
  for (const name of [".bin", "vite", "vitest"]) symlinkSync(join(PACKAGES, name), at(name));
  mkdirSync(at("@app"));
  symlinkSync("../../lib", at("@app/lib"));
  return world;
}

// job-debugging.test.ts has Vite under bubblewrap.
test("a Vite workspace is mended, tested, built and committed, and the project stays as it was", async (context) => {
  needs(context, SHARING_SANDBOX, "git", "npm");
  const world = viteWorld(SHARING_SANDBOX);
  shellWithGit(world, COMMIT);
  const before = treeOf(world.project);
  const session = await world.session();

  await output(session, "perl -pi -e s/1/2/ lib/index.js; vitest run; npm run build");
  expect(await output(session, "cat out/src/sum.d.ts dist/assets/*.woff2")).toMatch(/sum: number;\nglyphs$/);
  expect((await session.run('import { sum } from "./src/sum"; sum', { language: "node" })).result).toBe("5");
  expect(await output(session, "git status --porcelain")).toBe(" M lib/index.js\n");
  expect((await shell(session, "git checkout -b fix && git commit -am Fix")).note).toContain("git's refs");
  expect(await output(await forkOf(session), "git log --format=%s%d; git status -s")).toBe(
    "Fix (HEAD -> fix)\nFirst (main)\n",
  );
  expect(treeOf(world.project)).toEqual(before);
});

describe.for(["bubblewrap", SHARING_SANDBOX])("under %s", (sandbox) => {
  test("pytest and coverage see each fork's own fix, through an editable install", async (context) => {
    needs(context, sandbox, "pytest", "pytest_cov");
    const world = newWorld({ SESSIONWELL_SANDBOX: sandbox, SESSIONWELL_PYTHON: undefined });
    const site = makeVenv(world, "project/.venv", "--system-site-packages");
    world.env.PATH = `${join(python, "..")}:${world.env.PATH}`;
    writeScript(world, "project/.venv/bin/pytest", `exec ${world.project}/.venv/bin/python -m pytest "$@"`);
    writeScript(world, "project/.venv/bin/own", `exec "${world.project}/.venv/bin/python" "$@"`);
    world.write("project/code/by_path.py", "n = 1");
    world.write("project/other/__init__.py", "n = 1");
    world.write(`${site}/installed/__init__.py`, "n = 1");
    world.write(`${site}/installed-1.dist-info/METADATA`, "Name: installed\nVersion: 1");
    world.write(`${site}/a.pth`, `${world.project}/code\nimport __editable___finder`);
    world.write(
      `${site}/__editable___finder.py`,
      `import sys, importlib.util
MAPPING = {"by_finder": "${world.project}/other"}
class Finder:
    def find_spec(name, *rest):
        if name in MAPPING: return importlib.util.spec_from_file_location(name, MAPPING[name] + "/__init__.py")
sys.meta_path.append(Finder)`,
    );
    const imports = "import by_path, by_finder, installed";
    const sum = "by_path.n + by_finder.n + installed.n";
    world.write("project/test_sum.py", `${imports}\ndef test_sum(): assert ${sum} == 5`);
    const session = await world.session();
    await session.value(`${imports}, importlib`);

    const fork = await forkOf(session);
    const edit = await shell(fork, "perl -pi -e s/1/2/ code/by_path.py other/__init__.py");
    expect(edit.ok).toBe(true);
    expect((await fork.run("1")).stale_modules).toEqual(["code/by_path.py", "other/__init__.py"]);
    expect(await fork.value(`importlib.reload(by_path), importlib.reload(by_finder); ${sum}`)).toBe("5");
    const report = await output(fork, 'cd "$PROJECT"; PYTHONPATH=. pytest -q --cov=code --cov=other');
    expect(report).toMatch(/^code\/by_path.py +1 +0 +100%\nother\/__init__.py +1 +0 +100%$/m);
    const script = `-c '${imports}; print(${sum})'`;
    expect(await output(fork, `.venv/bin/python ${script}`)).toBe("5\n");
    const ways = [
      "PYTHONPATH=. .venv/bin/python",
      "env -i .venv/bin/python",
      "python -I",
      "PYTHONPATH=. own",
    ];
    for (const way of [...ways, ". .venv/bin/activate; PYTHONPATH=. python"]) {
      const { stdout, note } = await shell(fork, `(${way} ${script})`);
      expect({ stdout, note }, way).toEqual({ stdout: "5\n" });
    }
    const child = `subprocess.check_output([sys.executable, "-c", "${imports}; print(${sum})"], env={})`;
    expect(await fork.value(`import subprocess, sys; int(${child})`)).toBe("5");
    const bare = await output(fork, "PYTHONPATH=. .venv/bin/pytest -q --cov");
    expect(bare).toMatch(/^TOTAL +4 +0 +100%$/m);
    expect(await output(session, `python ${script}`)).toBe("3\n");

    const patch = `echo n = 4 > ${site.replace("project/", "")}/installed/__init__.py`;
    expect((await shell(session, patch)).blocked.remedy).toContain("private copy");
    expect(await output(session, `${patch}; python ${script}`)).toBe("6\n");
  });

  test("large files are copied for code that names them, follows their links or has moved them", async (context) => {
    needs(context, sandbox, "git");
    const world = newWorld({ SESSIONWELL_SANDBOX: sandbox });
    for (const name of ["named é.bin", "read.bin", "followed.bin", "moved.bin", "walked/a.bin"])
      truncateSync(world.write(`project/${name}`, ""), LARGE);
    shellWithGit(world, COMMIT);
    const session = await world.session();
    const first = await shell(
      session,
      'head -c1 read.bin >/dev/null; echo >> "named é.bin"; git diff --numstat | grep -c .',
    );
    expect(first).toMatchObject({
      stdout: "1\n",
      note: expect.stringContaining('"named é.bin" is private'),
    });
    const walked = await shell(session, "find ./walked -type f\ntest -L rea*");
    expect(walked).toMatchObject({ ok: true, stdout: "./walked/a.bin\n" });
    expect([walked.artifacts_created, walked.note]).toEqual([undefined, undefined]);

    await output(session, "mv mov* other.dat");
    for (const code of ['echo >> "$(realpath foll*)"', "echo >> other.dat"]) {
      expect((await shell(session, code)).blocked.remedy).toContain("Run the code again");
      await output(session, code);
    }
    expect(await output(session, "for f in foll* other.dat; do echo $(wc -c <$f); done")).toBe(
      `${LARGE + 1}\n`.repeat(2),
    );
    const oneOff = (code) => session.agent.call("execute_code", { language: "bash", code });
    expect((await oneOff("echo >> read.bin")).ok).toBe(true);
    expect((await oneOff("echo >> rea*")).blocked.remedy).toContain("Run it in a session");
    expect(shellWithGit(world, "git status --porcelain")).toBe("");
  });

  test("DuckDB writes to a large database at the first try", async (context) => {
    needs(context, sandbox, "duckdb");
    const world = newWorld({ SESSIONWELL_SANDBOX: sandbox });
    const connect = 'import duckdb; db = duckdb.connect("shop.duckdb")';
    const fill = `${connect}; db.sql("create table t as select random() from range(1500000)"); db.close()`;
    execFileSync(python, ["-c", fill], { cwd: world.project, env: world.env });
    expect(statSync(join(world.project, "shop.duckdb")).size).toBeGreaterThan(LARGE);
    const run = await (await world.session()).run(`${connect}; db.sql("delete from t"); db.close()`);
    expect(run).toMatchObject({ ok: true, note: expect.stringContaining('"shop.duckdb" is private') });
  });

  test("a write through a link makes a private copy, and one to the real project is led to the workdir", async (context) => {
    needs(context, sandbox, "git");
    const world = newWorld({ SESSIONWELL_SANDBOX: sandbox });
    const large = ["appended.bin", "by-shell.bin", "read.bin", "replaced.bin"];
    for (const name of large) truncateSync(world.write(`project/${name}`, ""), LARGE);
    truncateSync(world.write("project/checked-out.dat", ""), LARGE);
    world.write("project/.env", "KEY=1");
    const fill = `import sqlite3; sqlite3.connect("a.db").executescript("create table t(a); insert into t values(zeroblob(${LARGE}))")`;
    execFileSync(python, ["-c", fill], { cwd: world.project });
    shellWithGit(world, COMMIT);
    shellWithGit(
      world,
      "git checkout -qb short; echo > checked-out.dat; git commit -qam Short; git checkout -q main",
    );
    const database = readFileSync(join(world.project, "a.db"));
    const session = await world.session();
    expect(await output(session, "git add -A; git status --porcelain")).toBe("");

    // These names are put together, since a file that the code names is copied before the run.
    const sizes = await session.value(`import os, pathlib, sqlite3
with sqlite3.connect("a" + ".db") as db: db.execute("insert into t values(1)")
with open("appended" + ".bin", "a") as file: file.write("x")
pathlib.Path("replaced" + ".bin").write_text("x")
[len(each.read_bytes()) for each in sorted(pathlib.Path().glob("*.bin"))], os.path.islink("read" + ".bin")`);
    expect(sizes).toBe(`([${LARGE + 1}, ${LARGE}, ${LARGE}, 1], True)`);
    expect((await shell(session, "echo >> by-*")).blocked.remedy).toContain("Run the code again");
    expect(await output(session, "echo >> by-*; git diff --name-only")).toBe(
      "a.db\nappended.bin\nby-shell.bin\nreplaced.bin\n",
    );
    expect((await shell(session, "git checkout short")).blocked.remedy).toContain("Run the code again");
    expect(await output(session, "git checkout -q short; cat checked-out.dat")).toBe("\n");
    expect(large.map((name) => statSync(join(world.project, name)).size)).toEqual(large.map(() => LARGE));
    expect(readFileSync(join(world.project, "a.db")).equals(database)).toBe(true);

    const mkdir = `require("fs").mkdirSync("${world.project}/dist/a", { recursive: true })`;
    expect((await session.run(mkdir, { language: "node" })).blocked.remedy).toMatch(
      /^Use the relative path dist\/a:.*\n.*allow write \S+\/project\/dist /,
    );
    for (const branch of ["fix", "fix/a"]) {
      const { blocked } = await shell(session, `git -C ${world.project} branch ${branch}`);
      expect(blocked.what).toContain(`writing ${world.project}/.git/refs/heads/${branch},`);
      expect(blocked.remedy).toMatch(/^Run git in the workdir/);
    }
  });
});

test("git finds no repository above the workdir, and a snapshot holds git only once the session has changed it", async (context) => {
  needs(context, "git");
  const world = newWorld({ SESSIONWELL_SANDBOX: "none" });
  world.write("project/a.txt", "a");
  shellWithGit(world, "git init -q", world.root);
  const session = await world.session();
  expect((await shell(session, "git status")).stderr).toContain("not a git repository");

  shellWithGit(world, COMMIT);
  const saved = async () => (await session.call("session_snapshot", { action: "save" })).files;
  const empty = await saved();
  expect(await output(session, "git status --porcelain; git log --format=%s")).toBe("First\n");
  expect(await saved()).toBe(empty);
  await output(session, "git branch mine");
  expect(await saved()).toBeGreaterThan(empty);
});
