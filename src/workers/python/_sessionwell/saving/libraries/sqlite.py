"""SQLite's connections, cursors and rows. A database in memory is copied, and a file is opened again."""

from __future__ import annotations

import gc
import os
import re
import sys
import weakref
from collections import deque
from contextlib import closing, suppress
from importlib import import_module
from itertools import islice
from typing import Any

from ..ambient import Ambient
from ..aside import MOST_UNREAD_ROWS, as_a_file, contents_of, read_aside, scratch_file
from ..functions import set_attributes
from ..scope import Call, Chooser, Loading, Recipe, Refused, Saving, then
from .functools import CACHED, cache_contents

sqlite: Any = import_module("sqlite3")
native: Any = import_module("_sqlite3")

DESCRIPTORS_SEARCHED = 1024
CONNECTION_PRAGMAS = (
    *("foreign_keys", "recursive_triggers", "reverse_unordered_selects", "automatic_index", "busy_timeout"),
    *("ignore_check_constraints", "legacy_alter_table", "trusted_schema", "cache_size", "synchronous"),
    *("journal_mode", "defer_foreign_keys", "query_only"),
)
DATABASE_PRAGMAS = ("user_version", "application_id")
CREATE = re.compile(r"CREATE (UNIQUE |VIRTUAL )?\w+ ")
Dump = dict[str, Any]


def chooser_for(kind: type, saving: Saving) -> Chooser | None:
    if issubclass(kind, native.Connection):
        return lambda connection: connection_recipe(connection, saving)
    if issubclass(kind, native.Cursor):
        return lambda cursor: cursor_recipe(cursor, saving)
    if issubclass(kind, native.Row):
        return lambda row: (new_row, (kind, row.keys(), tuple(row)))
    return None


def quoted(name: str) -> str:
    return '"{}"'.format(name.replace('"', '""'))


def ask(connection: Any, sql: str, *values: object) -> list[Any]:
    """Bypasses a subclass's methods and the row factory."""
    return list(native.Cursor(connection).execute(sql, values))


def is_closed(connection: Any) -> bool:
    try:
        native.Connection.total_changes.__get__(connection)
    except native.ProgrammingError as error:
        return "closed" in str(error)
    return False


def connection_recipe(connection: Any, saving: Saving) -> Recipe:
    if is_closed(connection):
        return closed_database, ()
    if not hasattr(connection, "_notes"):
        raise Refused("a connection that sqlite3.connect did not make cannot be saved")
    state = {name: getattr(connection, name) for name in ("row_factory", "text_factory")}
    modes = {
        name: getattr(connection, name)
        for name in ("isolation_level", "autocommit")
        if hasattr(connection, name)
    }
    found = survey_of(connection, saving)
    if found["loss"]:
        saving.ambient.name("transaction", found["loss"])
    options = {**connection._notes.options}
    options["database"] = os.fsdecode(options["database"])
    for name in ("factory", *modes):
        options.pop(name, None)
    calls = list(connection._notes.calls.values())
    state.update(getattr(connection, "__dict__", {}))
    return then(
        connect, (type(connection), options, found["files"]["main"]), refill, (found, calls, modes, state)
    )


def survey_of(connection: Any, saving: Saving) -> Any:
    return read_aside(saving, connection, lambda: survey(connection, saving))


def survey(connection: Any, saving: Saving) -> dict[str, Any]:
    """Writes to no file: the worker has the same ones open."""
    found: dict[str, Any] = {"changes": connection.total_changes, "loss": "", "rows": {}}
    has_savepoints = may_have_savepoints(connection)
    native.Connection.set_trace_callback(connection, None)
    native.Connection.set_progress_handler(connection, saving.writer.on_progress, 1_000_000)
    native.Connection.set_authorizer(connection, lambda *_: 0)
    text_factory, connection.text_factory = connection.text_factory, str
    found["files"] = files = {name: file for _, name, file in ask(connection, "PRAGMA database_list")}
    found["pragmas"] = {
        name: row[0] for name in CONNECTION_PRAGMAS for row in ask(connection, f"PRAGMA {name}")
    }
    found["last_row"], found["is_like_strict"] = ask(
        connection, "SELECT last_insert_rowid(), 'a' NOT LIKE 'A'"
    )[0]
    ask(connection, "PRAGMA cache_spill = off")
    in_memory = [name for name, file in files.items() if not file]
    connection.text_factory = text_factory
    is_open = connection.in_transaction
    if not is_open:
        ask(connection, "BEGIN")  # Reading the last row of an INSERT ... RETURNING would commit it.
    # Cursors are read now, since a rollback would change what they have left.
    for cursor in cursors_of(connection):
        found["rows"][id(cursor)] = unread_rows(cursor)
    connection.text_factory = str
    found["pending"] = None
    if not is_open and not any(files.values()):
        ask(connection, "COMMIT")
    if is_open:
        with suppress(native.OperationalError):
            ask(connection, "SAVEPOINT sessionwell")  # This makes a full-text index write out what it holds.
        found["pending"] = {name: dump(connection, name) for name in in_memory}
        if any(files.values()):
            found["loss"] = "it was not committed, so its changes to database files are lost"
        elif any(may_spill(connection, name) for name in in_memory) and has_spilled():
            found["loss"] = "its changes are kept, but are too large to be rolled back any more"
        else:
            ask(connection, "ROLLBACK")
            if has_savepoints:
                found["loss"] = "its changes are kept, but its savepoints cannot be saved"
    found["image"] = None
    if "main" in in_memory and not connection.in_transaction:
        in_memory.remove("main")
        found["image"] = image_of(connection, saving)
    if is_open and connection.in_transaction:
        found["committed"], found["pending"] = found["pending"], {}
    else:
        found["committed"] = {name: dump(connection, name) for name in in_memory}
    connection.text_factory = text_factory
    return found


