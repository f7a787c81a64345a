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


def least_counts(ranks: dict[str, int], values: dict[str, Any]) -> dict[str, int]:
    """The count to reach before each large value, and before each rank of what those may refer to."""
    names = sorted(ranks, key=ranks.__getitem__)
    large = [name for name in names if holds_many_objects(values[name])]
    if not large:
        return {}
    firsts = {ranks[name]: name for name in reversed(names[: names.index(large[-1])])}
    counts = {name: rank * ROUND for rank, name in firsts.items() if rank}
    return {**counts, **{name: (ranks[name] + 1) * ROUND for name in large}}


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


def pad(writer: Writer, least: int, save: Callable[[object], str | None]) -> None:
    # Counting the memo would copy it. The pickle of a pair of one object holds that object's number.
    probe: list[object] = []
    if save((probe, probe)) is not None:
        return
    reference = writer.last_frame.partition(b"]\x94")[2]
    number = int.from_bytes(reference[1:2] if reference[:1] == b"h" else reference[1:5], "little")
    save([[] for _ in range(max(least - number, -number % ROUND))])
