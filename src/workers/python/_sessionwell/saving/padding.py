"""Keeps a large value's pickle the same when the variables before it change.

A pickle refers to an object that it has met by a number, which counts all the objects before. Empty lists
round that count up, so that a new import or a longer list does not renumber every row.
"""

from __future__ import annotations

import gc
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

from .container import Writer
from .natives import is_a

ROUND = 4096
MANY_OBJECTS = 10_000
MOST_LOOKS = 200
CONTAINERS = (list, tuple, dict, set, frozenset)
NOT_DATA = (str, bytes, int, float, type, ModuleType, FunctionType)


def names_to_pad(ranks: dict[str, int], values: dict[str, Any]) -> set[str]:
    """The large values, and the first of each rank before them, since large values refer to definitions."""
    names = sorted(ranks, key=ranks.__getitem__)
    large = [name for name in names if holds_many_objects(values[name])]
    if not large:
        return set()
    firsts = {ranks[name]: name for name in reversed(names[: names.index(large[-1])])}
    return {*large, *firsts.values()}


def holds_many_objects(value: object) -> bool:
    """Looks only near the top, and runs no code of the value's. A wrong answer costs only bytes."""
    parts: list[Any] = [value]
    for part in parts:
        if issubclass(type(part), NOT_DATA):
            continue
        if any(type(part) is kind for kind in CONTAINERS) and len(part) >= MANY_OBJECTS:
            return True
        if type(part).__name__ == "ndarray" and is_a(part, "numpy", "ndarray"):
            if part.dtype.hasobject and part.size >= MANY_OBJECTS:
                return True
        elif len(parts) < MOST_LOOKS:
            inner = gc.get_referents(part)
            if len(inner) >= MANY_OBJECTS:
                return True
            parts += inner[:MOST_LOOKS]
    return False


def pad(writer: Writer, save: Callable[[object], str | None]) -> None:
    # Counting the memo would copy it. The pickle of a pair of one object holds that object's number.
    probe: list[object] = []
    if save((probe, probe)) is not None:
        return
    reference = writer.last_frame.partition(b"]\x94")[2]
    number = int.from_bytes(reference[1:2] if reference[:1] == b"h" else reference[1:5], "little")
    save([[] for _ in range(-number % ROUND)])
