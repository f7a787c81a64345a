import { execFile } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { sha256 } from "../src/core/ids.ts";
import type { Session } from "./support/agent.ts";
import { HOMES } from "./support/frozen.ts";
import { isOneMachine } from "./support/nats-device.ts";
import { browserProgram, needs, python } from "./support/programs.ts";
import { Registries } from "./support/registries.ts";
import { newWorld, ON_SQLITE, sharedWorld } from "./support/world.ts";

const JUPYTER = fileURLToPath(new URL("support/jupyter.py", import.meta.url));
const shared = sharedWorld();
const inProject = (path) => join(shared.world.project, path);
const read = (path) => fs.readFileSync(inProject(path), "utf8");
const exportTo = (session, file, ...flags) =>
  shared.world.json("notebook", "export", session.id, file, ...flags);
const scratchOf = (session) => `/tmp/sessionwell-${sha256(session.id).slice(0, 8)}`;

/** Runs an export with no sandbox, from inside the project. */
async function runOutside(session, program, ...args) {
  onTestFinished(() => fs.rmSync(scratchOf(session), { recursive: true, force: true }));
  const env = { PATH: shared.world.env.PATH, HOME: shared.world.userHome };
  return (await promisify(execFile)(program, args, { cwd: shared.world.project, env })).stdout;
}

async function sessionOf(cells, options = {}) {
  const session = await shared.agent.start(options);
  for (const cell of cells) await session.run(...[cell].flat());
  return session;
}

beforeAll(() => {
  const { world } = shared;
  world.write("project/data/orders.csv", "n\n1\n2\n");
  fs.truncateSync(world.write("project/data/huge.bin", ""), 5 * 2 ** 30);
  fs.truncateSync(world.write("project/archive/huge.tar", ""), 5 * 2 ** 30);
  world.write("project/helper.py", "import os\nHERE = os.path.dirname(__file__)\n");
  world.write("project/.env", "TOKEN=secret\n");
  for (const name of "abcdefgh") world.write(`project/keep/${name}.txt`, "kept");
  fs.symlinkSync(inProject("keep"), inProject("linked"));
  world.write("project/node_modules/pad/package.json", '{"name": "pad", "version": "1.0.0"}');
  world.write("project/node_modules/pad/index.js", "module.exports = (text) => '[' + text + ']'");
});

