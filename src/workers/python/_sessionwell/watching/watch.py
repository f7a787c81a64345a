"""Keeps the list of what cells have changed inside modules, with the runs that did it."""

from __future__ import annotations

import sys
from contextlib import contextmanager, suppress
from time import monotonic  # Bound now, since a cell may mock it.
from types import FunctionType, ModuleType

from ..effects.surroundings import current_folder
from . import hidden
from .clues import Clues
from .groups import Finder, Group, is_own_file, package_of
from .imports import around_imports
from .judging import ASSIGNED, MADE, judge
from .places import (
    ATOMS,
    ATTRIBUTES,
    HIDDEN,
    PROPERTIES,
    SUBCLASSES,
    WHOLE,
    Missing,
    Place,
    attributes_of,
    class_attribute,
    is_same,
    put,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from typing import Any

    from ..effects.syntax import Facts
    from .setters import Reach, Setter

WORKER = package_of(__name__)
# Comparing after a run only tells runs apart, since a save compares too. So it gets little of the time.
SHARE_OF_TIME = 0.02
MOST_SECONDS_SAVED_UP = 0.1
MOST_RUNS_PENDING = 500
MOST_PLAIN_RUNS = 50  # Of the runs with no clue in them, only the latest are kept.
MOST_CELLS = 20


class NotKept:
    """Stands for what a slot held at first."""


class Change:
    def __init__(self, place: Place, key: Any, original: Any) -> None:
        self.place = place
        self.key = key
        self.original = original
        self.is_inside = False  # The slot may hold the same object as before, which has changed.
        self.certainty = 0
        self.cells: list[int] = []


class Watch:
    def __init__(self, namespace: dict[str, Any]) -> None:
        self.namespace = namespace
        self.finder = Finder(namespace)
        self.groups: dict[str, Group] = {}
        self.unfamiliar: list[Group] = []
        self.native_packages: set[str] = set()
        self.modules: dict[str, Any] = {}
        self.imports: dict[str, str] = {}  # The outermost ones, each with the folder that was current.
        self.changes: dict[tuple[Place, Any], Change] = {}
        self.entries: dict[str, list[int]] = {}  # What cells have put in `sys.modules` by hand.
        self.unseen: dict[Setter, tuple[str, list[int]]] = {}  # The setters that reach native code.
        self.properties: dict[tuple[int, str], Place] = {}
        self.reaches: dict[tuple[int, int, str, bool], Reach] = {}
        self.writes: dict[tuple[FunctionType, int], set[tuple[int, str]]] = {}
        self.runs: list[Clues] = []
        self.recent = 0  # How many of the runs the unfamiliar modules have not been compared after.
        self.unjudged: list[tuple[Place, Any, Any, Any]] = []
        self.strangers: set[str] = set()
        self.folder = ""
        self.uses_ids = False
        self.is_paused = False
        self.seconds, self.counted_at = MOST_SECONDS_SAVED_UP, monotonic()
        self.adopt(self.new_modules())
        around_imports(self.before_import, self.after_import)

    def new_modules(self) -> list[str]:
        before, self.modules = self.modules, sys.modules.copy()
        for name in before.keys() - self.modules.keys():
            self.drop(name)
        return [name for name, module in self.modules.items() if before.get(name, Missing) is not module]

    def adopt(self, names: Iterable[str]) -> None:
        found = [(name, self.modules[name]) for name in names if package_of(name) not in (WORKER, "__main__")]
        modules: list[tuple[str, Any]] = [each for each in found if issubclass(type(each[1]), ModuleType)]
        self.finder.module_dicts.update(id(attributes_of(module)) for _, module in modules)
        # A module can be listed under other names too, as `posixpath` is under `os.path`.
        for name, module in sorted(
            modules, key=lambda each: attributes_of(each[1]).get("__name__") != each[0]
        ):
            self.drop(name)
            if id(module) not in self.finder.seen and attributes_of(module) is not self.namespace:
                group = self.groups[name] = Group(name, module, self.finder)
                if not group.is_familiar:
                    self.unfamiliar.append(group)
                if group.is_native:
                    self.native_packages.add(group.package)

    def drop(self, name: str) -> None:
        self.entries.pop(name, None)
        if group := self.groups.pop(name, None):
            self.finder.forget(group)
            self.unfamiliar = [each for each in self.unfamiliar if each is not group]
            self.changes = {slot: each for slot, each in self.changes.items() if slot[0].group is not group}

    def before_import(self, name: str) -> None:
        if not self.is_paused and package_of(name) != WORKER:
            self.folder = current_folder()
            self.strangers.update(self.new_modules())
            self.unjudged += [each for group in self.unfamiliar for each in group.differences()]

    def after_import(self, name: str) -> None:
        if self.is_paused:
            return
        before = self.modules
        self.reaches.clear()
        self.writes.clear()
        try:
            if package_of(name) != WORKER:
                self.accept(self.unfamiliar)
                before.pop(name, None)  # A module that was reloaded is noted afresh.
                if name in sys.modules:
                    self.imports.setdefault(name, self.folder)
            self.adopt(self.new_modules())
        except BaseException as error:
            self.modules = before  # The next look finds the same modules again.
            if not isinstance(error, Exception):  # The import itself has worked, and must not fail.
                raise

    def accept(self, groups: Iterable[Group]) -> None:
        """Takes what has changed for the work of an import, which a new process would do again."""
        for group in [*groups]:
            for place, key, _, new in group.differences():
                self.enter(place, key, new, is_imported=(place, key) not in self.changes)

    def enter(self, place: Place, key: Any, new: Any, *, is_imported: bool) -> None:
        count = len(place.group.places)
        if key is not WHOLE:
            self.finder.enter(
                place, [(key, new)], len(place.steps()) + 1, None if is_imported else (place, key)
            )
        if len(place.group.places) > count:
            place.group.note()

    def after_run(self, cell: int, code: list[Facts], reads: list[str]) -> None:
        clues = Clues(self, cell, code, reads)
        self.runs.append(clues)
        self.recent += 1
        self.uses_ids |= any("id" in each.names for each in clues.setters) or any(
            "id" in facts.loaded and "id" not in self.namespace for facts in code
        )
        for setter, call in (pair for each in clues.setters for pair in each.unseen.items()):
            self.unseen[setter] = call, [*self.unseen.get(setter, ("", []))[1], cell][-MOST_CELLS:]
        for facts in code:
            for path in facts.targets:
                self.note_assignment(clues, path)
        if any("register" in facts.words for facts in code):
            self.note_registrations(clues)
        is_about_a_library = clues.is_about_a_library()
        if len(self.runs) > MOST_PLAIN_RUNS and not self.runs[-MOST_PLAIN_RUNS].is_about_a_library():
            del self.runs[-MOST_PLAIN_RUNS]
        began = monotonic()
        self.seconds = min(self.seconds + (began - self.counted_at) * SHARE_OF_TIME, MOST_SECONDS_SAVED_UP)
        if len(self.runs) >= MOST_RUNS_PENDING or (self.seconds > 0 and is_about_a_library):
            self.compare()
        elif self.seconds > 0 and self.unfamiliar:
            self.note([each for group in self.unfamiliar for each in group.differences()])
        self.counted_at = monotonic()
        self.seconds -= self.counted_at - began

    def compare(self) -> None:
        self.note_strangers()
        groups = [*self.groups.values()] if self.runs else self.unfamiliar
        self.note([each for group in groups for each in group.differences()])
        self.runs = []

    def note(self, differences: list[tuple[Place, Any, Any, Any]]) -> None:
        differences, self.unjudged = [*self.unjudged, *differences], []
        recent, self.recent = self.runs[max(len(self.runs) - self.recent, 0) :], 0
        for place, key, old, new in differences:
            group = place.group
            if self.groups.get(group.name) is not group:
                continue
            runs = self.runs if group.is_familiar else recent
            certainty, runs = judge(place, key, old, new, runs, group.package in self.native_packages)
            slot = place.anchor or (place, key)
            if (
                place.kind == HIDDEN
                and not place.anchor
                and place.parent
                and not hidden.can_write(place.target)
            ):
                slot = place.parent, place.key if isinstance(place.parent.last, dict) else WHOLE
            if certainty or (place, key) in self.changes:
                self.record(slot, old if slot[0] is place else Missing, certainty, [run.cell for run in runs])
                self.changes[slot].is_inside |= slot[0] is not place
                if not self.changes[slot].is_inside and is_same(self.changes[slot].original, new, key):
                    del self.changes[slot]
            elif not place.anchor and slot not in self.changes:
                self.enter(place, key, new, is_imported=False)

    def record(self, slot: tuple[Place, Any], original: object, certainty: int, cells: list[int]) -> None:
        # A project's data is saved whole, so what it replaced, which may be large, need not be kept.
        is_data = (
            id(original) not in self.finder.seen
            and id(type(original)) not in ATOMS
            and not callable(original)
        )
        if slot[0].group.is_own and is_data and slot[1] is not WHOLE:
            original = NotKept
        change = self.changes.setdefault(slot, Change(*slot, original))
        change.certainty = max(change.certainty, certainty)
        change.cells = sorted({*change.cells, *cells})[-MOST_CELLS:]

    def note_assignment(self, clues: Clues, path: tuple[str, ...]) -> None:
        """Comparing finds no change to a property, or to a function of a familiar library."""
        chain = clues.resolve(path[:-1])
        if not chain or issubclass(type(chain[-1]), type):
            return
        is_property = hasattr(type(class_attribute(type(chain[-1]), path[-1])), "__set__")
        is_watched = id(chain[-1]) in self.finder.seen
        if is_property or not is_watched:
            place = self.properties_of(chain, path)
            if place and not place.group.is_own:
                self.record((place, path[-1]), Missing, ASSIGNED, [clues.cell])

    def note_registrations(self, clues: Clues) -> None:
        """An abstract class keeps what was registered with it in native memory."""
        names = {word for facts in clues.code for word in (*facts.words, *facts.stored)}
        for place in [*self.finder.seen.values()]:
            if (
                type(place.key) is str
                and place.is_namespace()
                and "_abc_impl" in place.last
                and place.target.__name__ in names
            ):
                registered = [each() for each in sys.modules["_abc"]._get_dump(place.target)[0]]
                for kind in registered:
                    if (
                        kind
                        and kind.__name__ in names
                        and (holder := self.properties_of([place.target], (), SUBCLASSES))
                    ):
                        self.record((holder, kind), Missing, ASSIGNED, [clues.cell])

    def properties_of(self, chain: list[Any], path: tuple[str, ...], kind: str = PROPERTIES) -> Place | None:
        target, seen = chain[-1], self.finder.seen
        if (id(target), kind) not in self.properties:
            known = seen.get(id(target))
            if known:
                parent, key, group = known.parent, known.key, known.group
            else:
                is_function = len(chain) == 1 and type(target) is FunctionType
                holder = sys.modules.get(target.__module__) if is_function else chain[max(len(chain) - 2, 0)]
                parent, key = seen.get(id(holder)), target.__name__ if is_function else path[-2]
                if not parent or parent.kind != ATTRIBUTES or parent.last.get(key) is not target:
                    return None
                group = parent.group
            if (known and known.anchor) or (parent and (parent.anchor or (parent, key) in self.changes)):
                return None
            self.properties[id(target), kind] = Place(target, kind, group, parent, key)
        return self.properties[id(target), kind]

    def note_strangers(self) -> None:
        """Sorts what came into `sys.modules` by no import of the main thread's."""
        self.strangers.update(self.new_modules())
        names, self.strangers = [name for name in self.strangers if name in self.modules], set()
        runs = [run for run in self.runs if run.mentions("modules")]
        for name in names:
            module = self.modules[name]
            members = attributes_of(module) if issubclass(type(module), ModuleType) else {}
            is_imported = hasattr(members.get("__spec__"), "_initializing") and members["__name__"] == name
            is_library = members.get("__file__") and not is_own_file(members["__file__"])
            if is_imported or (is_library and members.get("__name__") == name):
                self.adopt([name])
                self.imports.setdefault(name, current_folder())
            elif package_of(name) not in (WORKER, "__main__", "__mp_main__"):
                self.drop(name)
                if runs or is_own_file(members.get("__file__")):
                    self.entries[name] = [run.cell for run in runs]

    @contextmanager
    def as_imported(self) -> Iterator[None]:
        """Takes the cells' patches out for the length of a save, which also keeps mocks from the saver."""
        undone = []
        entries = {name: sys.modules.pop(name) for name in self.entries if name in sys.modules}
        self.is_paused = True
        try:
            for (place, key), change in self.changes.items():
                if change.original is NotKept:
                    continue
                value, original = (
                    place.last.get(key, Missing) if place.is_namespace() else None,
                    change.original,
                )
                # Nothing refers to a number or a text by its place, and a library's file may read it.
                if place.is_namespace() and any(
                    id(type(each)) not in ATOMS for each in (value, original) if each is not Missing
                ):
                    with suppress(TypeError, AttributeError):
                        put(place.kind, place.target, key, original)
                        undone.append((place, key, value))
            yield
        finally:
            for place, key, value in undone:
                put(place.kind, place.target, key, value)
            sys.modules.update(entries)
            self.is_paused = False

    def enter_module(self, name: str, module: Any, cells: list[int]) -> None:
        self.drop(name)
        sys.modules[name] = self.modules[name] = module
        self.entries[name] = cells

    def place_of(self, target: object, kind: str) -> Place | None:
        place = self.finder.seen.get(id(target))
        if place is None or place.kind == kind:
            return place
        return next(
            (each for each in place.group.places if each.target is target and each.kind == kind), None
        )

    def holds(self, target: object, kind: str, key: Any, value: object) -> bool:
        place = self.place_of(target, kind)
        return place is not None and is_same(place.value_at(key), value)

    def note_loaded(self, target: object, kind: str, key: Any, cells: list[int]) -> None:
        """A change that a load has put back must be carried again by the next save."""
        is_compared = kind not in (PROPERTIES, SUBCLASSES)
        if (
            place := self.place_of(target, kind)
            if is_compared
            else self.properties_of([target], ("", ""), kind)
        ):
            self.record((place, key), place.value_at(key) if is_compared else Missing, MADE, cells)

    def group_of(self, function: Any, holder: object) -> Group | None:
        if type(function) is FunctionType:
            return self.groups.get(str(function.__globals__.get("__name__")))
        home = getattr(function, "__self__", None) if type(function) is type(len) else None
        for each in (home, function, holder):
            if place := self.finder.seen.get(id(each)):
                return place.group
        name = getattr(function, "__module__", None) if "function" in type(function).__name__ else None
        return self.groups.get(name) if isinstance(name, str) else None
