"""The objects inside a module that can change, each with the way that leads to it from the module."""

from __future__ import annotations

import sys
from _collections import deque  # type: ignore[import-not-found, unused-ignore]
from contextlib import suppress
from gc import get_referents
from types import CellType, FunctionType, MemberDescriptorType, ModuleType

from . import hidden

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from .groups import Group

# How an object holds things.
ATTRIBUTES, ITEMS = "attributes", "items"
# Only a cell's code shows a change to these.
PROPERTIES, SUBCLASSES = "properties", "subclasses"
# These have one slot, WHOLE.
SEQUENCE, MEMBERS, HIDDEN = "sequence", "members", "hidden"
WHOLE = "..."
ATOMS = {id(kind) for kind in (str, int, float, bool, bytes, complex, type(None))}
FUNCTION_PARTS = ("__defaults__", "__kwdefaults__", "__code__", "__closure__", "__doc__")
NOT_SLOTS = {"__weakref__", "__dict__", "__globals__", "__builtins__", "__objclass__"}
MOST_SEPARATE_ITEMS = 1000
attributes_of = vars(ModuleType)["__dict__"].__get__  # Unlike `vars`, this loads no lazy module.
class_attributes_of = vars(type)["__dict__"].__get__
parents_of = vars(type)["__mro__"].__get__


class Missing:
    """Stands for the value of a slot that is not there."""


class Place:
    __slots__ = ("anchor", "group", "is_blind", "key", "kind", "last", "parent", "target")

    def __init__(self, target: Any, kind: str, group: Group, parent: Place | None, key: Any) -> None:
        self.target = target
        self.kind = kind
        self.group = group
        self.parent = parent
        self.key = key
        self.last: Any = read(kind, target)
        # For what no import would make: the slot that it was put in, which changes whenever it does.
        self.anchor: tuple[Place, Any] | None = parent.anchor if parent else None
        self.is_blind = False  # Some of what it holds is not watched.

    def line(self) -> Iterator[Place]:
        """This place and those that lead to it."""
        place: Place | None = self
        while place:
            yield place
            place = place.parent

    def steps(self) -> list[tuple[str, Any]]:
        return [(each.parent.kind, each.key) for each in self.line() if each.parent][::-1]

    def names(self, key: object) -> list[str]:
        """The attributes on the way from the module to one slot. A closure's variable counts as one."""
        names = self.parent.names(self.key) if self.parent else []
        if (
            type(key) is int
            and self.parent
            and type(self.parent.target) is FunctionType
            and self.key == "__closure__"
        ):
            return [*names[:-1], self.parent.target.__code__.co_freevars[key]]
        is_name = self.kind in (ATTRIBUTES, PROPERTIES) and type(key) is str and key != "cell_contents"
        return [*names, str(key)] if is_name else names

    def is_namespace(self) -> bool:
        return self.kind == ATTRIBUTES and issubclass(type(self.target), (type, ModuleType))

    def holders(self) -> list[object]:
        """The objects whose references change whenever this place does."""
        if self.kind != ATTRIBUTES:
            return [] if self.kind in (HIDDEN, PROPERTIES) else [self.target]
        return [dict_of(self.target)] if self.is_namespace() else [self.target, dict_of(self.target)]

    def differences(self) -> list[tuple[Any, Any, Any]]:
        """The key, the old value and the new one of each slot that has changed since the last call."""
        old, new = self.last, read(self.kind, self.target)
        self.last = new
        if self.kind == HIDDEN:
            return [] if hidden.is_same(old, new) else [(WHOLE, old, new)]
        if self.kind in (SEQUENCE, MEMBERS):
            return [] if is_same(old, new, WHOLE) else [(WHOLE, old, new)]
        found = [(key, old.get(key, Missing), value) for key, value in new.items()]
        found = [each for each in found if each[1] is not each[2] and not is_same(each[1], each[2])]
        found += [(key, value, Missing) for key, value in old.items() if key not in new]
        return [(WHOLE, old, new)] if self.kind == ITEMS and len(found) > MOST_SEPARATE_ITEMS else found

    def value_at(self, key: Any) -> Any:
        if self.kind == SUBCLASSES:
            return True
        if self.kind == PROPERTIES:
            return getattr(self.target, key, Missing)
        return self.last if key is WHOLE else self.last.get(key, Missing)