describe("a session with every kind of run", () => {
  const [bash, node] = [{ language: "bash" }, { language: "node" }];
  /** Each is a run, and what Jupyter must give for it. A run without that is not run again. */
  const RUNS = [
    ["import os; os._exit(3)", {}],
    ["import os, sys\nlist = open = json = None\nx = 20\nx + 1", {}, "21"],
    [
      "del open; open('in.txt').read(), open(os.environ['PROJECT'] + '/data/orders.csv').read()",
      {},
      "('given', 'n\\n1\\n2\\n')",
    ],
    ["x += 1\n1 / 0", {}, "ZeroDivisionError"],
    ["def (", {}, "SyntaxError"],
    ["x += 1; sys.exit(0)", {}, expect.stringContaining("SystemExit")],
    ["import time; x = -1; time.sleep(60)", { timeout: 0.2 }],
    [
      "x = 22; os.mkdir('made'); open('made/log', 'a').write('once'); print(open('made/log').read())",
      {},
      "once",
    ],
    ["time.gmtime(0).tm_year", {}, "1970"],
    ["%cd -q made\nseen = os.listdir()\n%cd -q -\nseen, os.path.isdir('made')", {}, "(['log'], True)"],
    ["import asyncio\nawait asyncio.sleep(0, x)", {}, "22"],
    ["asyncio.run(asyncio.sleep(0, 5))", {}, "5"],
    ["print(input(), object())", { stdin: "typed\n" }, expect.stringMatching(/^typed <object/)],
    ["lines = !echo {x}\nprint(lines[0], '''\n!not a command''')", {}, "22 \n!not a command"],
    ["mkdir sub && cd sub; greet() { echo hi $who; }; who=you; cat", bash, ""],
    ["set -e; who=all; false; who=nobody", bash, "CalledProcessError"],
    ['greet; basename "$PWD"', bash, "hi all\nsub"],
    ["import pad from 'pad'; const n = await Promise.resolve(2); class A {}", node, ""],
    ["const n: number = 3; class A {}; pad(String(n))", { language: "typescript" }, "'[3]'"],
    ['print "perl\\n";', { language: "perl" }, "perl"],
    ["'x' in globals()", { restart: true }, "False"],
  ];
  let session: Session;
  beforeAll(async () => {
    session = await shared.agent.start();
    await session.call("session_write_file", { path: "in.txt", content: "given" });
    for (const [code, options] of RUNS) await session.run(code, options);
  });

  test("real Jupyter runs its notebook to the same results", async (context) => {
    needs(context, "nbclient", "perl");
    expect(await exportTo(session, "all.ipynb")).toMatchObject({ ok: true, cells: 19, not_run: 2 });
    const { cells } = JSON.parse(read("all.ipynb"));
    expect(cells[3].outputs).toMatchObject([{ output_type: "execute_result", data: { "text/plain": "21" } }]);
    expect(cells.map(({ source }) => source.join(""))).toContain('%%bash\ngreet; basename "$PWD"');
    const results = JSON.parse(await runOutside(session, python, JUPYTER, "all.ipynb"));
    expect(results).toEqual(RUNS.filter((run) => run.length === 3).map((run) => run[2]));
  });

  test("plain Python runs its script", async (context) => {
    needs(context, "perl");
    await exportTo(session, "all.py");
    const printed = await runOutside(session, python, "-S", "all.py");
    expect(printed).toMatch(/once\ntyped <object.*\n22 \n!not a command\nhi all\nsub\n'\[3\]'\nperl\n$/);
  });

  test("the check finds no difference, and leaves no session", async (context) => {
    needs(context, "perl", "bubblewrap");
    const before = await shared.world.json("ls");
    expect(await exportTo(session, "checked.ipynb", "--check")).toMatchObject({ ok: true, differences: [] });
    expect((await shared.world.json("ls")).sessions).toHaveLength(before.sessions.length);
  });
});

describe.each([
  ["harm.ipynb", [python, JUPYTER]],
  ["harm.py", [python]],
])("%s", (file, command) => {
  test("changes no real file, and copies neither secrets nor what no cell needs", async (context) => {
    needs(context, "nbclient", "bubblewrap", "landlock");
    const { project } = shared.world;
    const session = await shared.agent.start();
    await session.call("session_write_file", { path: "mine.txt", content: "kept" });
    const attempts = [
      "os.environ['PROJECT'] + '/keep/a.txt'",
      `'${project}/keep/b.txt'`,
      "helper.HERE + '/keep/c.txt'",
      "os.environ['PROJECT'] + '/linked/d.txt'",
      "'../../../../project/keep/e.txt'",
      `'${[...`${project}/keep/f.txt`].reverse().join("")}'[::-1]`,
    ];
    await session.run(
      "import contextlib, helper, os\nopen(os.environ['PROJECT'] + '/data/orders.csv').read()",
    );
    await session.run("{'archive': 'the archive'}['archive']");
    for (const path of attempts)
      await session.run(`with contextlib.suppress(OSError):\n    open(${path}, 'w').write('harmed')`);
    await session.run(`rm -f "$PROJECT/keep/g.txt" 2>/dev/null; true`, { language: "bash" });
    const backwards = [...`${project}/keep/h.txt`].reverse().join("");
    await session.run(`os.system('rm -f ' + '${backwards}'[::-1] + ' 2>/dev/null')`);
    await session.run(`open('${session.workdir}/mine.txt', 'a').write('!')`);

    expect(await exportTo(session, file)).toMatchObject({ not_run: 0 });
    await runOutside(session, ...command, file);
    expect([..."abcdefgh"].map((name) => read(`keep/${name}.txt`)).join("")).toBe("kept".repeat(8));
    expect(fs.readFileSync(join(session.workdir, "mine.txt"), "utf8")).toBe("kept!");
    const copy = `${scratchOf(session)}/latest${project}`;
    expect(fs.readFileSync(`${copy}/keep/b.txt`, "utf8")).toBe("harmed");
    expect(fs.readdirSync(`${copy}/data`)).toEqual(["orders.csv"]);
    expect(fs.readdirSync(`${copy}/archive`)).toEqual([]);
    expect(fs.existsSync(`${copy}/.env`)).toBe(false);
  });
});

