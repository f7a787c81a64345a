import { beforeEach, describe, expect, test } from "vitest";
import type { Session } from "./support/agent.ts";
import { runAndCheckpoint } from "./support/cells.ts";
import { needs, oldestPython } from "./support/programs.ts";
import { sharedWorld } from "./support/world.ts";

const shared = sharedWorld();
const TIMES = expect.stringMatching(
  /^CPU times: user .*, sys: .*, total: .*\nWall time: [\d.e+]+ [mμn]?s\n$/,
);
const SCRIPT =
  "%%writefile job.py\nimport sys\nK = 2\ndef twice(x): return K * x\nprint(__name__, sys.argv[1:])";
const shape = (n: number) =>
  `%%writefile shapes.py\nclass Shape:\n  def size(self): return ${n}\n  def only${n}(self): return super().__init__() or ${n}\ndef area(): return ${n}`;

async function afterCrash(session: Session, code: string) {
  await session.run("import os; os._exit(1)");
  return session.run(code);
}

// A name, the cells, and the last cell's result or fields. Unless named, its streams are empty.
const MAGICS = [
  [
    "%time keeps a variable and gives a value",
    ["%time a = 2", "%time a * 3"],
    { result: "6", stdout: TIMES },
  ],
  [
    "a function under %%time has its source",
    ["%%time\ndef f(x):\n  return x", "import inspect\ninspect.getsource(f)"],
    "'def f(x):\\n  return x\\n'",
  ],
  ["%%time awaits", ["import asyncio", "%%time\nawait asyncio.sleep(0, 4)"], { result: "4", stdout: TIMES }],
  [
    "%timeit in a function's loop",
    [
      "def f(n):\n  seen = []\n  for i in range(2):\n    t = %timeit -n2 -r {n} -qo seen.append(i)\n  return len(seen), t.loops, t.repeat\nf(3)",
    ],
    "(12, 2, 3)",
  ],
  [
    "%%timeit has a setup line, and keeps no variable",
    ["%%timeit -n 1 -r 1 z = 1\nz += 1", "%timeit -n1 -r1 assert 'z' not in globals()"],
    { stdout: expect.stringMatching(/per loop \(mean ± std. dev. of 1 run, 1 loop each\)\n$/) },
  ],
  ["%prun", ["def slow(): pass\n%prun -s calls slow()"], { stdout: expect.stringContaining("(slow)") }],
  [
    "%%capture",
    [
      "%%capture c\nimport sys\nprint(1); print(2, file=sys.stderr)\n!echo 3\ndisplay(4)\n5",
      "c.stdout, c.stderr, len(c.outputs)",
    ],
    "('1\\n3\\n', '2\\n', 2)",
  ],
  [
    "%%capture hides no failure",
    ["%%capture\nprint(1)\n!exit 2\n1/0"],
    { ok: false, stderr: expect.stringMatching(/^\[exit status 2\]\n.*line 4.*ZeroDivisionError/s) },
  ],
  [
    "%run",
    [SCRIPT, "n = 7\n%run job 'a b' $n\ntwice(2), __name__"],
    { stdout: "__main__ ['a b', '7']\n", result: "(4, '__main__')" },
  ],
  ["%run -i", ["%%writefile more.py\nn += 1", "n = 1\n%run -i more.py\nn"], "2"],
  [
    "%%writefile -a",
    ["%%writefile t.txt\n{a}", "%%writefile -a t.txt\n!b", "open('t.txt').read()"],
    "'{a}\\n!b\\n'",
  ],
  ["%cd and %pwd", ["%mkdir -p 'a b'\n%cd -q a b\np = %pwd\n%cd -q -\np.endswith('/a b')"], "True"],
  ["%env", ["v = 3\n%env A={v} b\n%env A"], { stdout: "env: A=3 b\n", result: "'3 b'" }],
  ["%reset and %who", ["q = 1\n%reset -f\na, b = 1, ''\n%who int"], { stdout: "a\t \n" }],
  [
    "%whos",
    ["%reset -f\nrows = [1]\n%whos"],
    { stdout: "Variable   Type    Data/Info\n----------------------------\nrows       list    n=1\n" },
  ],
  ["%xdel", ["%reset -f\na = b = []\nc = d = 1\n%xdel a\n%xdel c\n%who_ls"], "['d']"],
  ["a captured list", ["x = !echo a b; echo c d >&2\nx.s, x.grep('C').fields(1)"], "('a b c d', ['d'])"],
  ["a captured failure", ["x = !echo no; exit 3"], { stderr: "[exit status 3: no]\n" }],
  ["$name", ["stem = 'a'\n!B=b; echo $stem.csv $$B"], { stdout: "a.csv b\n" }],
  ["%%bash with options", ["w = 'x y'", '%%bash -s "$w" --out o\necho "$1"', "o"], "'x y\\n'"],
  ["%%python", ["%%python\nprint(1)"], { stdout: "1\n" }],
  ["%%html", ["%%html\n<b>bold</b>"], { stdout: expect.stringContaining("bold") }],
  ["a magic without its %", ["env A"], "'3 b'"],
  ["earlier results and cells", ["1", "2", "3", "_, __, ___, Out[len(In) - 2], In[-2]"], "(3, 2, 1, 3, '3')"],
  [
    "an exported script",
    [
      "from IPython import get_ipython as ip\nip().run_cell_magic('capture', 'c', 'print(1)\\n')\nget_ipython().getoutput('echo {c.stdout}')",
    ],
    "['1']",
  ],
  [
    "a bad option",
    ["%timeit -z 1"],
    {
      ok: false,
      stderr: expect.stringMatching(/^UsageError: %timeit has no option -z here. Its options: -n/),
    },
  ],
  [
    "the context after an await",
    [
      "import asyncio, contextvars, decimal\nv = contextvars.ContextVar('v')\nawait asyncio.sleep(0)\nv.set(1)\ndecimal.setcontext(decimal.Context(3))",
      "v.get(), decimal.getcontext().prec",
    ],
    "(1, 3)",
  ],
  [
    "a formatter for another's type",
    [
      "plain = get_ipython().display_formatter.formatters['text/plain']\nplain.for_type(complex, lambda z, p, cycle: p.text(f'{z.imag}i'))",
      "2j",
    ],
    "2.0i",
  ],
  ["%precision", ["%precision 2", "1 / 3"], "0.33"],
];

