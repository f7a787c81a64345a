"""Compiles and runs a cell as a notebook would."""

from __future__ import annotations
import __future__

import ast
import builtins
import sys

from .own_imports import OwnImports
from .shell_lines import HELPERS
from .sources import Retention, publish, split_lines

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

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
        self.retention = Retention()
        self.loop: EventLoop | None = None
        # The code of the present run: the cell, and what its magics were given.
        self.parsed: list[ast.Module] = []
        # The `linecache` module, once something has imported it.
        self.linecache: Any = None
        vars(builtins).update(HELPERS)

    def run(self, source: str, number: int) -> object:
        """Returns the value of the last expression."""
        name = f"<cell {number}>"
        self.remember(name, source)
        for unneeded in self.retention.begin(name):
            self.forget(unneeded)
        # Warnings are shown once for each line number, and every cell starts at line 1.
        self.namespace.pop("__warningregistry__", None)
        return self.execute(source, name, self.namespace)

    def parse(self, source: str, name: str) -> tuple[ast.Module, str]:
        """Returns the tree and the Python text. All of the user's code comes through here before it runs."""
        tree, python = parse(source, name)
        self.parsed.append(tree)
        return tree, python

    def execute(self, source: str, name: str, namespace: dict[str, Any]) -> object:
        """Runs a cell, or the code that a magic was given."""
        tree, python = self.parse(source, name)
        statements = tree.body
        shows_value = bool(statements) and isinstance(statements[-1], ast.Expr)
        shows_value = shows_value and not ends_in_semicolon(statements[-1], python)
        # Event loops cannot nest, so if the cell runs its own, only statements that await run in ours.
        runs_own_loop = any(word in source for word in RUNS_OWN_LOOP)
        parts = [[statement] for statement in statements] if runs_own_loop else [statements]
        if shows_value and len(parts[-1]) > 1:
            parts = [statements[:-1], statements[-1:]]
        # The whole cell compiles before any of it runs, as in a script.
        codes = [self.compile(part, name, as_value=shows_value and part is parts[-1]) for part in parts]
        self.retention.note_compiled(name, source, codes)
        if "get_event_loop" in source and "asyncio" in sys.modules:
            self.event_loop().restore_if_missing()
        if not runs_own_loop:
            return self.evaluate(codes, in_loop=wants_loop(statements, source, self.namespace))
        value = None
        for code in codes:
            value = self.evaluate([code], in_loop=False)
        return value

    def evaluate(self, codes: list[CodeType], *, in_loop: bool) -> object:
        if in_loop or any(code.co_flags & CO_COROUTINE for code in codes):
            return self.event_loop().run(codes, self.namespace)
        value = None
        for code in codes:
            value = eval(code, self.namespace)
        return value

    def remember(self, name: str, source: str) -> None:
        self.sources[name] = source
        if self.linecache:
            publish(self.linecache, {name: source})

    def forget(self, name: str) -> None:
        del self.sources[name]
        if self.linecache:
            self.linecache.cache.pop(name, None)

    def publish_in(self, linecache: Any) -> None:
        self.linecache = linecache
        publish(linecache, self.sources)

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
            with OwnImports():
                from .event_loop import EventLoop
            self.loop = EventLoop()
        return self.loop


def parse(source: str, name: str) -> tuple[ast.Module, str]:
    """Plain Python, which most cells are, needs none of the code for magics."""
    fault = None
    if not source.lstrip().startswith(("%%", "\ufeff")):
        try:
            tree: Any = compile(source, name, "exec", ast.PyCF_ONLY_AST, dont_inherit=True)
            return tree, source
        except SyntaxError as error:
            fault = error
    try:
        with OwnImports():
            from . import magics
    except OSError as error:  # Earlier cells hold every descriptor.
        raise fault or error from None
    return magics.parse(source, name)


def ends_in_semicolon(statement: ast.stmt, source: str) -> bool:
    if ";" not in source:
        return False
    line = split_lines(source)[(statement.end_lineno or 1) - 1]
    return line.encode()[statement.end_col_offset :].lstrip().startswith(b";")


def wants_loop(statements: list[ast.stmt], source: str, namespace: dict[str, Any]) -> bool:
    """Whether a cell that does not await still needs a running loop, as a notebook always has."""
    if not any(word in source for word in NEEDS_RUNNING_LOOP):
        return False
    if "asyncio" not in source and "asyncio" not in sys.modules:
        return False
    with OwnImports():
        from ast import unparse, walk
    definitions = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
    nodes = [node for top in statements if not isinstance(top, definitions) for node in walk(top)]
    called = {unparse(node.func) for node in nodes if isinstance(node, ast.Call)}
    aliases = [node.asname for node in nodes if isinstance(node, ast.alias) and node.name == "asyncio"]
    modules = {"", "asyncio", *aliases}
    modules |= {name for name, value in list(namespace.items()) if value is sys.modules.get("asyncio")}
    owners_and_names = (name.rpartition(".")[::2] for name in called)
    return any(owner in modules and name in NEEDS_RUNNING_LOOP for owner, name in owners_and_names)
