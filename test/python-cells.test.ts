import { beforeAll, beforeEach, describe, expect, test } from "vitest";
import type { Session } from "./support/agent.ts";
import { needs, oldestPython } from "./support/programs.ts";
import { sharedWorld } from "./support/world.ts";

const shared = sharedWorld();
const SQUARE = "import multiprocessing as mp\ndef square(x): return x * x\n";
const ECHO = "import asyncio\nasync def echo(x):\n  await asyncio.sleep(0)\n  return x\n";

// A name, the cells, and the last cell's result or fields. Unless named, its streams are empty.
const ORDINARY_CODE = [
  ["the last expression", ["x = 20", "x\nx + 1"], "21"],
  ["a statement", ["x = 1"], {}],
  ["only a comment", ["# nothing"], {}],
  ["a semicolon hides the value", ["'é'; # quiet"], {}],
  ["a semicolon in a comment does not", ["1 # so;"], "1"],
  ["only a docstring", ['"""text"""'], "'text'"],
  ["the last result", ["globals().pop('_', 0);", "6", "_ * 7"], "42"],
  ["the code's own underscore", ["_ = str.upper", "1", "_('a')"], "'A'"],
  ["global and walrus", ["global n\n(n := 1)", "def up():\n  global n\n  n += 1\nup()\nn"], "2"],
  ["a late future import or global", ["n = 1\nglobal n\nfrom __future__ import division\nn / 2"], "0.5"],
  ["a pasted block", ["    a = 1\n    a + 1"], "2"],
  [
    "a future import",
    ["from __future__ import annotations", "def f(a: Later): pass\nf.__annotations__"],
    "{'a': 'Later'}",
  ],
  [
    "dataclasses, typing and pickle",
    [
      "import dataclasses, pickle, typing\n@dataclasses.dataclass\nclass P:\n  x: 'int'",
      "pickle.loads(pickle.dumps(P(1))), typing.get_type_hints(P)",
    ],
    "(P(x=1), {'x': <class 'int'>})",
  ],
  [
    "source",
    ["class K:\n  pass\ndef g(): pass", "import inspect\ninspect.getsource(K) + inspect.getsource(g)"],
    "'class K:\\n  pass\\ndef g(): pass\\n'",
  ],
  [
    "doctest",
    ["import doctest\ndef two():\n  '''\n  >>> two()\n  2\n  '''\n  return 2\ntuple(doctest.testmod())"],
    "(0, 1)",
  ],
  [
    "unittest.main",
    ["import unittest\nclass T(unittest.TestCase):\n  def test(self): pass\nunittest.main()"],
    { stderr: expect.stringMatching(/Ran 1 test.*\n\nOK\n$/) },
  ],
  [
    "argparse",
    ["import argparse\np = argparse.ArgumentParser()\np.add_argument('-n', default=3)\np.parse_args()"],
    "Namespace(n=3)",
  ],
  ["exit(0)", ["import sys\nsys.exit(0)"], {}],
  ["exit(3)", ["exit(3)"], { ok: false, verdict: "RTE", exit_code: 3 }],
  [
    "/dev/null",
    [
      "import os, subprocess as s\ns.call('echo a', shell=True, stdout=s.DEVNULL), os.system('echo a >/dev/null')",
    ],
    "(0, 0)",
  ],
  [
    "a new module in the workdir",
    ["import pathlib\npathlib.Path('units.py').write_text('M = 5')", "import units\nunits.M"],
    "5",
  ],
  ["a module in the project", ["import lent\nlent.N"], "7"],
  [
    "a file named like a standard module",
    [
      "import pathlib\npathlib.Path('fractions.py').write_text('1/0')",
      "import statistics\nstatistics.mean([1, 3])",
    ],
    "2",
  ],
  ["a pool", [SQUARE, "with mp.Pool(2) as pool: r = pool.map(square, [2, 3])\nr"], "[4, 9]"],
  [
    "a manager and a queue",
    [
      `${SQUARE}q = mp.Queue()\nwith mp.Manager() as m:\n  d = m.dict()\n  c = mp.Process(target=lambda: (d.update(a=1), q.put(2)))\n  c.start(); c.join()\n  r = dict(d), q.get()\nr`,
    ],
    "({'a': 1}, 2)",
  ],
  [
    "executors",
    [
      `${SQUARE}import concurrent.futures as cf\nwith cf.ProcessPoolExecutor(2) as a, cf.ThreadPoolExecutor() as b:\n  r = [e.submit(square, 3).result() for e in (a, b)]\nr`,
    ],
    "[9, 9]",
  ],
  ...["spawn", "forkserver"].map((method) => [
    `the ${method} context`,
    [
      "import math, multiprocessing as mp\nclass Box:\n  def __init__(self, n): self.n = n\nSTEP = Box(1)\ndef root(x): return Box(math.isqrt(x) + STEP.n)\nprint('once')",
      `STEP.n = 10\nwith mp.get_context('${method}').Pool(1) as pool: r = pool.apply_async(root, [9]).get(20)\nr.n`,
    ],
    "13",
  ]),
  [
    "os.fork",
    ["import os\nif pid := os.fork(): os.waitpid(pid, 0)\nprint(bool(pid))"],
    { stdout: "False\nTrue\n" },
  ],
  ["await", [ECHO, "await echo(1)"], "1"],
  ["asyncio.run", [ECHO, "asyncio.run(echo(2))"], "2"],
  ["both in one statement", [ECHO, "await echo(1), asyncio.run(echo(2)), await echo(3)"], "(1, 2, 3)"],
  [
    "asyncio.run behind a function",
    [`${ECHO}def sync(): return asyncio.run(echo(2))`, "a = await echo(1)\na + sync()"],
    "3",
  ],
  [
    "a loop of the code's own",
    [
      ECHO,
      "a = await echo(1)\nown = asyncio.new_event_loop()\nb = own.run_until_complete(echo(2))\nown.close()\na + b",
    ],
    "3",
  ],
  [
    "a task waits for the first await",
    [`${ECHO}async def say(): print('task')`, "t = asyncio.create_task(say())\nprint('cell')\nawait t"],
    { stdout: "cell\ntask\n" },
  ],
  [
    "a task across cells",
    [`${ECHO}from asyncio import create_task`, "t = create_task(echo(4))", "await t"],
    "4",
  ],
  [
    "async for and with",
    [`${ECHO}async def items(): yield 1\nasync with asyncio.Lock(): r = [i async for i in items()]\nr`],
    "[1]",
  ],
  ["exit after await", [`${ECHO}await echo(1)\nraise SystemExit`, "import gc\ngc.collect();"], {}],
  [
    "! in a function's block",
    ["def ls(n):\n  for i in range(n):\n    !echo {i} $n\nls(2)"],
    { stdout: "0 2\n1 2\n" },
  ],
  [
    "asyncio by another name",
    [
      "import asyncio as aio\nt = aio.create_task(aio.sleep(0, 1))",
      "u = aio.create_task(aio.sleep(0, 2))",
      "await t + await u",
    ],
    "3",
  ],
  [
    "get_event_loop after asyncio.run",
    [
      `${ECHO}asyncio.run(echo(1))`,
      "import warnings\nwith warnings.catch_warnings(record=True): loop = asyncio.get_event_loop()\nloop.run_until_complete(echo(2))",
    ],
    "2",
  ],
  [
    "a warning about the caller",
    ["import warnings\nwarnings.warn('w', stacklevel=2)"],
    { stderr: "UserWarning: w\n" },
  ],
  [
    "mocks left running",
    [
      "from unittest import mock\nfor name in 'os.getpid', 'os.read', 'os.write', 'json.dumps', 'json.JSONEncoder.iterencode', 'json.JSONDecoder.raw_decode': mock.patch(name).start()",
      "mock.patch.stopall()",
    ],
    {},
  ],
  [
    "a misplaced ! line",
    ["if 1:\n!ls"],
    { ok: false, verdict: "RTE", exit_code: 1, stderr: expect.stringContaining("line 2\n    !ls\n") },
  ],
  ["! captured", ["lines = !printf 'a\\nb'\nlines"], "['a', 'b']"],
  ["! with braces", ["a = 1\n!echo {{a}} { a } | awk '{print} {next}'"], { stdout: "{a} 1\n" }],
  ["! that fails", ["!exit 4\n_exit_code"], { result: "4", stderr: "[exit status 4]\n" }],
  ["%%bash", ["%%bash\ncase a in a) echo yes;; esac # it's"], { stdout: "yes\n" }],
  ["% and ! in valid code", ["%matplotlib inline\nb = 4\n(7\n%b\n!= 0), '''\n!ls'''"], "(True, '\\n!ls')"],
  ["a question mark", ["len?"], { stdout: expect.stringContaining("Return the number of items") }],
];

