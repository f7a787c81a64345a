"""The places of one module: finds them, and tells quickly whether any has changed."""

from __future__ import annotations

import os
import sys
from _collections import deque  # type: ignore[import-not-found, unused-ignore]
from _operator import is_
from gc import get_referents
from types import BuiltinFunctionType, CellType, FunctionType, ModuleType

from ..stale import NOT_THE_USERS, is_the_users
from . import hidden, knowledge
from .places import (
    ATOMS,
    ATTRIBUTES,
    HIDDEN,
    ITEMS,
    MEMBERS,
    SEQUENCE,
    Place,
    attributes_of,
    parents_of,
    slots_of,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

IS_HEAP_TYPE = 1 << 9
CONTAINERS = ((dict, ITEMS), ((list, tuple, deque), SEQUENCE), (set, MEMBERS))
# How far to look, in a familiar library and in any other module.
DEEPEST = {True: 4, False: 10}
MOST_ITEMS_ENTERED = {True: 100, False: 2000}
MOST_ITEMS = 100_000
MOST_PLACES = 20_000


def is_own_file(file: object) -> bool:
    return isinstance(file, str) and file.endswith(".py") and is_the_users(file) and "/.packages/" not in file


def package_of(module: object) -> str:
    return str(module).partition(".")[0]


def is_standard(members: dict[str, Any]) -> bool:
    file = members.get("__file__")
    if not isinstance(file, str) or members.get("__name__") == "builtins":
        return "__path__" not in members
    return file.startswith(NOT_THE_USERS) and "-packages" + os.sep not in file


class Group:
    def __init__(self, name: str, module: ModuleType, finder: Finder) -> None:
        members = attributes_of(module)
        file = members.get("__file__")
        loader = type(members.get("__loader__")).__name__
        self.name = name
        self.module = module
        self.package = package_of(name)
        self.is_own = is_own_file(file) and loader == "SourceFileLoader"
        self.is_test = loader == "AssertionRewritingHook"
        self.is_standard = is_standard(members) and (file is not None or "." not in name)
        is_listed = self.package in knowledge.FAMILIAR or self.package in finder.familiar
        self.is_familiar = self.is_standard or self.is_test or (is_listed and not self.is_own)
        self.is_native = loader == "ExtensionFileLoader" or (
            not self.is_familiar and any(type(each).__name__ == "CDLL" for each in [*members.values()])
        )
        if self.is_familiar and not self.is_test:
            finder.familiar.add(name)
        self.places: list[Place] = []
        self.hidden: list[Place] = []
        self.root = finder.add(module, ATTRIBUTES, self, None, None)
        finder.enter(self.root, self.root.last.items(), 1)
        self.note()

    def note(self) -> None:
        self.holders = [holder for place in self.places for holder in place.holders()]
        self.references = get_referents(*self.holders)

    def differences(self) -> list[tuple[Place, Any, Any, Any]]:
        now = get_referents(*self.holders)
        is_as_before = len(now) == len(self.references) and all(map(is_, now, self.references))
        if not is_as_before:
            self.note()
        found = []
        for place in self.hidden if is_as_before else self.places:
            try:
                found += [(place, *each) for each in place.differences()]
            except Exception:  # A key's own hash can fail, and a thread can resize a container.
                self.references = []
        return found


class Finder:
    """An object belongs to the first module that is seen to hold it, which is nearly always its maker."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self.namespace = namespace
        self.seen: dict[int, Place] = {}
        # By the type's id, in familiar libraries and others. A type is kept, so that its id stays its own.
        self.kinds: dict[bool, dict[int, tuple[str, ...] | None]] = {
            is_familiar: dict.fromkeys(ATOMS, ()) for is_familiar in (True, False)
        }
        self.types: list[type] = []
        self.familiar: set[str] = set()
        self.module_dicts = {id(namespace)}

    def add(self, target: object, kind: str, group: Group, parent: Place | None, key: object) -> Place:
        place = Place(target, kind, group, parent, key)
        self.seen.setdefault(id(target), place)
        group.places.append(place)
        if kind == HIDDEN:
            group.hidden.append(place)
        return place

    def forget(self, group: Group) -> None:
        for place in group.places:
            if self.seen.get(id(place.target)) is place:
                del self.seen[id(place.target)]

    def enter(self, holder: Place, slots: Any, depth: int, anchor: Any = None) -> None:
        """Breadth first, so that each object is known by the shortest way to it."""
        is_familiar = holder.group.is_familiar
        known = self.kinds[is_familiar]
        queue = [(holder, slots, depth)]
        for parent, contents, level in queue:
            for key, value in contents:
                if known.get(id(type(value))) == () or id(value) in self.seen:
                    continue
                try:
                    for place in self.places_for(parent, key, value, level):
                        place.anchor = place.anchor or anchor
                        if place.kind == HIDDEN:
                            continue
                        if place.kind != ATTRIBUTES and len(place.last) > MOST_ITEMS_ENTERED[is_familiar]:
                            blind(place)
                        elif place.kind != MEMBERS:
                            inner = enumerate(place.last) if place.kind == SEQUENCE else place.last.items()
                            queue.append((place, inner, level + 1))
                except Exception:  # A metaclass can make any question about its objects fail.
                    blind(parent)

    def places_for(self, parent: Place, key: object, value: Any, level: int) -> list[Place]:
        group, kind = parent.group, type(value)
        known = self.kinds[group.is_familiar]
        if id(kind) not in known:
            self.types.append(kind)
            known[id(kind)] = kinds_of(kind, group.is_familiar)
        kinds = known[id(kind)]
        if kinds == () or self.is_passed_over(parent, key, value):
            return []
        is_large = any(kind is each for each in (dict, list, set, tuple)) and len(value) > MOST_ITEMS
        if kinds is None or is_large or level > DEEPEST[group.is_familiar] or len(group.places) > MOST_PLACES:
            blind(parent)
            return []
        return [self.add(value, each, group, parent, key) for each in kinds]

    def is_passed_over(self, parent: Place, key: object, value: Any) -> bool:
        kind = type(value)
        if parent.kind == ATTRIBUTES and type(key) is str:
            if key in knowledge.BOOKKEEPING or (parent.group.name, key) in knowledge.NOT_WATCHED:
                return True
            if key == "_threads" and type(parent.target).__name__ == "ThreadPoolExecutor":
                return True  # A pool starts its threads again as it needs them.
            if parent.group.is_familiar and not issubclass(kind, type) and knowledge.is_cache(key):
                return True
        if kind.__module__ == "threading" and not issubclass(kind, type):
            # A library's events and semaphores tell of its threads, which a new process does not have.
            return not (parent.group.is_own and (parent.is_namespace() or is_own_class(type(parent.target))))
        if issubclass(kind, type):
            return not value.__flags__ & IS_HEAP_TYPE or vars(value).get("__module__") == "__main__"
        if kind is FunctionType:
            is_borrowed = str(value.__module__) in self.familiar and "<locals>" not in value.__qualname__
            return is_borrowed or value.__globals__ is self.namespace
        if kind is tuple:
            return (
                parent.group.is_familiar
                or len(value) > MOST_ITEMS
                or all(id(type(each)) in ATOMS for each in value)
            )
        return id(value) in self.module_dicts


def blind(place: Place) -> None:
    for each in place.line():
        if each.is_blind:
            break
        each.is_blind = True


def is_own_class(kind: type) -> bool:
    if kind.__module__ in ("builtins", "__main__"):  # Their `__file__` is the one that cells see.
        return False
    home = sys.modules.get(kind.__module__)
    return issubclass(type(home), ModuleType) and is_own_file(attributes_of(home).get("__file__"))


def kinds_of(kind: type, is_familiar: bool) -> tuple[str, ...] | None:
    """How a type's objects hold things. None means that they are data that is not looked into."""
    if issubclass(kind, type):
        return (ATTRIBUTES,)
    if hidden.name_of(kind) in hidden.WAYS:
        return () if is_familiar else (HIDDEN,)
    # These two only give a class its type parameters, and say nothing of what its objects hold.
    parents = (parent for parent in parents_of(kind) if parent.__name__ not in ("Generic", "Protocol"))
    homes = {package_of(vars(parent).get("__module__", parent.__module__)) for parent in parents}
    holds_state = not is_familiar and (kind.__name__ in knowledge.WITH_STATE or is_own_class(kind))
    is_stateless = not holds_state and not homes.isdisjoint(knowledge.STATELESS)
    if is_stateless or issubclass(kind, (ModuleType, BuiltinFunctionType)):
        return ()
    found = tuple(way for bases, way in CONTAINERS if issubclass(kind, bases))
    if is_familiar:
        is_method = any("__get__" in vars(parent) for parent in parents_of(kind))
        return (*found, ATTRIBUTES) if kind.__dictoffset__ and not is_method else found
    if not homes.isdisjoint(knowledge.DATA):
        return None
    if kind is CellType or kind is object or kind.__dictoffset__ or (not found and slots_of(kind)):
        return (*found, ATTRIBUTES)
    # A native object shows nothing, but its properties can be set and its methods called.
    return found or (() if homes == {"builtins"} else (ATTRIBUTES,))
