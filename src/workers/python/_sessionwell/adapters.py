"""Fits libraries to a session at the moment that code imports them, and not before."""

from __future__ import annotations

import sys
from importlib.machinery import PathFinder

from . import notebook_builtins, notebook_libraries
from .failures import OUR_FOLDER
from .own_imports import ALWAYS_STANDARD, INTERPRETERS_PATH, OwnImports

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from typing import Any

    from .cells import Cells

HANDLERS_OF_LIBRARIES: dict[int, object] = {}


class AfterImport:
    """An import hook that finds nothing itself, and calls back once a watched module has loaded."""

    def __init__(self, callbacks: dict[str, Callable[[Any], None]]) -> None:
        self.callbacks = callbacks

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in self.callbacks:
            return None
        others: list[Any] = [finder for finder in sys.meta_path if finder is not self]
        specs = (finder.find_spec(name, path, target) for finder in others if hasattr(finder, "find_spec"))
        spec: ModuleSpec | None = next(filter(None, specs), None)
        loader: Any = spec and spec.loader
        # A loader of source files serves one module, so changing it touches no other.
        if getattr(loader, "name", None) == name:
            load = loader.exec_module

            def load_and_adapt(module: Any) -> None:
                load(module)
                self.callbacks[name](module)

            loader.exec_module = load_and_adapt
        return spec


class StandardFirst:
    """Finds some standard modules whatever `sys.path` has become, as if they were imported at the start."""

    def find_spec(self, name: str, _path: Any = None, _target: Any = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, INTERPRETERS_PATH) if name in ALWAYS_STANDARD else None


def install(cells: Cells) -> None:
    callbacks: dict[str, Callable[[Any], None]] = {
        "warnings": hide_our_lines,
        "linecache": cells.publish_in,
        "collections": bring_abc,
        **notebook_libraries.AFTER_IMPORT,
        **notebook_builtins.AFTER_IMPORT,
        "line_profiler.line_profiler": show_profiled_cells,
        "numba.core.caching": compile_cells_afresh,
        "logging": note_libraries_handlers,
        "sqlite3.dbapi2": lambda sqlite: databases().adapt_sqlite(sqlite),
        "duckdb": lambda duckdb: databases().adapt_duckdb(duckdb),
        "asyncio.runners": lambda runners: let_run_nest(runners, cells),
        "multiprocessing.spawn": lambda spawn: send_cells_along(spawn, cells),
        "multiprocessing.context": fork_by_default,
        "inspect": lambda inspect: find_classes_in_cells(inspect, cells.sources),
    }
    for name in callbacks.keys() & sys.modules.keys():
        callbacks[name](sys.modules[name])
    sys.meta_path[:0] = [AfterImport(callbacks), StandardFirst()]
    sys.meta_path.append(notebook_libraries.StandInLast())


def databases() -> Any:
    with OwnImports():
        return __import__(f"{__package__}.databases", fromlist=["Notes"])


def note_libraries_handlers(logging: Any) -> None:
    """A handler that a library makes as it is imported must not be saved, or a restore would double it."""
    register = logging._addHandlerRef

    def add_handler_ref(handler: Any) -> None:
        if notebook_libraries.is_loading_a_library(sys._getframe()):
            HANDLERS_OF_LIBRARIES[id(handler)] = handler
        register(handler)

    logging._addHandlerRef = add_handler_ref


def bring_abc(_collections: Any) -> None:
    """In a notebook, `import collections` is enough for `collections.abc`."""
    __import__("collections.abc")


def compile_cells_afresh(caching: Any) -> None:
    """Lets `cache=True` pass on a cell's function, and keeps nothing on the disk for it.

    numba builds the values of globals and other functions into its code, and its cache notices no change
    to those. Cells change them all the time, so any cache would soon give a stale answer.
    """

    def __new__(kind: type, py_func: Any, *_arguments: object, **_options: object) -> object:
        code = getattr(py_func, "__code__", None)
        return caching.NullCache() if code and code.co_filename.startswith("<cell ") else object.__new__(kind)

    caching.Cache.__new__ = staticmethod(__new__)


def show_profiled_cells(profiler: Any) -> None:
    """line_profiler prints the lines of a real file, or of what it knows for a notebook's cell."""
    for name in vars(profiler).keys() & {"is_ipython_kernel_cell", "is_generated_code"}:
        known = getattr(profiler, name)
        setattr(profiler, name, lambda file, known=known: file.startswith("<cell ") or known(file))


def fork_by_default(context: Any) -> None:
    """Only a forked child has the functions that cells defined. Python 3.14 stopped choosing it."""
    context._default_context._default_context = context._concrete_contexts["fork"]


def send_cells_along(spawn: Any, cells: Cells) -> None:
    """A spawned child imports the main script to find its functions, and a session has none."""
    preparation_for = spawn.get_preparation_data

    def get_preparation_data(name: str) -> dict[str, Any]:
        from .spawning import MainModule

        return {**preparation_for(name), "cells": MainModule(cells.sources, cells.namespace, cells.flags)}

    spawn.get_preparation_data = get_preparation_data


def let_run_nest(runners: Any, cells: Cells) -> None:
    """`asyncio.run` refuses to start inside a loop, which is where a cell that awaits runs."""
    from contextlib import nullcontext
    from functools import wraps

    run_alone = runners.run

    @wraps(run_alone)
    def run(*arguments: Any, **options: Any) -> Any:
        with cells.loop.paused() if cells.loop else nullcontext():
            return run_alone(*arguments, **options)

    runners.run = run


def hide_our_lines(warnings: Any) -> None:
    """A warning about a cell's caller, or about a value that we let go of, would quote our source."""
    format_message = warnings._formatwarnmsg

    def format_without_us(warning: Any) -> object:
        if str(warning.filename).startswith(OUR_FOLDER):
            return f"{warning.category.__name__}: {warning.message}\n"
        return format_message(warning)

    warnings._formatwarnmsg = format_without_us


def find_classes_in_cells(inspect: Any, sources: dict[str, str]) -> None:
    """`inspect` looks for a class in its module's file, and cells have none."""
    import re

    file_of = inspect.getfile

    def getfile(thing: object) -> object:
        if isinstance(thing, type) and thing.__module__ == "__main__":
            definition = re.compile(rf"^\s*class\s+{re.escape(thing.__name__)}\b", re.MULTILINE)
            for name in reversed(sources):
                if definition.search(sources[name]):
                    return name
        return file_of(thing)

    inspect.getfile = getfile
