"""Tells which imported files of the user's have changed on disk since."""

from __future__ import annotations

import os
import sys
from importlib.machinery import SourceFileLoader
from os import stat  # Bound now, as are the next two, since a cell may mock them.
from time import monotonic, time_ns
from types import CodeType
from weakref import ref

from .environment import RUNTIME
from .folder_events import FolderEvents

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Stamp = tuple[int, int, int]

# With fewer files than this, looking at each one after every run costs next to nothing.
WATCH_FROM_FILES = 20
# Events miss what another machine writes to a shared folder.
TRUST_EVENTS_SECONDS = 1.0
NOT_THE_USERS = (os.path.dirname(os.__file__) + "/", RUNTIME + "/")
open_file = open


def stamp_of(path: str) -> Stamp | None:
    try:
        stats = stat(path)
    except OSError:
        return None
    return stats.st_ctime_ns, stats.st_size, stats.st_ino


def text_of(path: str) -> bytes | None:
    try:
        with open_file(path, "rb") as file:
            return file.read()
    except OSError:
        return None


def is_the_users(path: str) -> bool:
    return not (path.startswith(NOT_THE_USERS) or "/site-packages/" in path or "/dist-packages/" in path)


def file_of(module: object) -> object:
    # `getattr` would load a lazy module.
    return vars(module).get("__file__") if type(module) is type(sys) else None


def definitions_in(code: CodeType) -> list[ref[CodeType]]:
    inner = [each for each in code.co_consts if isinstance(each, CodeType)]
    return [*map(ref, inner), *(deeper for each in inner for deeper in definitions_in(each))]


class Source:
    def __init__(self, name: str, path: str, earlier_text: bytes | None = None) -> None:
        self.name = name
        self.path = path
        self.stamp = stamp_of(path)
        on_disk = text_of(path)
        text = on_disk if earlier_text is None else earlier_text
        self.digest: int | None = hash(text)
        self.differs = text != on_disk
        # A save holds the project's own code as it was imported.
        self.text = text if path.endswith(".py") and "/.packages/" not in path else None
        # The stamp that `%autoreload` could not load.
        self.failed_at: Stamp | None = None
        self.definitions: list[ref[CodeType]] = []

    def is_loaded(self) -> bool:
        """A file that was loaded by its path, or dropped from sys.modules, lives on in its functions."""
        is_imported = file_of(sys.modules.get(self.name)) == self.path
        return is_imported or any(definition() for definition in self.definitions)

    def has_changed(self) -> bool:
        """Compares content, so that saving a file as it was, or undoing an edit, does not count."""
        stamp = stamp_of(self.path)
        if stamp != self.stamp:
            self.stamp = stamp
            self.differs = hash(text_of(self.path)) != self.digest
        return self.differs


class StaleModules:
    def __init__(self, project: str | None) -> None:
        self.prefix = os.path.join(project, "") if project else ""
        self.sources: dict[str, Source] = {}
        self.changed: list[Source] = []
        self.events = FolderEvents()
        self.unwatched: list[str] = []
        self.trusted_until = 0.0
        self.names = set(sys.modules)
        self.has_loaded = False
        self.began_at = time_ns()
        self.will_be_reloaded: Callable[[Source], bool] = lambda _: False
        # During a load: what each file held when the saved session imported it.
        self.earlier_texts: dict[str, bytes] = {}
        self.note_loads()

    def note_loads(self) -> None:
        """A file is noted as it is read, since it may be edited later in the same run."""
        original = SourceFileLoader.get_code

        def get_code(loader: Any, fullname: str) -> Any:
            self.has_loaded = True
            path = os.fspath(loader.path)
            earlier = self.earlier_texts.pop(path, None)
            source = Source(fullname, path, earlier) if is_the_users(path) else None
            code = (
                loader.source_to_code(earlier, path)
                if source and source.differs
                else original(loader, fullname)
            )
            if source and code:
                source.definitions = definitions_in(code)
                self.add(source)
            return code

        SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]

    def add(self, source: Source) -> None:
        self.sources[source.path] = source
        self.unwatched.append(source.path)
        self.trusted_until = 0.0

    def begin_run(self) -> None:
        self.began_at = time_ns()

    def note_other_loaders(self) -> None:
        """Notes what `get_code` never sees: extension modules, and the test files that pytest loads."""
        modules = sys.modules.copy()
        for name in modules.keys() - self.names:
            path = file_of(modules[name])
            if isinstance(path, str) and path not in self.sources and is_the_users(path):
                source = Source(name, path)
                if source.stamp and source.stamp[0] > self.began_at:
                    source.differs, source.digest = True, None
                self.add(source)
        self.names = set(modules)
        self.has_loaded = False

    def paths(self) -> list[str]:
        if self.has_loaded or len(sys.modules) != len(self.names):
            self.note_other_loaders()
        if len(self.sources) >= WATCH_FROM_FILES:
            while self.unwatched:
                self.events.watch_folder_of(self.unwatched.pop())
        if not self.events.is_quiet() or monotonic() > self.trusted_until:
            self.changed = [source for source in [*self.sources.values()] if source.has_changed()]
            self.trusted_until = monotonic() + TRUST_EVENTS_SECONDS
        stale = [each for each in self.changed if each.is_loaded() and not self.will_be_reloaded(each)]
        return sorted(each.path.removeprefix(self.prefix) for each in stale)
