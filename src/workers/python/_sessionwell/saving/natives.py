"""Objects of the standard library that pickle refuses, or would accept and get wrong."""

from __future__ import annotations

import _thread
import gc
import io
import os
import re
import sys
import types
import weakref
from collections import OrderedDict
from collections.abc import Callable
from itertools import islice
from typing import Any

from . import memory_views
from .functions import cell_recipe, set_attributes
from .scope import Recipe, Refused, then

MOST_MATCHES_REPEATED = 1000
FILES = (io.TextIOWrapper, io.BufferedReader, io.BufferedWriter, io.BufferedRandom, io.FileIO)
SOMETIMES_LIVE = (("subprocess", "Popen"), ("threading", "Thread"), ("weakref", "finalize"))
NEVER = {
    types.CoroutineType: "a coroutine",
    types.AsyncGeneratorType: "a generator",
    types.FrameType: "a frame",
    weakref.ProxyType: "a weak proxy",
    weakref.CallableProxyType: "a weak proxy",
}


def is_a(value: object, module: str, name: str) -> bool:
    kind = getattr(sys.modules.get(module), name, None)
    return isinstance(kind, type) and type.__subclasscheck__(kind, type(value))


def can_be_live(value: object) -> bool:
    return any(is_a(value, *kind) for kind in SOMETIMES_LIVE)


def refuse_if_live(value: Any, threads: list[object]) -> None:
    """A copy would hold the number of a process or a descriptor that is no longer its own."""
    what = NEVER.get(type(value)) if type(type(value)) is type else None
    if is_a(value, "socket", "socket") or is_a(value, "multiprocessing.connection", "_ConnectionBase"):
        what = "a connection"
    elif is_a(value, "subprocess", "Popen") and value.returncode is None:
        what = "a running process"
    elif is_a(value, "threading", "Thread") and any(value is thread for thread in threads):
        what = "a running thread"
    elif type(value) is weakref.finalize and value.alive:
        what = "an object with a pending finalizer"
    if what:
        raise Refused(f"{what} cannot be saved")


def file_recipe(file: Any) -> Recipe:
    if not file.closed:
        raise Refused("an open file cannot be saved")
    text = {"encoding": file.encoding, "errors": file.errors} if type(file) is io.TextIOWrapper else {}
    mode = getattr(file, "mode", "r")
    return closed_file, (getattr(file, "name", None), mode, 0 if type(file) is io.FileIO else -1, text)


def closed_file(name: object, mode: str, buffering: int, text: dict[str, Any]) -> object:
    with open(os.open(os.devnull, os.O_RDWR), mode, buffering, **text) as file:
        binary: Any = getattr(file, "buffer", file)
        getattr(binary, "raw", binary).name = name
    return file


def closed_buffer(kind: type) -> object:
    with kind() as buffer:
        return buffer


def lock_recipe(lock: object) -> Recipe:
    if not repr(lock).startswith("<unlocked"):
        raise Refused("a lock that is held cannot be saved")
    return new_lock, (type(lock) is not _thread.LockType,)


def new_lock(is_reentrant: bool) -> object:
    return _thread.RLock() if is_reentrant else _thread.allocate_lock()  # type: ignore[attr-defined, unused-ignore]


def match_recipe(match: re.Match[Any]) -> Recipe:
    """A match cannot be made, only found again."""
    search = (match.re, match.string, match.pos, match.endpos)
    for way in ("search", "fullmatch"):
        found = find_again(way, *search)
        if found and found.regs == match.regs:
            return find_again, (way, *search)
    for number, found in enumerate(islice(match.re.finditer(*search[1:]), MOST_MATCHES_REPEATED)):
        if found.regs == match.regs:
            return find_again, (number, *search)
    raise Refused("a match this far into a search cannot be saved")


def find_again(way: str | int, pattern: Any, *where: object) -> Any:
    if isinstance(way, str):
        return getattr(pattern, way)(*where)
    return next(islice(pattern.finditer(*where), way, None))


def view_recipe(view: object) -> Recipe:
    return view_of, (gc.get_referents(view)[0], type(view).__name__.partition("_")[2])


def view_of(mapping: Any, part: str) -> object:
    return getattr(OrderedDict if isinstance(mapping, OrderedDict) else dict, part)(mapping)


def proxy_of(mapping: Any) -> object:
    return types.MappingProxyType(mapping)


def reference_recipe(reference: Any) -> Recipe:
    target = reference()
    return (dead_reference, ()) if target is None else (weakref.ref, (target, reference.__callback__))


def dead_reference() -> object:
    return weakref.ref(set())


def weak_mapping_recipe(mapping: Any) -> Recipe:
    return type(mapping), (), None, None, iter(list(mapping.items()))


def bind(function: Any, instance: object) -> object:
    return types.MethodType(function, instance)


def wrapper_recipe(wrapper: Any) -> Recipe:
    return then(type(wrapper), (wrapper.__func__,), set_attributes, dict(vars(wrapper)))


def property_recipe(attribute: Any) -> Recipe:
    parts = (attribute.fget, attribute.fset, attribute.fdel, attribute.__doc__)
    return new_property, (type(attribute), parts), getattr(attribute, "__dict__", None) or None


def new_property(kind: type[property], parts: tuple[Any, ...]) -> property:
    attribute = property.__new__(kind)
    property.__init__(attribute, *parts)
    return attribute


VIEWS = [type(view_of(kind(), part)) for kind in (dict, OrderedDict) for part in ("keys", "values", "items")]
RECIPES: dict[type, Callable[[Any], Recipe | None]] = {
    **dict.fromkeys(FILES, file_recipe),
    **dict.fromkeys(VIEWS, view_recipe),
    **dict.fromkeys((type(new_lock(True)), _thread.LockType), lock_recipe),
    **dict.fromkeys((staticmethod, classmethod), wrapper_recipe),
    **dict.fromkeys((weakref.WeakKeyDictionary, weakref.WeakValueDictionary), weak_mapping_recipe),
    **dict.fromkeys(
        (io.StringIO, io.BytesIO), lambda buffer: (closed_buffer, (type(buffer),)) if buffer.closed else None
    ),
    memoryview: memory_views.view_recipe,
    re.Match: match_recipe,
    weakref.ref: reference_recipe,
    types.CellType: cell_recipe,
    types.MappingProxyType: lambda proxy: (proxy_of, (gc.get_referents(proxy)[0],)),
    # Pickle looks a method up by name, which may by now be another's.
    types.MethodType: lambda method: (bind, (method.__func__, method.__self__)),
}
