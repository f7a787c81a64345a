/**
 * Sessions in which `x` is made. A line of `--` parts the cells, and may name the next cell's language.
 * `-- drop` marks a cell that must not be picked. A replay shows whether enough of the others are.
 */
export const PYTHON_CASES = {
  "a new value": "x = 1\n-- drop\ny = x\n--\nz = 5\n--\nx = x + z\n-- drop\nprint(x)\n-- drop\nz = 6",
  "an old value": "-- drop\nx = [1]\n-- drop\nx.append(2)\n--\nx = [3]\n-- drop\nlen(x)",
  "a branch not taken": "x = 1\n--\nc = False\n--\nif c: x = 2\n-- drop\nx + 1",
  "an alias": "x = []\n--\ny = x\n-- drop\nz = list(x)\n--\ny.append(1)\n-- drop\nz.append(2)\n--\ny += [3]",
  "a container":
    "x = [0]\n--\nbox = {'k': [x]}\n--\nbox['k'][0].append(1)\n--\nt = box.pop('k')\n--\nt[0][0] = 7",
  "a loop's variable": "x = [{'n': 1}, {'n': 2}]\n--\nfor row in x: row['n'] += 1\n--\ndel row",
  "a passing alias": "x = {'a': []}\n--\nt = x['a']; t.append(1); t = None",
  "a large container":
    "rows = [[i] for i in range(5000)]\n--\nx = rows[4000]\n--\nrows[4000].append(1)\n--\nfor r in rows: r.append(2)",
  "a value hidden in a large one":
    "x = []\n--\nbig = [[] for _ in range(5000)]\n--\nbig.append(x)\n--\nlast = big[-1]\n--\nlast.append(1)",
  "an argument":
    "def put(to, v): to.append(v)\n--\ndef size(of):\n  n = []\n  n.append(len(of))\n  return n\n--\nx = []\n--\nput(x, 1)\n-- drop\nsize(x)",
  "a later global":
    "def f(): return g() * rate\n-- drop\nrate = 1\n--\ndef g(): return 2\n--\nrate = 3\n--\nx = f()",
  "a written global":
    "def bump():\n  global x\n  x += 1\n--\nx = 0\n--\nbump()\n-- drop\nother = 1\n--\nbump()",
  "a redefinition": "-- drop\ndef f(): return 1\n--\ndef g(): return f()\n--\ndef f(): return 2\n--\nx = g()",
  "a closure":
    "def counter():\n  n = 0\n  def step():\n    nonlocal n\n    n += 1\n    return n\n  return step\n--\nc = counter()\n--\nc()\n--\nx = c()",
  "a closure's list": "def make(xs): return lambda: xs.append(1)\n--\nx = []\n--\nf = make(x)\n--\nf()",
  "a lambda in a table": "ops = {'a': lambda v: v * k}\n--\nk = 4\n--\nx = ops['a'](2)",
  "a default argument": "def f(seen=[]):\n  seen.append(1)\n  return len(seen)\n--\nf()\n--\nx = f()",
  "a method":
    "class A:\n  made = 0\n  def __init__(self): A.made += 1; self.v = []\n  def add(self): self.v.append(k)\n--\nA()\n--\na = A()\n--\nk = 2\n--\na.add()\n--\nx = a.v, A.made",
  "a dataclass":
    "from dataclasses import dataclass\n@dataclass\nclass P:\n  v: int\n--\nx = P(1)\n-- drop\nprint(x)\n--\nx.v = 2",
  "a property": "class A:\n  @property\n  def v(self): x.append(1)\n--\nx = []; a = A()\n--\na.v",
  "a patched class": "class A: pass\n--\na = A()\n--\nA.f = lambda self: k\n--\nk = 3\n--\nx = a.f()",
  "a decorator": "x = []\n--\ndef register(f): x.append(f.__name__)\n--\n@register\ndef one(): pass",
  "a cache":
    "import functools\n@functools.cache\ndef f(): return k\n--\nk = 1\n--\nf()\n--\nk = 2\n--\nx = f()",
  "a bound method":
    "x = []\n--\nadd = x.append\n--\nadd(1)\n--\nlist.append(x, 2)\n--\ngetattr(x, 'app' + 'end')(3)",
  "a deletion": "y = 1\n--\ndel y\n--\ntry: x = y\nexcept NameError: x = 'gone'",
  "a failed run": "x = []\n--\nx.append(1); 1 / 0; x.append(2)\n-- drop\nx = nothing\n-- drop\nx = (",
  "an iterator": "it = iter(range(9))\n--\nnext(it)\n--\nfor _ in zip(range(2), it): pass\n--\nx = list(it)",
  "a generator": "def g():\n  while True: yield k\n--\nit = g()\n--\nk = 5\n--\nx = next(it)",
  "a defaultdict": "from collections import defaultdict\nx = defaultdict(int)\n--\nx['a']",
  "the last result": "-- drop\n1 + 1\n--\n[6 * 7]\n--\nx = _",
  "a number as the last result": "y = 2\n-- drop\ny\n--\n6 * 7\n--\nx = _ + y",
  "random draws":
    "import random\n-- drop\nrandom.random()\n--\nrandom.seed(1)\n--\nrandom.random()\n--\nx = random.random()\n-- drop\nrandom.random()",
  "a shuffle": "from random import seed, shuffle as mix\n--\nseed(2)\n--\nx = list(range(9))\n--\nmix(x)",
  "a heap": "import heapq\n--\nx = [3]\n--\nheapq.heappush(x, 1)",
  "a star import": "from math import *\n-- drop\ny = 1\n--\nx = floor(pi)",
  "a submodule": "import xml\n--\nimport xml.dom.minidom as m\n--\nx = xml.dom.minidom.__name__",
  "a module's option": "import decimal\n--\ndecimal.getcontext().prec = 3\n--\nx = decimal.Decimal(1) / 3",
  "a patched module": "import math\n--\nmath.tau = lambda: k\n--\nk = 2\n--\nx = math.tau()",
  "the environment": "import os\n--\nos.environ['A'] = 'b'\n-- drop\nos.getcwd()\n--\nx = os.getenv('A')",
  exec: "k = 2\n--\nexec('x = [k]')\n--\nglobals()['x'].append(3)\n--\neval('x.append(k)')",
  "a thread":
    "import threading, queue\nx = []; q = queue.Queue()\n--\nt = threading.Thread(target=lambda: x.append(q.get() + k)); t.start()\n--\nk = 1\n--\nq.put(1)\n--\nt.join()",
  "a task":
    "import asyncio\nx = []\nasync def work():\n  await go.wait()\n  x.append(1)\n--\ngo = asyncio.Event(); t = asyncio.create_task(work())\n--\ngo.set()\n--\nawait t",
  "a file":
    "open('a.txt', 'w').write('1')\n-- drop\nopen('b.txt', 'w').write('2')\n-- bash\necho 3 >> a.txt\n--\nx = open('a.txt').read()\n-- drop\nopen('a.txt', 'w').write('4')",
  "a file in a folder":
    "import os\n--\nos.mkdir('d')\n--\nos.chdir('d')\n--\nfrom pathlib import Path\nPath('c').write_text('1')\n--\nos.rename('c', 'e')\n--\nx = open('e').read()",
  "a file in the temp folder":
    "-- bash\necho 1 > $TMPDIR/t\n--\nimport os\nx = open(os.environ['TMPDIR'] + '/t').read()",
  "an open file": "f = open('f.txt', 'w')\n--\nf.write('1')\n--\nf.close()\n--\nx = open('f.txt').read()",
  "a database":
    "import sqlite3\n--\nc = sqlite3.connect('s.db'); c.execute('create table t(v)')\n--\nc.execute('insert into t values (1)'); c.commit()\n--\nx = sqlite3.connect('s.db').execute('select * from t').fetchall()",
  "a module that a cell wrote":
    "-- bash\nmkdir lib; printf 'T = {}\\nR = 1\\ndef f(): return R, T' > lib/cfg.py\n--\nimport sys; sys.path.append('lib')\n--\nimport cfg\n--\ncfg.R = 2\n--\nt = cfg.T\n--\nt['a'] = 1\n--\nx = cfg.f()",
  "a restart":
    "import os; os.environ['B'] = '1'; open('r.txt', 'w').write('1')\n-- restart\ny = 1\n--\nimport os\nx = open('r.txt').read(), os.getenv('B')",
  "a shell line": "name = 'n.txt'\n--\n!echo 1 > {name}\n--\nx = !cat n.txt",
  magics: "x = []\n--\nk = 2\n--\n%time x.append(k)\n-- drop\n%time len(x)\n--\n%%capture\nx.append(3)",
  "%run": "%%writefile s.py\nk = 5\n--\n%run s.py\n--\nx = k",
  "a list of the names": "x = [1]\n-- drop\nprint('x' in globals())",
  "an early exit": "x = 5\n--\nimport sys; sys.exit(0); x = 5",
  "a passing global": "def f(): t.append(1)\n--\nx = []\n--\nt = x; f(); t = None",
  "a registered function":
    "import functools\n@functools.singledispatch\ndef f(v): return 0\n--\n@f.register(int)\ndef _(v): return k\n--\nk = 2\n--\nx = f(1)",
  "a draw before the same seed": "import random\n--\nrandom.seed(3)\n--\nx = random.random(); random.seed(3)",
  "a visit to a folder":
    "import os; os.mkdir('v')\n--\nopen('v/w', 'w').close()\n--\nos.chdir('v'); x = open('w').read(); os.chdir('..')",
  "a pickled class":
    "import pickle\nclass A: v = 1\ndata = pickle.dumps(A())\n--\nclass A: v = 2\n--\nx = pickle.loads(data).v",
  "an operator by its name": "import operator\nx = {1, 2, 3}\n--\nx.__isub__({1})\n--\noperator.ixor(x, {2})",
  "an old result": "[7]\n--\n[8]\n--\nx = __",
};

