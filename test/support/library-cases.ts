/** Cells that set state up in a library, and questions whose answers depend on that state. */
export type LibraryCase = { cells: string[]; probe: string[] };

export const PROCESS: LibraryCase = {
  cells: [
    `import locale, os, signal, socket, time, warnings
os.environ["TZ"] = "NZST-12"; time.tzset()
locale.setlocale(locale.LC_ALL, "C"); os.umask(0o027); socket.setdefaulttimeout(3)
class Stale(UserWarning): pass
warnings.filterwarnings("error", "old.*", Stale)
caught = []
for number in (signal.SIGUSR1, signal.SIGALRM): signal.signal(number, lambda number, _: caught.append(number))`,
  ],
  probe: [
    "time.localtime(0).tm_hour, locale.setlocale(locale.LC_ALL), os.umask(0o022), socket.getdefaulttimeout()",
    "warnings.warn('old data', Stale)",
    "signal.raise_signal(signal.SIGUSR1); signal.raise_signal(signal.SIGALRM); caught",
  ],
};

export const CACHES: LibraryCase = {
  cells: [
    `import functools, itertools
tickets = []
@functools.lru_cache(3, typed=True)
def ticket(who, *, row=0): tickets.append(who); return len(tickets)
ticket(1); ticket(1.0); ticket(2, row=3); ticket(1); ticket("z")
def counter():
  calls = []
  @functools.cache
  def count(key=None): calls.append(key); return [len(calls)]
  return count
count = counter(); counted = count("a"); count(); count((1, 2))
class Shop:
  def __init__(self): self.key = (1,)
  def __hash__(self): return hash(self.key)
  @functools.lru_cache(8)
  def till(self): return object()
shop = Shop(); till = shop.till()`,
  ],
  probe: [
    "ticket.cache_info(), ticket(2, row=3), ticket(1), ticket(1.0), ticket('z'), ticket.cache_info()",
    "count('a') is counted, count(), count((1, 2)), count(5), count.cache_info(), shop.till() is till",
  ],
};

export const LOGGERS: LibraryCase = {
  cells: [
    `import io, logging, logging.handlers
logging.basicConfig(filename="all.log", filemode="w", format="%(name)s %(levelname)s %(message)s")
logging.addLevelName(25, "NOTE"); logging.getLogger("shop.till").setLevel(25)
heard = io.StringIO(); logging.getLogger("shop").addHandler(logging.StreamHandler(heard))
logging.getLogger("shop.till").addFilter(lambda record: "secret" not in record.msg)
logging.getLogger("door").addHandler(logging.handlers.WatchedFileHandler("door.log"))
adapter = logging.LoggerAdapter(logging.getLogger("shop.till"), {}); adapter.log(25, "one")
alone = logging.Logger("alone", 10)`,
  ],
  probe: [
    `adapter.log(25, "two"); adapter.log(25, "secret"); logging.getLogger("door").error("shut")
open("all.log").read(), open("door.log").read(), heard.getvalue(), alone.level`,
  ],
};

export const SPECIAL_VALUES: LibraryCase = {
  cells: [
    `import array, contextvars, math, threading, traceback
class Slot(threading.local):
  def __init__(self, first, second=1): self.given = [first, second]
slot = Slot(1, second=2); slot.own = 3
def in_a_thread():
  seen = []; thread = threading.Thread(target=lambda: seen.append(dict(vars(slot)))); thread.start(); thread.join()
  return seen
user = contextvars.ContextVar("user", default=0); outer = user.set(1); inner = user.set(2)
context = contextvars.copy_context()
raw = bytearray(range(16)); whole = memoryview(raw); reals = memoryview(array.array("d", [1, 2]))[1:]
views = [whole[2:9:2], whole[::-3].toreadonly(), whole[4:].cast("i"), whole.cast("B", (4, 4))[1:3], reals]
gaps = [math.nan]; own_nan = float("nan"); by_nan = {own_nan: 1}
def divide(by): return 1 / by
try: divide(0)
except ZeroDivisionError as error: failure = error`,
  ],
  probe: [
    "vars(slot), in_a_thread()",
    "users = [user.get(), user.reset(inner), user.get(), user.reset(outer), user.get()]; users, context[user]",
    "raw[4] = raw[15] = 99; [(view.tolist(), view.readonly) for view in views]",
    "math.nan in gaps, by_nan.get(own_nan)",
    "[(each.name, each.lineno, each.line) for each in traceback.extract_tb(failure.__traceback__)]",
  ],
};

