"""Notes what code tells a database connection, where the connection cannot be asked for it later."""

from __future__ import annotations

import os
import sys
import weakref
from functools import partial, wraps

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any

CALL = compile("_sessionwell_call()", __file__, "eval")
SQLITE_OPTIONS = (
    *("database", "timeout", "detect_types", "isolation_level"),
    *("check_same_thread", "factory", "cached_statements", "uri"),
)
SQLITE_SETTERS = (
    *("create_function", "create_aggregate", "create_window_function", "create_collation"),
    *("set_authorizer", "set_progress_handler", "set_trace_callback", "setlimit", "setconfig"),
    *("enable_load_extension", "load_extension"),
)


class DuckDatabase:
    """What the connections to one DuckDB database share."""

    def __init__(self, name: str, options: dict[str, Any]) -> None:
        self.name = name
        self.options = options
        self.connections: weakref.WeakSet[Any] = weakref.WeakSet()


class Notes:
    def __init__(self) -> None:
        self.options: dict[str, Any] = {}
        self.calls: dict[object, tuple[str, tuple[Any, ...], dict[str, Any]]] = {}
        self.database: DuckDatabase | None = None
        self.parent: Callable[[], Any] = lambda: None
        self.earlier_changes = 0
        self.rows_fetched = 0

    def add(self, key: object, *call: Any) -> None:
        self.calls.pop(key, None)
        self.calls[key] = call


class Duck:
    notes: dict[int, tuple[weakref.ref[Any], Notes]] = {}
    by_name: weakref.WeakValueDictionary[str, DuckDatabase] = weakref.WeakValueDictionary()
    default: Any = None  # DuckDB would make another object for it, once this one had gone.


def adapt_sqlite(sqlite: Any) -> None:
    native, native_connect = sqlite.Connection, sqlite.connect

    class Connection(native):  # type: ignore[misc, valid-type]
        __slots__ = ("_notes",)
        __module__, __qualname__, __doc__ = "sqlite3", "Connection", native.__doc__

        def __init__(self, *arguments: Any, **options: Any) -> None:
            native.__init__(self, *arguments, **options)
            self._notes = Notes()
            self._notes.options = {**dict(zip(SQLITE_OPTIONS, arguments)), **options}

        @property
        def total_changes(self) -> Any:
            return native.total_changes.__get__(self) + self._notes.earlier_changes

    def noting(name: str) -> object:
        @wraps(getattr(native, name))
        def method(self: Any, *arguments: Any, **options: Any) -> object:
            result = getattr(native, name)(self, *arguments, **options)
            target = [each for each in (*arguments, *options.values()) if isinstance(each, (str, int))]
            self._notes.add((name, *target[:2]), name, arguments, options)
            return result

        method.__module__ = "sqlite3"  # type: ignore[misc, unused-ignore]
        return method

    for name in SQLITE_SETTERS:
        if hasattr(native, name):
            setattr(Connection, name, noting(name))

    @wraps(native_connect)
    def connect(*arguments: Any, **options: Any) -> object:
        if len(arguments) <= SQLITE_OPTIONS.index("factory"):
            options.setdefault("factory", Connection)
        return native_connect(*arguments, **options)

    connect.__module__ = "sqlite3"
    sqlite.Connection, sqlite.connect = Connection, connect


def notes_on(thing: Any) -> Notes:
    key, notes = id(thing), Duck.notes
    if key not in notes:
        notes[key] = weakref.ref(thing, lambda _: notes.pop(key, None)), Notes()
    return notes[key][1]


def database_of(connection: Any, database: DuckDatabase | None = None) -> DuckDatabase:
    notes = notes_on(connection)
    if notes.database is None:
        notes.database = database or DuckDatabase("", {})
        notes.database.connections.add(connection)
    return notes.database


def default_connection(duckdb: Any) -> Any:
    default = duckdb.default_connection
    Duck.default = default() if callable(default) else default
    return Duck.default


def as_if_from(caller: FrameType, call: Callable[[], object]) -> object:
    """DuckDB looks for the data frames that a view names among its caller's variables."""
    local = {} if caller.f_locals is caller.f_globals else caller.f_locals
    return eval(CALL, caller.f_globals, {**local, "_sessionwell_call": call})


def adapt_duckdb(duckdb: Any) -> None:
    if not hasattr(duckdb, "DuckDBPyConnection"):
        return  # A user's own `duckdb.py`.

    def after(owner: Any, name: str, note: Callable[..., None]) -> None:
        if (native := getattr(owner, name, None)) is None:
            return

        @wraps(native)
        def noting(*arguments: Any, **options: Any) -> object:
            result = as_if_from(sys._getframe(1), partial(native, *arguments, **options))
            note(result, *arguments, **options)
            return result

        noting.__module__ = owner.__name__ if owner is duckdb else owner.__module__
        noting.__qualname__ = name if owner is duckdb else f"{owner.__name__}.{name}"
        setattr(owner, name, noting)

    def after_either(name: str, note: Callable[..., None]) -> None:
        def on_default(result: Any, *arguments: Any, connection: Any = None, **options: Any) -> None:
            note(result, connection or default_connection(duckdb), *arguments, **options)

        after(duckdb.DuckDBPyConnection, name, note)
        after(duckdb, name, on_default)

    def connected(connection: Any, database: Any = "", read_only: bool = False, config: Any = None) -> None:
        name = "" if database == ":memory:" else str(database)
        if name and not name.startswith(":") and os.path.exists(os.path.expanduser(name)):
            name = os.path.realpath(os.path.expanduser(name))
        if name == ":default:":
            default_connection(duckdb)
            return
        shared = Duck.by_name.get(name) or DuckDatabase(name, {})
        shared.options = {"read_only": read_only, "config": dict(config or {})}
        if name:
            Duck.by_name[name] = shared
        database_of(connection, shared)

    def branched(cursor: Any, parent: Any) -> None:
        database_of(cursor, database_of(parent))
        notes_on(cursor).parent = weakref.ref(parent)

    def registered(_: object, connection: Any, view_name: str, python_object: object) -> None:
        notes_on(connection).add(("view", view_name.lower()), "register", (view_name, python_object), {})

    def unregistered(_: object, connection: Any, view_name: str) -> None:
        notes_on(connection).calls.pop(("view", view_name.lower()), None)

    def defined(_: object, connection: Any, name: str, *arguments: object, **options: object) -> None:
        notes_on(connection).add(("function", name), "create_function", (name, *arguments), options)

    def removed(_: object, connection: Any, name: str) -> None:
        notes_on(connection).calls.pop(("function", name), None)

    def fetched_many(rows: list[object], relation: object, size: int = 1) -> None:
        notes_on(relation).rows_fetched += len(rows)

    def rewound(_: object, relation: object, *_arguments: object, **_options: object) -> None:
        if id(relation) in Duck.notes:
            notes_on(relation).rows_fetched = 0

    after(duckdb, "connect", connected)
    after_either("cursor", branched)
    after_either("duplicate", branched)
    after_either("register", registered)
    after_either("unregister", unregistered)
    after_either("create_function", defined)
    after_either("remove_function", removed)
    after(
        duckdb.DuckDBPyRelation,
        "fetchone",
        lambda row, relation: fetched_many([row] if row else [], relation),
    )
    after(duckdb.DuckDBPyRelation, "fetchmany", fetched_many)
    after(duckdb.DuckDBPyRelation, "fetchall", rewound)
