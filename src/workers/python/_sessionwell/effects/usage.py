"""Follows a run's code into the functions that it may have called, and works out what that may have done."""

from __future__ import annotations

import sys
from types import ModuleType

from . import libraries
from .files import uses_files
from .surroundings import GENERATORS, SETTINGS
from .syntax import NEVER
from .values import CHARTS, NOTHING, OWN_MODULES, state_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

    from .syntax import Call, Facts
    from .values import Footprint, Part

MAGICS = ("__magic__", "__cell_magic__")


def words_in(texts: Iterable[str]) -> set[str]:
    return {
        word
        for text in texts
        for word in "".join(each if each.isalnum() or each == "_" else " " for each in text).split()
    }


def is_setter(word: str) -> bool:
    return word.startswith(libraries.SETTERS) or word in libraries.OTHER_SETTERS


def only_lists(facts: Facts) -> bool:
    """True of code such as `print("df" in globals())`, which can reach any name and changes none."""
    if facts.changed or facts.changed_inside or facts.fitted or facts.words & {"exec", "eval"}:
        return False
    return all(call.word in libraries.LISTS_NAMES for call in facts.calls)


class Usage:
    """`before` has every name's footprint from before the run, and `after` those of the names it bound."""

    def __init__(
        self, namespace: dict[str, Any], before: dict[str, Footprint], after: dict[str, Footprint]
    ) -> None:
        self.namespace = namespace
        self.before = before
        self.after = after
        self.code: list[Facts] = []
        self.followed: set[Facts] = set()
        self.values: dict[str, list[Footprint]] = {}
        self.reads: set[str] = set()
        self.touched: set[Part] = set()
        self.states: set[str] = set()  # The state outside variables that it changed.
        self.meddles = False
        self.reaches_any_name = False
        self.uses_any_file = False

    def footprints(self) -> list[Footprint]:
        return [footprint for each in self.values.values() for footprint in each]

    def follow(self, cell: Facts) -> None:
        self.code.append(cell)
        self.reads |= cell.exposed
        starts: list[tuple[int, str | Facts]] = [(time, name) for name, time in cell.loaded.items()]
        named_inside = {name for _, _, inner in cell.inner for name in inner.loaded}
        for name, time, inner in cell.inner:
            # A function that was bound once is found through its name, if anything uses that.
            if name is None or (cell.stored.get(name) != 1 and name in {*cell.loaded, *named_inside}):
                starts.append((time, inner))
        for time, start in sorted(starts, key=lambda each: each[0]):
            assigned = {name for name, since in cell.assigned.items() if since < time}
            if isinstance(start, str):
                assigned.add(start)
            self.reach([start], assigned - cell.exposed)

    def reach(self, queue: list[str | Facts], assigned: set[str]) -> None:
        for item in queue:
            if not isinstance(item, str):
                if item not in self.followed:
                    self.followed.add(item)
                    self.code.append(item)
                    queue += item.loaded
                continue
            is_new = item not in self.values or (item not in assigned and item not in self.reads)
            if not is_new:
                continue
            if item not in assigned:
                self.reads.add(item)
            earlier = self.before.get(item) if item in self.reads else None
            later = self.after.get(item) or self.before.get(item)
            self.values[item] = [each for each in (earlier, later) if each and each is not NOTHING]
            for footprint in self.values[item]:
                queue += footprint.functions
                if footprint.is_partial:
                    queue += self.code_linked_to(footprint)

    def code_linked_to(self, partial: Footprint) -> list[str]:
        """What was not looked at may hold any function or iterator that was ever put there."""
        active = ((name, each) for name, each in self.before.items() if each.functions or each.restless)
        return [name for name, each in active if each.links & partial.links]

    def follow_texts(self) -> None:
        footprints = self.footprints()
        looks_up = any(facts.words & libraries.READS_NAMES_IN_TEXT for facts in self.code)
        if looks_up or any(link[0] == "@" for each in footprints for link in each.links):
            texts = [text for each in self.code for text in each.texts]
            texts += [text for each in footprints for text in each.texts]
            self.reaches_any_name |= looks_up and any(text.endswith("@") for text in texts)
            self.reach([*(words_in(texts) & self.before.keys())], set())

    def judge(self) -> None:
        self.follow_texts()
        for name, footprints in self.values.items():
            self.judge_name(name, footprints)
        for facts in self.code:
            self.judge_code(facts)
        if self.reaches_any_name:
            if self.meddles or not all(map(only_lists, self.code)):
                self.meddles = self.uses_any_file = True
                self.states.add(SETTINGS)
            self.reach([*self.before], set())
        for footprint in self.footprints():
            self.touched |= footprint.writes if self.meddles else footprint.restless
            self.reads.update(link for link in footprint.links if link[0] == "@")
            if footprint.has_charts:
                self.reads.add(CHARTS)
        self.states.update(part for part in self.touched if isinstance(part, str) and part[0] == "@")

    def judge_name(self, name: str, footprints: list[Footprint]) -> None:
        if name not in self.before and name not in self.after:
            self.meddles |= name in libraries.CHANGES_ITS_ARGUMENTS
            is_old_result = name[0] == "_" and name.lstrip("_i").isdigit()
            self.reaches_any_name |= name in libraries.REACHES_ANY_NAME or is_old_result
        for footprint in footprints:
            words = footprint.words
            self.meddles |= footprint.meddles or not words.isdisjoint(libraries.CHANGES_ITS_ARGUMENTS)
            self.reaches_any_name |= footprint.reaches_any_name or bool(words & libraries.REACHES_ANY_NAME)
            self.uses_any_file |= any(map(uses_files, words - {name}))
            if footprint.library and any(map(is_setter, words)):
                self.change_library(footprint.library)
            # A file that the run opened itself is known by the call that opened it.
            if footprint.has_files and (footprint.meddles or footprint is self.before.get(name)):
                self.uses_any_file |= footprint.meddles or name in self.reads

    def judge_code(self, facts: Facts) -> None:
        self.meddles |= facts.meddles
        self.reaches_any_name |= facts.reaches_any_name
        for name in facts.changed:
            self.change(name, facts)
        for path in facts.changed_inside:
            library = self.library_of(path[0]) if path else None
            tables = self.values.get(path[0]) if path else None
            if tables and all(each.is_table for each in tables):
                self.change(path[0], facts)
            elif library is None:
                self.meddles = True
            elif path[0] in facts.assigned_into or not self.is_code(self.resolve(path)):
                self.change_library(library)
                self.meddles |= path[0] not in facts.assigned_into  # As in `np.ndarray.sort(a)`.
        fitted = self.values if "*" in facts.fitted else self.origins(facts.fitted)
        for name in fitted:
            for footprint in self.values.get(name, ()):
                self.touched |= footprint.models | (footprint.links if footprint.models else set())
        for call in facts.calls:
            self.judge_call(call)
        for module in facts.modules:
            self.judge_import(module, facts)
        if facts.words & {"plot", "hist", "boxplot"}:
            self.reads.add(CHARTS)
        # A run that draws and then seeds can leave a generator as it found it.
        seeds_late = sum(call.word == "seed" for call in facts.calls) > len(facts.seeds)
        if seeds_late or facts.words & {"getstate", "get_state", "setstate", "set_state"}:
            self.reads.update(GENERATORS.values())
        # A pickle finds the cells' classes and functions by name.
        if any(self.unpickles(call) for call in facts.calls):
            self.reads.update(name for name, each in self.before.items() if each.is_definition)

    def unpickles(self, call: Call) -> bool:
        library = self.library_of(call.path[0]) if call.path else None
        return call.word in ("load", "loads", "read_pickle") and library not in ("json", "numpy")

    def change(self, name: str, facts: Facts) -> None:
        if library := self.library_of(name):
            # `np.append(a, 1)` changes nothing, but `np.pi = 3` does.
            if name in facts.assigned_into:
                self.change_library(library)
            elif not isinstance(self.namespace.get(name), ModuleType):
                self.meddles = True
            return
        self.meddles |= name in ("list", "dict", "set") and name not in self.namespace
        for footprint in self.values.get(name, ()):
            self.touched |= footprint.top
        # Only the last of several values is still there to look at.
        stores = sum(each.stored.get(name, 0) for each in self.code)
        if stores == 1 and name in self.after:
            return
        self.meddles |= any(name in each.stored and name in each.borrowed for each in self.followed)
        if any(name in each.borrowed for each in self.code):
            for origin in self.origins({name}):
                for footprint in self.values.get(origin, ()):
                    self.touched |= footprint.writes
                    self.meddles |= bool(footprint.functions)

    def origins(self, names: set[str]) -> list[str]:
        found = list(names)
        for name in found:
            for facts in self.code:
                found += facts.sources.get(name, set()).difference(found)
        return found

    def judge_call(self, call: Call) -> None:
        if call.word in MAGICS:
            magic = call.first_text or ""
            if magic in libraries.SETTING_MAGICS:
                self.states.add(SETTINGS)
            if magic not in libraries.LOOKING_MAGICS:
                self.uses_any_file = True
                self.reaches_any_name |= magic not in libraries.SETTING_MAGICS | libraries.FILE_MAGICS
        library = self.library_of(call.path[0]) if call.path else None
        before_out = libraries.ARGUMENTS_BEFORE_OUT.get(call.word, NEVER)
        if call.word in libraries.ENTERS_A_CONTEXT:
            self.states.add(SETTINGS)
        if library in libraries.CHARTS:
            if call.word in libraries.CHART_SETTERS:
                self.states.add(CHARTS)
        elif library and is_setter(call.word):
            self.change_library(library)
        elif library:
            # `np.add(a, b, c)` writes its result into `c`.
            callee = self.resolve(call.path)
            self.meddles |= type(callee).__name__ == "ufunc" and call.count > callee.nin
            self.meddles |= library == "numpy" and call.count > before_out
        elif len(call.path) != 1:
            self.meddles |= call.count >= before_out

    def judge_import(self, module: str, facts: Facts) -> None:
        if module.partition(".")[0] not in sys.modules:
            self.uses_any_file = True  # The import failed or did not run, perhaps for want of a file.
            return
        state = state_of(module)
        is_used_here = not facts.imported or not facts.imported.isdisjoint(facts.loaded)
        if state:
            self.reads.add(state)
            self.states.add(state)
            self.uses_any_file |= state == OWN_MODULES or not facts.imported
            self.meddles |= not facts.imported
        # What is imported and not used may be there for what it adds to other libraries.
        is_standard = module.partition(".")[0] in getattr(sys, "stdlib_module_names", ())
        if (state and not is_used_here and not is_standard) or ".experimental" in module:
            self.states.add(SETTINGS)
        if module.startswith("__future__"):
            self.states.add(SETTINGS)
        self.reaches_any_name |= module.partition(".")[0] == "__main__"
        # A function's own import hides which library its calls go to.
        if not facts.imported and any(map(is_setter, facts.words)):
            self.states.add(SETTINGS)

    def change_library(self, library: str) -> None:
        is_own = state_of(library) == OWN_MODULES
        self.states.add(CHARTS if library in libraries.CHARTS else OWN_MODULES if is_own else SETTINGS)

    def library_of(self, name: str) -> str | None:
        return next((each.library for each in self.values.get(name, ()) if each.library), None)

    def resolve(self, path: tuple[str, ...]) -> Any:
        value = self.namespace.get(path[0])
        for word in path[1:]:
            value = vars(value).get(word) if type(value) is ModuleType else None
        return value

    def is_code(self, value: object) -> bool:
        return type(value) is ModuleType or type(value).__name__ == "ufunc"

    def seeded(self, cell: Facts) -> set[str]:
        """The global generators that the cell seeds before it can draw from them."""
        owners = [self.resolve(path[:-1]) for path in cell.seeds if len(path) > 1]
        return {
            state
            for name, state in GENERATORS.items()
            if any(each is sys.modules.get(name, NEVER) for each in owners)
        }
