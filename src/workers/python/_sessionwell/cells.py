"""Compiles and runs a cell as a notebook would."""

from __future__ import annotations
import __future__

import ast
import sys
from contextlib import suppress

from .own_imports import OwnImports
from .results import Results
from .sources import Retention, publish, split_lines

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType
    from typing import Any

    from .event_loop import EventLoop

CO_COROUTINE = 0x80
FUTURE_FLAGS = __future__.annotations.compiler_flag
NEEDS_RUNNING_LOOP = {"create_task", "ensure_future", "gather", "get_running_loop"}
RUNS_OWN_LOOP = {"run_until_complete", "run_forever"}
# A notebook takes these without their %, and Python would take `ls -l` for a subtraction.
BARE_COMMANDS = {"ls", "cd", "pwd", "cat", "who", "whos"}


class Cells:
    def __init__(self, namespace: dict[str, Any]) -> None:
        self.namespace = namespace
        self.flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        self.sources: dict[str, str] = {}
        self.retention = Retention()
        self.results = Results(namespace, self.sources)
        self.loop: EventLoop | None = None
        # The code of the present run: the cell, and what its magics were given.
        self.parsed: list[ast.Module] = []
        # The `linecache` module, once something has imported it.
        self.linecache: Any = None
        # `%autoreload` and `%config` set these.
        self.before_run: Callable[[], None] | None = None
        self.shows_every_expression = False
        self.has_result = False

    def run(self, source: str, number: int) -> object:
        """Returns the value of the last expression."""
        name = f"<cell {number}>"
        self.begin(name, source)
        self.results.begin(source)
        # Warnings are shown once for each line number, and every cell starts at line 1.
        self.namespace.pop("__warningregistry__", None)
        if self.before_run:
            self.before_run()
        command = source.lstrip()[:5].partition(" ")[0].rstrip()
        if command in BARE_COMMANDS and command not in self.namespace and is_one_command(source):
            source = f"%{source.strip()}"
        value = self.execute(source, name, self.namespace)
        self.has_result = value is not None
        if value is not None:
            self.results.remember(number, value)
        return value

    def begin(self, name: str, source: str) -> None:
        self.remember(name, source)
        for unneeded in self.retention.begin(name):
            self.forget(unneeded)

    def parse(self, source: str, name: str) -> tuple[ast.Module, str]:
        """Returns the tree and the Python text. All of the user's code comes through here before it runs."""
        tree, python = parse(source, name)
        self.parsed.append(tree)
        return tree, python

    def execute(self, source: str, name: str, namespace: dict[str, Any], local: Any = None) -> object:
        """Runs a cell, or the code that a magic was given."""
        return self.prepare(source, name)(namespace, local)

    def prepare(self, source: str, name: str) -> Callable[[dict[str, Any], Any], object]:
        """The whole cell compiles before any of it runs, as in a script."""
        tree, python = self.parse(source, name)
        statements = tree.body
        shows_value = bool(statements) and isinstance(statements[-1], ast.Expr)
        shows_value = shows_value and not ends_in_semicolon(statements[-1], python)
        if name.startswith("<cell ") and (self.shows_every_expression or ipython_shows_all()):
            statements = [*(shown(each, python) for each in statements[:-1]), *statements[-1:]]
        # Event loops cannot nest, so if the cell runs its own, only statements that await run in ours.
        runs_own_loop = any(word in source for word in RUNS_OWN_LOOP)
        parts = [[each] for each in statements] if runs_own_loop and statements else [statements]
        if shows_value and len(parts[-1]) > 1:
            parts = [statements[:-1], statements[-1:]]
        codes = None
        with suppress(SyntaxError):
            codes = self.compile_parts(parts, name, shows_value)
        if codes is None:
            # A notebook compiles each statement alone, so `global` and `from __future__` may come late.
            codes = self.compile_parts([[each] for each in statements], name, shows_value)
        if "get_event_loop" in source and "asyncio" in sys.modules:
            self.event_loop().restore_if_missing()
        in_loop = not runs_own_loop and wants_loop(statements, source, self.namespace)

        def evaluate(namespace: dict[str, Any], local: Any) -> object:
            value = None
            for group in [[code] for code in codes] if runs_own_loop else [codes]:
                if in_loop or any(code.co_flags & CO_COROUTINE for code in group):
                    value = self.event_loop().run(group, namespace, local)
                    continue
                for code in group:
                    value = eval(code, namespace, local)
            return value

        return evaluate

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

    def compile_parts(self, parts: list[list[ast.stmt]], name: str, shows_value: bool) -> list[CodeType]:
        return [self.compile(part, name, as_value=shows_value and part is parts[-1]) for part in parts]

    def compile(self, part: list[ast.stmt], name: str, *, as_value: bool) -> CodeType:
        last = part[-1] if part else None
        code: CodeType
        if as_value and isinstance(last, ast.Expr):
            code = compile(ast.Expression(last.value), name, "eval", self.flags, dont_inherit=True)
        else:
            code = compile(ast.Module(part, []), name, "exec", self.flags, dont_inherit=True)
        if name in self.sources:  # A script's `from __future__` is its own.
            self.flags |= code.co_flags & FUTURE_FLAGS
            self.retention.note_compiled(name, self.sources[name], code)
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
            from .magics import syntax
    except OSError as error:  # Earlier cells hold every descriptor.
        raise fault or error from None
    return syntax.parse(source, name)


def is_one_command(source: str) -> bool:
    return "\n" not in source.strip() and not any(mark in source for mark in "=(,")


def ipython_shows_all() -> bool:
    """Notebooks set `InteractiveShell.ast_node_interactivity` on the class."""
    shell = getattr(sys.modules.get("IPython.core.interactiveshell"), "InteractiveShell", None)
    return shell is not None and vars(shell).get("ast_node_interactivity") == "all"


def shown(statement: ast.stmt, source: str) -> ast.stmt:
    if not isinstance(statement, ast.Expr) or ends_in_semicolon(statement, source):
        return statement
    call = ast.Call(ast.Name("__show__", ast.Load()), [statement.value], [])
    return ast.fix_missing_locations(ast.copy_location(ast.Expr(call), statement))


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
