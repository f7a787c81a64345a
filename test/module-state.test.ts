import { describe, test } from "vitest";
import { CARRIED, compare } from "./support/oracle.ts";
import { needs } from "./support/programs.ts";
import { sharedWorld } from "./support/world.ts";

const shared = sharedWorld();

/** A cell that writes files in the workdir. Python takes what is under `site-packages` for a library. */
const writing = (files) => `import os, sys
for name, text in ${JSON.stringify(files)}.items():
    os.makedirs(os.path.dirname(name) or ".", exist_ok=True)
    with open(name, "w") as file: file.write(text)
sys.path.append(os.path.abspath("site-packages"))`;

const namesAndCells = ({ named }) => named.map(({ name, cells }) => [name, cells]);

const SHOP = `
import argparse, dataclasses, enum, functools, io, itertools, logging, random, threading, time, typing
STARTED = time.time_ns(); UNSET = object(); LOCK = threading.Lock(); LOG = open("/dev/null", "a")
STOCK = {}; RATE = 0.2; numbers = itertools.count(); dice = random.Random(3); roll = dice.random
parser = argparse.ArgumentParser()
class Size(enum.Enum): SMALL = 1
@dataclasses.dataclass
class Order:
    size: Size = Size.SMALL
    placed = []
    def __post_init__(self): self.placed.append(self)
usual = Order()
def counter():
    count = 0
    def add():
        nonlocal count; count += 1
    return add, lambda: count
add, total = counter()
def note(item, into=[], mark=UNSET): into.append(item); return into, mark is UNSET
class Shelf(typing.Generic[typing.AnyStr]): pass
shelf = Shelf()
class Notes(logging.Handler):
    def emit(self, record): self.last = record.msg
notes = Notes(); log = logging.getLogger("shop"); log.addHandler(notes)
receipt = io.StringIO(); is_open = threading.Event(); labels = map(str, range(9))
def stock(item): shelf.item = item; log.error(item); receipt.write(item); is_open.set(); next(labels)
def tax(price): return price * RATE
@functools.cache
def ticket(name): return next(numbers)
`;

const GADGET = `
import contextvars, functools, itertools, random
_options = {"print": {"width": 1}}; _formats = {}; _dice = random.Random(); _numbers = itertools.count()
_cache = {}; _feed = None; _mode = contextvars.ContextVar("mode", default=0); hooks = [len]
def configure(**options): _options["print"].update(options); _mode.set(len(options))
def register(function): _formats[function.__name__] = function
def seed(number): _dice.seed(number)
def draw(): return _dice.random(), next(_numbers), _mode.get()
def look_up(key):
    global wave
    import wave
    _cache[key] = (each for each in key)
def connect():
    global _feed
    _feed = (number for number in range(3))
@functools.singledispatch
def show(value): return "anything"
class Engine: __slots__ = ("level",)
engine = Engine()
`;

const FEEDS = `import functools
@functools.cache
def feed(size): return (number for number in range(size))`;

const KNOB = `#include <Python.h>
static long level;
static PyObject *turn(PyObject *m, PyObject *to) { level = PyLong_AsLong(to); Py_RETURN_NONE; }
static PyObject *times(PyObject *m, PyObject *n) { return PyLong_FromLong(level * PyLong_AsLong(n)); }
static PyMethodDef all[] = {{"turn", turn, METH_O}, {"set_level", turn, METH_O}, {"times", times, METH_O},
  {"twice", times, METH_O, "Return a product."}, {0}};
static PyModuleDef knob = {PyModuleDef_HEAD_INIT, "knob", 0, -1, all};
PyMODINIT_FUNC PyInit_knob(void) { return PyModule_Create(&knob); }`;