describe.for(["usual", "oldest"])("on the %s Python", (which) => {
  let session: Session;
  beforeEach(async (context) => {
    if (which === "oldest") needs(context, "oldestPython");
    session ??= await (which === "oldest"
      ? shared.world.session({ SESSIONWELL_PYTHON: oldestPython })
      : shared.agent.start());
  });

  test.for(MAGICS)("%s", async ([, cells, expected]) => {
    for (const cell of cells.slice(0, -1)) await session.value(cell);
    const { ok, stdout, stderr, result } = await session.run(cells.at(-1));
    expect({ ok, stdout, stderr, result }).toEqual({
      ...{ ok: true, stdout: "", stderr: "" },
      ...(typeof expected === "string" ? { result: expected } : expected),
    });
  });

  test("%autoreload reaches live objects, and stale_modules names only what it could not load", async () => {
    await session.value(shape(1));
    await session.value(
      "%load_ext autoreload\n%autoreload 2\nfrom shapes import *\nclass Mine(Shape): pass\none, mine, held = Shape(), Mine(), [area]",
    );
    for (const n of [2, 3]) {
      expect(await session.run(shape(n))).not.toHaveProperty("stale_modules");
      const code = `one.size(), one.only${n}(), mine.size(), held[0](), isinstance(one, Shape)`;
      expect(await session.value(code)).toBe(`(${n}, ${n}, ${n}, ${n}, True)`);
    }
    await session.value("%%writefile shapes.py\ndef area(): return 4\n1/0");
    expect(await session.run("area()")).toMatchObject({
      result: "3",
      stderr: expect.stringContaining("autoreload of shapes failed"),
      stale_modules: [expect.stringContaining("shapes.py")],
    });
  });

  test.for([
    ["python3", "!pip install -q absent-one\nprint('not reached')", { package: "absent-one" }],
    ["python3", "%pip install absent[a]>=1.2", { package: "absent[a]", version: ">=1.2" }],
    ["python3", "!conda install -y -c conda-forge absent=1.2", { package: "absent", version: "==1.2.*" }],
    ["python3", "%%capture\n!uv pip install -U absent | tail -1", { package: "absent", version: "latest" }],
    [
      "python3",
      "import subprocess, sys\nsubprocess.run([sys.executable, '-m', 'pip', 'install', 'absent'], capture_output=True);",
      { package: "absent" },
    ],
    [
      "bash",
      "printf '# a\\r\\nabsent==1 # b\\r\\n' >r.txt; pip3 install -r r.txt 2>/dev/null; true",
      { package: "absent", version: "==1" },
    ],
    [
      "python3",
      "!PATH=/none pnpm add --filter app absent@2 | cat",
      { language: "node", package: "absent", version: "2" },
    ],
    ["python3", "import os; os.system('PATH=/none conda install absent');", { package: "absent" }],
    [
      "python3",
      "import subprocess\nsubprocess.run(['mamba', 'install', 'absent'], env={'PATH': '/none'})",
      { package: "absent" },
    ],
    ["python3", "!npm i -D @no/such@^2", { language: "node", package: "@no/such", version: "^2" }],
  ])("in %s, %j is blocked with the call that works", async ([language, code, wanted]) => {
    const run = await session.run(code, { language });
    expect(run).toMatchObject({ ok: false, stdout: "" });
    const [, call] = /install_package (\{.*?\})/.exec(run.blocked.remedy);
    expect(JSON.parse(call)).toEqual({ session_id: session.id, language: "python3", ...wanted });
    expect(await session.run("1")).not.toHaveProperty("blocked");
  });

  test("an absent installer blocks only its own install", async () => {
    for (const code of [
      "!PATH=/none yarn -v\nhint = 'pip install absent'",
      "!PATH=/none yarn add a || echo npm i a",
    ])
      expect(await session.run(code)).toMatchObject({ ok: true, stderr: expect.stringContaining("yarn") });
  });

  test("an install that is satisfied succeeds", async () => {
    await session.value("%mkdir -p .packages/python/have_it-1.10.dist-info");
    await session.value(
      "%%writefile .packages/python/have_it-1.10.dist-info/METADATA\nName: have-it\nVersion: 1.10",
    );
    expect(await session.run("%pip install have-it>=1.9")).toMatchObject({
      ok: true,
      stdout: "Requirement already satisfied: have-it\n",
    });
    expect((await session.run("%pip install have-it==2")).blocked.what).toContain("have-it");
  });
});

