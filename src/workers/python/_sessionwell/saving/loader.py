"""Loads the variables with pickle's own loader, and from the first trouble on, step by step."""

from __future__ import annotations

import sys
from collections.abc import Callable
from importlib.util import MAGIC_NUMBER
from typing import TYPE_CHECKING, Any

from .container import Reader
from .functions import lasting_name
from .module_state import put_back
from .origins import SameFiles
from .owners import fingerprint
from .places import UNMOVED, Moves
from .replay import Replay, Unpickler
from .scope import COSTS_ONE_VARIABLE, NAMED_STEPS, PYTHON, Loading, Scope, Stalled, reason_for, report
from .surroundings import restore_surroundings

if TYPE_CHECKING:
    from ..protocol import Transferred

Record = dict[str, Any]


def load(scope: Scope, path: str, *, skip: dict[str, str], on_step: Callable[[str], None]) -> Transferred:
    on_step("")
    loader = Loader(scope, path, skip, on_step)
    try:
        return loader.load()
    finally:
        loader.reader.close()


class Loader:
    def __init__(self, scope: Scope, path: str, skip: dict[str, str], on_step: Callable[[str], None]) -> None:
        self.scope = scope
        self.on_step = on_step
        self.step = ""
        self.reader = Reader(path, lambda: on_step(self.step))
        self.index = self.reader.index()
        self.skipped = {name: skip[name] for name in self.index["names"] if name in skip}
        self.skip = skip
        records = self.index["records"]
        self.skipped.update({each["name"]: skip[each["name"]] for each in records if each["name"] in skip})
        self.early = set(map(id, records[: self.index.get("early", 0)]))
        self.files: SameFiles | None = None  # Until the session's imports have been made again.
        self.not_imported: dict[str, str] = {}
        self.modules: list[tuple[Record, Any]] = []
        self.cells: dict[str, list[int]] = {}
        self.moves = Moves(scope, self.index["surroundings"])
        self.unmoved: dict[str, str] = {}

    def load(self) -> Transferred:
        self.skipped.update(restore_surroundings(self.scope, self.index["surroundings"], self.moves))
        # `importlib.invalidate_caches` would import a hundred modules, by the path that was just restored.
        sys.path_importer_cache.clear()
        Loading.namespace = namespace = self.scope.namespace
        Loading.is_same_python = self.index["bytecode"] == MAGIC_NUMBER.hex()
        Loading.on_progress = lambda: self.on_step(self.step)
        Loading.temp = self.scope.temp
        Loading.read_into = self.moves.checking(self.reader.read_into)
        Loading.cell_names = {}
        for cell, source in self.index["sources"].items():
            Loading.cell_names[cell] = lasting_name(cell, source)
            self.scope.cells.remember(Loading.cell_names[cell], source)
        with SameFiles(self.scope, self.index.get("origins", {"files": {}, "imports": {}})) as self.files:
            records = self.index["records"]
            # Only a load step by step can change the paths on their way in.
            has_paths = self.moves.are_needed_in(self.reader.stream(records))
            rest, memo = (records, []) if has_paths else self.load_quickly(records)
            if rest:
                self.load_step_by_step(rest, memo)
        self.on_step("")
        names = [name for name in self.index["names"] if name not in self.skipped]
        for name in names:  # This puts the variables back in the order in which they were made.
            namespace[name] = namespace.pop(name)
        self.put_modules_back()
        return report(
            names, {**self.unmoved, **self.skipped, **self.changed_modules(), **self.not_imported}, self.cells
        )

    def import_again(self) -> None:
        files, self.files = self.files, None
        if files and files.imports:
            self.not_imported = files.import_all(self.skip, self.on_step)
            # An import may set a variable of the environment, or the path, which a cell then changed.
            restore_surroundings(self.scope, self.index["surroundings"], self.moves)

    def put_modules_back(self) -> None:
        watch = self.scope.watch
        watch.accept(watch.groups.values())
        for record, slots in self.modules:
            try:
                put_back(watch, slots)
            except COSTS_ONE_VARIABLE as error:
                self.fail(record, error)
        watch.accept({place.group for place, _ in watch.changes})

    def load_quickly(self, records: list[Record]) -> tuple[list[Record], list[object]]:
        """Returns the records that are left, and the finished objects that they can refer to."""
        unpickler = Unpickler(self.reader.stream(records))
        done, last = 0, None
        for record in records:
            if record["hashes"] or record["name"] in self.skipped:
                break
            try:
                self.begin(record)
                boxed = unpickler.load()
            except Stalled as error:
                self.fail(record, error)  # A second try would take as long.
                break
            except COSTS_ONE_VARIABLE:
                break
            self.keep(record, boxed[-1])
            done, last = done + 1, boxed
        if done == len(records) or last is None:
            return records[done:], []
        self.on_step("")
        memo = unpickler.memo.copy()
        # The box around a value is the last thing that its pickle puts in the memo.
        end = next(number for number, value in memo.items() if value is last)
        return records[done:], [memo[number] for number in range(end + 1)]

    def load_step_by_step(self, records: list[Record], memo: list[object]) -> None:
        replay = Replay(memo, lambda: self.on_step(self.step), self.moves)
        stream = self.reader.stream(records)
        self.step = ""
        try:
            plans = []
            for record in records:
                plans.append((record, replay.read(stream)))
                self.note_unmoved(record)
        except COSTS_ONE_VARIABLE as error:
            for record in records:
                self.fail(record, error)
            return
        plans = [
            plan for plan in plans if plan[0]["role"] != "shared" and plan[0]["name"] not in self.skipped
        ]
        while plans:
            # An object's own loading code may name a global that comes later in the file.
            waiting = []
            for record, plan in plans:
                try:
                    self.begin(record)
                    self.keep(record, replay.build(plan)[-1])
                    if record["role"] != "module":  # A module can have several records.
                        self.skipped.pop(record["name"], None)
                except COSTS_ONE_VARIABLE as error:
                    self.fail(record, error)
                    if isinstance(error, NameError):
                        waiting.append((record, plan))
            plans = waiting if len(waiting) < len(plans) else []

    def begin(self, record: Record) -> None:
        if id(record) not in self.early:
            self.import_again()
        self.step = record["name"] if record["role"] in NAMED_STEPS else ""
        self.on_step(self.step)

    def note_unmoved(self, record: Record) -> None:
        if self.moves.take_missed() and record["name"]:
            self.unmoved[record["name"]] = UNMOVED

    def keep(self, record: Record, value: Any) -> None:
        self.note_unmoved(record)
        if record["role"] == "variable":
            self.scope.namespace[record["name"]] = value
        elif record["role"] == "module":
            self.modules.append((record, value))
        elif record["role"] == "entry":
            self.scope.watch.enter_module(*value)

    def fail(self, record: Record, error: BaseException) -> None:
        reason = reason_for(error)
        if not Loading.is_same_python:
            reason = f"saved by Python {self.index['python']}, and this is Python {PYTHON}: {reason}"
        if record["role"] == "module":
            reason = f"its state could not be put back: {reason}"
            self.cells[record["name"]] = record["cells"]
        if record["role"] != "shared":
            self.skipped[record["name"]] = reason

    def changed_modules(self) -> dict[str, str]:
        """Only files of 0.1.0 lack the source of the project's modules."""
        saved = self.index.get("modules", {}).items() if Loading.is_same_python else ()
        return {
            f"module {name}": "its file has changed since it was imported, and the new code is now in use"
            for name, before in saved
            if name in sys.modules and fingerprint(vars(sys.modules[name])) != before
        }
