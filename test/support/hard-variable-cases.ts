import { named, right } from "./variable-cases.ts";

export const IMPORTS = `import abc, collections, contextlib, dataclasses, enum, functools, inspect, io, logging
import os, pathlib, queue, random, re, sys, threading, traceback, typing, weakref`;

export const DEFINITION_CASES = [
  right(
    "function attributes",
    "def fa(a: int, b=[], *, c=3) -> str:\n  'doc'\n  return b\nfa.tag = 1; fa_b = fa(0)",
    "str(inspect.signature(fa)), fa.__doc__, fa.tag, fa(0) is fa_b",
    "('(a: int, b=[], *, c=3) -> str', 'doc', 1, True)",
  ),
  right(
    "source after cell numbers restart",
    "def boom():\n  return 1 / 0",
    "try: boom()\nexcept Exception as e: line = traceback.extract_tb(e.__traceback__)[-1].line\nline, inspect.getsource(boom)",
    "('return 1 / 0', 'def boom():\\n  return 1 / 0\\n')",
  ),
  right(
    "super, properties and slots",
    "class S1:\n  __slots__ = ('a', '__p')\n  def __init__(s): s.a = 1; s.__p = 2\n  @property\n  def p(s): return s.__p\n  @classmethod\n  def make(c): return c()\nclass S2(S1):\n  __slots__ = ()\n  @property\n  def p(s): return super().p + 1\ns2 = S2()",
    "s2.a, s2.p, S2.make().p, hasattr(s2, '__dict__')",
    "(1, 3, 3, False)",
  ),
  right(
    "abstract classes",
    "class Ab(abc.ABC):\n  @abc.abstractmethod\n  def f(s): ...\nclass Co(Ab):\n  def f(s): ...\nAb.register(range)",
    "inspect.isabstract(Ab), inspect.isabstract(Co), isinstance(range(1), Ab), isinstance(Co(), Ab), isinstance(1, Ab)",
    "(True, False, True, True, False)",
  ),
  right(
    "class hooks run once",
    "made = []\nclass Meta(type):\n  def __init__(c, *a, **k): made.append(c.__name__)\nclass Pl(metaclass=Meta):\n  subs = []\n  def __init_subclass__(c, key): Pl.subs.append(key)\nclass P1(Pl, key=1): pass",
    "class P2(Pl, key=2): pass\nmade, Pl.subs",
    "(['Pl', 'P1', 'P2'], [1, 2])",
  ),
  right(
    "typing",
    "T = typing.TypeVar('T', bound=int); Id = typing.NewType('Id', int)\nclass Box(typing.Generic[T]):\n  item: 'typing.Optional[T]'\n@typing.runtime_checkable\nclass Sized(typing.Protocol):\n  def __len__(s): ...\nclass TD(typing.TypedDict, total=False):\n  a: 'int'\nclass NT(typing.NamedTuple):\n  a: int\n  b: int = 2\nnt = NT(1); box = Box[int](); Pair = collections.namedtuple('Pair', 'l r'); pair = Pair(1, 2)",
    "Box.__parameters__[0] is T, Id(1), isinstance([], Sized), isinstance(1, Sized), TD(a=1), nt._replace(a=5), pair, box.__orig_class__ == Box[int]",
    "(True, 1, True, False, {'a': 1}, NT(a=5, b=2), Pair(l=1, r=2), True)",
  ),
  right(
    "dataclass details",
    "@dataclasses.dataclass(frozen=True)\nclass Fr:\n  a: int\n  b: list = dataclasses.field(default_factory=list)\nfr = Fr(1)",
    "dataclasses.replace(fr, a=2), Fr(3), dataclasses.fields(Fr)[0].default is dataclasses.MISSING",
    "(Fr(a=2, b=[]), Fr(a=3, b=[]), True)",
  ),
  right(
    "enums",
    "class Perm(enum.IntFlag):\n  R = 1\n  W = 2\n  def both(s): return s | Perm.W\nclass Planet(enum.Enum):\n  E = (1, 2)\n  ALIAS = (1, 2)\n  def __init__(s, m, r): s.m = m\nclass Tag(str, enum.Enum):\n  A = 'a'\nperm = Perm.R | Perm.W; by_planet = {Planet.E: 1}",
    "perm is Perm.R.both(), int(perm), Planet.ALIAS.m, by_planet[Planet((1, 2))], Tag('a') == 'a'",
    "(True, 3, 1, 1, True)",
  ),
  right(
    "functools",
    "@functools.singledispatch\ndef show(x): return 'any'\n@show.register\ndef _int(x: int): return 'int'\nshow(1)\n@contextlib.contextmanager\ndef ctx(): yield 4\nclass Cp:\n  @functools.cached_property\n  def v(s): return [1]\ncp = Cp(); cp.v.append(2); half = functools.partial(divmod, 9)",
    "show.register(str, lambda x: 'str')\nwith ctx() as got: pass\nshow(1), show(''), show(.5), got, cp.v, Cp().v, half(2)",
    "('int', 'str', 'any', 4, [1, 2], [1], (4, 1))",
  ),
  right(
    "exceptions",
    "class Bad(ValueError):\n  def __init__(s, a, b): super().__init__(f'{a}/{b}'); s.a = a\ntry: raise Bad(1, 2) from KeyError('k')\nexcept Bad as e: bad = e\ntry: open('absent')\nexcept OSError as e: absent = e",
    "bad, bad.a, bad.__cause__, str(absent)",
    `(Bad('1/2'), 1, KeyError('k'), "[Errno 2] No such file or directory: 'absent'")`,
  ),
  right(
    "constructors do not run again",
    "class Once:\n  count = 0\n  def __new__(c, x): Once.count += 1; return super().__new__(c)\nclass Twice(dict):\n  def __setitem__(s, k, v): super().__setitem__(k, v * 2)\nclass Attr(dict):\n  def __init__(s): s.__dict__ = s\nclass Wrap:\n  def __getattr__(s, n): return getattr(s.inner, n)\nonce = Once(1); twice = Twice(); twice['a'] = 1; attr = Attr(); wrap = Wrap(); wrap.inner = 'a'",
    "attr.x = 1\nOnce.count, twice, attr, wrap.upper()",
    "(1, {'a': 2}, {'x': 1}, 'A')",
  ),
  right(
    "loading code that names a later global",
    "class Late:\n  def __setstate__(s, state): Late.seen = LATER\nlate = Late(); late.v = 0; LATER = 3",
    "late.v, Late.seen",
    "(0, 3)",
  ),
];

