"""Writes one pickle for each variable. They share a memo, so that they can share objects."""

from __future__ import annotations

import gc
import json
import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.util import MAGIC_NUMBER
from types import CodeType, FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

from ..watching.watch import MOST_CELLS
from . import addresses, natives, sets, weak
from .ambient import Ambient
from .container import WriteFailed, Writer
from .instances import Layout
from .libraries import accounts_for, settings
from .module_state import Slot, caches_of, slots_by_module, still_holds
from .origins import origins
from .owners import Owners
from .padding import least_counts, pad
from .recipes import Recipes
from .scope import (
    COSTS_ONE_VARIABLE,
    LAST_RESULT,
    NAMED_STEPS,
    PYTHON,
    Call,
    Recipe,
    Scope,
    Stalled,
    reason_for,
    report,
)
from .surroundings import surroundings

if TYPE_CHECKING:
    from ..protocol import Transferred

LINKS_PER_REPORT = 100_000

WORKERS_OWN = {
    *("__name__", "__doc__", "__package__", "__loader__", "__spec__", "__builtins__"),
    *("__warningregistry__", "__annotations__", "__annotate__", "__conditional_annotations__"),
}
NATIVE_PARTS = {"posix": "os"}
INDEX_BYTES_PER_RECORD = 70
CLASS_STATEMENT = re.compile(r"^\s*class\s+(\w+)", re.MULTILINE)


def save(
    scope: Scope,
    ambient: Ambient,
    path: str,
    *,
    most_bytes: int,
    skip: dict[str, str],
    on_step: Callable[[str], None],
    earlier: str | None = None,
) -> Transferred:
    on_step("")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return Saver(scope, ambient, path, earlier, most_bytes, on_step).save(skip)
    except WriteFailed as failure:
        raise failure.args[0] from None


