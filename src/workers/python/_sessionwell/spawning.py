"""Gives a spawned process what it would get by importing a script: the definitions of `__main__`."""

from __future__ import annotations

import ast
import pickle
import sys
from collections.abc import Iterator
from contextlib import suppress
from types import ModuleType
from typing import Any

from .magics import syntax

DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
LARGEST_VALUE = 16 * 1024 * 1024
# Values and definitions need each other in any order, so steps are tried until no more succeed.
REBUILD = """
import sys
sys.path[:] = path
while steps:
    failed = []
    for name, step in steps:
        try:
            exec(compile(step, name, "exec", flags), vars(sys.modules["__main__"]))
        except Exception:
            failed.append((name, step))
    steps = failed if len(failed) < len(steps) else []
"""


class MainModule:
    """Rebuilds the cells' functions and classes, and the globals they name, where it is unpickled."""

    def __init__(self, sources: dict[str, str], namespace: dict[str, Any], flags: int) -> None:
        self.sources = sources
        self.namespace = namespace
        self.flags = flags

    def __reduce__(self) -> tuple[Any, ...]:
        definitions = self.definitions()
        nodes = [node for _, definition in definitions.values() for node in ast.walk(definition)]
        named = {node.id for node in nodes if isinstance(node, ast.Name)}
        steps: list[tuple[str, object]] = []
        for name in sorted(named & self.namespace.keys() - definitions.keys()):
            with suppress(Exception):  # What cannot be pickled stays behind.
                steps += [("<globals>", step) for step in assignments(name, self.namespace[name])]
        steps += [(cell, ast.Module([definition], [])) for cell, definition in definitions.values()]
        return exec, (REBUILD, {"steps": steps, "path": sys.path, "flags": self.flags})

    def definitions(self) -> dict[str, tuple[str, ast.stmt]]:
        """Returns the newest definition of each name that is still in use, with its cell."""
        found: dict[str, tuple[str, ast.stmt]] = {}
        for cell, source in self.sources.items():
            with suppress(Exception):
                for statement in statements_in(source, cell):
                    if isinstance(statement, DEFINITIONS) and callable(self.namespace.get(statement.name)):
                        found[statement.name] = (cell, statement)
        return found


def statements_in(source: str, cell: str) -> Iterator[ast.stmt]:
    """With those under a cell magic that runs Python."""
    for statement in syntax.parse(source, cell)[0].body:
        call: Any = getattr(statement, "value", None)
        if isinstance(call, ast.Call) and getattr(call.func, "id", "") == "__cell_magic__":
            magic, _, body = map(ast.literal_eval, call.args)
            if magic in ("time", "capture", "prun"):
                yield from statements_in("\n" * statement.lineno + body, cell)
        else:
            yield statement


def assignments(name: str, value: object) -> list[str]:
    if isinstance(value, ModuleType):
        parts = [part.__name__ for part in vars(value).values() if isinstance(part, ModuleType)]
        submodules = [f"__import__({part!r})" for part in parts if part.startswith(f"{value.__name__}.")]
        return [f"import {value.__name__} as {name}", *submodules]
    if sys.getsizeof(value) > LARGEST_VALUE or len(data := pickle.dumps(value)) > LARGEST_VALUE:
        return []
    return [f"{name} = __import__('pickle').loads({data!r})"]
