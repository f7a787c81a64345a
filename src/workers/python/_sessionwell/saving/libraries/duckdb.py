"""DuckDB's connections and relations. A database in memory is copied, and a file is opened again."""

from __future__ import annotations

import gc
import os
import re
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any

from ...databases import Duck, DuckDatabase, database_of, default_connection, notes_on
from ..ambient import Ambient
from ..aside import MOST_UNREAD_ROWS, as_a_file, contents_of, read_aside, scratch_file
from ..scope import Call, Chooser, Loading, Recipe, Refused, Saving, then

duckdb: Any = import_module("duckdb")

CONNECTION = duckdb.DuckDBPyConnection
COPY = "sessionwell_copy"
FRAME = re.compile(r"pandas_scan\((0x[0-9a-f]+)\)")
POINTER = re.compile(r"_scan\w*\(0x|python_map_function\(|ColumnDataCollection")
# These would forbid the rest of a load, so they are set last, in this order.
LOCKS = (
    "allowed_paths",
    "allowed_directories",
    "disabled_filesystems",
    "enable_external_access",
    "lock_configuration",
)
OWN_TEMPORARY = "database_name = 'temp' AND NOT internal"


def chooser_for(kind: type, saving: Saving) -> Chooser | None:
    if kind is CONNECTION:
        return lambda connection: connection_recipe(connection, saving)
    if kind is DuckDatabase:
        return lambda database: database_recipe(database, saving)
    if kind is duckdb.DuckDBPyRelation:
        return lambda relation: relation_recipe(relation, saving)
    if kind.__name__ == "DuckDBPyType":
        return lambda sql_type: (new_type, (str(sql_type),))
    return None


def quoted(*names: str) -> str:
    return ".".join('"{}"'.format(name.replace('"', '""')) for name in names)


def literal(text: str | None) -> str:
    return "NULL" if text is None else "'{}'".format(text.replace("'", "''"))


def ask(connection: Any, sql: str) -> Any:
    return connection.execute(sql).fetchall()


def is_closed(connection: Any) -> bool:
    try:
        connection.extract_statements("")  # Unlike a query, this leaves an unread result alone.
    except duckdb.ConnectionException:
        return True
    return False


def connection_recipe(connection: Any, saving: Saving) -> Recipe:
    if is_closed(connection):
        return closed_connection, ()
    notes, database = notes_on(connection), database_of(connection)
    own = survey_of(database, saving)["connections"][id(connection)]
    for subject, reason in own["losses"].items():
        saving.ambient.name(subject, reason)
    calls = [call for key, call in notes.calls.items() if key[0] != "view" or key[1] in own["registered"]]  # type: ignore[index]
    return then(connect, (database, notes.parent()), set_up, (calls, own))


def database_recipe(database: DuckDatabase, saving: Saving) -> Recipe:
    found = survey_of(database, saving)
    for subject, reason in found["losses"].items():
        saving.ambient.name(subject, reason)
    return open_database, (database.name, database.options, found["extensions"], found["attached"])


def survey_of(database: DuckDatabase, saving: Saving) -> Any:
    return read_aside(saving, database, lambda: survey(database, saving))


def survey(database: DuckDatabase, saving: Saving) -> dict[str, Any]:
    """A query in a fork runs on the calling thread alone, since DuckDB's own threads are gone."""
    connections = [each for each in database.connections if not is_closed(each)]
    own: dict[int, Any] = {id(each): {"losses": {}, "unread": unread_rows(each)} for each in connections}
    shared = connections[0].cursor()
    if ask(shared, "FROM duckdb_temporary_files()"):
        raise Refused("a DuckDB database that has spilled to the disk cannot be saved")
    listed = ask(
        shared, "SELECT database_name, path, type, readonly FROM duckdb_databases() WHERE NOT internal"
    )
    main = ask(shared, "SELECT current_database()")[0][0]
    with duckdb.connect() as fresh:
        defaults = settings_of(fresh)
    for each in connections:
        end_transaction(each, own[id(each)], any(is_file(path) for _, path, _, _ in listed))
        changed = settings_of(each).items() - defaults.items()
        own[id(each)]["settings"] = sorted(
            changed, key=lambda pair: [*LOCKS, pair[0][0]].index(pair[0][0]) if pair[0][0] in LOCKS else -1
        )
    with suppress(duckdb.Error):  # The worker's DuckDB would spill to the same files.
        ask(shared, "SET max_temp_directory_size = '0B'")
    for each in connections:
        own[id(each)].update(temporary_objects(each, own[id(each)], saving))
    losses: dict[str, str] = {}
    attached = [
        (name, path, kind, is_read_only, None if is_file(path) else image_of(shared, name, losses, saving))
        for name, path, kind, is_read_only in sorted(listed, key=lambda row: row[0] != main)
    ]
    with suppress(duckdb.Error):
        if ask(shared, "FROM duckdb_secrets() WHERE NOT persistent"):
            losses["secrets"] = "DuckDB does not show the values of its secrets"
    extensions = []
    with suppress(duckdb.Error):
        loaded = (
            "SELECT extension_name FROM duckdb_extensions() WHERE loaded AND install_path <> '(BUILT-IN)'"
        )
        extensions = [name for (name,) in ask(shared, loaded)]
    return {"connections": own, "attached": attached, "extensions": extensions, "losses": losses}