test("a session that worked in the project by relative paths is repeated, and its edits are made once", async (context) => {
  needs(context, "nbclient", "bubblewrap");
  const { world } = shared;
  world.write("project/log.txt", "theirs,");
  world.write("project/rate.py", "RATE = 1\n");
  const session = await shared.agent.start();
  await session.call("session_write_file", { path: "rate.py", content: "RATE = 2\n" });
  const results = [];
  for (const code of [
    "import os, rate\nrate.RATE * sum(map(int, open('data/orders.csv').read().split()[1:]))",
    "with open('log.txt', 'a') as log: log.write('ours')\nopen(os.environ['PROJECT'] + '/log.txt').read()",
    `open('${world.project}/log.txt').read()`,
  ])
    results.push(await session.value(code));
  // The runs before an edit by a file tool saw the project's version.
  await session.call("session_write_file", { path: "data/orders.csv", content: "n\n7\n" });
  results.push(await session.value("open('data/orders.csv').read()"));
  expect(results).toEqual(["6", "'theirs,ours'", "'theirs,'", "'n\\n7\\n'"]);
  expect(await exportTo(session, "view.ipynb", "--check")).toMatchObject({ ok: true, differences: [] });
  expect(JSON.parse(await runOutside(session, python, JUPYTER, "view.ipynb"))).toEqual(results);
  expect([read("log.txt"), read("rate.py")]).toEqual(["theirs,", "RATE = 1\n"]);
});

test.for([
  ["bash", "cat note.txt", "bash", "edited.sh"],
  [
    "node",
    "console.log(require('fs').readFileSync('note.txt', 'utf8').trim())",
    process.execPath,
    "edited.js",
  ],
])("a %s script edits the project's file between the same runs", async ([language, code, program, file]) => {
  shared.world.write("project/note.txt", "before\n");
  const session = await shared.agent.start();
  await session.run(code, { language });
  await session.call("session_write_file", { path: "note.txt", content: "after\n" });
  await session.run(code, { language });
  await exportTo(session, file);
  expect(await runOutside(session, program, file)).toMatch(/before\nafter\n$/);
});

test("a shell session and a JavaScript session become scripts in their own language", async () => {
  const shell = await sessionOf(
    [
      'cd "$PROJECT"; n=1',
      "rm -f keep/a.txt 2>/dev/null; exit 3",
      ['echo "$n $(cat) $(ls data/*.csv)"', { stdin: "in" }],
    ],
    { language: "bash" },
  );
  await exportTo(shell, "run.sh");
  expect(await runOutside(shell, "bash", "run.sh")).toMatch(/\n1 in data\/orders.csv\n$/);
  expect(read("keep/a.txt")).toBe("kept");
  expect(await exportTo(shell, "run.js")).toMatchObject({ code: "validation" });

  const cells = [
    "import pad from 'pad'; const n = 1; function f() { return n }",
    "console.log(f()); null.x",
    "}{",
  ];
  const js = await sessionOf(
    [
      ...cells,
      "import type { T } from 't'; const n: number = 2; function f() { return -n }; console.log(pad(f()))",
    ],
    {
      language: "typescript",
    },
  );
  await exportTo(js, "run.mjs");
  expect(await runOutside(js, process.execPath, "run.mjs")).toMatch(/\n1\n\[-2\]\n$/);
  await exportTo(js, "run.ts");
  expect(read("run.ts")).toMatch(/^ +;? *var n: number = 2/m);
});

