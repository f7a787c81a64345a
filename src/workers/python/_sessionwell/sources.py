"""Puts cells where tracebacks, warnings and `inspect` look for source lines."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def split_lines(source: str) -> list[str]:
    """As the compiler counts them. `str.splitlines` also breaks at form feeds and U+2028."""
    return source.replace("\r\n", "\n").replace("\r", "\n").split("\n")


def publish(linecache: Any, sources: dict[str, str]) -> None:
    for name, source in sources.items():
        linecache.cache[name] = (len(source), None, [line + "\n" for line in split_lines(source)], name)
