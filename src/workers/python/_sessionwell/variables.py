"""Describes a session's variables without printing their values, or running any of the user's code."""

from __future__ import annotations

import sys
from contextlib import suppress
from types import ModuleType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .protocol import DescribeReply, Variable

MOST_DESCRIBED = 5000
SIZED: tuple[Any, ...] = (str, bytes, bytearray, list, tuple, set, frozenset, dict)
# A lazy frame would run its query to tell a shape, so only these are asked.
SHAPED = {"numpy", "pandas", "polars", "torch", "scipy", "xarray", "pyarrow", "jaxlib"}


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
        if kind.__module__.partition(".")[0] in SHAPED and hasattr(kind, "shape"):
            facts["shape"] = [int(length) for length in value.shape]
        elif base := next((base for base in SIZED if issubclass(kind, base)), None):
            facts["size"] = base.__len__(value)
        elif kind.__sizeof__ is object.__sizeof__ or kind.__module__ == "builtins":
            facts["bytes"] = sys.getsizeof(value)
    return facts
