"""Keeps the cells' text for as long as a traceback or `inspect` may ask for it."""

from __future__ import annotations

from .stale import definitions_in

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any
    from weakref import ref

    Definitions = dict[str, list[ref[CodeType]]]

MOST_RECENT = 1000
# A run adds one old cell at most, so looking at two keeps up.
OLD_LOOKED_AT = 2
# A class, and what a decorator returns, can outlive the code that made it.
LASTING = ("class ", "class\t", "@")


class Retention:
    """Tells which cells' text nothing can ask for any more."""

    def __init__(self) -> None:
        # A stored traceback can point into any cell, so the latest are kept whatever they hold.
        self.recent: Definitions = {}
        self.old: Definitions = {}

    def begin(self, name: str) -> list[str]:
        """Returns the cells to forget."""
        self.recent[name] = []
        due = [take_first(self.old) for _ in range(min(OLD_LOOKED_AT, len(self.old)))]
        if len(self.recent) > MOST_RECENT:
            due.append(take_first(self.recent))
        for cell, definitions in due:
            if any(definition() for definition in definitions):
                self.old[cell] = definitions
        return [cell for cell, _ in due if cell not in self.old]

    def note_compiled(self, name: str, source: str, code: CodeType) -> None:
        cells = self.recent if name in self.recent else self.old
        if name not in cells or not (definitions := definitions_in(code)):
            return
        cells[name] = [*(earlier for earlier in cells[name] if earlier()), *definitions]
        if any(line.lstrip().startswith(LASTING) for line in split_lines(source)):
            del cells[name]


def take_first(cells: Definitions) -> tuple[str, list[ref[CodeType]]]:
    name = next(iter(cells))
    return name, cells.pop(name)


def split_lines(source: str) -> list[str]:
    """Splits lines as the compiler counts them. `str.splitlines` also breaks at form feeds and U+2028."""
    return source.replace("\r\n", "\n").replace("\r", "\n").split("\n")


def publish(linecache: Any, sources: dict[str, str]) -> None:
    """Puts cells where tracebacks, warnings and `inspect` look for source lines."""
    for name, source in sources.items():
        linecache.cache[name] = (len(source), None, [line + "\n" for line in split_lines(source)], name)