export const SQLITE: LibraryCase = {
  cells: [
    `import sqlite3
db = sqlite3.connect(":memory:", detect_types=sqlite3.PARSE_DECLTYPES); db.row_factory = sqlite3.Row
sqlite3.register_converter("loud", lambda text: text.decode().upper())
db.create_function("twice", 1, lambda x: 2 * x, deterministic=True); db.execute("pragma foreign_keys = on")
db.executescript("""
  create table people (id integer primary key autoincrement, name loud);
  create table pets (owner references people on delete cascade, tag as (owner + 1));
  create index doubled on people (twice(id)); create view everyone as select * from people;
  create trigger adopt after insert on people begin insert into pets values (new.id); end;
  create virtual table notes using fts5(text); insert into notes values ('hello world');
  attach ':memory:' as other; create table other.sizes (size primary key) without rowid; insert into sizes values (1.5);
  create temp table scrap (a); insert into people (name) values ('a'), ('b'), ('c'); pragma user_version = 4""")
reading = db.execute("select * from people"); row = reading.fetchone()
on_disk = sqlite3.connect("a.db"); on_disk.executescript("create table t as select 1; create temp table u as select 5")
unread = on_disk.execute("select * from t")
def lite(*queries): return [[tuple(row) for row in db.execute(query)] for query in queries]
ALL = ["select * from " + table for table in ("everyone", "pets", "scrap", "sizes", "notes('hello')", "sqlite_sequence")]
later = [dict(each) for each in db.execute("select * from people")]`,
    `rest = [tuple(each) for each in reading]
added = db.execute("insert into people (name) values ('d')")
for change in ("insert into scrap values (9)", "delete from people where id = 1", "insert into notes values ('hello you')"):
  db.execute(change)`,
  ],
  probe: [
    "row['name'], row.keys(), rest, reading.description, added.lastrowid, added.rowcount",
    "db.in_transaction, db.total_changes, type(db), isinstance(db, sqlite3.Connection)",
    "lite(*ALL, 'select last_insert_rowid(), twice(2)', 'pragma user_version', 'pragma foreign_keys')",
    "db.rollback(); lite(*ALL, 'pragma integrity_check')",
    "unread.fetchall(), on_disk.execute('select * from t, u').fetchall()",
  ],
};

export const DUCKDB: LibraryCase = {
  cells: [
    `import duckdb, pandas as pd
prices = pd.DataFrame({"a": [1, 2, 3]})
duck = duckdb.connect(config={"threads": 3}); duck.register("listed", prices)
duck.create_function("next_up", lambda x: x + 1, ["BIGINT"], "BIGINT")
duck.execute("""
  create table t as select range a from range(1000); create index by_a on t (a);
  create sequence ids; create type mood as enum ('a', 'b'); create macro plus(a, b := 3) as a + b;
  create table staff (id int primary key default nextval('ids'), boss int references staff (id), twice as (id * 2));
  insert into staff (boss) values (null); insert into staff (boss) values (1);
  create table desks (owner int references staff (id)); insert into desks values (2);
  create view raised as select next_up(a) a from listed; create view by_name as from prices;
  attach ':memory:' as other; create table other.u as select 1::hugeint h;
  create temp table scrap (x int primary key, y int as (x + 1)); insert into scrap values (1);
  create temp macro one_row(n := 2) as table select n; create temp sequence turns; select nextval('turns');
  set variable sizes = [3]; set default_null_order = 'nulls_first'; prepare succ as select $1 + 1""")
branch = duck.cursor(); branch.execute("use other"); branch.execute("select 1 a, 2.5 b, date '2020-01-01' c")
low = duck.sql("from t").filter("a < 3").order("a"); low.fetchone()
total = duckdb.sql("select sum(a) from prices")
duckdb.sql("create table prices as from prices"); duckdb.sql("delete from prices where a > 1")
duck_file = duckdb.connect("a.duckdb"); duck_file.execute("create table t as select 4; create temp table u as select 5")
def quack(*queries): return [duck.execute(query).fetchall() for query in queries]`,
  ],
  probe: [
    "branch.fetchall(), low.fetchone(), duckdb.sql('from prices').fetchall(), duck_file.sql('from t, u').fetchall()",
    `quack("select sum(a) from t", "from staff", "from scrap", "from raised", "from by_name", "from one_row()",
  "select nextval('ids'), nextval('turns'), plus(1), getvariable('sizes'), 'a'::mood", "execute succ(1)",
  "select current_setting('threads'), current_setting('default_null_order')", "show all tables")`,
    "duck.sql('from by_name').fetchone(), duck.sql('from by_name').fetchall()",
    "quack('insert into desks values (77)')",
    "branch.execute('insert into u values (2)'); quack('from other.u')",
    "duck_file.close(); duckdb.connect('a.duckdb', read_only=True).sql('from t').fetchall()",
  ],
};

