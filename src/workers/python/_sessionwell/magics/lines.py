"""What `lines = !command` gives."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any


class SList(list[str]):
    """A list of lines, with the attributes of IPython's class of this name."""

    def get_list(self) -> list[str]:
        return self

    def get_spstr(self) -> str:
        return " ".join(self)

    def get_nlstr(self) -> str:
        return "\n".join(self)

    def get_paths(self) -> list[Path]:
        return [path for path in map(Path, self) if path.exists()]

    def grep(
        self, pattern: str | Callable[[str], object], prune: bool = False, field: int | None = None
    ) -> SList:
        matches = re.compile(pattern, re.IGNORECASE).search if isinstance(pattern, str) else pattern
        parts = self if field is None else ["".join(columns(line, (field,))) for line in self]
        return SList(line for line, part in zip(self, parts) if bool(matches(part)) != prune)

    def fields(self, *fields: int) -> list[Any]:
        if not fields:
            return [line.split() for line in self]
        return SList(" ".join(found) for line in self if (found := columns(line, fields)))

    def sort(self, field: int | None = None, nums: bool = False, **options: Any) -> SList:  # type: ignore[override]
        """Returns a sorted copy as IPython's does, and sorts in place too, as a list does."""

        def key(line: str) -> Any:
            text = line if field is None else "".join(columns(line, (field,)))
            return int(re.sub(r"\D", "", text) or 0) if nums else text

        super().sort(**{"key": key, **options})
        return SList(self)

    s = spstr = property(get_spstr)
    n = nlstr = property(get_nlstr)
    p = paths = property(get_paths)
    l = property(get_list)  # noqa: E741


SList.list = SList.l  # type: ignore[attr-defined]


def columns(line: str, wanted: tuple[int, ...]) -> list[str]:
    words = line.split()
    return [words[at] for at in wanted if -len(words) <= at < len(words)]