/** Each follows a cell that imports numpy and pandas. */
export const ARRAY_CASES = {
  "a lone list in a long column":
    "s = pd.Series(['t'] * 5000, dtype=object)\n--\nl = []\n--\ns.at[7] = l\n--\nl.append(1)\n-- drop\nu = s.iloc[8:].copy(); u[9] = 'u'\n--\nx = s[7]",
  "a list in a record":
    "r = np.zeros(2, dtype=[('a', 'O')])\n--\nl = []\n--\nr['a'][0] = l\n--\nl.append(1)\n--\nx = r['a'][0]",
  "an object as a label":
    "class K: v = 1\nk = K()\n--\ns = pd.Series([1], index=[k])\n--\nk.v = 2\n--\nx = s.index[0].v",
  "a frame's attrs": "l = []\n--\ndf = pd.DataFrame(); df.attrs['l'] = l\n--\nl.append(1)\n--\nx = df.attrs",
  "a mask": "x = np.ma.array([1, 2], mask=[0, 0])\n--\nm = x.mask\n--\nm[0] = True",
  "an output given by position":
    "x = np.arange(4)\n--\nnp.concatenate([[0, 5], [7, 9]], 0, x)\n--\nx.clip(1, 8, x)\n-- drop\nx.clip(2, 3), x.sum(0), max(1, 2, x[0])",
  "a context that was entered":
    "c = np.printoptions(precision=1)\n--\nc.__enter__()\n--\nx = str(np.ones(1) / 3)",
};