export const ANALYSIS: LibraryCase = {
  cells: [
    `import matplotlib, numpy as np, pandas as pd, sklearn
missing = {np.nan: "missing"}; mixed = np.array([np.nan, "a"], dtype=object)
@pd.api.extensions.register_dataframe_accessor("rows")
class Rows:
  def __init__(self, frame): self.count = len(frame)
block = np.zeros((3, 2)); frame = pd.DataFrame(block, copy=False); frame.source = "survey"; frame.attrs["unit"] = "kg"
sklearn.set_config(transform_output="pandas")
matplotlib.colormaps.register(matplotlib.colors.ListedColormap(["r", "b"], "flag2"))`,
  ],
  probe: [
    "missing.get(np.nan), mixed[0] is np.nan, sklearn.get_config(), matplotlib.colormaps['flag2'].N",
    "block[0, 0] = 5; frame.iloc[0, 0], frame.source, frame.attrs, frame.rows.count",
  ],
};

export const PYDANTIC: LibraryCase = {
  cells: [
    `import pydantic, typing
T = typing.TypeVar("T")
class Box(pydantic.BaseModel, typing.Generic[T]):
  item: T
class Tag(pydantic.BaseModel):
  text: str = pydantic.Field("x", min_length=1)
  @pydantic.field_validator("text")
  @classmethod
  def shout(cls, text): return text.upper()
boxes = [Box[int](item="1"), Box[Tag](item={"text": "a"}), pydantic.RootModel[list[int]]([1])]`,
  ],
  probe: [
    "[type(box) is kind for box, kind in zip(boxes, (Box[int], Box[Tag], pydantic.RootModel[list[int]]))]",
    "Box[Tag](item={'text': 'b'}).model_dump_json(), boxes[0] == Box[int](item=1)",
  ],
};

export const TORCH: LibraryCase = {
  cells: [
    `import numpy as np, torch
from torch import nn
torch.manual_seed(0)
flat = torch.zeros(4); sharers = [flat[:2], flat.numpy(), flat.view(torch.int32), flat.detach()]
lender = np.arange(6.); borrower = torch.from_numpy(lender[2:])
inner = np.ones(2); pair = [torch.from_numpy(inner), inner]; del inner
model = nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3), nn.Dropout(), nn.Linear(3, 1))
optimizer = torch.optim.Adam(model.parameters(), 0.1)
schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda epoch: 0.5 ** epoch)
passes = []; hook = model.register_forward_hook(lambda *_: passes.append(1))
model[0].weight.register_hook(lambda gradient: gradient * 2)
batches = torch.utils.data.DataLoader(torch.rand(8, 2), 4, shuffle=True, generator=torch.Generator().manual_seed(3))
total = 0
def train():
  global loss, total
  for batch in batches:
    optimizer.zero_grad(); loss = model(batch).pow(2).mean(); loss.backward(); optimizer.step(); total += loss
  schedule.step()
train()
weights = torch.ones(2, 2, requires_grad=True); turned = weights.T
odd = [torch.eye(2).to_sparse(), torch.tensor([1j]).conj(), torch.ones(2, dtype=torch.bfloat16), torch.empty(0)]
torch.set_default_dtype(torch.float64); torch.set_num_threads(2); torch.set_printoptions(precision=2)
torch.set_grad_enabled(False)`,
  ],
  probe: [
    "loss, total, odd, torch.rand(2).tolist(), torch.get_num_threads(), torch.is_grad_enabled()",
    "torch.set_grad_enabled(True); loss.backward()",
    "flat[0] = 5; lender[2] = 9; pair[1][0] = 4; sharers, borrower, pair",
    "optimizer.step(); train(); [each.tolist() for each in model.parameters()], schedule.get_last_lr()",
    "hook.remove(); train(); len(passes)",
    "turned.sum().backward(); weights.grad",
  ],
};