describe.for(["usual", "oldest"])("on the %s Python", (which) => {
  let session: Session;
  beforeAll(() => {
    shared.world.write("project/lent.py", "N = 7");
  });
  beforeEach(async (context) => {
    if (which === "oldest") needs(context, "oldestPython");
    session ??= await (which === "oldest"
      ? shared.world.session({ SESSIONWELL_PYTHON: oldestPython })
      : shared.agent.start());
  });

  /** Without cell numbers, and the carets that only newer versions draw. */
  const tracebackOf = ({ stderr }) => stderr.replace(/<cell \d+>/g, "<cell>").replace(/^ *[~^]+\n/gm, "");

  test.for(ORDINARY_CODE)("%s", async ([, cells, expected]) => {
    for (const cell of cells.slice(0, -1)) await session.value(cell);
    const { ok, verdict, exit_code, stdout, stderr, result, recovered } = await session.run(cells.at(-1), {
      timeout: 30,
    });
    expect({ ok, verdict, exit_code, stdout, stderr, result, recovered }).toEqual({
      ...{ ok: true, verdict: "OK", exit_code: 0, stdout: "", stderr: "" },
      ...(typeof expected === "string" ? { result: expected } : expected),
    });
  });

  test.for(["", "await asyncio.sleep(0)"])(
    "a traceback follows earlier stderr, and shows only cells %s",
    async (wait) => {
      await session.value("import asyncio, sys\ndef look(): return {}['k']");
      const run = await session.run(`print('careful', file=sys.stderr)\n${wait}\nlook()`);
      expect(run).toMatchObject({ ok: false, verdict: "RTE", exit_code: 1 });
      expect(run).not.toHaveProperty("code");
      expect(tracebackOf(run)).toBe(`careful
Traceback (most recent call last):
  File "<cell>", line 3, in <module>
    look()
  File "<cell>", line 2, in look
    def look(): return {}['k']
KeyError: 'k'
`);
    },
  );

  test("a syntax error shows its line, and nothing runs", async () => {
    const run = await session.run("print(1)\nreturn 2");
    expect([run.stdout, tracebackOf(run)]).toEqual([
      "",
      `  File "<cell>", line 2\n    return 2\nSyntaxError: 'return' outside function\n`,
    ]);
  });

  test("an unknown magic costs only the rest of its cell, and says what to do", async () => {
    expect(await session.run("print(1)\n%tiem 2")).toMatchObject({
      ok: false,
      stdout: "1\n",
      stderr:
        "UsageError: %tiem is not a magic here. The cell ran up to it, at line 2. Did you mean %time?\n",
    });
  });

  test("an interrupt during await shows the line, and the cell never wakes again", async () => {
    const id = await session.begin(
      "import asyncio\ngate, woke = asyncio.Event(), False\nasyncio.get_running_loop().call_later(0.01, print, 'waiting')\nawait gate.wait()\nwoke = True",
    );
    await session.agent.call("run_cancel", { run_id: id });
    const run = await session.finish(id);
    expect(run.verdict).toBe("CANCELLED");
    expect(run.stderr).toMatch(/await gate.wait\(\)\n.*KeyboardInterrupt\n$/s);
    expect(await session.run("gate.set()\nawait asyncio.sleep(0.01)\nwoke")).toMatchObject({
      result: "False",
      stderr: "",
    });
  });

  test("a future made before the first await belongs to its loop", async () => {
    await session.run("import asyncio\nqueue = asyncio.Queue()", { restart: true });
    expect(
      await session.value("asyncio.get_running_loop().call_soon(queue.put_nowait, 5)\nawait queue.get()"),
    ).toBe("5");
  });

  test("input() and a child get stdin, and then its end", async () => {
    expect((await session.run("input('? '), input()", { stdin: "é\nb" })).result).toBe("('é', 'b')");
    expect((await session.run("!cat", { stdin: "fed" })).stdout).toBe("fed");
    expect(await session.run("!cat")).toMatchObject({ ok: true, stdout: "" });
    expect((await session.run("input()")).stderr).toMatch(/EOFError: EOF when reading a line\n$/);
  });

  test("os._exit gives its code and the output", async () => {
    expect(await session.run("import os\nprint('bye')\nos._exit(3)")).toMatchObject({
      exit_code: 3,
      stdout: "bye\n",
    });
    expect(await session.value("1")).toBe("1");
  });
});

test("of old cells, only those whose definitions may be in use keep their text", async () => {
  const session = await shared.agent.start();
  await session.run("import _sessionwell.sources as retention\nretention.MOST_RECENT = 2");
  const kept = ["def kept(): pass", "def outer():\n  return lambda: 1\ninner = outer()", "class Bare: pass"];
  const gone = ["def replaced(): pass", "'gone'", "sum(n for n in [1])", "del outer", "replaced = 1"];
  for (const code of [...kept, ...gone, "0", "0", "0", "1", "2"]) await session.value(code);
  const texts =
    "import linecache\n[lines[0] for _, _, lines, name in linecache.cache.values() if name.startswith('<cell')]";
  expect((await session.run(texts)).result).toBe(
    String.raw`['def kept(): pass\n', 'def outer():\n', 'class Bare: pass\n', '2\n', 'import linecache\n']`,
  );
});
