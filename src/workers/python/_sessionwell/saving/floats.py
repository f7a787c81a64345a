"""Keeps the identity of NaNs. One equals nothing, so `in` and a dict's keys find it only by `is`."""

from __future__ import annotations

import struct
import sys
from collections.abc import Callable
from importlib import import_module

from .scope import Call

UNUSED = 3  # The references of its module, of our variable and of `getrefcount`.


def stand_ins(known: dict[int, tuple[object, Call]]) -> Callable[[object], Call | None] | None:
    """A `persistent_id`, which is all that pickle asks about a float. None spares it the asking."""
    for module in ("math", "numpy"):
        nan = getattr(sys.modules.get(module), "nan", None)
        if nan is not None and (module == "numpy" or sys.getrefcount(nan) > UNUSED):
            known.setdefault(id(nan), (nan, Call(nan_of, (module,))))
    if not known:
        return None

    def stand_in(value: object) -> Call | None:
        if type(value) is not float or value == value:
            return None
        if id(value) not in known:
            known[id(value)] = value, Call(new_nan, (struct.pack("<d", value),))
        return known[id(value)][1]

    return stand_in


def new_nan(bits: bytes) -> object:
    return struct.unpack("<d", bits)[0]


def nan_of(module: str) -> object:
    return import_module(module).nan