def is_file(path: str | None) -> bool:
    return bool(path) and not str(path).startswith(":memory:")


def unread_rows(connection: Any) -> Any:
    """What `execute` has left for a fetch, as a query that gives it again, or None."""
    try:
        columns = [(column[0], str(column[1])) for column in connection.description or ()]
        rows = connection.fetchmany(MOST_UNREAD_ROWS + 1) if columns else None
    except duckdb.Error:
        return None
    return None if rows is None else (columns, rows)


def give_again(connection: Any, columns: list[tuple[str, str]], rows: list[Any]) -> Any:
    def column(at: int, name: str, kind: str) -> str:
        # A parameter makes DuckDB import pandas, which most results are too plain to be worth.
        if all(type(row[at]) in (int, bool, str) and "\0" not in str(row[at]) for row in rows):
            source = f"[{', '.join(literal(str(row[at])) for row in rows)}]"
        else:
            source = "?"
            values.append([row[at] for row in rows])
        return f"unnest({source}::{kind}[]) AS {quoted(name)}"

    values: list[object] = []
    return connection.execute(
        f"SELECT {', '.join(column(at, *each) for at, each in enumerate(columns))}", values
    )


def end_transaction(connection: Any, own: dict[str, Any], has_files: bool) -> None:
    try:
        is_open = ask(connection, "SELECT txid_current()") == ask(connection, "SELECT txid_current()")
    except duckdb.Error:  # An aborted transaction refuses every query.
        is_open = True
    if is_open and has_files:  # A rollback could write to the worker's files.
        raise Refused("a connection to a DuckDB file cannot be saved while it has a transaction open")
    if is_open:
        ask(connection, "ROLLBACK")
        own["losses"]["transaction"] = "it was not committed, so the database is as it was before it"


def settings_of(connection: Any) -> dict[tuple[str, str], str]:
    rows = ask(connection, "SELECT name, scope, value FROM duckdb_settings() WHERE value IS NOT NULL")
    return {(name, scope): value for name, scope, value in rows if name != "schema"}


def image_of(connection: Any, name: str, losses: dict[str, str], saving: Saving) -> bytes | None:
    here = f"database_name = {literal(name)}"
    for schema, view, sql in ask(
        connection, f"SELECT schema_name, view_name, sql FROM duckdb_views() WHERE {here} AND NOT internal"
    ):
        if POINTER.search(sql) if sql else reads_python(connection, quoted(name, schema, view)):
            losses[f"view {view}"] = "it was made from a Python object, and not from SQL"
            ask(connection, f"DROP VIEW {quoted(name, schema, view)}")
    return written_by(connection, copying(connection, name, COPY), saving)


def reads_python(connection: Any, view: str) -> bool:
    """A view that a relation made has no SQL to look at, so its plan is read."""
    ask(connection, "SET explain_output = 'all'")
    with suppress(duckdb.Error):
        return bool(
            re.search(
                "PANDAS_SCAN|ARROW_SCAN|PYTHON_|CHUNK_GET", str(ask(connection, f"EXPLAIN FROM {view}"))
            )
        )
    return True