test("what magics set and define survives a crash", async () => {
  const session = await shared.agent.start();
  for (const cell of [SCRIPT, shape(1), "%run job.py", "%%time\ndef timed(): return 5"])
    await session.value(cell);
  await runAndCheckpoint(
    session,
    "%autoreload 2\nimport shapes\none = shapes.Shape()\nip = get_ipython()\nt = %timeit -qo -n1 -r1 1\n%env A=b\n%mkdir in\n%cd in",
  );
  const run = await afterCrash(
    session,
    "a = %env A\np = %pwd\na, p[-3:], twice(2), timed(), t.loops, ip is get_ipython()",
  );
  expect(run.result).toBe("('b', '/in', 4, 5, 1, True)");
  await session.value("%cd -");
  await session.value(shape(2));
  expect(await session.value("one.size()")).toBe("2");
});

test("an install goes to the installer where the network is open, or it needs none", async () => {
  const session = await shared.agent.start();
  const open = await shared.world.session({ SESSIONWELL_NETWORK: "on" });
  expect(await open.value("import shutil\n'installers' in str(shutil.which('pip'))")).toBe("False");
  const run = await session.run("%pip install --no-index absent");
  expect(run.stderr).toMatch(/No matching distribution|No module named pip|externally-managed/);
  expect(run).not.toHaveProperty("blocked");
});

test("an install by an isolated pip, which has no guard, fails the run too", async (context) => {
  const session = await shared.agent.start();
  const run = await session.run("import sys\n!{sys.executable} -I -m pip install --retries 0 absent");
  context.skip(run.stderr.includes("No module named pip"), "This Python has no pip.");
  expect(run).toMatchObject({ ok: false, blocked: { what: expect.stringContaining("install of absent,") } });
});

test("a variable that was a result comes back as its own", async () => {
  const session = await shared.agent.start();
  for (const cell of ["rows = [1]; rows", "2", "3"]) await session.value(cell);
  await runAndCheckpoint(session, "box = {'rows': rows}");
  const run = await afterCrash(session, "rows, box['rows'] is rows, '_1' in dir(__builtins__)");
  expect(run.result).toBe("([1], True, False)");
});

test("numba's cache=True works in a cell and after a crash, and is never stale", async (context) => {
  needs(context, "numba");
  const session = await shared.agent.start();
  await session.value("import numba");
  const define = "@numba.njit(cache=True)\ndef add(x): return x + STEP\nadd(1)";
  expect(await session.value(`STEP = 1\n${define}`)).toBe("2");
  await runAndCheckpoint(session, `STEP = 5\n${define}`);
  expect((await afterCrash(session, "add(1)")).result).toBe("6");
  expect(await session.value(`STEP = 7\n${define}`)).toBe("8");
});
