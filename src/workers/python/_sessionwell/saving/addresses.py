"""Finds values that hold the `id()` of a saved object, which will have another once it is loaded."""

from __future__ import annotations

import gc
from collections import deque
from collections.abc import Container
from types import CellType, FunctionType

from .inside import is_own_class

REASON = "it came back, but holds the id() of an object, and objects have other ids after a restore"
MOST_OBJECTS = 1_000_000


def holds_an_address(value: object, saved: Container[int]) -> bool:
    level = [value]
    seen: set[int] = set()
    while level and len(seen) < MOST_OBJECTS:
        if any(type(each) is int and each in saved for each in level):
            return True
        holders = {id(each): each for each in level if id(each) not in seen and is_holder(each)}
        seen.update(holders)
        functions = [each for each in level if type(each) is FunctionType]
        parts = [part for each in functions for part in (each.__closure__, each.__defaults__) if part]
        level = [*gc.get_referents(*holders.values()), *(part for part in parts if id(part) not in seen)]
    return False


def is_holder(value: object) -> bool:
    kind = type(value)
    if kind is str or kind is int or kind is float:
        return False
    if issubclass(kind, type):
        return value.__module__ == "__main__"
    return (
        issubclass(kind, (dict, list, tuple, set, frozenset, deque, CellType))
        or kind.__module__ == "__main__"
        or is_own_class(kind)
    )
