"""Compiles and runs a cell as a notebook would."""

from __future__ import annotations
import __future__

import ast
import builtins
import linecache
import sys

from . import magics

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

    from .channel import LineReader
    from .event_loop import EventLoop

CO_COROUTINE = 0x80
FUTURE_FLAGS = __future__.annotations.compiler_flag
NEEDS_RUNNING_LOOP = {"create_task", "ensure_future", "gather", "get_running_loop"}
RUNS_OWN_LOOP = {"run_until_complete", "run_forever"}


class Cells:
    def __init__(self, namespace: dict[str, Any]) -> None:
        self.namespace = namespace
        self.flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        self.sources: dict[str, str] = {}
        self.loop: EventLoop | None = None
        vars(builtins).update(magics.HELPERS)

    def run(self, source: str, number: int) -> object:
        """Returns the value of the last expression."""
        name = f"<cell {number}>"
        self.remember(name, source)
        statements = magics.parse(source, name).body
        shows_value = bool(statements) and isinstance(statements[-1], ast.Expr)
        parts = [[statement] for statement in statements] if "asyncio" in source else [statements]
        if shows_value and len(parts[-1]) > 1:
            parts = [statements[:-1], statements[-1:]]
        # All of it compiles before any of it runs, as in a script.
        compiled = [self.compile(part, name, as_value=shows_value and part is parts[-1]) for part in parts]
        awaits = any(code.co_flags & CO_COROUTINE for code in compiled)
        value = None
        for part, code in zip(parts, compiled):
            if code.co_flags & CO_COROUTINE or ("asyncio" in source and wants_loop(part[0], awaits)):
                value = self.event_loop().run(code, self.namespace)
            else:
                value = eval(code, self.namespace)
        return None if source.rstrip().endswith(";") else value

    def remember(self, name: str, source: str) -> None:
        """Tracebacks, warnings and `inspect` all find source lines through linecache."""
        self.sources[name] = source
        lines = [line + "\n" for line in magics.split_lines(source)]
        linecache.cache[name] = (len(source), None, lines, name)

    def compile(self, part: list[ast.stmt], name: str, *, as_value: bool) -> CodeType:
        last = part[-1] if part else None
        code: CodeType
        if as_value and isinstance(last, ast.Expr):
            code = compile(ast.Expression(last.value), name, "eval", self.flags, dont_inherit=True)
        else:
            code = compile(ast.Module(part, []), name, "exec", self.flags, dont_inherit=True)
        self.flags |= code.co_flags & FUTURE_FLAGS
        return code

    def event_loop(self) -> EventLoop:
        if self.loop is None:
            from .event_loop import EventLoop

            self.loop = EventLoop()
        return self.loop

    def keep_tasks_going(self, requests: LineReader) -> None:
        if self.loop is not None and not requests.has_input():
            self.loop.run_until_readable(requests.fd)


def wants_loop(statement: ast.stmt, cell_awaits: bool) -> bool:
    """A notebook runs every statement inside the loop, and so cannot `asyncio.run`. We choose."""
    if "asyncio" not in sys.modules:
        return False
    if isinstance(statement, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
        return False
    attributes = [node for node in ast.walk(statement) if isinstance(node, ast.Attribute)]
    of_asyncio = {node.attr for node in attributes if getattr(node.value, "id", "") == "asyncio"}
    if "run" in of_asyncio or any(node.attr in RUNS_OWN_LOOP for node in attributes):
        return False
    return cell_awaits or bool(of_asyncio & NEEDS_RUNNING_LOOP)
