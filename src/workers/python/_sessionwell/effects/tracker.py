"""Keeps each variable's footprint from run to run, and turns a run's usage of them into its effects."""

from __future__ import annotations

import os
import sys
from types import ModuleType

from .files import ANY, Files
from .functions import Functions
from .surroundings import GENERATORS, SETTINGS, current_folder, surroundings, work_in_background
from .syntax import Facts, facts_of_cell
from .usage import Usage
from .values import ATOMS, NOTHING, Walk

TYPE_CHECKING = False
if TYPE_CHECKING:
    import ast
    from collections.abc import Iterable

    from ..cells import Cells
    from ..protocol import RunEffects
    from .values import Footprint, Kind

BACKGROUND = "@background"
NOT_VARIABLES = {
    "__builtins__",
    "__warningregistry__",
    "__annotations__",
    "__loader__",
    "__spec__",
    "__doc__",
}
MAY_MOVE = {"chdir", "fchdir", "__magic__"}
EXITS = {"exit", "quit", "SystemExit"}
CONCURRENCY = {"@threading", "@concurrent", "@asyncio"}
# The namespace's own reference, and the argument of `getrefcount`.
SOLE_REFERENCES = 2


class Tracker:
    def __init__(self, cells: Cells, workdir: str) -> None:
        self.cells = cells
        self.namespace = cells.namespace
        self.workdir = workdir
        self.temp = os.path.realpath(os.environ.get("TMPDIR", "/tmp"))
        self.functions = Functions(cells.sources)
        self.kinds: dict[type, Kind] = {}
        # Ids and not values, since a reference of ours would keep a deleted value's memory.
        self.ids = self.current_ids()
        self.footprints = {name: self.look_at(name) for name in self.ids}
        # Nothing says how restored values came to be, so a large one may hold any other.
        unseen = {link for each in self.footprints.values() for link in each.links if link[0] != "@"}
        for name, footprint in self.footprints.items():
            if unseen and self.may_be_shared(name, footprint):
                footprint.link(unseen)
        self.surroundings = surroundings()
        self.work: set[int] = set()
        # What threads and tasks that are still at work may read and change.
        self.background: set[str] = set()
        # The functions that cells have handed to a library, by that library's state.
        self.hooks: dict[str, Facts] = {}
        # The last run's cell, and the functions that it may have called.
        self.code: list[Facts] = []

    def current_ids(self) -> dict[str, int]:
        names = self.namespace.copy()
        for name in NOT_VARIABLES:
            names.pop(name, None)
        return dict(zip(names, map(id, names.values())))

    def look_at(self, name: str) -> Footprint:
        value = self.namespace.get(name)
        if type(value) in ATOMS:
            return NOTHING
        return Walk(self.namespace, self.functions, self.kinds).footprint_of(value)

    def note_number_as_result(self) -> None:
        if "_" in self.namespace and type(self.namespace["_"]) in ATOMS:
            self.ids["_"], self.footprints["_"] = id(self.namespace["_"]), NOTHING

    def effects_of(self, trees: list[ast.Module], has_succeeded: bool) -> RunEffects:
        cells = [facts_of_cell(tree, has_result=self.cells.has_result) for tree in trees]
        ids = self.current_ids()
        rebound = set() if ids == self.ids else {name for name, _ in ids.items() - self.ids.items()}
        deleted = self.ids.keys() - ids.keys()
        # A name that was bound twice can have a new object at the old address.
        unsure = {name for cell in cells for name, count in cell.stored.items() if count > 1 and name in ids}
        after = {name: self.look_at(name) for name in rebound | unsure}

        usage = Usage(self.namespace, self.footprints, after)
        for cell in cells:
            usage.follow(cell)
        self.follow_hooks(usage)
        self.link(after, usage.footprints())
        usage.judge()
        self.code = usage.code

        stored = {name for facts in usage.code for name in facts.stored}
        unsure |= {name for facts in usage.code[1:] for name in facts.stored if name in ids}
        changes = rebound | unsure | deleted | self.changed_in_place(usage, unsure - after.keys())
        binds = rebound if "*" in stored else rebound & {*stored, "_"}
        if cells and has_succeeded and not any(facts.words & EXITS for facts in usage.code):
            # Importing a module again leaves the first import as good as it was.
            binds |= (cells[0].assigned.keys() & ids.keys()) - cells[0].imported
        if self.background:
            binds -= self.background
        for name in deleted:
            del self.footprints[name]
        self.ids = ids
        self.functions.trees.clear()

        files = self.files_of(usage, changes)
        self.note_hooks(usage, cells)
        self.note_surroundings(usage, cells, binds)
        self.note_submodules(usage)
        changes |= usage.states
        self.note_background(usage, changes)
        return {
            "reads": [ANY] if usage.reaches_any_name else sorted(usage.reads),
            "binds": sorted(binds),
            "refers": sorted(
                {name for each in after.values() for facts in each.functions for name in facts.loaded}
            ),
            "changes": sorted(changes - binds),
            "opens": [ANY] if ANY in files.opens else sorted(files.opens),
            "writes": sorted(files.writes),
        }

    def follow_hooks(self, usage: Usage) -> None:
        if self.hooks:
            states = {SETTINGS, *(link for each in usage.footprints() for link in each.links)}
            usage.reach([self.hooks[state] for state in states & self.hooks.keys()], set())

    def changed_in_place(self, usage: Usage, unsure: set[str]) -> set[str]:
        """Also brings the footprints up to date."""
        before, touched = self.footprints, usage.touched
        changed = (
            {name for name, each in before.items() if not each.holds.isdisjoint(touched)}
            if touched
            else set()
        )
        again = changed | unsure | (usage.values.keys() if usage.meddles else set())
        now = {name: self.look_at(name) for name in again - usage.after.keys() if name in self.namespace}
        for name, footprint in now.items():
            earlier = before.get(name, NOTHING)
            if footprint.holds and earlier.links:
                footprint.link(earlier.links)
            if footprint.holds != earlier.holds:
                changed.add(name)
        self.link({name: each for name, each in now.items() if name in changed}, usage.footprints())
        before.update(now)
        before.update(usage.after)
        # A module's state has a name of its own, so that the import stays the only run that made the module.
        return {name for name in changed if name in before and not before[name].library}

    def link(self, made: dict[str, Footprint], used: Iterable[Footprint]) -> None:
        """What was made may have come out of an unseen part of what was used, or may now hide it in one."""
        used = [*used, *made.values()]
        links = {link for each in used for link in each.links}
        if not links:
            return
        for name, footprint in made.items():
            if self.may_be_shared(name, footprint):
                footprint.link(links)
        hiding = {link for each in made.values() if each.is_partial for link in each.links if link[0] != "@"}
        if hiding:
            parts = {part for each in used for part in each.holds}
            for name, footprint in self.footprints.items():
                if not footprint.holds.isdisjoint(parts) and self.may_be_shared(name, footprint):
                    footprint.link(hiding)

    def may_be_shared(self, name: str, footprint: Footprint) -> bool:
        if not footprint.holds or footprint.library:
            return False
        is_sole = name in self.namespace and sys.getrefcount(self.namespace[name]) <= SOLE_REFERENCES
        return not (is_sole and footprint.is_flat)

    def files_of(self, usage: Usage, changes: set[str]) -> Files:
        folder = current_folder()
        has_moved = folder != self.surroundings[SETTINGS][0]  # type: ignore[index]
        has_moved |= any(facts.words & MAY_MOVE for facts in usage.code)
        bound_once = usage.code[0].stored if usage.code else {}

        def value_of(name: str) -> object:
            is_settled = name not in changes or (bound_once.get(name) == 1 and name not in usage.reads)
            is_own_name = any(name in facts.sources and name not in facts.stored for facts in usage.code)
            return self.namespace.get(name) if is_settled and not is_own_name else None

        files = Files(self.workdir, self.temp, "" if has_moved else folder, value_of)
        for facts in usage.code:
            files.note(facts)
        if usage.uses_any_file:
            files.opens.add(ANY)
        if "@mmap" in usage.states:
            files.writes.add(ANY)
        return files

    def note_hooks(self, usage: Usage, cells: list[Facts]) -> None:
        """A library may keep a function that it was given, and call it in any later run that uses it."""
        functions = [facts for facts in usage.code if facts not in cells]
        patches = any(cell.assigned_into or cell.changed_inside for cell in cells)
        patches |= any(word.startswith("register") for cell in cells for word in cell.words)
        for state in usage.states if functions and not usage.reaches_any_name else ():
            if state != SETTINGS or patches:
                hook = self.hooks.setdefault(state, Facts())
                for facts in functions:
                    hook.loaded.update(facts.loaded)
                    hook.stored.update(facts.stored)
                    hook.meddles |= facts.meddles or bool(facts.changed or facts.changed_inside)

    def note_surroundings(self, usage: Usage, cells: list[Facts], binds: set[str]) -> None:
        now = surroundings()
        seeded = usage.seeded(cells[0]) if cells else set()
        for state, value in now.items():
            # A generator that has just been imported matters only to code that names it.
            is_idle = state not in self.surroundings and not any(facts.calls for facts in usage.code)
            if value != self.surroundings.get(state) and not is_idle:
                usage.states.add(state)
                if state in seeded:
                    binds.add(state)
                elif state in GENERATORS.values():
                    usage.reads.add(state)
        self.surroundings = now

    def note_submodules(self, usage: Usage) -> None:
        """`import scipy.stats` gives `scipy` an attribute, for whichever cell then says `scipy.stats`."""
        for facts in usage.code:
            for imported in facts.modules:
                parts = imported.split(".")
                loaded = (".".join(parts[:end]) for end in range(2, len(parts) + 1))
                usage.states.update(f"@import {name}" for name in loaded if name in sys.modules)
        words = {word for facts in usage.code for word in facts.words}
        modules = [value for name in usage.values if type(value := self.namespace.get(name)) is ModuleType]
        for module in modules:
            for name in {f"{module.__name__}.{word}" for word in words} & sys.modules.keys():
                if not any(
                    f"{each}.".startswith(f"{name}.") for facts in usage.code for each in facts.modules
                ):
                    usage.reads.add(f"@import {name}")
                if type(sys.modules[name]) is ModuleType and sys.modules[name] not in modules:
                    modules.append(sys.modules[name])

    def note_background(self, usage: Usage, changes: set[str]) -> None:
        """Until background work ends, any run may give it time or tell it something."""
        work = work_in_background(self.cells)
        if work - self.work or (work and usage.states & CONCURRENCY):
            self.background |= {BACKGROUND, *changes}
        if self.background:
            changes |= self.background
            usage.reads |= self.background
            for name in self.background & self.footprints.keys():
                if not work:
                    self.footprints[name] = self.look_at(name)
        self.work = work
        if not work:
            self.background = set()