def may_have_savepoints(connection: Any) -> bool:
    """SQLite does not list savepoints, but Python keeps the latest statements."""
    caches = [each for each in gc.get_referents(connection) if type(each) is CACHED]
    statements = (arguments[0] for cache in caches for arguments, _, _ in cache_contents(cache)[0])
    return any(sql.lstrip().upper().startswith("SAVEPOINT") for sql in statements)


def may_spill(connection: Any, schema: str) -> bool:
    return ask(connection, f"PRAGMA {quoted(schema)}.journal_mode") != [("memory",)]


def has_spilled() -> bool:
    """Large temporary tables and journals move to unnamed files, which a fork shares with the worker."""
    for fd in range(3, DESCRIPTORS_SEARCHED):
        with suppress(OSError):
            if (status := os.fstat(fd)).st_nlink == 0 and status.st_size:
                return True
    return False


def image_of(connection: Any, saving: Saving) -> bytes | None:
    if not ask(connection, "PRAGMA main.page_count")[0][0]:
        return None
    if hasattr(native.Connection, "serialize"):
        return native.Connection.serialize(connection)  # type: ignore[no-any-return]
    with scratch_file(saving.ambient.temp, saving.writer.on_progress) as path:
        with closing(native.connect(path)) as copy:
            native.Connection.backup(connection, copy)
        return contents_of(path)


def entries(connection: Any, schema: str) -> list[Any]:
    listing = f"SELECT type, name, sql FROM {quoted(schema)}.sqlite_master WHERE sql NOT NULL ORDER BY rowid"
    return ask(connection, listing)


def dump(connection: Any, schema: str) -> Dump:
    """Python can load an image only as the main database, and only outside a transaction."""
    listed, tables = entries(connection, schema), {}
    for kind, name, sql in listed:
        if kind == "table" and not sql.startswith("CREATE VIRTUAL"):
            described = ask(connection, f"PRAGMA {quoted(schema)}.table_info({quoted(name)})")
            columns = [quoted(column[1]) for column in described]
            table = f"{quoted(schema)}.{quoted(name)}"
            with suppress(native.OperationalError):
                ask(connection, f"SELECT _rowid_ FROM {table} LIMIT 0")
                columns.insert(0, "_rowid_")
            # An expression has no declared type, so no converter runs.
            values = ", ".join(f"+{column} AS c" for column in columns)
            tables[name] = columns, ask(connection, f"SELECT {values} FROM {table}")
    pragmas = {name: ask(connection, f"PRAGMA {quoted(schema)}.{name}")[0][0] for name in DATABASE_PRAGMAS}
    return {"entries": listed, "tables": tables, "pragmas": pragmas}


