"""Finds weak references whose object nothing saved holds, so that it would be gone once it is loaded."""

from __future__ import annotations

import gc
import weakref
from collections.abc import Callable, Container
from types import ModuleType
from typing import Any

REASON = "it came back, but without an object that it refers to weakly, and that no saved variable holds"
MOST_OBJECTS = 2_000_000
TARGETS: dict[int, Callable[[Any], list[object]]] = {
    id(weakref.ref): lambda reference: [each for each in [reference()] if each is not None],
    id(weakref.WeakSet): list,
    id(weakref.WeakKeyDictionary): list,
    id(weakref.WeakValueDictionary): lambda mapping: list(mapping.values()),
}


def not_held(targets: set[int], values: list[object], modules_globals: Container[int]) -> set[int]:
    """The ids among `targets` that no chain of strong references leads to from `values`."""
    seen: set[int] = set()
    level = values
    while level and targets and len(seen) < MOST_OBJECTS:
        fresh = {id(each): each for each in level if id(each) not in seen}
        seen.update(fresh)
        targets = targets - fresh.keys()
        inner = (
            each for at, each in fresh.items() if at not in modules_globals and type(each) is not ModuleType
        )
        level = gc.get_referents(*inner)
    return set() if level else targets
