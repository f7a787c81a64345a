"""What a library's function writes to outside itself, for one whose name does not say that it is a setter."""

from __future__ import annotations

import sys
from types import FunctionType

from ..effects.libraries import MUTATORS
from ..own_imports import OwnImports
from .places import WHOLE, Missing, attribute

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MOST_WRAPPERS = 5


def writes_of(function: Any, owner: object, watched: dict[int, Any]) -> set[tuple[int, str]]:
    """Each object's id, with the attribute or WHOLE. Helpers are left out, as they do first-use set-up."""
    found: set[tuple[int, str]] = set()
    for _ in range(MOST_WRAPPERS):
        if type(function) is not FunctionType:
            break
        found.update((id(target), key) for target, key in stores_in(function, owner) if id(target) in watched)
        function = vars(function).get("__wrapped__")
    return found


def stores_in(function: FunctionType, owner: object) -> list[tuple[object, str]]:
    with OwnImports():
        from dis import get_instructions

    stores: list[tuple[object, str]] = []
    value: object = Missing  # What the latest dotted name stands for.
    container: object = Missing  # The latest one of the statement that holds items.
    for step in get_instructions(function):
        action, name = step.opname, step.argval
        if action in ("STORE_GLOBAL", "DELETE_GLOBAL"):
            stores.append((sys.modules.get(function.__globals__.get("__name__", "")), name))
        elif action in ("STORE_ATTR", "DELETE_ATTR"):
            stores.append((value, name))
        elif action in ("STORE_SUBSCR", "DELETE_SUBSCR"):
            stores.append((container, WHOLE))
        if action == "LOAD_GLOBAL":
            value = function.__globals__.get(name, Missing)
        elif action in ("LOAD_ATTR", "LOAD_METHOD"):
            if name in MUTATORS:
                stores.append((value, WHOLE))
            value = attribute(value, name)
        elif "LOAD_FAST" in action:  # Newer Pythons load two variables in one step.
            last = name[-1] if type(name) is tuple else name
            value = owner if last in ("self", "cls") else Missing
        elif action != "EXTENDED_ARG":
            value = Missing
        if issubclass(type(value), (dict, list)):
            container = value
        elif action.startswith(("STORE_", "POP_")):
            container = Missing
    return stores