def copying(connection: Any, source: str, target: str) -> Iterator[str]:
    """DuckDB's own copy takes no heed of foreign keys, so here a table is filled after those it needs."""
    copy, here = (
        f"COPY FROM DATABASE {quoted(source)} TO {quoted(target)}",
        f"database_name = {literal(source)}",
    )
    keys = f"FROM duckdb_constraints() WHERE {here} AND constraint_type = 'FOREIGN KEY'"
    references = set(ask(connection, f"SELECT schema_name, table_name, lower(referenced_table) {keys}"))
    yield f"{copy} (SCHEMA)" if references else copy
    tables = f"SELECT schema_name, table_name, table_oid, sql FROM duckdb_tables() WHERE {here}"
    left = ask(connection, tables) if references else []
    while left:
        table = next(
            each
            for each in left
            if not any((*each[:2], other[1].lower()) in references for other in left if other is not each)
        )
        left.remove(table)
        schema, name, number, sql = table
        rows = f"SELECT {stored_columns(connection, source, number, sql)} FROM {quoted(source, schema, name)}"
        insert = f"INSERT INTO {quoted(target, schema, name)} {rows}"
        if (schema, name, name.lower()) not in references:
            yield insert
            continue
        for (row,) in ask(connection, f"SELECT rowid FROM {quoted(source, schema, name)} ORDER BY 1 ASC"):
            yield f"{insert} WHERE rowid = {row}"


def stored_columns(connection: Any, database: str, table: int, sql: str) -> str:
    here = f"table_oid = {table} AND database_name = {literal(database)} ORDER BY column_index ASC"
    described = ask(connection, f"SELECT column_name, column_default FROM duckdb_columns() WHERE {here}")
    return ", ".join(quoted(name) for name, default in described if not is_generated(name, default, sql))


def written_by(connection: Any, statements: Iterable[str], saving: Saving) -> bytes:
    with scratch_file(saving.ambient.temp, saving.writer.on_progress) as path:
        # Small blocks keep a small database small.
        version = ", STORAGE_VERSION 'latest'" if hasattr(duckdb, "SQLExpression") else ""
        ask(connection, f"ATTACH {literal(path)} AS {COPY} (READ_WRITE, BLOCK_SIZE 16384{version})")
        try:
            for statement in (*statements, f"CHECKPOINT {COPY}"):
                ask(connection, statement)
        finally:
            ask(connection, f"DETACH {COPY}")
        return contents_of(path)


def temporary_objects(connection: Any, own: dict[str, Any], saving: Saving) -> dict[str, Any]:
    """DuckDB copies no temporary object, so each is given as a statement, in the order of their making."""
    made = ask(connection, "SELECT sequence_oid, sql FROM duckdb_sequences() WHERE temporary")
    for number, name in ask(
        connection, f"SELECT type_oid, type_name FROM duckdb_types() WHERE {OWN_TEMPORARY}"
    ):
        definition = ask(connection, f"SELECT typeof(NULL::{quoted(name)})")[0][0]
        made.append((number, f"CREATE TEMP TYPE {quoted(name)} AS {definition}"))
    copies = []
    tables = f"SELECT table_oid, table_name, sql FROM duckdb_tables() WHERE {OWN_TEMPORARY} ORDER BY 1"
    for number, name, sql in ask(connection, tables):
        stored = stored_columns(connection, "temp", number, sql)
        copies.append(f"CREATE TABLE {COPY}.t{number} AS SELECT {stored} FROM temp.{quoted(name)}")
        made.append((number, f"{sql} INSERT INTO temp.{quoted(name)} FROM {COPY}.t{number}"))
    made += ask(connection, "SELECT index_oid, sql FROM duckdb_indexes() WHERE database_name = 'temp'")
    registered = []
    for number, name, sql in ask(
        connection, f"SELECT view_oid, view_name, sql FROM duckdb_views() WHERE {OWN_TEMPORARY}"
    ):
        if sql and not POINTER.search(sql):
            made.append((number, sql))
        elif ("view", name.lower()) in notes_on(connection).calls:
            registered.append(name.lower())
        else:
            own["losses"][f"view {name}"] = "it was made from a Python object, and not from SQL"
    statements = [sql for _, sql in sorted([*made, *temporary_macros(connection)])]
    for name, value, kind in ask(connection, "SELECT name, value, type FROM duckdb_variables()"):
        value = ask(connection, f"SELECT getvariable({literal(name)})::VARCHAR")[0][0]
        statements.append(
            f"SET VARIABLE {quoted(name)} = {literal(value)}" + (f"::{kind}" if value is not None else "")
        )
    with suppress(duckdb.CatalogException):
        prepared = ask(connection, "SELECT name, statement FROM duckdb_prepared_statements()")
        statements += [f"PREPARE {quoted(name)} AS {statement}" for name, statement in prepared]
    if own["unread"] and not can_be_given_again(connection, *own["unread"]):
        own["losses"]["unread result"] = "its rows are too many, or of a type that Python would change"
        own["unread"] = None
    image = written_by(connection, copies, saving) if copies else None
    return {"statements": statements, "image": image, "registered": registered}


