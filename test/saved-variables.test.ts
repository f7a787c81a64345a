import { spawnSync } from "node:child_process";
import { cpSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { describe, expect, test } from "vitest";
import { bytesIn, scratchFolder } from "./support/folders.ts";
import { ARRAY_CASES, DEFINITION_CASES, IMPORTS, OBJECT_CASES } from "./support/hard-variable-cases.ts";
import { needs, oldestPython, python } from "./support/programs.ts";
import { right, VARIABLE_CASES } from "./support/variable-cases.ts";

const DRIVER = fileURLToPath(new URL("support/save_and_load.py", import.meta.url));
const MB = 1024 * 1024;

/** Saves in one process and folder, and loads in another process and a copy of the folder. */
function savedSession(interpreter, cells, options = {}) {
  const home = scratchFolder();
  const path = join(home, "variables");
  function drive(program, folder, job) {
    const { stdout, stderr } = spawnSync(program, [DRIVER], {
      cwd: join(home, folder),
      env: { HOME: home, SESSIONWELL_HOME: home, CLAUDE_CONFIG_DIR: home, MPLBACKEND: "agg" },
      input: JSON.stringify({ path, ...job }),
      encoding: "utf8",
    });
    if (!stdout) throw new Error(stderr);
    return JSON.parse(stdout);
  }
  mkdirSync(join(home, "old"));
  const saved = drive(interpreter, "old", { op: "save", cells, ...options });
  cpSync(join(home, "old"), join(home, "new"), { recursive: true });
  const load = (checks, job = {}, program = interpreter) =>
    drive(program, "new", { op: "load", checks, ...job });
  return { saved, load, path };
}

const skippedNames = (...reports) => reports.flatMap(({ skipped }) => skipped.map(({ name }) => name)).sort();

/** Returns how many came back right. */
function expectCases(interpreter, cases, firstCells = []) {
  const { saved, load } = savedSession(interpreter, [...firstCells, ...cases.map(({ setUp }) => setUp)]);
  const checked = cases.filter(({ check }) => check);
  const loaded = load(checked.map(({ check }) => check));
  expect
    .soft(skippedNames(saved, loaded), JSON.stringify([saved.skipped, loaded.skipped]))
    .toEqual(cases.flatMap(({ skipped }) => skipped ?? []).sort());
  expect(checked.map(({ name }, at) => [name, loaded.results[at]])).toEqual(
    checked.map(({ name, expected }) => [name, expected]),
  );
  return checked.length;
}

const FAILS_TO_LOAD = "class Broken:\n  def __reduce__(self): return int, ('x',)";
const RANDOM_GRAPH = `import random
class Node: pass
def graph(seed):
  pick = random.Random(seed)
  nodes = [pick.choice([list, dict, Node])() for _ in range(12)]
  for key in range(30):
    source, target = pick.choice(nodes), pick.choice(nodes)
    target = pick.choice([target, (target, key), (lambda held: lambda: held)(target), key])
    if type(source) is list: source.append(target)
    else: getattr(source, '__dict__', source)[f'k{key}'] = target
  return nodes
def shape(roots):
  queue, numbers, edges = list(roots), {}, []
  for each in queue:
    if type(each) is int: edges.append(each); continue
    is_new = id(each) not in numbers
    edges.append((type(each).__name__, numbers.setdefault(id(each), len(numbers))))
    if is_new and callable(each): queue.append(each())
    elif is_new: queue += each if type(each) in (list, tuple) else getattr(each, '__dict__', each).values()
  return edges
for seed in range(40): globals().update({f'g{seed}_{n}': node for n, node in enumerate(graph(seed))})`;
const SAME_GRAPHS =
  "sum(shape([globals()[f'g{s}_{n}'] for n in range(12)]) == shape(graph(s)) for s in range(40))";

test("20 of the 23 cases come back right, and the other 3 are named", (context) => {
  needs(context, "pandas");
  expect([expectCases(python, VARIABLE_CASES), VARIABLE_CASES.length]).toEqual([20, 23]);
});

test("arrays and frames share memory as they did", (context) => {
  needs(context, "pandas");
  expectCases(python, ARRAY_CASES);
});

describe.for([
  ["the main Python", python, []],
  ["the oldest Python", oldestPython, ["oldestPython"]],
])("on %s", ([, interpreter, requirements]) => {
  test("definitions and objects behave as before", (context) => {
    needs(context, ...requirements);
    expectCases(interpreter, [...DEFINITION_CASES, ...OBJECT_CASES], [IMPORTS]);
  });

  test("they behave the same after a variable that fails to load", (context) => {
    needs(context, ...requirements);
    const failure = {
      name: "failure",
      setUp: `${FAILS_TO_LOAD}\nclass Early: part = Broken()`,
      skipped: ["Early"],
    };
    expectCases(interpreter, [failure, ...DEFINITION_CASES, ...OBJECT_CASES], [IMPORTS]);
  });

  test("a closed database comes back closed", (context) => {
    needs(context, ...requirements);
    const setUp = "import sqlite3\ndb = sqlite3.connect(':memory:'); db.close()";
    const closed = "ProgrammingError: Cannot operate on a closed database.";
    expectCases(interpreter, [right("closed", setUp, "db.cursor()", closed)]);
  });

  test("a failure costs only the variables that lead to it", (context) => {
    needs(context, ...requirements);
    const { saved, load } = savedSession(interpreter, [
      FAILS_TO_LOAD,
      "class Exits:\n  def __reduce__(self): raise SystemExit",
      "unsaved = [[1], Exits()]; a = unsaved[0]; _ = unsaved",
      "unloaded = [[2], Broken(), [3]]; b, c = unloaded[::2]; d = [a, b, c]; user = {'of': unloaded}",
    ]);
    const loaded = load(["d, d[0] is a, d[1] is b, d[2] is c", "user"]);
    expect([skippedNames(saved), skippedNames(loaded)]).toEqual([["unsaved"], ["unloaded", "user"]]);
    expect(loaded.results).toEqual([
      "([[1], [2], [3]], True, True, True)",
      "NameError: name 'user' is not defined",
    ]);
  });

  test("random graphs keep their shape, with either loader", (context) => {
    needs(context, ...requirements);
    const { load } = savedSession(interpreter, ["early = 1", RANDOM_GRAPH]);
    expect(load([SAME_GRAPHS]).results).toEqual(["40"]);
    expect(load([SAME_GRAPHS], { skip: { early: "it crashed" } })).toMatchObject({
      results: ["40"],
      skipped: [{ name: "early", reason: "it crashed" }],
    });
  });
});

test("work that will still change a variable is named, even if no cell's code does it", () => {
  const { saved } = savedSession(
    python,
    [
      "import asyncio, threading\nlater = []; threading.Timer(60, later.append, [1]).start()",
      "await asyncio.sleep(0); asyncio.get_running_loop().call_later(60, later.append, 2)",
    ],
    { checks: ["threading.enumerate()[1].cancel()"] },
  );
  expect(skippedNames(saved)).toEqual(["_", "thread Thread-1", "timer append"]);
});

test("type parameters come back", (context) => {
  if (spawnSync(python, ["-c", "type X = int"]).status !== 0) context.skip("needs Python 3.12");
  const setUp = "type Many[T] = list[T]\nclass Bag[T: int]:\n  def get[U](self, x: U) -> T: return x";
  expectCases(python, [
    right(
      "PEP 695",
      setUp,
      "Many[int], Bag[int]().get(1), Bag.__type_params__[0].__bound__",
      "(Many[int], 1, <class 'int'>)",
    ),
  ]);
});

test("another Python loads the data, and names the code", (context) => {
  needs(context, "oldestPython");
  const { load } = savedSession(oldestPython, [
    "import json\ndef f(): pass\nboth = [f, {'a': 1}]; data = both[1]",
  ]);
  const loaded = load(["json.dumps(data)"], {}, python);
  expect([loaded.results, skippedNames(loaded)]).toEqual([[`'{"a": 1}'`], ["both", "f"]]);
  expect(loaded.skipped[0].reason).toMatch(/^saved by Python 3\.9, and this is Python 3\.\d+: it holds code/);
});

test("a module whose file has changed or gone comes back as it was imported", () => {
  const { load } = savedSession(python, [
    "import os, pathlib\nfor n in ('edited', 'gone'): pathlib.Path(n + '.py').write_text('class C:\\n  def v(s): return 1')",
    "import edited, gone\nkept = edited.C(); lost = gone.C(); os.remove('gone.py')",
    "pathlib.Path('edited.py').write_text('class C:\\n  def v(s): return 2')",
  ]);
  expect(load(["kept.v(), lost.v()"])).toMatchObject({ skipped: [], results: ["(1, 1)"] });
});

test("a stall or the size limit skips one variable, and saving changes none", () => {
  const { saved, load, path } = savedSession(
    python,
    [
      "import signal\nclass Slow:\n  def __reduce__(self): signal.raise_signal(signal.SIGALRM)",
      "class SlowLoad:\n  def __reduce__(self): return signal.raise_signal, (signal.SIGALRM,)",
      "slow = Slow(); slow_load = SlowLoad(); big = bytes(9_000_000); asked = 1; small = iter([1, 2])",
    ],
    { mostBytes: MB, skip: { asked: "it crashed" }, checks: ["list(small)"] },
  );
  expect(saved).toMatchObject({
    results: ["[1, 2]"],
    skipped: [
      { name: "asked", reason: "it crashed" },
      { name: "slow", reason: "it took too long" },
      { name: "big", reason: "it is too large: saved variables may take 1,048,576 bytes in all" },
    ],
  });
  expect(bytesIn(dirname(path))).toBeLessThan(MB);
  expect(load(["list(small)"])).toMatchObject({
    results: ["[1, 2]"],
    skipped: [{ name: "slow_load", reason: "it took too long" }],
  });
});

test("a failure to write the file is an error, not a skipped variable", () => {
  const limit =
    "import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, (9999, 9999)); big = bytes(99999)";
  expect(savedSession(python, [limit]).saved.error).toMatch(/^OSError: .*File too large/);
});

test("a truncated, foreign, newer or missing file is unreadable", () => {
  const { load, path } = savedSession(python, ["x = 1"]);
  const whole = readFileSync(path);
  const newer = Buffer.from(whole).fill(3, whole.indexOf("\n") + 1, whole.indexOf("\n") + 2);
  const errors = [Buffer.from(whole).fill(1, whole.length - 1), Buffer.alloc(99), newer].map((bytes) => {
    writeFileSync(path, bytes);
    return load([]).error;
  });
  expect([...errors, load([], { path: `${path}.absent` }).error]).toEqual([
    "Unreadable: the file of saved variables is incomplete",
    "Unreadable: the file does not hold saved variables",
    "Unreadable: the variables are in format 3, and this version reads 2",
    "Unreadable: the file of saved variables cannot be opened: No such file or directory",
  ]);
});

test.for([
  ["an array", "np.arange(25_000_000)", "bool((big[1:] - big[:-1] == 1).all())", "True"],
  ["a frame", "pd.DataFrame(np.full((5_000_000, 5), 1.0), copy=False)", "big.shape", "(5000000, 5)"],
  ["bytes", "b'x' * 200_000_000", "big.count(b'x')", "200000000"],
])("%s of 200 MB needs no second copy", ([, value, check, expected], context) => {
  needs(context, "pandas");
  const imports = "import numpy as np, pandas as pd";
  const { saved, load } = savedSession(python, [imports, `big = ${value}`]);
  const loaded = load([check], { cells: [imports] });
  expect(loaded.results).toEqual([expected]);
  expect(saved.growth).toBeLessThan(40 * MB);
  expect(loaded.growth).toBeLessThan(240 * MB);
});