def replace_contents(connection: Any, schema: str, saved: Dump) -> None:
    prefix = f"{quoted(schema)}."

    def create(*kinds: str) -> None:
        present = {name for _, name, _ in entries(connection, schema)}
        for kind, name, sql in saved["entries"]:
            if kind in kinds and name not in present and not name.startswith("sqlite_"):
                ask(connection, CREATE.sub(lambda start: start[0] + prefix, sql, count=1))
                if sql.startswith("CREATE VIRTUAL"):  # It makes tables of its own.
                    present = {name for _, name, _ in entries(connection, schema)}

    ask(connection, "PRAGMA defer_foreign_keys = on")
    for kind, name, _ in sorted(entries(connection, schema), key=lambda entry: entry[0] == "table"):
        if not name.startswith("sqlite_"):
            ask(connection, f"DROP {kind} IF EXISTS {prefix}{quoted(name)}")
    create("table")
    create("index")
    if "sqlite_stat1" in saved["tables"]:
        ask(connection, f"ANALYZE {quoted(schema)}")
    present = {name for _, name, _ in entries(connection, schema)}
    # Inserting changes `sqlite_sequence`, so it is filled last.
    for name in sorted(saved["tables"].keys() & present, key=lambda name: name.startswith("sqlite_")):
        columns, rows = saved["tables"][name]
        ask(connection, f"DELETE FROM {prefix}{quoted(name)}")
        marks = ", ".join("?" * len(columns))
        insert = f"INSERT INTO {prefix}{quoted(name)} ({', '.join(columns)}) VALUES ({marks})"
        native.Cursor(connection).executemany(insert, rows)
    create("view", "trigger")
    for name, value in saved["pragmas"].items():
        ask(connection, f"PRAGMA {prefix}{name} = {value}")


def existing(file: str) -> str:
    if file and not os.path.exists(file := Loading.moved(file)):
        raise Refused(f"its database file is gone: {file}")
    return file


def connect(kind: Any, options: dict[str, Any], file: str) -> object:
    if file:
        is_uri = options.get("uri") and options["database"].startswith("file:")
        escaped = re.sub("[%?#]", lambda sign: f"%{ord(sign[0]):02x}", existing(file))
        query = options["database"].partition("?")[2]
        options = {**options, "database": f"file:{escaped}?{query}" if is_uri else existing(file)}
    connection = kind.__new__(kind)
    sqlite.Connection.__init__(connection, **options, isolation_level=None)
    return connection


def refill(connection: Any, state: tuple[Any, ...]) -> None:
    found, calls, modes, attributes = state
    for name, arguments, options in calls:  # An index or a check may need a function.
        if not name.startswith("set_"):
            getattr(sqlite.Connection, name)(connection, *arguments, **options)
    if found["image"]:
        with as_a_file(found["image"]) as path, closing(native.connect(path)) as saved:
            ask(connection, f"PRAGMA page_size = {ask(saved, 'PRAGMA page_size')[0][0]}")
            saved.backup(connection)
    for name, file in found["files"].items():
        if name not in ("main", "temp"):
            ask(connection, f"ATTACH ? AS {quoted(name)}", existing(file) or ":memory:")
    ask(connection, "PRAGMA ignore_check_constraints = on")
    for name, contents in found["committed"].items():
        replace_contents(connection, name, contents)
    set_last_row(connection, found["last_row"])
    late = ("ignore_check_constraints", "defer_foreign_keys", "query_only")
    for name, value in found["pragmas"].items():
        if name not in late and ask(connection, f"PRAGMA {name}") != [(value,)]:
            ask(connection, f"PRAGMA {name} = {value}")
    if found["is_like_strict"]:
        ask(connection, "PRAGMA case_sensitive_like = on")
    if modes.get("autocommit") is False:
        connection.autocommit = False  # This begins a transaction.
    else:
        set_attributes(connection, modes)
    if found["pending"] is not None:
        if not connection.in_transaction:
            ask(connection, "BEGIN")
        for name, contents in found["pending"].items():
            replace_contents(connection, name, contents)
        if found["pending"]:
            set_last_row(connection, found["last_row"])
    for name in found["pragmas"].keys() & late:
        ask(connection, f"PRAGMA {name} = {found['pragmas'][name]}")
    connection._notes.earlier_changes = found["changes"] - connection.total_changes
    for name, arguments, options in calls:
        if name.startswith("set_"):
            getattr(sqlite.Connection, name)(connection, *arguments, **options)
    set_attributes(connection, attributes)


def set_last_row(connection: Any, number: int) -> None:
    if number != ask(connection, "SELECT last_insert_rowid()")[0][0]:
        ask(connection, "CREATE TEMP TABLE sessionwell_last_row (a)")
        ask(connection, "INSERT INTO sessionwell_last_row (rowid) VALUES (?)", number)
        ask(connection, "DROP TABLE sessionwell_last_row")


def closed_database() -> Any:
    connection = sqlite.connect(":memory:")
    connection.close()
    return connection


def cursors_of(connection: Any) -> list[Any]:
    found = gc.get_referrers(connection)
    if sys.version_info < (3, 10):  # The collector sees only the connection's weak references to them.
        found = [each() for each in gc.get_objects() if type(each) is weakref.ref]
    return [each for each in found if issubclass(type(each), native.Cursor) and each.connection is connection]


