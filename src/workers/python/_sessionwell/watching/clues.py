"""What a run's code says about the changes that it meant to make in libraries."""

from __future__ import annotations

import sys
from types import FunctionType, MethodType, ModuleType

from ..effects.usage import words_in
from . import knowledge
from .groups import is_own_file
from .places import Missing, attribute
from .setters import Reach
from .writes import writes_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..effects.syntax import Call, Facts
    from .watch import Watch


class Clues:
    def __init__(self, watch: Watch, cell: int, code: list[Facts], reads: list[str]) -> None:
        self.watch = watch
        self.cell = cell
        self.code = code
        self.reads = reads
        self.patches = any(not facts.words.isdisjoint(knowledge.PATCHERS) for facts in code)
        self.assigns = self.patches or any(
            facts.changed or facts.changed_inside or facts.targets for facts in code
        )
        self.changed: set[int] = set()  # The ids of the libraries' objects that it assigned into.
        self.setters: list[Reach] = []
        self.writes: set[tuple[int, str]] = set()  # By the functions that it calls for their effect.
        for facts in code:
            owners = (*((name,) for name in facts.changed), *(path[:-1] for path in facts.targets))
            for path in {*facts.changed_inside, *owners}:
                chain = self.resolve(path)
                self.changed.update(id(each) for each in chain[-1:] if id(each) in watch.finder.seen)
            for call in (*facts.calls, *facts.decorators):
                self.follow_call(call)

    def is_about_a_library(self) -> bool:
        return bool(self.changed or self.setters or self.writes or self.patches)

    def mentions(self, name: str) -> bool:
        """A patch names its target in a text, as in `patch("os.getcwd")` or `exec("math.pi = 3")`."""
        if any(name in facts.words for facts in self.code):
            return True
        texts = (text for facts in self.code for text in facts.texts if text == name or f".{name}" in text)
        return self.patches and name in words_in(texts)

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
            found = attribute(chain[-1], word)
            chain.append(self.lent_by(chain[-1], word) if found is Missing else found)
        return [] if any(each is Missing for each in chain) else chain

    def lent_by(self, package: object, name: str) -> Any:
        """A package's `__getattr__` may hand out what one of its modules holds, and keep no copy."""
        if type(package) is not ModuleType or "__getattr__" not in vars(package):
            return Missing
        prefix = f"{vars(package).get('__name__')}."
        modules = (group for module, group in self.watch.groups.items() if module.startswith(prefix))
        return next((group.root.last[name] for group in modules if name in group.root.last), Missing)

    def follow_call(self, call: Call) -> None:
        chain = self.resolve(call.path)
        if not chain:
            return
        owner = chain[-2] if len(chain) > 1 else None
        callee = chain[-1]
        if type(callee) in (MethodType, classmethod, staticmethod):
            owner, callee = getattr(callee, "__self__", owner), callee.__func__
        is_own = type(callee) is FunctionType and is_own_file(callee.__code__.co_filename)
        if owner is not None and id(owner) not in self.watch.finder.seen:
            if not is_own:
                return  # A method of the cell's own object, such as `ax.set_title`.
            owner = type(owner)
        group = self.watch.group_of(callee, owner)
        if group is None:
            return
        name = getattr(callee, "__name__", call.word) if type(callee) is FunctionType else call.word
        # With no result and no variable to work on, all that a call can do is to change its library.
        is_command = call.is_command and not group.is_familiar
        is_command = is_command and not knowledge.leaves_its_library(name, callee)
        is_listed = f"{group.name}.{name}" in knowledge.STANDARD_SETTERS
        is_listed |= call.is_statement and f"{group.package}.{name}" in knowledge.OTHER_SETTERS
        if is_own or is_command or is_listed or call.is_changed or knowledge.is_setter(name):
            said = ".".join(call.path)
            key = id(callee), id(owner), said, is_command
            if key not in self.watch.reaches:
                self.watch.reaches[key] = Reach(self.watch, callee, owner, said, is_command)
            self.setters.append(self.watch.reaches[key])
        elif call.is_statement and group.is_familiar and type(callee) is FunctionType:
            if (callee, id(owner)) not in self.watch.writes:
                self.watch.writes[callee, id(owner)] = writes_of(callee, owner, self.watch.finder.seen)
            self.writes |= self.watch.writes[callee, id(owner)]
