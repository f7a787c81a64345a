/** `expected` is the repr of `check`'s value. `skipped` lists the variables that are named. */
export type VariableCase =
  | { name: string; setUp: string; check: string; expected: string }
  | { name: string; setUp: string; skipped: string[] };

export function right(name: string, setUp: string, check: string, expected: string): VariableCase {
  return { name, setUp, check, expected };
}

export function named(name: string, setUp: string, ...skipped: string[]): VariableCase {
  return { name, setUp, skipped };
}

/** No two use the same variable, so one session can hold them all. They need pandas. */
export const VARIABLE_CASES: VariableCase[] = [
  right(
    "data frame",
    "import pandas as pd\nframe = pd.DataFrame({'a': [1, 2], 'b': ['x', 'y']})",
    "frame.to_dict('list')",
    "{'a': [1, 2], 'b': ['x', 'y']}",
  ),
  right("def", "def double(x): return 2 * x", "double(4)", "8"),
  right(
    "instance",
    "class Dog:\n  def speak(self): return self.sound\ndog = Dog(); dog.sound = 'woof'",
    "dog.speak(), type(dog) is Dog",
    "('woof', True)",
  ),
  right(
    "dataclass",
    "import dataclasses\n@dataclasses.dataclass\nclass Point:\n  x: int\n  y: int = 2\npoint = Point(1)",
    "dataclasses.asdict(point), point == Point(1, 2)",
    "({'x': 1, 'y': 2}, True)",
  ),
  right("shared reference", "first = [1]; second = first", "first is second", "True"),
  right("lambda", "square = lambda x: x * x", "square(5)", "25"),
  right("closure", "def adder(n): return lambda x: x + n\nadd3 = adder(3)", "add3(4)", "7"),
  right(
    "defaultdict of a lambda",
    "import collections\ntally = collections.defaultdict(lambda: 7, a=1)",
    "tally['a'], tally['b']",
    "(1, 7)",
  ),
  right(
    "instance of a redefined class",
    "class Shape:\n  def sides(self): return 3\nold_shape = Shape()\nclass Shape:\n  def sides(self): return 4",
    "old_shape.sides(), Shape().sides()",
    "(3, 4)",
  ),
  right("changed class attribute", "class Config:\n  level = 1\nConfig.level = 9", "Config.level", "9"),
  right("default argument", "start = 1\ndef begin(at=start): return at\nstart = 2", "begin()", "1"),
  right(
    "def under if",
    "if True:\n  def chosen(): return 'yes'\nelse:\n  def chosen(): return 'no'",
    "chosen()",
    "'yes'",
  ),
  right("function sees a later global", "rate = 1\ndef get_rate(): return rate", "rate = 5\nget_rate()", "5"),
  right(
    "two closures sharing a variable",
    "def counter():\n  n = 0\n  def bump():\n    nonlocal n; n += 1\n  return bump, lambda: n\nbump, peek = counter(); bump()",
    "bump(); peek()",
    "2",
  ),
  right(
    "enum",
    "import enum\nclass Color(enum.Enum):\n  RED = 1\n  BLUE = 2\ncolor = Color.BLUE",
    "color is Color(2), [c.name for c in Color]",
    "(True, ['RED', 'BLUE'])",
  ),
  right(
    "lru_cache function",
    "import functools\n@functools.lru_cache(maxsize=64)\ndef fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)",
    "fib(60), fib.cache_info().maxsize",
    "(1548008755920, 64)",
  ),
  named(
    "file open for reading",
    "import pathlib\npathlib.Path('in.txt').write_text('abc')\nreading = open('in.txt')",
    "reading",
  ),
  named(
    "file open for writing",
    "writing = open('out.txt', 'w'); writing.write('kept'); writing.flush()",
    "writing",
  ),
  right(
    "lock",
    "import threading\nlock = threading.Lock()",
    "lock.acquire(False), lock.acquire(False)",
    "(True, False)",
  ),
  named("generator", "numbers = (n for n in range(3))", "numbers"),
  right(
    "sqlite connection",
    "import sqlite3\nconnection = sqlite3.connect(':memory:'); connection.execute('create table t as select 7')",
    "connection.execute('select * from t').fetchall()",
    "[(7,)]",
  ),
  right(
    "numpy view",
    "import numpy as np\nwhole = np.arange(6); part = whole[2:4]",
    "part[0] = 99\nwhole.tolist()",
    "[0, 1, 99, 3, 4, 5]",
  ),
  right(
    "random state",
    "import random, numpy as np\nrandom.seed(1); random.random(); np.random.seed(1); np.random.rand()",
    "random.random(), np.random.rand()",
    "(0.8474337369372327, 0.7203244934421581)",
  ),
];