def is_same(one: Any, other: Any, key: object = None) -> bool:
    if key is WHOLE and type(one) is type(other) is list:
        return len(one) == len(other) and all(map(is_same, one, other))
    return one is other or (type(one) is type(other) and id(type(one)) in ATOMS and one == other)


def dict_of(target: Any) -> dict[str, Any] | None:
    kind = type(target)
    if issubclass(kind, type):
        return get_referents(class_attributes_of(target))[0]  # type: ignore[no-any-return]
    if issubclass(kind, ModuleType):
        return attributes_of(target)  # type: ignore[no-any-return]
    try:
        is_local = issubclass(kind, sys.modules["_thread"]._local)
        found = target.__dict__ if is_local else object.__getattribute__(target, "__dict__")
    except Exception:
        return None
    return found if type(found) is dict else None


def slots_of(kind: type) -> dict[str, Any]:
    return {
        name: slot
        for parent in parents_of(kind)[-2::-1]
        if "__slots__" in class_attributes_of(parent) or parent.__module__ in ("builtins", "functools")
        for name, slot in class_attributes_of(parent).items()
        if type(slot) is MemberDescriptorType and name not in NOT_SLOTS
    }


def read(kind: str, target: Any) -> Any:
    """Runs none of the target's own code."""
    if kind == ATTRIBUTES:
        return read_attributes(target)
    if kind == ITEMS:
        return target.copy() if type(target) is dict else dict(dict.items(target))
    if kind == HIDDEN:
        return hidden.read(target)
    if kind in (PROPERTIES, SUBCLASSES):
        return {}
    return list(base_of(target).__iter__(target))


def base_of(target: object) -> Any:
    return next(base for base in (list, tuple, set, deque) if issubclass(type(target), base))


def read_attributes(target: Any) -> dict[str, Any]:
    kind = type(target)
    found = dict(dict_of(target) or ())
    if kind is FunctionType:
        found.update({name: getattr(target, name) for name in FUNCTION_PARTS})
    elif not issubclass(kind, (type, ModuleType)):
        slots = {"cell_contents": vars(CellType)["cell_contents"]} if kind is CellType else slots_of(kind)
        for name, slot in slots.items():
            try:
                found[name] = slot.__get__(target)
            except (AttributeError, ValueError):
                continue
    return found


def put(kind: str, target: Any, key: Any, value: Any) -> None:
    if kind == HIDDEN:
        hidden.write(target, value)
    elif kind == SUBCLASSES:
        sys.modules["abc"].ABCMeta.register(target, key)
    elif key is WHOLE or kind in (SEQUENCE, MEMBERS):
        target.clear()
        (target.extend if kind == SEQUENCE else target.update)(value)
    elif kind == ITEMS:
        # An ordered dict keeps its order apart from its items.
        base = next(each for each in parents_of(type(target)) if each.__name__ in ("OrderedDict", "dict"))
        with suppress(Exception):  # A subclass may have more to do, such as to empty a cache.
            put_item(type(target), target, key, value)
        put_item(base, target, key, value)
    elif kind == ATTRIBUTES and issubclass(type(target), type):
        if value is not Missing:
            type.__setattr__(target, key, value)
        elif key in class_attributes_of(target):
            type.__delattr__(target, key)
    elif (
        kind == ATTRIBUTES
        and type(target) not in (FunctionType, CellType)
        and key not in slots_of(type(target))
    ):
        put_item(dict, dict_of(target), key, value)
    else:
        owner: Any = type(target) if kind == PROPERTIES else object
        if value is not Missing:
            owner.__setattr__(target, key, value)
        elif hasattr(target, key):
            owner.__delattr__(target, key)


def put_item(base: Any, target: Any, key: Any, value: Any) -> None:
    if value is not Missing:
        base.__setitem__(target, key, value)
    elif base.__contains__(target, key):
        base.__delitem__(target, key)


def attribute(owner: object, name: str) -> Any:
    is_class = issubclass(type(owner), type)
    own = None if is_class else dict_of(owner)
    if own and name in own:
        return own[name]
    return class_attribute(owner if is_class else type(owner), name)


def class_attribute(kind: Any, name: str) -> Any:
    for parent in parents_of(kind):
        if name in (members := class_attributes_of(parent)):
            return members[name]
    return Missing
