"""Pickle recurses along a linked list, unless it has already met the rest of it."""

from __future__ import annotations

import gc
from collections.abc import Callable
from functools import cache
from typing import Any

from .instances import Layout

LINKS_PER_REPORT = 100_000


def far_end_first(value: object, on_progress: Callable[[], None]) -> list[object]:
    """The containers and plain instances that a value leads to, each after those that it holds."""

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
