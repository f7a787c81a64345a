"""Which files a run's code may have read or written. The supervisor itself sees writes in the workdir."""

from __future__ import annotations

import os

from . import libraries

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from .syntax import Call, Facts

ANY = "*"


def reads_a_path(word: str) -> bool:
    return word in libraries.READS_A_PATH or word.startswith("read_")


def uses_files(word: str) -> bool:
    return reads_a_path(word) or word in libraries.WRITES_A_PATH or word in libraries.USES_ANY_FILE


class Files:
    def __init__(self, workdir: str, temp: str, folder: str, value_of: Callable[[str], object]) -> None:
        """`folder` is the current one, or empty if the run has changed it."""
        self.places = {workdir: "", temp: "$TMPDIR/"}
        self.folder = folder
        self.value_of = value_of
        self.opens: set[str] = set()
        self.writes: set[str] = set()

    def note(self, facts: Facts) -> None:
        if any(map(uses_files, facts.passed_words)) or facts.words & libraries.USES_ANY_FILE:
            self.opens.add(ANY)
        if "Popen" in facts.words or "memmap" in facts.words:
            self.writes.add(ANY)  # Those go on writing after the run, or unseen.
        for call in facts.calls:
            name = ".".join(call.path)
            writes = call.word in libraries.WRITES_A_PATH
            if name in libraries.USES_ANY_FILE_IN_MODULE:
                self.opens.add(ANY)
            elif reads_a_path(call.word) and name not in libraries.TAKES_AN_OPEN_FILE:
                paths = self.paths_in(call)
                self.opens |= paths
                if call.word == "open" and call.has_write_mode:
                    self.writes |= paths - {ANY}
            elif writes and call.has_arguments:
                paths = self.paths_in(call)
                self.writes |= paths - {ANY}
                self.opens |= paths & {ANY}

    def paths_in(self, call: Call) -> set[str]:
        path = self.value_of(call.first_name) if call.first_name else call.first_text
        if type(path).__module__.startswith("pathlib"):
            path = str(path)
        # `Path("a").open("w")` has its mode first, and `read_sql` has a query.
        is_mode = call.word == "open" and call.path != ("open",)
        if type(path) is not str or not self.folder or is_mode or any(mark in path for mark in "*?[~:\0\n"):
            return {ANY}
        whole = os.path.join(self.folder, path)
        return {self.portable(os.path.normpath(whole)), self.portable(os.path.realpath(whole))}

    def portable(self, path: str) -> str:
        """A fork has the same files in another place."""
        for place, name in self.places.items():
            if path == place:
                return ANY
            if path.startswith(f"{place}/"):
                return name + path[len(place) + 1 :]
        return path
