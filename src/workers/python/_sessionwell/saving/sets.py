"""Keeps the order in which a set iterates.

That order depends on how the set was filled and emptied, and pickle fills it afresh. So where the order
would change, the table's layout is saved, and loading moves the same elements back to their slots.
"""

from __future__ import annotations

import gc
import pickle
import sys
from collections import deque
from collections.abc import Callable
from typing import Any

from .scope import COSTS_ONE_VARIABLE, Call, Refused, reason_for
from .set_tables import Layout, tables

NAME = "the order of sets"
SETS = (set, frozenset)
CONTAINERS = (list, tuple, dict, deque, *SETS)
BY_ADDRESS = (
    "it holds a set whose elements are hashed by their address, so that set iterates in another order"
)


def sets_saved_by(pickler: pickle.Pickler) -> list[Any]:
    # From Python 3.12 on the collector lists the memo, which is far cheaper than a copy.
    saved = (
        gc.get_referents(pickler)
        if sys.version_info >= (3, 12)
        else [value for _, value in pickler.memo.copy().values()]
    )
    kinds = {id(kind) for kind in set(map(type, saved)) if issubclass(kind, SETS)}
    return [one for one in saved if id(type(one)) in kinds and len(one) > 1] if kinds else []


def save_order(
    pickler: pickle.Pickler, variables: dict[str, object], add: Callable[[Callable[[], object]], str | None]
) -> dict[str, str]:
    """Call it after all else is saved. `add` saves one setting. Returns what will not come back."""
    by_address: set[int] = set()
    layouts = []
    try:
        for one in sets_saved_by(pickler):
            items = list(one)
            if is_any_hashed_by_address(items):
                by_address.add(id(one))
            elif not refills_alike(one, items):
                layouts.append((one, items, tables().read(one)))
        reason = add(lambda: Call(restore_order, (layouts,))) if layouts else None
    except COSTS_ONE_VARIABLE as error:
        reason = reason_for(error)
    skipped = {f"the order in {name}": BY_ADDRESS for name in holders_of(by_address, variables)}
    return {**skipped, NAME: reason} if reason else skipped


def is_any_hashed_by_address(items: Any) -> bool:
    for kind in set(map(type, items)):
        if next(base for base in kind.__mro__ if "__hash__" in vars(base)) is object:
            return True
        if issubclass(kind, float) and sys.version_info >= (3, 10):
            if any(one != one for one in items if type(one) is kind):
                return True
        elif issubclass(kind, (tuple, frozenset)) and is_any_hashed_by_address(
            [part for one in items if type(one) is kind for part in one]
        ):
            return True
    return False


def refills_alike(one: Any, items: list[object]) -> bool:
    """The table's size and slots count too, since they decide where later elements go."""
    twin = set(items)
    slack = type(one).__basicsize__ - set.__basicsize__
    return (
        set.__sizeof__(twin) + slack == (set if isinstance(one, set) else frozenset).__sizeof__(one)
        and list(twin) == items
        and (isinstance(one, frozenset) or tables().are_alike(one, twin))
    )


def restore_order(layouts: list[tuple[Any, list[object], Layout]]) -> None:
    is_restored = [tables().write(one, items, layout) or list(one) == items for one, items, layout in layouts]
    if not all(is_restored):
        raise Refused("the elements of a set have other hashes now, so that set iterates in another order")


def holders_of(wanted: set[int], variables: dict[str, object]) -> list[str]:
    """The variables that lead to one of those sets through plain containers and the cells' classes.

    A set inside a library's object is left out: libraries cannot rely on its order, and figures hold many.
    """
    names = []
    for name, value in variables.items() if wanted else ():
        seen: set[int] = set()
        level = [value]
        while level and wanted.isdisjoint(seen):
            kinds = {id(kind) for kind in set(map(type, level)) if is_open(kind)}
            fresh = {id(one): one for one in level if id(type(one)) in kinds and id(one) not in seen}
            seen.update(fresh)
            level = gc.get_referents(*fresh.values())
        if not wanted.isdisjoint(seen):
            names.append(name)
    return names


def is_open(kind: type) -> bool:
    return kind.__module__ == "__main__" or (
        issubclass(kind, CONTAINERS) and kind.__module__ in ("builtins", "collections")
    )
