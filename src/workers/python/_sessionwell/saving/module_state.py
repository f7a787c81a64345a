"""The state inside modules: all the data of the project's own, and what cells have changed in libraries.

Everything else is saved and loaded with the modules as their imports left them. So the changes are taken out
for the length of a save, and put in at the very end of a load.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from types import BuiltinMethodType, CellType, FunctionType, MethodType, ModuleType
from typing import Any

from ..watching import knowledge
from ..watching.groups import Group, kinds_of
from ..watching.judging import ASSIGNED, MADE
from ..watching.places import (
    ATOMS,
    ATTRIBUTES,
    HIDDEN,
    SEQUENCE,
    WHOLE,
    Place,
    put,
)
from ..watching.watch import Change, Watch
from .inside import is_left_to_the_import, way_to
from .libraries import accounts_for
from .libraries.functools import CACHED, cache_contents, refill_cache
from .scope import Call

ITS_IDENTITY = ("__name__", "__package__", "__file__", "__doc__")
VALUE_TYPES = (dict, list, tuple, set, frozenset, range, MethodType)


class Slot:
    """One thing to put back. `certainty` is 0 for data that no run is known to have changed."""

    def __init__(self, place: Place, key: Any, change: Change | None = None) -> None:
        self.place = place
        self.key = key
        self.value = place.value_at(key)
        self.original = change.original if change else self.value
        self.certainty = change.certainty if change else 0
        self.cells = change.cells if change else []

    def label(self) -> str:
        return ".".join(self.place.names(self.key)) or "its state"

    def is_missed(self, reason: str, watch: Watch) -> bool:
        """Whether anything may be lost if only the import makes this. It opens a connection anew."""
        if self.certainty:
            return self.certainty >= MADE
        kind = type(self.value)
        maker = watch.groups.get(kind.__module__)
        changes_unseen = hasattr(kind, "digest") or (
            hasattr(kind, "__next__") and kind.__module__ == "itertools"
        )
        is_foreign = (
            maker is not None
            and not maker.is_standard
            and "cannot pickle" in reason
            and kind.__name__ in reason
        )
        return changes_unseen or is_foreign or kinds_of(kind, is_familiar=False) is None or " too " in reason

    def saved(self) -> tuple[Any, ...]:
        value, kept = self.value, {}
        if self.place.kind == SEQUENCE and type(self.original) is list:
            # What the import put in a registry stays the import's own object.
            first = {id(each): at for at, each in enumerate(self.original) if id(type(each)) not in ATOMS}
            kept = {at: first[id(each)] for at, each in enumerate(value) if id(each) in first}
            value = [None if at in kept else each for at, each in enumerate(value)]
        return (
            Call(*way_to(self.place)),
            self.place.kind,
            self.key is WHOLE,
            self.key,
            value,
            kept,
            self.cells,
        )


def slots_by_module(watch: Watch, held_by_libraries: Any) -> dict[str, list[Slot]]:
    """A project's module stands for itself, and a library's for its package."""
    slots = {
        (place, key): Slot(place, key)
        for group in watch.unfamiliar
        if group.is_own
        for place, key in data_of(group, watch)
        if id(place.last[key]) not in held_by_libraries
    }
    inner = []
    for change in watch.changes.values():
        if holder := copied_holder(change, slots):
            inner.append((holder, change))
        elif not is_accounted_for(change):
            with suppress(Exception):  # A property may fail to give its value.
                slots[change.place, change.key] = Slot(change.place, change.key, change)
    for holder, change in inner:
        slots[holder].certainty = max(slots[holder].certainty, change.certainty)
        slots[holder].cells = sorted({*slots[holder].cells, *change.cells})
    found: dict[str, list[Slot]] = {}
    for slot in slots.values():
        group = slot.place.group
        package = group.package.lstrip("_") if group.is_standard else group.package
        found.setdefault(group.name if group.is_own else package, []).append(slot)
    return found


def is_accounted_for(change: Change) -> bool:
    place = change.place
    is_patch = change.certainty == ASSIGNED and place.is_namespace() and callable(place.value_at(change.key))
    return (
        not is_patch
        and not place.group.is_own
        and accounts_for(place.group.name, ".".join(place.names(change.key)))
    )


def data_of(group: Group, watch: Watch) -> Iterator[tuple[Place, str]]:
    for place in group.places:
        kind = type(place.target)
        if place.anchor or place.kind != ATTRIBUTES:
            continue
        if place is group.root or kind is CellType:
            keys = [key for key in place.last if key not in ITS_IDENTITY and key not in knowledge.BOOKKEEPING]
        elif kind is FunctionType:
            keys = [
                key for key, value in place.last.items() if key[:2] != "__" or id(value) in watch.finder.seen
            ]
            keys = [key for key in keys if key != "__closure__"]
        elif (
            kind is type or kind.__name__ == "ABCMeta"
        ):  # Any other metaclass has its own use for attributes.
            keys = [key for key in place.last if key[:2] != "__" and key not in knowledge.BOOKKEEPING]
        else:
            continue
        yield from ((place, key) for key in keys if is_data(place.last[key], watch))


def is_data(value: object, watch: Watch) -> bool:
    kind = type(value)
    if id(kind) in ATOMS or any(kind is each for each in VALUE_TYPES):
        return True
    if kind is BuiltinMethodType:
        return not isinstance(value.__self__, (ModuleType, type, type(None)))  # type: ignore[attr-defined]
    if issubclass(kind, type) or hasattr(kind, "__get__"):
        return False
    place = watch.finder.seen.get(id(value))
    if place:
        return place.group.is_own and not is_left_to_the_import(place)
    return kinds_of(kind, is_familiar=False) != ()


def copied_holder(change: Change, slots: dict[tuple[Place, Any], Slot]) -> tuple[Place, Any] | None:
    """The slot whose data is saved whole, and so has this change in it."""
    if change.place.group.is_own:
        for place in change.place.line():
            if place.parent is None or is_left_to_the_import(place):
                break
            if (place.parent, place.key) in slots:
                return place.parent, place.key
    return None


def caches_of(watch: Watch) -> Iterator[tuple[str, str, Callable[[], Call]]]:
    """What the project's own functions have remembered."""
    for place in [place for group in watch.unfamiliar if group.is_own for place in group.places]:
        cached = place.target
        is_cache = type(cached) is CACHED and type(place.last.get("__wrapped__")) is FunctionType
        if is_cache and not place.anchor and cached.cache_info().misses:
            yield place.group.name, cached.__wrapped__.__qualname__, partial(cache_recipe, place)


def cache_recipe(place: Place) -> Call:
    return Call(refill_cache, (Call(*way_to(place)), cache_contents(place.target)))


def still_holds(module: str, setter: str) -> bool:
    """False for a switch of the standard library's that has been turned off again."""
    getter = knowledge.STANDARD_SETTERS.get(f"{module}.{setter}")
    return not getter or bool(getattr(sys.modules[module], getter)())


def put_back(watch: Watch, saved: list[tuple[Any, ...]]) -> None:
    for target, kind, is_whole, saved_key, value, kept, cells in saved:
        for at, first in kept.items():
            value[at] = target[first]
        key = WHOLE if is_whole else saved_key
        if kind == HIDDEN or is_whole or not watch.holds(target, kind, key, value):
            watch.note_loaded(target, kind, key, cells)
            put(kind, target, key, value)
