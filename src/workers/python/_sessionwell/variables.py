"""Describes a session's variables without printing their values."""

from __future__ import annotations

import sys
from contextlib import suppress
from types import ModuleType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MOST_DESCRIBED = 5000
SIZED = (str, bytes, bytearray, list, tuple, set, frozenset, dict)
# A lazy frame would run its query to tell a shape, so only these are asked.
SHAPED = {"numpy", "pandas", "polars", "torch", "scipy", "xarray", "pyarrow", "jaxlib"}


def describe(namespace: dict[str, Any]) -> dict[str, Any]:
    shown = [
        (name, value)
        for name, value in list(namespace.items())
        if isinstance(name, str) and not name.startswith("_") and not isinstance(value, ModuleType)
    ]
    return {"variables": [describe_one(*pair) for pair in shown[:MOST_DESCRIBED]], "total": len(shown)}


def describe_one(name: str, value: Any) -> dict[str, Any]:
    kind = type(value)
    facts: dict[str, Any] = {"name": name, "type": kind.__name__}
    with suppress(Exception):
        if kind.__module__.partition(".")[0] in SHAPED and hasattr(kind, "shape"):
            facts["shape"] = [int(length) for length in value.shape]
        elif issubclass(kind, SIZED):
            facts["size"] = len(value)
        else:
            facts["bytes"] = sys.getsizeof(value)
    return facts
