"""Objects that an import makes inside a module. They are saved as the way to them, and found again."""

from __future__ import annotations

import sys
from importlib import import_module
from types import CellType, FunctionType, MethodType
from typing import Any

from ..watching.groups import is_own_file
from ..watching.hidden import can_write
from ..watching.places import ATTRIBUTES, HIDDEN, Place, read, slots_of
from ..watching.watch import Watch
from .scope import Recipe, Refused, then

ALWAYS_THE_MODULES = ("ContextVar", "_local", "object")


def way_to(place: Place) -> Recipe:
    return follow, (place.group.name, place.steps(), type(place.target).__name__)


def follow(module: str, steps: list[tuple[str, Any]], kind: str) -> object:
    found: object = import_module(module)
    try:
        for holding, key in steps:
            found = read(holding, found)[key]
    except (LookupError, StopIteration):
        found = None
    if steps and type(found).__name__ != kind:
        raise Refused(f"it was {module}.{steps[0][1]} or a part of that, which is now something else")
    return found


def is_left_to_the_import(place: Place) -> bool:
    """False for data, which is saved whole, since the next import may not make the same."""
    target = place.target
    kind = type(target)
    if place.anchor or kind is MethodType or place.kind not in (ATTRIBUTES, HIDDEN):
        return False
    if place.kind == HIDDEN and not can_write(target):
        return False
    if not place.group.is_own or place.is_namespace() or kind in (FunctionType, CellType):
        return True
    if kind.__name__ in ALWAYS_THE_MODULES:
        return True
    if place.kind == HIDDEN or kind.__name__ in ("Namespace", "SimpleNamespace") or is_own_class(kind):
        return False
    # A library's machinery, such as an app or a parser, is tied to much else that the import makes.
    return "__wrapped__" in place.last or (not place.is_blind and has_plain_state(target))


def is_own_class(kind: type) -> bool:
    if kind.__module__ == "builtins":  # Its `__file__` is the one that cells see.
        return False
    return is_own_file(getattr(sys.modules.get(kind.__module__), "__file__", None))


def reference_inside(watch: Watch, value: object) -> Recipe | None:
    place = watch.finder.seen.get(id(value))
    if place is None or place.anchor or place.group.is_familiar:
        return None
    if is_left_to_the_import(place):
        return way_to(place)
    # Filling it in place keeps it the object that the import has handed to others.
    if (
        place.group.is_own
        and place.parent is place.group.root
        and has_plain_state(value)
        and not slots_of(type(value))
    ):
        return then(follow, way_to(place)[1], refill_attributes, dict(vars(value)))
    return None


def refill_attributes(target: object, contents: dict[str, object]) -> None:
    vars(target).clear()
    vars(target).update(contents)


def has_plain_state(value: object) -> bool:
    kind: Any = type(value)
    is_special = issubclass(kind, (type, FunctionType)) or kind.__reduce_ex__ is not object.__reduce_ex__
    is_special = is_special or kind.__reduce__ is not object.__reduce__ or hasattr(kind, "__setstate__")
    return not is_special and kind.__new__ is object.__new__ and kind.__dictoffset__ != 0
