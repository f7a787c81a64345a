"""What a run's code says about the changes that it meant to make in libraries."""

from __future__ import annotations

import sys
from types import CodeType, FunctionType, MethodType, ModuleType

from . import knowledge
from .groups import is_own_file
from .places import Missing, class_attributes_of, dict_of, parents_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..effects.syntax import Call, Facts
    from .groups import Group
    from .watch import Watch

    Setter = tuple[str, str, str]  # A package, a module and a function.

MOST_FUNCTIONS_FOLLOWED = 100


class Clues:
    def __init__(self, watch: Watch, cell: int, code: list[Facts], reads: list[str]) -> None:
        self.watch = watch
        self.cell = cell
        self.code = code
        self.reads = reads
        self.patches = any(not facts.words.isdisjoint(knowledge.PATCHERS) for facts in code)
        self.assigns = self.patches or any(facts.changed or facts.changed_inside for facts in code)
        self.changed: set[int] = set()  # The ids of the libraries' objects that it assigned into.
        self.reach: set[str] = set()  # The names in the code of the setters that it called.
        self.reached: set[int] = set()  # The ids of what those names stand for.
        self.set_natively: set[str] = set()  # The packages of the native setters that it called.
        self.unseen: dict[
            Setter, str
        ] = {}  # The setters that reach native code, and how the cell wrote each.
        self.calls_a_setter = False
        for facts in code:
            for path in (*facts.changed_inside, *((name,) for name in facts.changed)):
                chain = self.resolve(path)
                self.changed.update(id(each) for each in chain[-1:] if id(each) in watch.finder.seen)
            for call in (*facts.calls, *facts.decorators):
                self.follow_call(call)

    def is_about_a_library(self) -> bool:
        return bool(self.changed or self.calls_a_setter or self.patches)

    def mentions(self, name: object) -> bool:
        if any(name in facts.words for facts in self.code):
            return True
        return self.patches and any(
            text.rpartition(".")[2] == name for facts in self.code for text in facts.texts
        )

    def may_patch(self, target: Any) -> bool:
        """For a `setattr` whose attribute is not written out."""
        if not any(not facts.words.isdisjoint(("setattr", "delattr")) for facts in self.code):
            return False
        variables = (self.watch.namespace.get(name) for facts in self.code for name in facts.loaded)
        name = getattr(target, "__name__", "").rpartition(".")[2]
        return self.mentions(name) or any(each is target for each in variables)

    def has_setter_word(self) -> bool:
        return any(knowledge.is_setter(word) for facts in self.code for word in facts.words)

    def resolve(self, path: tuple[str, ...]) -> list[Any]:
        """What each part of a dotted name is, without running any code. Empty if that cannot be told."""
        if not path:
            return []
        # A function's own import leaves no variable.
        chain = [self.watch.namespace.get(path[0], sys.modules.get(path[0], Missing))]
        for word in path[1:]:
            chain.append(attribute(chain[-1], word))
        return [] if any(each is Missing for each in chain) else chain

    def follow_call(self, call: Call) -> None:
        chain = self.resolve(call.path)
        if not chain:
            return
        owner = chain[-2] if len(chain) > 1 else None
        callee = chain[-1]
        if type(callee) in (MethodType, classmethod, staticmethod):
            owner, callee = getattr(callee, "__self__", owner), callee.__func__
        is_own = type(callee) is FunctionType and is_own_file(callee.__code__.co_filename)
        if not is_own and owner is not None and id(owner) not in self.watch.finder.seen:
            return  # A method of the cell's own object, such as `ax.set_title`.
        group = self.watch.group_of(callee, owner)
        if group is None:
            return
        name = getattr(callee, "__name__", call.word) if type(callee) is FunctionType else call.word
        # With no result and no variable to work on, all that a call can do is to change its library.
        is_command = call.is_command and not group.is_familiar
        is_command = is_command and knowledge.OUTPUTS.isdisjoint(knowledge.words_of(name))
        is_listed = f"{group.name}.{name}" in knowledge.STANDARD_SETTERS
        if is_own or is_command or is_listed or knowledge.is_setter(name):
            self.calls_a_setter = True
            self.follow(callee, owner, ".".join(call.path), is_command)

    def follow(self, callee: Any, owner: object, said: str, is_command: bool) -> None:
        """Reads the callee's code, and that of the functions of the same package that it names."""
        queue: list[tuple[Any, object, Setter | None]] = [(callee, owner, None)]
        done = {id(callee)}
        for function, holder, entry in queue:
            group = self.watch.group_of(function, holder)
            name = str(getattr(function, "__name__", ""))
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
            self.reach |= names
            for part, its_holder in self.named_by(function, holder, names):
                self.reached.add(id(part))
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


def names_in(code: CodeType) -> set[str]:
    inner = (names_in(each) for each in code.co_consts if type(each) is CodeType)
    return {*code.co_names, *code.co_freevars}.union(*inner)