export const JAVASCRIPT_CASES = {
  "an alias":
    "const x = [1]\n-- drop\nconst other = [5]\n--\nconst y = x\n--\ny.push(2)\n-- drop\nconsole.log(x.length)\n-- drop\nother.push(1)",
  "a later global": "function f() { return k * 2 }\n--\nlet k = 1\n--\nk = 4\n--\nconst x = f()",
  "a written global": "let x = 0\n--\nconst bump = () => { x++ }\n--\nbump()",
  "a file":
    "-- bash\necho 7 > j.txt\n--\nimport fs from 'node:fs'\n--\nconst x = fs.readFileSync('j.txt', 'utf8')",
  "the environment": "process.env.A = 'b'\n-- drop\nconst y = 1\n--\nconst x = process.env.A",
  types: "-- typescript\nconst o: { v: number[] } = { v: [] }\n--\nconst { v: x } = o\n--\no.v.push(1)",
};

export const SHELL_CASES = {
  "other variables": "a=1\n-- drop\nb=2\n--\nx=$((a + 1))\n-- drop\necho $x\n--\nx+=0",
  "a function": "f() { x=$k; }\n--\nk=3\n--\nf",
  "a folder and a file": "mkdir s; cd s\n--\necho 5 > v\n--\nread x < v",
  "an export": "export E=1\n--\nE=2\n--\nx=$(bash -c 'printenv' | grep -c '^.=2')",
};

export const ANALYSIS = `import numpy as np, pandas as pd, matplotlib.pyplot as plt
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import train_test_split
--
np.random.seed(0)
pd.DataFrame({"a": np.random.rand(5000), "b": np.random.rand(5000), "g": ["u", "v"] * 2500}).to_csv("o.csv", index=False)
--
df = pd.read_csv("o.csv")
-- drop
df.head()
-- drop
print(len(df)); df.info(); df.describe()
--
least = 0.27
--
df = df.query("a > @least")
-- drop
summary = df.groupby("g").agg({"a": "mean"}); summary["twice"] = summary.a * 2; summary.to_csv("summary.csv")
--
def widen(frame):
    frame = frame.copy()
    frame["c"] = frame.a * scale
    return frame
--
scale = 3
--
wide = widen(df)
--
wide.loc[wide.b > 0.9, "b"] = None
--
wide.dropna(inplace=True)
-- drop
fig, ax = plt.subplots(figsize=(2, 1)); ax.scatter(wide.a, wide.b); ax.set_title("a"); plt.show()
-- drop
for column in ["a", "b"]: print(wide[column].apply(lambda v: v * 2).mean())
--
train, test = train_test_split(wide)
--
model = LinearRegression()
--
model.fit(train[["b", "c"]], train.a ** 2)
-- drop
print(model.score(test[["b", "c"]], test.a), model.coef_)
--
weights = np.ones(4)
--
view = weights[:2]
--
view *= 2; np.add(view, 1, view)
-- drop
np.sort(weights).sum()
--
x = (model.coef_ * weights[:2]).round(9).tolist()`;