export const OBJECT_CASES = [
  right(
    "a library's containers inside a variable",
    "import mimetypes, keyword\nmimetypes.suffix_map['.x'] = '.y'; nested = [{'m': mimetypes.suffix_map}, (keyword.kwlist,)]",
    "nested[0]['m'] is mimetypes.suffix_map, nested[1][0] is keyword.kwlist, mimetypes.suffix_map['.x']",
    "(True, True, '.y')",
  ),
  right(
    "an argument parser",
    "import argparse\nparser = argparse.ArgumentParser(); parser.add_argument('--a')",
    "parser.parse_args([])",
    "Namespace(a=None)",
  ),
  right(
    "csv on closed files",
    "import csv\nwith open('t.csv', 'w') as csv_out: csv_w = csv.writer(csv_out, delimiter=';'); csv_w.writerows(['ab', '12'])\nwith open('t.csv') as csv_in: csv_r = csv.DictReader(csv_in, delimiter=';'); list(csv_r)\ncsv.field_size_limit(999)",
    "csv_w.dialect.delimiter, csv_r.fieldnames, csv_r.reader.line_num, csv.field_size_limit()",
    "(';', ['a', 'b'], 2, 999)",
  ),
  named("a csv reader in use", "csv_live = csv.reader(['a'])", "csv_live"),
  right(
    "finished workers",
    "import multiprocessing as mp, concurrent.futures as cf\nwith mp.Pool(1) as pool: pool.map(abs, [1])\nwith cf.ThreadPoolExecutor() as executor: done = executor.submit(abs, -1)\nended = mp.Process(target=sys.exit, args=(3,)); ended.start(); ended.join()",
    "pool.join(), executor.shutdown(), done.result(), ended.join(), ended.is_alive(), ended.exitcode",
    "(None, None, 1, None, False, 3)",
  ),
  named("a future that nothing would finish", "undone = cf.Future()", "undone"),
  right(
    "closed and spent things",
    "import struct, tarfile, tempfile\nspent = (n for n in [1]); list(spent); layout = struct.Struct('<i')\nwith tempfile.NamedTemporaryFile() as temporary: pass\nwith tarfile.open('t.tgz', 'w:gz') as tar: tar.add('t.csv')",
    "list(spent), layout.size, temporary.closed, tar.fileobj.closed",
    "([], 4, True, True)",
  ),
  right(
    "a log file goes on in the new folder, and is not emptied",
    "to_file = logging.getLogger('file'); to_file.addHandler(logging.FileHandler('t.log', 'w')); to_file.error('one')",
    "to_file.error('two'); pathlib.Path('t.log').read_text().split()",
    "['one', 'two']",
  ),
  right(
    "sentinels and underscores",
    "_none = object()\ndef is_none(x=_none): return x is _none",
    "is_none()",
    "True",
  ),
  right(
    "objects of modules",
    "out = sys.stdout; env = os.environ; rnd = random.random; paths = [sys.path]; space = globals()\nlog = logging.getLogger('x'); log.setLevel(10)",
    "out is sys.stdout, env is os.environ, rnd.__self__ is random._inst, paths[0] is sys.path, space is globals(), log is logging.getLogger('x'), log.level",
    "(True, True, True, True, True, True, 10)",
  ),
  right(
    "a module's dict and instance",
    "pathlib.Path('conf.py').write_text('D = {}\\nclass K: pass\\nk = K()')\nimport conf\nholder = [conf.D, conf.k]; conf.D['a'] = 1; conf.k.v = 2",
    "holder[0] is conf.D, holder[1] is conf.k, conf.D, conf.k.v",
    "(True, True, {'a': 1}, 2)",
  ),
  right(
    "instance of a reloaded class",
    "pathlib.Path('rel.py').write_text('class R:\\n  def v(s): return 1')\nimport rel, importlib\nold_r = rel.R()\npathlib.Path('rel.py').write_text('class R:\\n  def v(s): return 22')\nimportlib.reload(rel)",
    "old_r.v(), rel.R().v()",
    "(1, 22)",
  ),
  right(
    "submodules",
    "import xml.dom.minidom",
    "xml.dom.minidom.parseString('<a/>').firstChild.tagName, 'sqlite3' in sys.modules",
    "('a', False)",
  ),
  right(
    "hashed objects in a cycle",
    "class Hn:\n  def __init__(s, n): s.n = n; s.near = set()\n  def __hash__(s): return hash(s.n)\n  def __eq__(s, o): return s.n == o.n\nh1 = Hn(1); h2 = Hn(2); h1.near |= {h1, h2}; h2.near.add(h1)",
    "h1 in h2.near, h1 in h1.near, len(h1.near)",
    "(True, True, 2)",
  ),
  named(
    "a hash that depends on its cycle",
    "class Hl:\n  parts = ()\n  def __hash__(s): return hash(tuple(s.parts))\nhl = Hl(); hl.parts = [1]; hl.near = {hl}",
    "hl",
  ),
  right(
    "weak references, views and matches",
    "class Wk: pass\nwk = Wk(); ref = weakref.ref(wk); wd = weakref.WeakValueDictionary(a=wk); base = {'a': 1}; keys = base.keys()\n*_rest, match = re.finditer('(a)(.)', 'ab ac')",
    "base['b'] = 2\nref() is wk, wd['a'] is wk, list(keys), match.span(2)",
    "(True, True, ['a', 'b'], (4, 5))",
  ),
  right(
    "locks",
    "rlock = threading.RLock(); event = threading.Event(); event.set(); jobs = queue.Queue(); jobs.put(1)",
    "jobs.put(2)\nrlock.acquire(), event.wait(), jobs.get(), jobs.get()",
    "(True, True, 1, 2)",
  ),
  named("a held lock", "held = threading.Lock(); held.acquire(); holds = {'lock': held}", "held", "holds"),
  right(
    "a closed file",
    "with open('kept.txt', 'w') as closed: closed.write('kept')",
    "closed.closed, closed.name, closed.mode, open('kept.txt').read()",
    "(True, 'kept.txt', 'w', 'kept')",
  ),
  right("an iterator", "letters = iter(['a', 'b']); next(letters)", "list(letters)", "['b']"),
  right(
    "a long chain",
    "class Link:\n  def __init__(s, rest): s.rest = rest\nchain = functools.reduce(lambda rest, _: Link(rest), range(5000), None)",
    "n = 0\nwhile chain: n += 1; chain = chain.rest\nn",
    "5000",
  ),
  right(
    "the folder, the path and the environment",
    "os.environ['DATA'] = os.getcwd() + '/d'; sys.path.insert(0, os.getcwd() + '/lib')",
    "os.environ['DATA'] == os.getcwd() + '/d', sys.path[0] == os.getcwd() + '/lib'",
    "(True, True)",
  ),
  named(
    "a running thread",
    "threading.Thread(target=lambda: threading.Event().wait(), name='T', daemon=True).start()",
    "thread T",
  ),
  named("a pending task", "import asyncio\nasyncio.create_task(asyncio.sleep(99), name='nap');", "task nap"),
];