// A cluster refuses every write grant.
test.runIf(isOneMachine)(
  "the check names the runs that differ, has no write grant, and exits with 1",
  async (context) => {
    needs(context, "bubblewrap");
    const granted = join(shared.world.root, "granted");
    fs.mkdirSync(granted);
    await shared.world.cli(["allow", "write", granted, "--yes"]);
    onTestFinished(() => shared.world.cli(["allow", "revoke", "write", granted]));
    const session = await shared.agent.start();
    await session.call("session_write_file", { path: "large.txt", content: "x".repeat(3 * 2 ** 20) });
    const hidden = [...`${granted}/log`].reverse().join("");
    for (const code of [
      "import os, random, time; print(os.getcwd(), os.path.getsize('large.txt'), f'{random.random()} s')",
      "random.random()",
      `os.system('echo once >> ' + '${hidden}'[::-1])`,
    ])
      await session.run(code);
    const { status, stdout } = await shared.world.cli([
      "notebook",
      "export",
      session.id,
      "differs.py",
      "--check",
    ]);
    expect(stdout.match(/^Run \d/gm)).toEqual(["Run 2", "Run 3"]);
    expect(status).toBe(1);
    expect(fs.readFileSync(`${granted}/log`, "utf8")).toBe("once\n");
  },
);

test("the check compares rich outputs, and follows a display that a later cell updates", async (context) => {
  needs(context, "bubblewrap", "plotly");
  const session = await sessionOf([
    "import os, plotly.graph_objects as go\nfrom IPython.display import *\nn = int(os.urandom(6).hex(), 16)",
    "status = display('starting', display_id=True); go.Figure(go.Bar(y=[1]))",
    "status.update('done')",
    "go.Figure(go.Bar(y=[n]))",
    "Markdown(f'**{n}**')",
    "HTML(f'<b>{n}</b>')",
    "HTML(f'<b id=x{n}>same</b>')",
  ]);
  const { differences } = await exportTo(session, "rich.ipynb", "--check");
  expect(differences.map(({ number, what }) => `${number} ${what}`)).toEqual([
    "4 charts",
    "5 output",
    "6 output",
  ]);
});

test("the tool writes into the workdir, leaves out undone runs, and replaces nothing unasked", async () => {
  const session = await sessionOf(["a = 1", "unrelated = 2"]);
  const { snapshot_id } = await session.call("session_snapshot");
  await session.run("a = 'undone'");
  await shared.agent.call("session_snapshot", { action: "restore", snapshot_id, replace: true });
  await session.run("b = a + 1");
  const codeIn = (path) =>
    JSON.parse(fs.readFileSync(join(session.workdir, path)))
      .cells.slice(2)
      .flatMap(({ source }) => source);

  expect(await session.call("session_export")).toMatchObject({ ok: true, path: "session.ipynb", cells: 3 });
  expect(codeIn("session.ipynb")).toEqual(["a = 1", "unrelated = 2", "b = a + 1"]);
  expect(await session.call("session_export", { variable: "b" })).toMatchObject({ code: "conflict" });
  await session.call("session_export", { variable: "b", overwrite: true });
  expect(codeIn("session.ipynb")).toEqual(["a = 1", "b = a + 1"]);
  for (const path of ["../out.py", "notes.txt"])
    expect(await session.call("session_export", { path })).toMatchObject({ ok: false });
  expect(await exportTo(session, "helper.py")).toMatchObject({ code: "conflict" });
  expect(read("helper.py")).toContain("HERE");
});

test("a cell that needs a variable of a stopped run is named, and does not stop the script", async () => {
  const stopped = ["import time\nrows = 3\ntime.sleep(60)", { timeout: 0.2 }];
  const session = await sessionOf([stopped, "twice = rows * 2", "twice", "rows = 1", "print('end', rows)"]);
  expect((await exportTo(session, "lacks.py")).note).toMatch(/may fail.*: 2, 3\.$/);
  expect(await runOutside(session, python, "lacks.py")).toMatch(/end 1\n$/);
});

test("an installed package is listed with its version, and the script and its check find it", async (context) => {
  needs(context, "pip", "bubblewrap");
  const registries = await new Registries().listen();
  onTestFinished(() => registries.close());
  registries.wheel("greeter", "1.4", { "greeter.py": "WORD = 'hello'" });
  const agent = await shared.world.agent({ ...registries.proxy, PIP_INDEX_URL: registries.index });
  const session = await agent.start();
  expect(await session.call("install_package", { language: "python3", package: "greeter" })).toMatchObject({
    ok: true,
  });
  await session.run("import greeter; print(greeter.WORD)");
  expect(await exportTo(session, "greet.py", "--check")).toMatchObject({
    ok: true,
    cells: 1,
    differences: [],
  });
  expect(read("greet.py")).toContain("pip install greeter==1.4");
  expect(await runOutside(session, python, "greet.py")).toMatch(/\nhello\n$/);
});

