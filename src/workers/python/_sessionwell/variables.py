"""Describes a session's variables without running any of the user's code."""

from __future__ import annotations

import sys
from contextlib import suppress
from itertools import islice
from types import FunctionType, ModuleType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .protocol import DescribeReply, Variable

MOST_DESCRIBED = 5000
SIZED: tuple[Any, ...] = (str, bytes, bytearray, list, tuple, set, frozenset, dict)
# A lazy frame would run its query to tell a shape, so only these are asked.
SHAPED = {"numpy", "pandas", "polars", "torch", "scipy", "xarray", "pyarrow", "jaxlib", "geopandas"}
MOST_COLUMNS = 200  # @limit describedColumns
# A longer value is left out and never cut, since a cut granted value would escape its mask.
LONGEST_VALUE = 100  # @limit describedValueCharacters
MOST_ITEMS = 12
FIRST_ROWS = 10
SCALARS = (type(None), bool, int, float, complex, str)
CONTAINERS = (list, tuple, set, frozenset, dict)
READABLE_AS_TEXT = {"datetime", "decimal", "fractions", "pathlib", "uuid"}


def describe(namespace: dict[str, Any]) -> DescribeReply:
    shown = [
        (name, value)
        for name, value in list(namespace.items())
        if isinstance(name, str) and not name.startswith("_") and not issubclass(type(value), ModuleType)
    ]
    return {"variables": [describe_one(*pair) for pair in shown[:MOST_DESCRIBED]], "total": len(shown)}


def describe_one(name: str, value: Any) -> Variable:
    kind: Any = type(value)
    facts: Variable = {"name": name, "type": kind.__name__}
    with suppress(Exception):
        library = kind.__module__.partition(".")[0]
        text = text_of(value, library)
        if text is not None and len(text) <= LONGEST_VALUE:
            facts["value"] = text
        if library in SHAPED and hasattr(kind, "shape"):
            if text is None:
                facts["shape"] = [int(length) for length in value.shape]
                add_layout(facts, value, library)
        elif base := next((base for base in SIZED if issubclass(kind, base)), None):
            facts["size"] = base.__len__(value)
        elif library == "builtins" and text is None and not callable(value):
            facts["bytes"] = sys.getsizeof(value)
    return facts


def text_of(value: Any, library: str) -> str | None:
    kind = type(value)
    if is_short_scalar(value) or kind is range:
        return repr(value)
    if any(kind is container for container in CONTAINERS) and len(value) <= MOST_ITEMS:
        items = [*value, *value.values()] if kind is dict else value
        return repr(value) if all(map(is_short_scalar, items)) else None
    if kind is FunctionType and value.__module__ == "__main__":
        code = value.__code__
        return f"{code.co_name}({', '.join(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])})"
    is_scalar = (library == "numpy" and issubclass(kind, sys.modules["numpy"].generic)) or (
        library == "pandas" and kind.__name__ in ("Timestamp", "Timedelta", "Period")
    )
    return str(value) if is_scalar or library in READABLE_AS_TEXT else None


def is_short_scalar(value: Any) -> bool:
    kind = type(value)
    if kind is str:
        return len(value) <= LONGEST_VALUE
    if kind is int:
        return bool(value.bit_length() <= 4 * LONGEST_VALUE)
    return any(kind is scalar for scalar in SCALARS)


def add_layout(facts: Variable, value: Any, library: str) -> None:
    """Adds a frame's columns, or an array's element type."""
    kind = type(value)
    if hasattr(kind, "dtype"):
        facts["dtype"] = str(value.dtype)
        return
    if library == "pyarrow":
        columns: Any = ((field.name, field.type) for field in value.schema)
    elif hasattr(kind, "columns"):
        columns = zip(value.columns, value.dtypes)
    else:
        return
    facts["columns"] = [f"{name}: {dtype}" for name, dtype in islice(columns, MOST_COLUMNS)]


def first_rows(frame: Any) -> list[list[str]]:
    """Gives the names of a frame's columns and then its first rows, or nothing for any other value."""
    with suppress(Exception):
        library = type(frame).__module__.partition(".")[0]
        rows: list[Any] = []
        if library in ("pandas", "geopandas"):
            head = frame.iloc[:FIRST_ROWS, :MOST_COLUMNS]
            rows = [[head.index.name or "", *head.columns], *head.itertuples(name=None)]
        elif library == "polars":
            rows = [frame.columns, *frame.head(FIRST_ROWS).rows()]
        elif library == "pyarrow":
            columns = frame.slice(0, FIRST_ROWS).columns[:MOST_COLUMNS]
            rows = [frame.schema.names, *zip(*(column.to_pylist() for column in columns))]
        return [[cell_text(cell) for cell in row[: MOST_COLUMNS + 1]] for row in rows]
    return []


def cell_text(cell: Any) -> str:
    kind = type(cell)
    library = kind.__module__.partition(".")[0]
    is_plain = kind is str or (library == "pandas" and kind.__name__ in ("NAType", "NaTType", "Interval"))
    text = str(cell) if is_plain else text_of(cell, library)
    if text is None:
        return f"<{kind.__name__}>"
    return text if len(text) <= LONGEST_VALUE else f"<{len(text)} characters>"
