import { execFileSync } from "node:child_process";
import { mkdirSync, readdirSync, realpathSync, renameSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { needs, python, SHARING_SANDBOX } from "./support/programs.ts";
import { newWorld } from "./support/world.ts";

const BACK_ENDS = ["bubblewrap", SHARING_SANDBOX];
const treeOf = (folder) =>
  readdirSync(folder, { recursive: true }).filter((path) => !/^node_modules\/.+\//.test(path));
const shell = (session, code) => session.run(`cd "$PROJECT" && ${code}`, { language: "bash" });

async function output(session, code) {
  const run = await shell(session, code);
  expect(run, run.stdout + run.stderr).toMatchObject({ ok: true, stderr: "" });
  return run.stdout;
}

// job-debugging.test.ts has pytest under bubblewrap.
test("a failing test is found, mended by the person, and passes after a restart", async (context) => {
  needs(context, SHARING_SANDBOX, "pytest");
  const world = newWorld({ SESSIONWELL_SANDBOX: SHARING_SANDBOX });
  world.write("project/src/shop/__init__.py", "");
  world.write("project/src/types.py", "raise SystemExit('the standard library comes first')");
  world.write("project/src/shop/prices.py", "def total(prices): return sum(prices) - 1\n");
  world.write(
    "project/tests/test_prices.py",
    "from shop.prices import total\ndef test_total(): assert total([2, 3]) == 5\n",
  );
  const before = treeOf(world.project);
  const session = await world.session();

  const failing = await shell(session, "pytest -q");
  expect(failing.stdout).toMatch(/assert 4 == 5.*1 failed in/s);
  expect(await output(session, "pytest --cache-show")).toContain("test_total");
  const ask = "from shop.prices import total; total([2, 3])";
  expect(await session.run(ask)).not.toHaveProperty("stale_modules");

  world.write("project/src/shop/prices.py", "def total(prices): return sum(prices) - 0\n");
  expect(await session.run(ask)).toMatchObject({ result: "4", stale_modules: ["src/shop/prices.py"] });
  expect((await world.cli(["exec", "--session", session.id, "1"])).stderr).toContain("src/shop/prices.py");
  const fresh = await session.run(ask, { restart: true });
  expect([fresh.result, fresh.stale_modules]).toEqual(["5", undefined]);
  expect(await output(session, "pytest -q")).toMatch(/1 passed in/);
  expect(treeOf(world.project)).toEqual(before);
});

describe.for(BACK_ENDS)("under %s", (sandbox) => {
  test("with no view, vitest and an incremental tsc work, and leave the tree alone", async (context) => {
    needs(context, sandbox);
    const packages = realpathSync("node_modules");
    const world = newWorld({ SESSIONWELL_SANDBOX: sandbox, SESSIONWELL_ALLOW_READ: packages });
    world.write("project/package.json", '{"type": "module"}');
    world.write("project/tsconfig.json", '{"compilerOptions": {"incremental": true}, "files": ["sum.ts"]}');
    world.write(
      "project/vitest.config.ts",
      'import { defineConfig } from "vitest/config";\nexport default defineConfig({ test: { globals: true } });',
    );
    world.write("project/sum.ts", "export const sum: number = 5;");
    world.write(
      "project/sum.test.ts",
      'import { sum } from "./sum";\ntest("sum", () => expect(sum).toBe(5));',
    );
    mkdirSync(join(world.project, "node_modules"));
    for (const name of [".bin", "vitest"])
      symlinkSync(join(packages, name), join(world.project, "node_modules", name));
    const before = treeOf(world.project);
    const session = await (await world.agent()).start({ project_files: false });

    expect(await output(session, "vitest run")).toContain("1 passed");
    expect(await output(session, "node_modules/.bin/tsc --noEmit")).toBe("");
    expect(await output(session, "find ~/.cache -type f")).toMatch(/^(?=.*results\.json)(?=.*tsbuildinfo)/s);
    world.write("project/sum.ts", 'export const sum: number = "5";');
    expect((await shell(session, "tsc --noEmit")).stdout).toContain("TS2322");
    expect(treeOf(world.project)).toEqual(before);
  });

  test("git works in each kind of checkout, and opens no other working file", async (context) => {
    needs(context, sandbox, "git");
    const world = newWorld({ SESSIONWELL_SANDBOX: sandbox });
    const settings = ["user.name=A", "user.email=a@example.com", "protocol.file.allow=always"].flatMap(
      (each) => ["-c", each],
    );
    const git = (folder, ...args) =>
      execFileSync("git", [...settings, "-C", join(world.root, folder), ...args], {
        env: world.env,
        stdio: "pipe",
      });
    for (const name of ["app/a.txt", "app/.env", "other.txt"]) world.write(`main/${name}`, "old\n");
    world.write("main/.gitignore", "*.log\n");
    git("main", "init");
    git("main", "add", ".");
    git("main", "commit", "-m", "First");
    git("main", "worktree", "add", "../linked");
    git("project", "init");
    git("project", "submodule", "add", "../main", "part");
    const addLogin = (folder) =>
      git(folder, "config", "remote.up.url", "https://me:hunter2@example.com/a.git");
    for (const folder of ["main", "project/part"]) addLogin(folder);
    const agents = {};
    const inProject = async (project, options = {}) => {
      agents[project] ??= await world.agent({ SESSIONWELL_PROJECT: join(world.root, project) });
      return agents[project].start(options);
    };

    for (const [project, top] of [
      ["main", "main"],
      ["linked", "linked"],
      ["project/part", "project/part"],
      ["main/app", "main"],
    ]) {
      world.write(`${top}/app/a.txt`, "new\n");
      world.write(`${top}/app/ignored.log`, "");
      const session = await inProject(project);
      const changed = project === "main/app" ? "a.txt" : "app/a.txt";
      expect(await output(session, "git status --porcelain"), project).toBe(` M ${changed}\n`);
      expect(await output(session, "git diff HEAD")).toMatch(/^diff[^@]*@@ -1 \+1 @@\n-old\n\+new\n$/);
      expect(await output(session, "git commit -qam Second; git log --format=%s")).toBe("Second\nFirst\n");
      expect(await output(session, "git config --list")).not.toContain("hunter2");
      expect((await shell(session, `cat ${world.root}/main/other.txt`)).ok).toBe(project === "main");
    }

    world.write("stranger/.git", `gitdir: ${world.root}/main/.git/worktrees/linked\n`);
    expect((await shell(await inProject("stranger"), "git log")).ok).toBe(false);
    const config = await shell(await inProject("linked"), `cat ${world.root}/main/.git/config`);
    expect([config.ok, config.stdout.includes("hunter2")]).toEqual([sandbox === "bubblewrap", false]);

    const withNoView = await inProject("linked", { project_files: false });
    expect(await output(withNoView, "git status --porcelain")).toBe(" M app/a.txt\n");
    expect((await shell(withNoView, "git add -u")).ok).toBe(false);
  });
});

test("editable installs of each kind are importable from outside the project", async (context) => {
  needs(context, "bubblewrap");
  const world = newWorld({ SESSIONWELL_PYTHON: undefined });
  execFileSync(python, ["-m", "venv", "--without-pip", join(world.project, ".venv")], { env: world.env });
  const site = `project/.venv/lib/${readdirSync(join(world.project, ".venv/lib"))[0]}/site-packages`;
  world.write("one/by_path.py", "n = 1");
  world.write("one/.env", "KEY=1");
  world.write("two/lib/__init__.py", "n = 2");
  const tree = "three/build/__editable__.three-1-py3-none-any";
  mkdirSync(join(world.root, tree, "by_links"), { recursive: true });
  const linked = world.write("three/src/by_links/__init__.py", "n = 4");
  symlinkSync(linked, join(world.root, tree, "by_links/__init__.py"));
  world.write(`${site}/three.pth`, join(world.root, tree));
  world.write(`${site}/one.pth`, join(world.root, "one"));
  world.write(`${site}/two.pth`, "import __editable___two_finder");
  world.write(
    `${site}/__editable___two_finder.py`,
    `import sys, importlib.util
MAPPING = {"by_finder": "${world.root}/two/lib"}
class Finder:
    def find_spec(name, *rest):
        if name in MAPPING: return importlib.util.spec_from_file_location(name, MAPPING[name] + "/__init__.py")
sys.meta_path.append(Finder)`,
  );
  const session = await world.session();
  const code = "import by_path, by_finder, by_links; print(by_path.n + by_finder.n + by_links.n)";
  expect((await session.run(code)).stdout).toBe("7\n");
  expect(await output(session, `python -c '${code}'`)).toBe("7\n");
  expect((await shell(session, "cat ../one/.env")).ok).toBe(false);
  const edited = world.write("two/lib/__init__.py", "n = 3");
  expect((await session.run("1")).stale_modules).toEqual([edited]);
});

test("code is followed however it was loaded", async () => {
  const world = newWorld();
  const files = ["by_path.py", "dropped.py"];
  for (const name of files) world.write(`project/${name}`, "class A:\n  def f(): pass");
  const manifest = '{"type": "module", "exports": {"import": "./index.js"}}';
  world.write("project/lib/package.json", manifest);
  for (const name of ["lib/index.js", "old.cjs"]) world.write(`project/${name}`, "");
  mkdirSync(join(world.project, "node_modules"));
  symlinkSync("../lib", join(world.project, "node_modules/lib"));
  const session = await world.session();
  await session.value(`import sys, importlib.util as util
from dropped import A
del sys.modules["dropped"]
spec = util.spec_from_file_location("by_path", "${session.workdir}/by_path.py")
spec.loader.exec_module(module := util.module_from_spec(spec))`);
  for (const name of files) world.write(`project/${name}`, "");
  expect((await session.run("1")).stale_modules).toEqual(files);

  for (const [name, code] of [
    ["lib/index.js", 'import "lib"'],
    ["old.cjs", 'require("node:module").createRequire(process.env.PROJECT + "/")("./old.cjs")'],
  ]) {
    await session.run(code, { language: "node", restart: true });
    world.write(`project/${name}`, "2");
    expect((await session.run("1", { language: "node" })).stale_modules).toEqual([name]);
  }
});

describe.for([1, 30])("with %i modules imported", (count) => {
  const numbers = [...Array(count).keys()];

  test("Python names a file for as long as it differs, until it is reloaded", async () => {
    const world = newWorld();
    for (const n of numbers) world.write(`project/m${n}.py`, "n = 1");
    const session = await world.session();
    const stale = async (code = "1") => (await session.run(code)).stale_modules;
    const wait = 'print("waiting")\nwhile open(m0.__file__).read() != "n = 2": pass';
    const run = await session.begin(`import importlib, ${numbers.map((n) => `m${n}`)}\n${wait}`);
    writeFileSync(join(session.workdir, "m0.py"), "n = 2");
    expect((await session.finish(run)).stale_modules).toEqual(["m0.py"]);
    await session.call("session_write_file", { path: "m0.py", content: "n = 1" });
    expect(await stale()).toBeUndefined();
    renameSync(world.write("project/draft", "n = ("), join(world.project, "m0.py"));
    expect(await stale()).toEqual(["m0.py"]);
    expect(await stale("importlib.reload(m0)")).toEqual(["m0.py"]);
    world.write("project/m0.py", "n = 3");
    expect(await stale("importlib.reload(m0)")).toBeUndefined();
  });

  test("Node names files of every kind, also those imported indirectly", async () => {
    const world = newWorld();
    for (const n of numbers) world.write(`project/m${n}.mjs`, "export {}");
    world.write("project/data.json", "1");
    world.write("project/old.cjs", 'require("./data.json")');
    world.write("project/typed.ts", "export const n: number = 1");
    world.write(
      "project/index.mjs",
      ['import "./old.cjs"', ...numbers.map((n) => `import "./m${n}.mjs"`)].join("\n"),
    );
    const session = await (await world.agent()).start({ language: "node" });
    await session.value(
      'for (const name of ["index.mjs", "typed.ts"]) await import(process.env.PROJECT + "/" + name)',
    );
    expect(await session.run("debugger")).not.toHaveProperty("stale_modules");
    const run = await session.begin(
      'console.log("waiting"); while (require("fs").readFileSync(process.env.PROJECT + "/m0.mjs", "utf8") !== "2");',
    );
    const edited = ["data.json", "old.cjs", "typed.ts", "m0.mjs"];
    for (const name of edited) writeFileSync(join(session.workdir, name), "2");
    expect((await session.finish(run)).stale_modules).toEqual(edited.toSorted());
    expect((await session.run("1")).stale_modules).toEqual(edited.toSorted());
    expect(await session.run("1", { restart: true })).not.toHaveProperty("stale_modules");
  });
});