describe.concurrent("the state inside Python's modules", () => {
  test("a project's modules come back whole, from the source that they were imported from", async ({
    expect,
  }) => {
    const files = {
      "shop.py": SHOP,
      "plug_in.py": "import json; json.plugged = True",
      "a/which.py": "NAME = 'a'",
      "b/which.py": "NAME = 'b'",
      "user.py": "from stub import VALUE",
      "by_path.py": "count = 0\ndef add():\n    global count; count += 1; return count",
    };
    const cells = [
      `${writing(files)}
import importlib.util, types, shop
from shop import STOCK, UNSET, STARTED, total, usual, parser
__import__("plug_in"); os.chdir("a"); import which; os.chdir("../b")
stub = sys.modules["stub"] = types.ModuleType("stub"); exec("VALUE = 1\\ndef get(): return VALUE", vars(stub))
import user
spec = importlib.util.spec_from_file_location("by_path", "../by_path.py")
by_path = importlib.util.module_from_spec(spec); spec.loader.exec_module(by_path); by_path.add()
shop.add(); shop.note(1); shop.roll(); shop.ticket("x"); parser.add_argument("--n"); STOCK["first"] = shop.Order()`,
      `shop.RATE = 0.5; shop.usual = shop.Order(); shop.Order.rush = True; del shop.LOG; stub.VALUE = 2
shop.add(); shop.stock("tea"); shop.ticket("y"); os.remove("../by_path.py"); os.remove("../user.py")
with open("../shop.py", "w") as file: file.write("RATE = 9")`,
    ];
    const probe = [
      "shop.tax(10), total(), shop.note(2), shop.roll(), shop.dice.random(), hasattr(shop, 'LOG'), usual.rush",
      "shop.shelf.item, shop.ticket('x'), shop.ticket('z'), shop.parser.parse_args(['--n', '1'])",
      "shop.notes.last, shop.log.error('b'), shop.notes.last, shop.receipt.getvalue(), shop.is_open.is_set(), next(shop.labels)",
      "STARTED == shop.STARTED, STOCK is shop.STOCK, UNSET is shop.UNSET, parser is shop.parser",
      "[order is other for order, other in zip(shop.Order.placed, (usual, STOCK['first'], shop.usual))]",
      "sys.modules['json'].plugged, which.NAME, user.VALUE, __import__('stub').get(), by_path.add(), by_path.count",
    ];
    const result = await compare(shared, { cells, probe, by: ["fork", "crash"] });
    expect(result).toMatchObject(CARRIED);
    expect(result.answers.join()).not.toMatch(/failed/);
  });

  test("patches, registries and an unknown library's settings come back", async ({ expect }) => {
    const cells = [
      `${writing({ "site-packages/gadget.py": GADGET })}
import builtins, collections.abc, fractions, functools, gadget, json, math, mimetypes, time
from unittest import mock
plain, clock, engine = json.dumps, time.time, gadget.engine
json.dumps = functools.wraps(plain)(lambda value: "!" + plain(value)); time.time = lambda: 5
setattr(math, "p" + "i", 3); del math.tau; builtins.answer = 42; json.loads.tag = 1; exec("math.e = 2")
fractions.Fraction.half = property(lambda self: self / 2); mimetypes.add_type("x/y", ".zzz")
mock.patch("os.getlogin", return_value="me").start(); os.getlogin()
@collections.abc.Sequence.register
class Row: pass
gadget.configure(width=2); gadget.seed(1); gadget.draw(); gadget.look_up("a"); engine.level = 3`,
      `def brief(value: int): return "a number"
gadget.register(brief); gadget.show.register(brief); gadget.hooks.append(brief); gadget.draw()`,
    ];
    const probe = [
      "json.dumps(1), time.time(), clock() > 9, math.pi, math.e, hasattr(math, 'tau'), answer, json.loads.tag",
      "fractions.Fraction(1).half, mimetypes.guess_type('a.zzz'), issubclass(Row, collections.abc.Sequence)",
      "os.getlogin(), os.getlogin.call_count, mock.patch.stopall(), type(os.getlogin)",
      "gadget._options, gadget.draw(), gadget.show(1), gadget.engine is engine, engine.level",
      "gadget._formats['brief'] is brief, gadget.hooks == [len, brief]",
    ];
    const result = await compare(shared, { cells, probe });
    expect(result).toMatchObject(CARRIED);
    expect(result.answers.join()).not.toMatch(/failed/);
  });

  test("a common library's state comes back, whatever the call that changed it is named", async ({
    expect,
  }) => {
    const cell = `import copyreg, csv, fractions, gettext, pickle, sys, threading
gettext.textdomain("shop"); gettext.bindtextdomain("shop", "/texts")
copyreg.pickle(fractions.Fraction, lambda _: (int, (1,))); csv.register_dialect("bars", delimiter="|")
threading.stack_size(1 << 24); sys.stdout.reconfigure(encoding="ascii", errors="replace")`;
    const probe = [
      "gettext.textdomain(), gettext.bindtextdomain('shop'), pickle.loads(pickle.dumps(fractions.Fraction(1, 2)))",
      "print(csv.get_dialect('bars').delimiter, threading.stack_size(), 'é')",
    ];
    expect(await compare(shared, { cells: [cell], probe })).toMatchObject(CARRIED);
  });

  test("so does that of the libraries for analysis", async (context) => {
    needs(context, "sklearn", "matplotlib", "plotly");
    const cell = `import joblib, matplotlib.colors, numpy, plotly.io, scipy.special
matplotlib.colors.get_named_colors_mapping()["brand"] = "#123456"; plotly.io.renderers.default = "json"
joblib.parallel_config(n_jobs=3); scipy.special.seterr(singular="raise"); numpy.seterrcall(print)`;
    const probe = `(matplotlib.colors.to_hex("brand"), plotly.io.renderers.default, joblib.effective_n_jobs(None),
scipy.special.geterr(), numpy.geterrcall())`;
    context.expect(await compare(shared, { cells: [cell], probe })).toMatchObject(CARRIED);
  });

  test("what cannot be carried is named, with the runs that changed it", async ({ expect }) => {
    const cells = [
      `${writing({ "site-packages/gadget.py": GADGET, "queue_of.py": "jobs = (n for n in range(9))", "feeds.py": FEEDS })}
import atexit, codecs, feeds, gadget, queue_of, weakref; next(feeds.feed(3))`,
      "gadget.connect()",
      "gadget.configure(width=2); first = gadget.draw()",
      "job = next(queue_of.jobs)",
      "codecs.register_error('mine', lambda error: ('?', error.end))",
      "@atexit.register\ndef tidy(): pass",
      `class Reader:
    def __getstate__(self): return {}
whole, partial = Reader(), Reader(); whole.line = 3; partial.lines = (line for line in "ab")
visited = {id(whole)}; kept = weakref.ref(whole); hidden = (each for each in [Reader()])
owner = [Reader(), hidden]; orphan = weakref.ref(owner[0]); del hidden
(number for number in range(3))`,
    ];
    const result = await compare(shared, { cells, probe: "gadget._options, whole.line", restores: "once" });
    expect(result).toMatchObject({ failures: [], differences: [] });
    expect(Object.fromEntries(namesAndCells(result))).toEqual({
      "module gadget": [1],
      "module queue_of": [3],
      "module feeds": undefined,
      "module codecs": [4],
      "module atexit": [5],
      owner: undefined,
      orphan: undefined,
      partial: undefined,
      visited: undefined,
      _: undefined,
    });
    const { reason } = result.named.find(({ name }) => name === "module gadget");
    expect(reason).toBe("_feed is back as the import left it: a generator cannot be saved");
  });

  test("a setter in native code is named, and a calculation is not", async (context) => {
    needs(context, "gcc");
    const build = `${writing({ "site-packages/knob.c": KNOB })}
import sysconfig
flags = "-undefined dynamic_lookup" if sys.platform == "darwin" else ""
assert not os.system(f"cd site-packages; gcc -shared -fPIC {flags} -I{sysconfig.get_path('include')} knob.c -o knob.so")
__import__("importlib").invalidate_caches(); import knob`;
    const cells = [build, "level = 2; knob.set_level(level)", "knob.twice(2); knob.times(2)", "knob.turn(3)"];
    const result = await compare(shared, { cells, probe: "knob.times(1)", restores: "once" });
    context.expect([result.failures, namesAndCells(result)]).toEqual([[], [["module knob", [1, 3]]]]);
  });

  test("a project's pool of threads works after a restore", async ({ expect }) => {
    const pool = "import concurrent.futures\nPOOL = concurrent.futures.ThreadPoolExecutor(1)";
    const probe = "work.POOL.submit(abs, -1).result(timeout=20)";
    const cells = [`${writing({ "work.py": pool })}\nimport work`, probe];
    expect(await compare(shared, { cells, probe, restores: "once" })).toMatchObject(CARRIED);
  });

  test("ordinary use of the standard library names nothing", async ({ expect }) => {
    const cell = `import asyncio, concurrent.futures, contextlib, copy, datetime, io, logging, mimetypes, platform
import re, subprocess, tempfile, urllib.parse, uuid
from unittest import mock
re.sub("a", "b", "a"); datetime.datetime.strptime("2020", "%Y"); tempfile.mkdtemp(); subprocess.run(["true"])
uuid.uuid1(); platform.platform(); mimetypes.guess_type("a.png"); urllib.parse.quote("a b"); logging.basicConfig()
with concurrent.futures.ThreadPoolExecutor() as pool: list(pool.map(abs, [1]))
with contextlib.redirect_stdout(io.StringIO()), mock.patch("os.getlogin"): asyncio.run(asyncio.sleep(0))
class Row: pass
row = Row(); setattr(row, "name", 1); copy.deepcopy(row); len({id(row)})`;
    expect(await compare(shared, { cells: [cell], probe: "row.name" })).toMatchObject(CARRIED);
  });
});