export const ARRAY_CASES = [
  right(
    "missing values and numpy's options",
    "import numpy as np, pandas as pd\ngaps = pd.Series(['a', np.nan], dtype=object); np.seterr(over='raise'); np.set_printoptions(linewidth=99)",
    "gaps[1] is np.nan, np.geterr()['over'], np.get_printoptions()['linewidth']",
    "(True, 'raise', 99)",
  ),
  right(
    "views of an unnamed base",
    "import numpy as np, pandas as pd\nturned, back = (lambda a: (a.T, a[::-1, ::2]))(np.arange(6).reshape(2, 3))\nback.flags.writeable = False",
    "turned[0, 1] = 9\nback.tolist(), back.flags.writeable",
    "([[9, 5], [0, 2]], False)",
  ),
  right(
    "layouts",
    "odd = np.arange(24).reshape(2, 3, 4).transpose(1, 0, 2).copy('K'); row = odd[1]; wide = np.broadcast_to(row[0], (2, 4)); days = np.array(['2020-01-01', '2020-01-02'], 'M8[D]'); day = days[1:]; zero = np.array(5); empty = np.zeros((0, 3))",
    "odd[1, 0, 0] = -1\nwide[1].tolist(), row.base is odd, str(day[0]), int(zero), empty.shape",
    "([-1, 5, 6, 7], True, '2020-01-02', 5, (0, 3))",
  ),
  right(
    "arrays of objects",
    "things = np.array([[1], 'b', None], object); tail = things[::-1]; inner = things[0]",
    "things[1] = 'c'\ntail.tolist(), things[0] is inner",
    "([None, 'c', [1]], True)",
  ),
  right(
    "fields, masks and buffers",
    "rec = np.zeros(2, 'i4,f8'); field = rec['f1']; masked = np.ma.array([1, 2], mask=[0, 1]); raw = bytearray(2); over = np.frombuffer(raw, 'u1')",
    "field[1] = 2; over[0] = 7\nrec.tolist(), masked.tolist(), raw[0]",
    "([(0, 0.0), (0, 2.0)], [1, None], 7)",
  ),
  named(
    "a mapped array",
    "mapped = np.memmap('m.bin', 'u1', 'w+', shape=4); mapped_part = np.asarray(mapped)[1:]",
    "mapped",
    "mapped_part",
  ),
  right(
    "copy on write",
    "if pd.__version__ < '3': pd.options.mode.copy_on_write = True\ntable = pd.DataFrame({'a': [1, 2], 'b': [3, 4]}); column = table['a']; indexed = table.set_index('b')",
    "column.iloc[0] = 9; table.iloc[0, 1] = 8\ntable.values.tolist(), column.tolist(), indexed.index.tolist()",
    "([[1, 8], [2, 4]], [9, 2], [3, 4])",
  ),
  right(
    "kinds of column",
    "mixed = pd.DataFrame({'c': pd.Categorical(['a', 'b']), 't': pd.date_range('2020', periods=2, tz='UTC'), 'n': pd.array([1, None])}); indexed2 = mixed.set_index(['c', 't']); text = mixed.to_csv() + indexed2.to_csv(); grouped = mixed.groupby('c', observed=True)",
    "mixed.to_csv() + indexed2.to_csv() == text, mixed.n[1] is pd.NA, grouped.size().tolist()",
    "(True, True, [1, 1])",
  ),
  right(
    "generators and options",
    "rand = np.random.rand; rng = np.random.default_rng(1); rng.random(); pd.set_option('display.max_rows', 7)",
    "rand is np.random.rand, rng.random(), pd.get_option('display.max_rows')",
    "(True, 0.9504636963259353, 7)",
  ),
];