class Saver:
    def __init__(
        self,
        scope: Scope,
        ambient: Ambient,
        path: str,
        earlier: str | None,
        most_bytes: int,
        on_step: Callable[[str], None],
    ) -> None:
        self.scope = scope
        self.ambient = ambient
        self.on_step = on_step
        self.step = ""
        self.writer = Writer(path, earlier, most_bytes, lambda: on_step(self.step))
        self.owners = Owners(scope.namespace, scope.watch)
        self.pickler = Recipes(self.writer, self.owners, ambient, self.keep_source)
        self.records: list[dict[str, Any]] = []
        self.cells_needed: dict[str, None] = {}
        self.cells_by_class: dict[str, str] | None = None
        self.last_saved: object = None
        # What is named, though some or all of it comes back, and the runs that made it so.
        self.flawed: dict[str, str] = {}
        self.cells: dict[str, list[int]] = {}

    def save(self, skip: dict[str, str]) -> Transferred:
        namespace = list(self.scope.namespace.items())
        variables = {
            name: value for name, value in namespace if type(name) is str and name not in WORKERS_OWN
        }
        index: dict[str, Any] = {
            "python": PYTHON,
            "bytecode": MAGIC_NUMBER.hex(),
            "surroundings": surroundings(self.scope),
            "origins": origins(self.scope),
        }
        self.writer.reserved = len(json.dumps(index)) + INDEX_BYTES_PER_RECORD
        for container, recipe in self.owners.globals_of_cells():
            self.add_shared(container, recipe)
        self.add_entries(skip)
        index["early"] = len(self.records)
        for container, recipe in self.owners.shared_containers():
            self.add_shared(container, recipe)
        skipped = {name: skip[name] for name in variables if name in skip}
        ranks = {name: rank(name, value) for name, value in variables.items() if name not in skipped}
        counts = least_counts(ranks, variables)
        for name in sorted(ranks, key=ranks.__getitem__):
            if name in counts:
                pad(self.writer, counts[name], lambda filler: self.add("shared", "", lambda: filler))
            if name not in skipped and (reason := self.add("variable", name, lambda: variables[name])):  # noqa: B023
                skipped[name] = reason
        for name, read in settings(self.ambient):
            if reason := self.add("setting", name, read):
                skipped[name] = reason
        modules = slots_by_module(self.scope.watch, self.owners.places)
        for module, slots in modules.items():
            self.add_module(f"module {module}", slots, skip)
        for name, read in self.ambient.take_postponed():
            if reason := self.add("setting", name, read):
                skipped[name] = reason
        self.add_caches()
        self.name_native_state()
        self.on_step("")
        names = [name for name in variables if name not in skipped]
        kept = {name: variables[name] for name in names if name != LAST_RESULT}
        self.flawed.update(
            sets.save_order(self.pickler, kept, lambda read: self.add("setting", sets.NAME, read))
        )
        held = {f"module {name}": [slot.value for slot in slots] for name, slots in modules.items()}
        saved = {**{name: variables[name] for name in names}, **held}
        self.name_weak_references(saved)
        if self.scope.watch.uses_ids:
            self.name_addresses(saved)
        sources = {name: text for name, text in self.scope.cells.sources.items() if name in self.cells_needed}
        self.writer.finish({**index, "names": names, "sources": sources, "records": self.records})
        if any(
            variables[name] is variables.get(LAST_RESULT)
            for name in skipped
            if name != LAST_RESULT and name in variables
        ):
            skipped.pop(LAST_RESULT, None)  # The value is named already.
        return report(names, {**self.flawed, **skipped, **self.ambient.running}, self.cells)

    def add_entries(self, skip: dict[str, str]) -> None:
        """What cells have put in `sys.modules` by hand is loaded before any import, which may need it."""
        watch = self.scope.watch
        for module, cells in watch.entries.items():
            name = f"module {module}"
            reason = skip.get(name) or self.add("entry", name, lambda: (module, watch.modules[module], cells))  # noqa: B023
            if reason:
                self.flawed[name] = f"a cell put it in sys.modules, and it was not saved: {reason}"
                self.cells[name] = cells

    def add_module(self, name: str, slots: list[Slot], skip: dict[str, str]) -> None:
        reason = skip.get(name) or self.add("module", name, lambda: [slot.saved() for slot in slots])
        cells = sorted({cell for slot in slots for cell in slot.cells})[-MOST_CELLS:]
        if not reason:
            self.records[-1]["cells"] = cells
            if name in self.flawed:
                self.cells.setdefault(name, cells)
        if reason and len(slots) > 1 and name not in skip:
            self.add_module(name, slots[: len(slots) // 2], skip)
            self.add_module(name, slots[len(slots) // 2 :], skip)
        elif reason and (
            missed := [slot for slot in slots if slot.is_missed(reason, self.scope.watch) or name in skip]
        ):
            self.flawed.setdefault(name, f"{missed[0].label()} is back as the import left it: {reason}")
            self.cells[name] = sorted(
                {*self.cells.get(name, ()), *(cell for slot in missed for cell in slot.cells)}
            )

    def add_caches(self) -> None:
        for module, function, read in caches_of(self.scope.watch):
            if reason := self.add("setting", f"cache of {module}.{function}", read):
                self.flawed.setdefault(
                    f"module {module}", f"the cache of {function} is empty again: {reason}"
                )

    def name_weak_references(self, values: dict[str, object]) -> None:
        def is_lasting(target: object) -> bool:
            maker = self.scope.watch.groups.get(type(target).__module__)
            is_inner_part = maker is not None and maker.is_familiar and not maker.is_standard
            return (
                is_inner_part
                or id(target) in self.owners.places
                or id(target) in self.scope.watch.finder.seen
            )

        noted = self.ambient.memory.get("held weakly", {})
        targets = {
            name: {id(each) for each in noted[name] if not is_lasting(each)}
            for name in noted
            if name in values
        }
        if wanted := set().union(*targets.values()):
            with suppress(*COSTS_ONE_VARIABLE):
                lost = weak.not_held(
                    wanted, [*values.values()], {*self.owners.names_by_globals, id(self.scope.namespace)}
                )
                self.flawed.update({name: weak.REASON for name in targets if targets[name] & lost})

    def name_native_state(self) -> None:
        for (package, module, setter), (call, cells) in self.scope.watch.unseen.items():
            if (
                accounts_for(module, setter)
                or accounts_for(package, setter)
                or not still_holds(module, setter)
            ):
                continue
            name = f"module {NATIVE_PARTS.get(package, package.lstrip('_'))}"
            self.flawed.setdefault(
                name, f"{call}() may have changed state in native code, which cannot be saved"
            )
            self.cells[name] = sorted({*self.cells.get(name, ()), *cells})

    def name_addresses(self, values: dict[str, object]) -> None:
        saved = self.pickler.memo.copy()
        for name, value in values.items():
            self.on_step("")
            with suppress(*COSTS_ONE_VARIABLE):
                if name != LAST_RESULT and addresses.holds_an_address(value, saved):
                    self.flawed.setdefault(name, addresses.REASON)

    def add_shared(self, container: object, recipe: Recipe) -> None:
        self.owners.containers.pop(id(container), None)
        stand_in = Call(*recipe)
        if self.add("shared", "", lambda: stand_in) is None:
            # From here on, the container is written as a reference to what the recipe makes.
            memo = self.pickler.memo.copy()
            number, _ = memo.pop(id(stand_in))
            if id(container) in memo:
                memo[id(stand_in)] = memo[id(container)][0], stand_in
            memo[id(container)] = number, container
            self.pickler.memo = memo

    def copied_containers(self, counts_before: list[int]) -> list[object]:
        """Stops watching the modules' containers that the last pickle held. Returns them innermost first."""
        # The memo takes a reference to what it holds. Counting is cheap, and reading the memo is not.
        if self.owners.reference_counts() == counts_before:
            return []
        memo = self.pickler.memo.copy()
        copied = sorted((memo[key][0], key) for key in self.owners.containers if key in memo)
        return [self.owners.containers.pop(key) for _, key in reversed(copied)]

    def add(
        self,
        role: str,
        name: str,
        read: Callable[[], object],
        *,
        is_deep: bool = False,
        is_whole: bool = True,
    ) -> str | None:
        """Saves one value. Returns the reason if the value cannot be saved."""
        self.step = name if role in NAMED_STEPS else ""
        self.ambient.subject = name
        before = self.writer.end, self.writer.reserved
        cells_before = len(self.cells_needed)
        has_begun = False
        try:
            self.on_step(self.step)
            boxed: tuple[object, ...] = (read(),)
            natives.refuse_if_live(boxed[0], self.ambient.threads)  # Refusing early saves undoing a write.
            if is_deep:
                boxed = (far_end_first(boxed[0], self.writer.on_progress), *boxed)
            has_begun = True
            self.writer.pieces = []
            self.writer.reserved += INDEX_BYTES_PER_RECORD + 2 * len(json.dumps(name))
            self.pickler.has_own_hashes = self.pickler.has_saved_whole = False
            self.pickler.saves_whole = is_whole
            counts = self.owners.reference_counts()
            self.pickler.dump(boxed)
            copied = self.copied_containers(counts)
        except COSTS_ONE_VARIABLE as error:
            self.on_step("")
            may_do_with_less = has_begun and self.pickler.has_saved_whole and not isinstance(error, Stalled)
            if has_begun:
                self.go_back(before, cells_before)
            if isinstance(error, RecursionError) and not is_deep:
                return self.add(role, name, read, is_deep=True, is_whole=is_whole)
            if not may_do_with_less:
                return reason_for(error)
            if not (reason := self.add(role, name, read, is_deep=is_deep, is_whole=False)):
                self.flawed[name] = (
                    f"it came back without what its own pickling leaves out: {reason_for(error)}"
                )
            return reason
        if copied:
            self.go_back(before, cells_before)
            for container in copied:
                if recipe := self.owners.container_recipe(container):
                    self.add_shared(container, recipe)
            return self.add(role, name, read, is_deep=is_deep, is_whole=is_whole)
        self.last_saved = boxed
        record = {"role": role, "name": name, "pieces": self.writer.pieces}
        self.records.append({**record, "hashes": self.pickler.has_own_hashes})
        return None

    def go_back(self, place: tuple[int, int], cell_count: int) -> None:
        self.writer.go_back(*place)
        self.forget_unfinished()
        while len(self.cells_needed) > cell_count:
            self.cells_needed.popitem()

    def forget_unfinished(self) -> None:
        """The box around a value is the last thing that its pickle puts in the memo."""
        memo = self.pickler.memo.copy()
        last = -1 if self.last_saved is None else memo[id(self.last_saved)][0]
        kept = {key: entry for key, entry in memo.items() if entry[0] <= last}
        # The pickler is replaced, since one that has failed can be left in the middle of a frame.
        self.pickler.clear_memo()
        self.pickler = Recipes(self.writer, self.owners, self.ambient, self.keep_source)
        self.pickler.memo = kept

    def keep_source(self, thing: CodeType | type) -> None:
        sources = self.scope.cells.sources
        if isinstance(thing, CodeType):
            cell = thing.co_filename
        else:
            if self.cells_by_class is None:
                found = ((cell, CLASS_STATEMENT.findall(source)) for cell, source in sources.items())
                self.cells_by_class = {name: cell for cell, names in found for name in names}
            cell = self.cells_by_class.get(thing.__name__, "")
        if cell in sources and cell not in self.cells_needed:
            self.cells_needed[cell] = None
            self.writer.reserved += len(json.dumps({cell: sources[cell]}))


def rank(name: str, value: object) -> int:
    """Definitions come first, since code that runs while an instance loads may name them."""
    if name == LAST_RESULT:
        return 4
    kinds = (ModuleType, type, FunctionType)
    return next((at for at, kind in enumerate(kinds) if issubclass(type(value), kind)), 3)


def far_end_first(value: object, on_progress: Callable[[], None]) -> list[object]:
    """The containers and plain instances that a value leads to, each after those that it holds.

    Pickle recurses along a linked list, unless it has already met the rest of the list.
    """

    def is_link(part: object) -> bool:
        kind: Any = type(part)
        return is_kind_of_link(kind)

    @cache
    def is_kind_of_link(kind: Any) -> bool:
        return kind in (list, tuple, dict) or (kind.__module__ == "__main__" and Layout(kind).is_plain)

    order: list[object] = []
    seen = {id(value)}
    path = [(value, gc.get_referents(value))] if is_link(value) else []
    while path:
        holder, parts = path[-1]
        if not parts:
            path.pop()
            order.append(holder)
            if not len(order) % LINKS_PER_REPORT:
                on_progress()
        elif id(part := parts.pop()) not in seen and is_link(part):
            seen.add(id(part))
            path.append((part, gc.get_referents(part)))
    return order