def is_generated(column: str, default: str | None, sql: str) -> bool:
    name = f"{re.escape(column)}|{re.escape(quoted(column))}"
    definition = rf"[( ](?:{name}) [\w ]+(?:\([^)]*\))?[\[\]\d]* GENERATED ALWAYS"
    return default is not None and re.search(definition, sql) is not None


def can_be_given_again(connection: Any, columns: list[Any], rows: list[Any]) -> bool:
    with suppress(duckdb.Error):
        return len(rows) <= MOST_UNREAD_ROWS and repr(
            give_again(connection, columns, rows).fetchall()
        ) == repr(rows)
    return False


def temporary_macros(connection: Any) -> list[tuple[int, str]]:
    columns = "function_oid, function_name, function_type, macro_definition"
    bodies: dict[tuple[int, str, str], list[str]] = {}
    for *macro, body in ask(connection, f"SELECT {columns} FROM duckdb_functions() WHERE {OWN_TEMPORARY}"):
        bodies.setdefault((*macro,), []).append(body)
    made = []
    for (number, name, kind), overloads in bodies.items():
        table = "TABLE " if kind == "table_macro" else ""
        signatures: list[str] = []
        try:
            ask(connection, f"{'FROM' if table else 'SELECT'} {quoted(name)}(sessionwell_unknown := 1)")
        except duckdb.BinderException as error:  # Only this message shows the parameters' defaults.
            signatures = re.findall(rf"^\s+{re.escape(name)}(\(.*\))$", str(error), re.MULTILINE)
        if len(signatures) != len(overloads):
            raise Refused(f"its temporary macro {name} cannot be saved")
        forms = ", ".join(f"{signature} AS {table}{body}" for signature, body in zip(signatures, overloads))
        made.append((number, f"CREATE TEMP MACRO {quoted(name)}{forms}"))
    return made


def open_database(
    name: str, options: dict[str, Any], extensions: list[str], attached: list[Any]
) -> list[Any]:
    """Returns the arguments that connect to it again, and the first connection, for `connect` to take."""
    name = existing(name)
    connection = duckdb.connect(name or ":memory:", **options)
    for extension in extensions:
        connection.load_extension(extension)
    for at, (alias, path, kind, is_read_only, image) in enumerate(attached):
        if at:
            mode = ", READ_ONLY" if is_read_only else ""
            source = literal(existing(path) if is_file(path) else ":memory:")
            ask(connection, f"ATTACH {source} AS {quoted(alias)} (TYPE {kind}{mode})")
        if image:
            run_beside(connection, image, copying(connection, COPY, alias))
    return [name, options, lambda: connection, True]


def existing(name: str) -> str:
    if name.startswith(os.sep) and not os.path.exists(name := Loading.moved(name)):
        raise Refused(f"its database file is gone: {name}")
    return name


@contextmanager
def without_progress_bar(connection: Any) -> Iterator[None]:
    """A slow copy would print one into the next run's output."""
    is_shown = ask(connection, "SELECT current_setting('enable_progress_bar')")[0][0]
    ask(connection, "SET enable_progress_bar = false")
    yield
    ask(connection, f"SET enable_progress_bar = {is_shown}")