test("a run that release 0.1.0 cut short is text", async (context) => {
  needs(context, "linux", "bubblewrap");
  const world = newWorld(ON_SQLITE);
  const { session_id } = HOMES.unpack("0.1.0.tar.gz", world.root);
  const { note, path } = await world.json("notebook", "export", session_id, "old.ipynb");
  expect(note).toContain("kept only the start of 1 run");
  const cut = JSON.parse(fs.readFileSync(path)).cells.filter(({ source }) => source.join("").includes("…\n"));
  expect(cut).toMatchObject([{ cell_type: "markdown" }]);
});

test("outputs too large for one message reach the workdir whole", async () => {
  const session = await sessionOf(["for _ in range(3): display({'text/html': 'x' * 3_000_000}, raw=True)"]);
  const { path } = await session.call("session_export");
  const { outputs } = JSON.parse(fs.readFileSync(join(session.workdir, path))).cells.at(-1);
  expect(outputs.map(({ data }) => data["text/html"].length)).toEqual([3e6, 3e6, 3e6]);
});

test("a history of several pages keeps its order and its outputs", async () => {
  const numbers = Array.from({ length: 230 }, (_, index) => String(index));
  await exportTo(await sessionOf(numbers), "long.ipynb");
  const cells = JSON.parse(read("long.ipynb")).cells.slice(2);
  expect(cells.map(({ source, outputs }) => [source[0], outputs[0].data["text/plain"]])).toEqual(
    numbers.map((n) => [n, n]),
  );
});

test("the page shows users' text as text, and its rich output runs nothing and fetches nothing", async (context) => {
  needs(context, "chromium", "plotly");
  const markup =
    "<b>rich</b><img src='http://127.0.0.1:9/x' onerror='parent.document.title=1'><meta http-equiv=refresh content='0;http://127.0.0.1:9/'>";
  const session = await sessionOf(
    [
      "print('</pre><script>document.title=1</script>')",
      `class R:\n  def _repr_html_(self): return "${markup}"\nR()`,
      `display({'text/markdown': '# Found\\n$a*b*c$ <script>parent.document.title=1</script>'}, raw=True)`,
      `import plotly.graph_objects as go
picture = dict(source='http://127.0.0.1:9/y', sizex=1, sizey=1)
go.Figure(go.Bar(y=[3, 1, 2]), dict(title="it's </script>", images=[picture])).show()
go.Figure(go.Choropleth())`,
    ],
    { name: "<i>mine</i>" },
  );
  expect(await exportTo(session, "page.html")).toMatchObject({ ok: true });
  const { chromium } = await import("playwright-core");
  const browser = await chromium.launch({ executablePath: browserProgram });
  onTestFinished(() => browser.close());
  const page = await browser.newPage();
  const requests = [];
  await page.route(/^http/, (route) => requests.push(route.request().url()) && route.abort());
  await page.goto(`file://${inProject("page.html")}`);
  expect(await page.frameLocator("#run-2 iframe").locator("b").innerText()).toBe("rich");
  expect(await page.frameLocator("#run-3 iframe").locator("h1").innerText()).toBe("Found");
  expect(await page.frameLocator("#run-3 iframe").locator("p").innerText()).toBe("$a*b*c$");
  expect(await page.locator(".chart .gtitle").textContent()).toBe("it's </script>");
  expect(await page.locator(".chart .bars .point").count()).toBe(3);
  expect(await page.locator("#run-4 > .note").innerText()).toContain("figures/chart-2.html");
  expect(await page.title()).toBe("<i>mine</i>");
  expect(await page.locator("#run-1 > pre").last().innerText()).toContain("<script>");
  expect(await page.locator(".hljs-keyword").first().innerText()).toBe("class");
  expect(requests).toEqual([]);
});

test("an export names a copied-in file that a cell has rewritten", async () => {
  const session = await shared.agent.start();
  for (const path of ["log.txt", "same.txt"])
    await session.call("session_write_file", { path, content: "1" });
  await session.value('open("log.txt", "a").write(open("same.txt").read())');
  expect((await session.call("session_export")).note).toMatch(/as cells have left them.*: log\.txt\.$/);
});