def unread_rows(cursor: Any) -> list[Any] | str | None:
    """Returns None for a closed cursor, and the reason if the rows cannot be had."""
    factory, cursor.row_factory = cursor.row_factory, None
    try:
        rows = list(islice(iter(lambda: native.Cursor.fetchone(cursor), None), MOST_UNREAD_ROWS + 1))
    except native.ProgrammingError:
        return None
    finally:
        cursor.row_factory = factory
    if len(rows) > MOST_UNREAD_ROWS:
        return f"a cursor with over {MOST_UNREAD_ROWS:,} unread rows cannot be saved"
    return [*getattr(cursor, "_unread", ()), *rows]


def cursor_recipe(cursor: Any, saving: Saving) -> Recipe:
    connection = cursor.connection
    state = {"row_factory": cursor.row_factory, "arraysize": cursor.arraysize}
    if type(cursor) not in (native.Cursor, Cursor):
        raise Refused("a subclass of sqlite3's Cursor cannot be saved")
    names = [column[0] for column in cursor.description or ()]
    outcome = cursor.rowcount, cursor.lastrowid
    rows: Any = []
    if not is_closed(connection):
        rows = survey_of(connection, saving)["rows"].get(id(cursor), "its unread rows cannot be found")
    if isinstance(rows, str):
        raise Refused(rows)
    return then(new_cursor, (connection,), resume, (names, rows, outcome, state))


class Cursor(native.Cursor):  # type: ignore[misc]
    """A loaded cursor. It gives the rows and counts of its last statement, until it runs another."""

    __module__ = "sqlite3"
    __slots__ = ("_outcome", "_unread")

    def _forget(self) -> None:
        self._unread: deque[Any] = deque()
        self._outcome: tuple[int, int | None] | None = None

    def execute(self, *arguments: Any) -> Any:
        self._forget()
        return super().execute(*arguments)

    def executemany(self, *arguments: Any) -> Any:
        self._forget()
        return super().executemany(*arguments)

    def close(self) -> None:
        self._forget()
        super().close()

    def __next__(self) -> Any:
        if not self._unread:
            return super().__next__()
        row = self._unread.popleft()
        return self.row_factory(self, row) if self.row_factory else row

    def fetchone(self) -> Any:
        return next(self, None)

    def fetchmany(self, size: int | None = None) -> Any:
        return list(islice(self, self.arraysize if size is None else size))

    def fetchall(self) -> Any:
        return list(self) if self._unread else super().fetchall()

    @property
    def rowcount(self) -> Any:
        return self._outcome[0] if self._outcome else super().rowcount

    @property
    def lastrowid(self) -> Any:
        return self._outcome[1] if self._outcome else super().lastrowid


def new_cursor(connection: Any) -> Cursor:
    if not is_closed(connection):
        return Cursor(connection)
    with closing(sqlite.connect(":memory:")) as stand_in:
        return Cursor(stand_in)


def describe(cursor: Any, names: list[str]) -> Any:
    return cursor.execute(f"SELECT {', '.join(f'NULL AS {quoted(name)}' for name in names)} WHERE 0")


def resume(cursor: Cursor, state: tuple[Any, ...]) -> None:
    names, rows, outcome, attributes = state
    if names and not is_closed(cursor.connection):
        describe(cursor, names)
    if rows is None:
        cursor.close()
    cursor._unread, cursor._outcome = deque(rows or ()), outcome
    set_attributes(cursor, attributes)


DESCRIBED: dict[tuple[str, ...], Any] = {}


def new_row(kind: type, names: list[str], values: tuple[object, ...]) -> object:
    if tuple(names) not in DESCRIBED:
        with closing(native.connect(":memory:")) as connection:
            DESCRIBED[tuple(names)] = describe(connection.cursor(), names)
    return native.Row.__new__(kind, DESCRIBED[tuple(names)], values)


def conversions(_: Ambient) -> Call | None:
    def added(table: dict[Any, Any]) -> dict[Any, Any]:
        return {
            key: each for key, each in table.items() if getattr(each, "__module__", "") != "sqlite3.dbapi2"
        }

    adapters, converters = added(native.adapters), added(native.converters)
    return Call(set_conversions, (adapters, converters)) if adapters or converters else None


def set_conversions(adapters: dict[Any, Any], converters: dict[str, Any]) -> None:
    for (kind, _), adapter in adapters.items():
        native.register_adapter(kind, adapter)
    native.converters.update(converters)


SETTINGS = {"sqlite3's adapters and converters": conversions}
ACCOUNTED_FOR = tuple(
    f"{module}.{name}"
    for module in ("sqlite3", "sqlite3.dbapi2", "_sqlite3")
    for name in ("adapters", "converters", "register_adapter", "register_converter")
)
