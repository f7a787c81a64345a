"""What `functools.cache` and `lru_cache` have remembered."""

from __future__ import annotations

import functools
import gc
from collections import deque
from contextlib import suppress
from itertools import repeat, starmap
from types import FunctionType
from typing import Any

from ..scope import Call, Chooser, Refused, Saving

CACHED = type(functools.lru_cache(len))
MOST_COUNTED = 1_000_000
Entry = tuple[tuple[Any, ...], dict[str, Any], object]
Contents = tuple[list[Entry], int, int]


def chooser_for(kind: type, saving: Saving) -> Chooser | None:
    def keep_contents(cached: Any) -> None:
        if getattr(cached, "__module__", None) == "__main__" and cached.cache_info().misses:
            # The keys may be instances, which can be hashed only once they are whole.
            name = f"cache of {getattr(cached, '__qualname__', 'a function')}"
            saving.ambient.later(cached, name, lambda: Call(refill_cache, (cached, cache_contents(cached))))

    return keep_contents if kind is CACHED else None


def cache_contents(cached: Any) -> Contents:
    """The calls and their results, oldest first, and the counts. A cache shows them only to the collector."""
    hits, misses, most, size = cached.cache_info()
    parts = gc.get_referents(cached)
    parts = parts[parts[0] is CACHED :]
    tables = [part for part in parts if type(part) is dict and part is not getattr(cached, "__dict__", None)]
    pairs = list(tables[-1].items())
    if most is not None and size:
        width = 3 if type(pairs[0][1]) is parts[2] else 2
        pairs = list(zip(parts[0 : size * width : width], parts[1 : size * width : width]))
    is_typed = hasattr(cached, "cache_parameters") and cached.cache_parameters()["typed"]
    return [(*call_for(key, options_mark(), is_typed), result) for key, result in pairs], hits, misses


@functools.cache
def options_mark() -> object:
    probe: Any = functools.cache(dict)
    probe(option=0)
    return next(
        key[0] for part in gc.get_referents(probe) if type(part) is dict for key in part if type(key) is tuple
    )


def call_for(key: Any, mark: object, is_typed: bool) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """A key is the arguments, then a mark and the options, and then the type of each value."""
    if type(key) is not tuple:
        return (key,), {}
    at = next((at for at, part in enumerate(key) if part is mark), None)
    if at is None:
        return key[: len(key) // 2] if is_typed else key, {}
    options = key[at + 1 :]
    options = options[: (len(options) - at) // 3 * 2] if is_typed else options
    return key[:at], dict(zip(options[::2], options[1::2]))


class Miss(Exception):
    pass


def refill_cache(cached: Any, contents: Contents) -> None:
    """A cache is filled only by calls, so its function is made to give the saved results for a moment."""
    entries, hits, misses = contents
    function = getattr(cached.__wrapped__, "__func__", cached.__wrapped__)
    if type(function) is not FunctionType:
        raise Refused("the cache of something other than a Python function cannot be saved")
    results: list[object] = []

    def give() -> object:
        if not results:
            raise Miss
        return results.pop()

    original, function.__code__ = function.__code__, calling(give, len(function.__code__.co_freevars))
    try:
        cached.cache_clear()
        for _ in range(min(misses - len(entries), MOST_COUNTED)):
            with suppress(Miss):
                cached()
        for arguments, options, result in entries:
            results[:] = [result]
            cached(*arguments, **options)
        if entries:
            latest = functools.partial(cached, *entries[-1][0], **entries[-1][1])
            deque(starmap(latest, repeat((), min(hits, MOST_COUNTED))), 0)
    finally:
        function.__code__ = original


def calling(give: object, closure_size: int) -> Any:
    """Code that returns `give()`, and fits a function whose closure has this size."""
    names = "".join(f"v{number}, " for number in range(closure_size))
    maker = eval(f"lambda {names}: lambda *arguments, **options: 'give'.__call__() if [0] else ({names})")
    code = maker(*range(closure_size)).__code__
    return code.replace(co_consts=tuple(give if each == "give" else each for each in code.co_consts))
