"""Functions that no import would bring back."""

from __future__ import annotations

import functools
import marshal
import zlib
from contextlib import suppress
from types import CellType, CodeType, FunctionType
from typing import Any

from .owners import Owners, globals_of
from .scope import Call, Loading, Recipe, Refused, then

ATTRIBUTES = (
    *("__name__", "__qualname__", "__module__", "__doc__", "__dict__"),
    *("__defaults__", "__kwdefaults__", "__type_params__"),
)


def function_recipe(function: FunctionType, owners: Owners) -> Recipe:
    home: object = function.__globals__
    if id(home) in owners.names_by_globals:
        home = Call(globals_of, (owners.names_by_globals[id(home)],))
    elif id(home) in owners.made:
        home = Call(vars, (owners.made[id(home)],))
    # From Python 3.14, reading annotations evaluates them.
    annotations = "__annotate__" if getattr(function, "__annotate__", None) else "__annotations__"
    state = {name: getattr(function, name) for name in (*ATTRIBUTES, annotations) if hasattr(function, name)}
    return then(new_function, (function.__code__, home, function.__closure__), set_attributes, state)


def new_function(code: CodeType, home: dict[str, Any], closure: Any) -> FunctionType:
    return FunctionType(code, home, None, None, closure)


def set_attributes(target: object, state: dict[str, object]) -> None:
    for name, value in state.items():
        setattr(target, name, value)


def cell_recipe(cell: CellType) -> Recipe:
    with suppress(ValueError):
        return then(new_cell, (), set_attributes, {"cell_contents": cell.cell_contents})
    return new_cell, ()


def new_cell() -> CellType:
    return CellType()


def code_recipe(code: CodeType) -> Recipe:
    return new_code, (marshal.dumps(code),)


def new_code(data: bytes) -> CodeType:
    require_same_python()
    code: CodeType = marshal.loads(data)
    name = Loading.cell_names.get(code.co_filename)
    return moved_to(code, name) if name else code


def require_same_python() -> None:
    if not Loading.is_same_python:
        raise Refused("it holds code, which only the Python that compiled it can run")


def moved_to(code: CodeType, file: str) -> CodeType:
    constants = (moved_to(each, file) if isinstance(each, CodeType) else each for each in code.co_consts)
    return code.replace(co_filename=file, co_consts=tuple(constants))


def lasting_name(cell: str, source: str) -> str:
    """Returns a name that no later cell can take, even if the cells' numbers start again."""
    if " saved " in cell:
        return cell
    return f"{cell[:-1]} saved {zlib.crc32(ascii(source).encode()):08x}>"


def cache_recipe(cached: Any) -> Recipe:
    options = cached.cache_parameters()
    arguments = (cached.__wrapped__, options["maxsize"], options["typed"])
    return then(new_cache, arguments, set_attributes, dict(vars(cached)))


def new_cache(function: Any, size: int | None, typed: bool) -> object:
    return functools.lru_cache(size, typed)(function)