def run_beside(connection: Any, image: bytes | None, statements: Iterable[str]) -> None:
    if image is not None:
        with as_a_file(image) as path, without_progress_bar(connection):
            ask(connection, f"ATTACH {literal(path)} AS {COPY} (READ_ONLY)")
            run_beside(connection, None, statements)
            ask(connection, f"DETACH {COPY}")
        return
    for statement in statements:
        # A view may read a data frame by its variable's name, which DuckDB looks up in its caller.
        eval("lambda _run, _sql: _run(_sql)", Loading.namespace)(connection.execute, statement)


def connect(database: list[Any], parent: Any) -> Any:
    name, options, first, is_untaken = database
    if parent is not None and not is_closed(parent):
        return parent.cursor()
    if is_untaken:
        database[2:] = weakref.ref(first()), False
        return first()
    return duckdb.connect(name, **options) if name else first().cursor()


def set_up(connection: Any, state: tuple[Any, ...]) -> None:
    calls, own = state
    for name, arguments, options in calls:
        getattr(connection, name)(*arguments, **options)
    changes = [pair for pair in own["settings"] if pair not in settings_of(connection).items()]
    for (name, scope), value in changes:
        if name not in LOCKS:
            set_setting(connection, name, scope, value)
    run_beside(connection, own["image"], own["statements"])
    for (name, scope), value in changes:
        if name in LOCKS:
            set_setting(connection, name, scope, value)
    if own["unread"]:
        give_again(connection, *own["unread"])


def set_setting(connection: Any, name: str, scope: str, value: str) -> None:
    with suppress(duckdb.Error):
        if scope == "LOCAL":
            ask(connection, f"SET SESSION {quoted(name)} = {literal(Loading.moved(value))}")
            return
    ask(connection, f"SET {quoted(name)} = {literal(Loading.moved(value))}")


def closed_connection() -> Any:
    with duckdb.connect() as connection:
        return connection


def new_type(name: str) -> object:
    return duckdb.sqltype(name)


def relation_recipe(relation: Any, saving: Saving) -> Recipe:
    database_of(default_connection(duckdb))
    known = [
        each
        for each in (reference() for reference, _ in list(Duck.notes.values()))
        if type(each) is duckdb.DuckDBPyConnection and not is_closed(each)
    ]
    sql, frames = relation.sql_query(), {}
    if addresses := {int(address, 16) for address in FRAME.findall(sql)}:
        for frame in (each for each in gc.get_objects() if id(each) in addresses):
            frames[f"frame_{id(frame):x}"] = frame
            sql = sql.replace(f"pandas_scan({id(frame):#x})", f"frame_{id(frame):x}")

    def find_owner() -> int:
        for connection in known:
            with suppress(Refused):  # The marks below would spoil a later survey.
                survey_of(database_of(connection), saving)
                ask(connection, f"SET VARIABLE sessionwell_owner = {id(connection)}")
        try:
            owner: int = (
                relation.limit(0).aggregate("count(*) + getvariable('sessionwell_owner')").fetchall()[0][0]
            )
            again = new_relation(next(each for each in known if id(each) == owner), sql, frames, "", 0)
            if (again.columns, again.types) == (relation.columns, relation.types):
                return owner
        except (duckdb.Error, StopIteration, IndexError):
            pass
        raise Refused("a DuckDB relation that its connection cannot make again from SQL cannot be saved")

    if POINTER.search(sql):
        raise Refused("a DuckDB relation over fetched rows, parameters or an Arrow object cannot be saved")
    owner = read_aside(saving, relation, find_owner)
    connection = next(each for each in known if id(each) == owner)
    return new_relation, (connection, sql, frames, relation.alias, notes_on(relation).rows_fetched)


def new_relation(connection: Any, sql: str, frames: dict[str, object], alias: str, rows_fetched: int) -> Any:
    # DuckDB looks for the frames among its caller's variables.
    relation = eval("connection.sql(sql)", {**frames, "connection": connection, "sql": sql})
    relation = relation.set_alias(alias) if alias else relation
    if rows_fetched:
        relation.fetchmany(rows_fetched)
    return relation


def default(_: Ambient) -> Call:
    return Call(set_default, (default_connection(duckdb),))


def set_default(connection: Any) -> None:
    if not is_closed(connection):
        duckdb.set_default_connection(connection)
        Duck.default = connection


SETTINGS = {"DuckDB's default connection": default}
ACCOUNTED_FOR = ("duckdb", "_duckdb")
