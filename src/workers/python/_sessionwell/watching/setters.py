"""What a call of a library's setter can change, as far as the setter's own code says."""

from __future__ import annotations

import sys
from types import CodeType, FunctionType, MethodType, ModuleType

from . import knowledge
from .places import Missing, attribute

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .groups import Group
    from .watch import Watch

    Setter = tuple[str, str, str]  # A package, a module and a function.

MOST_FUNCTIONS_FOLLOWED = 100


class Reach:
    def __init__(self, watch: Watch, callee: object, owner: object, said: str, is_command: bool) -> None:
        self.watch = watch
        self.callee = callee  # Kept, so that its id stays its own.
        self.names: set[str] = set()
        self.objects: set[int] = set()  # The ids of what those names stand for.
        self.set_natively: set[str] = set()  # The standard modules whose native setters it calls.
        self.unseen: dict[
            Setter, str
        ] = {}  # The setters that reach native code, and how the cell wrote each.
        if owner is not None and not issubclass(type(owner), (type, ModuleType)):
            self.objects.add(id(owner))
        self.follow(callee, owner, said, is_command)

    def follow(self, callee: Any, owner: object, said: str, is_command: bool) -> None:
        """Reads the callee's code, and that of the functions of the same package that it names."""
        queue: list[tuple[Any, object, Setter | None]] = [(callee, owner, None)]
        done = {id(callee)}
        for function, holder, entry in queue:
            group = self.watch.group_of(function, holder)
            name = str(getattr(function, "__name__", ""))
            if group and function is callee and f"{group.package}.{name}" in knowledge.OTHER_SETTERS:
                self.unseen[group.package, group.name, name] = said
            if group is None or issubclass(type(function), type):
                continue
            if entry is None or not group.package.lstrip("_").startswith(entry[0]):
                entry = group.package, group.name, name
            is_meant = is_command and not group.is_familiar
            if type(function) is not FunctionType:
                if group.is_standard:
                    self.set_natively.add(group.package.lstrip("_"))
                if self.changes_native_state(function, group, is_meant):
                    self.unseen[entry] = said
                continue
            names = names_in(function.__code__)
            self.names |= names
            for part, its_holder in self.named_by(function, holder, names):
                self.objects.add(id(part))
                if type(part).__name__ in (
                    "CDLL",
                    "Lib",
                ):  # ctypes and cffi make functions as they are asked.
                    if is_meant or knowledge.is_native_setter(entry[2]):
                        self.unseen[entry] = said
                elif id(part) not in done and callable(part) and len(queue) < MOST_FUNCTIONS_FOLLOWED:
                    home = self.watch.group_of(part, its_holder)
                    stays = home and (
                        home.is_own if group.is_own else home.package.strip("_").startswith(group.package)
                    )
                    is_setter = knowledge.is_native_setter(str(getattr(part, "__name__", "")))
                    if home and (stays or (is_setter and not (group.is_familiar and home.is_standard))):
                        done.add(id(part))
                        queue.append((part, its_holder, entry))

    def named_by(self, function: Any, holder: object, names: set[str]) -> list[tuple[Any, object]]:
        """What the names in a function's code may stand for, each with the object that it is a part of."""
        found: list[tuple[Any, object]] = [
            (function.__globals__[name], None) for name in names if name in function.__globals__
        ]
        found.append((vars(function).get("__wrapped__", Missing), holder))
        imported = (sys.modules[name] for name in names if "." in name and name in sys.modules)
        holders = [holder, *imported, *(each for each, _ in found)]
        for _ in range(3):  # As in `mpl.colors.colorConverter.colors`.
            holders = [each for each in holders if id(each) in self.watch.finder.seen]
            parts = [(attribute(each, name), each) for each in holders for name in names]
            found += parts
            holders = [*{id(each): each for each, _ in parts if type(each) is not FunctionType}.values()]
        bound = (MethodType, classmethod, staticmethod)
        return [
            (each.__func__ if type(each) in bound else each, owner)
            for each, owner in found
            if each is not Missing
        ]

    def changes_native_state(self, function: Any, group: Group, is_meant: bool) -> bool:
        name = str(getattr(function, "__name__", ""))
        if group.is_standard:
            return f"{group.name}.{name}" in knowledge.STANDARD_SETTERS
        bound_to = getattr(function, "__self__", None)
        kind: Any = getattr(
            function, "__objclass__", None if type(bound_to) in (ModuleType, type(None)) else type(bound_to)
        )
        maker = self.watch.groups.get(kind.__module__) if kind else None
        # A method of Python's own, such as a list's, is no library's native code.
        if not is_native(function) or (
            maker and maker.is_familiar and maker.package != group.package and kind.__name__ != "PyCapsule"
        ):
            return False
        if group.package in knowledge.NO_NATIVE_STATE or group.package not in self.watch.native_packages:
            return False
        return is_meant or knowledge.is_native_setter(name)


def is_native(function: object) -> bool:
    return any(mark in type(function).__name__ for mark in ("builtin", "cython", "descriptor", "nb_"))


def names_in(code: CodeType) -> set[str]:
    inner = (names_in(each) for each in code.co_consts if type(each) is CodeType)
    return {*code.co_names, *code.co_freevars}.union(*inner)
