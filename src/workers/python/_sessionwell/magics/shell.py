"""What `get_ipython()` returns. It finds each magic, and holds what magics have set."""

from __future__ import annotations

import sys
from types import SimpleNamespace

from .. import display
from ..failures import UsageError
from ..own_imports import OwnImports
from .call import Call
from .table import BUILT_IN, advice_for, built_in

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any

    from ..cells import Cells
    from ..stale import StaleModules
    from .formatters import DisplayFormatter


class Shell:
    def __init__(self, cells: Cells, stale: StaleModules, workdir: str) -> None:
        self.cells = cells
        self.stale = stale
        self.workdir = workdir
        self.user_ns = self.user_global_ns = cells.namespace
        self.config: dict[str, Any] = {}
        # The rest goes into checkpoints: see `saved.py`.
        self.registered: dict[str, Callable[..., object]] = {}
        self.made_formatter: DisplayFormatter | None = None
        self.extensions: list[str] = []
        self.aliases: dict[str, str] = {}
        self.folder_stack: list[str] = []
        self.previous_folder = ""
        self.autoreload_mode = "off"
        self.autoreload_marks: dict[str, bool] = {}

    def __repr__(self) -> str:
        return "<Sessionwell's stand-in for IPython's shell>"

    def __reduce__(self) -> tuple[Any, ...]:
        from ..notebook_builtins import the_shell

        return the_shell, ()

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"get_ipython() has no {name} in a session, which is not an IPython kernel")

    def titles(self) -> list[str]:
        return sorted({*BUILT_IN, *self.registered, *(f"%{name}" for name in self.aliases)})

    def call_magic(self, name: str, line: str, body: str | None, frame: FrameType) -> object:
        call = Call(self, name, line, body, frame)
        if call.title in self.registered:
            return call_registered(self.registered[call.title], call)
        if body is None and name in self.aliases:
            return built_in("%ls")(call)
        if call.title in BUILT_IN:
            return built_in(call.title)(call)
        is_first = body is not None or call.line_number == 1
        ran = "" if is_first else f" The cell ran up to it, at line {call.line_number}."
        raise call.refusal(f"is not a magic here.{ran} {advice_for(call, self.titles())}")

    def call_shell(self, command: str, frame: FrameType, *, capture: bool) -> object:
        with OwnImports():
            from .programs import shell_line
        call = Call(self, "system", command, None, frame)
        return shell_line(call, call.expanded(), capture=capture)

    # The methods below have IPython's names, because exported scripts and extensions call them.

    @property
    def display_formatter(self) -> DisplayFormatter:
        if self.made_formatter is None:
            with OwnImports():
                from .formatters import DisplayFormatter
            self.made_formatter = DisplayFormatter()
            display.current().registered_forms = self.made_formatter.forms_of
        return self.made_formatter

    @property
    def InteractiveTB(self) -> object:
        with OwnImports():
            from traceback import format_exc
        return SimpleNamespace(text=lambda *_arguments, **_options: format_exc())

    def run_line_magic(self, magic_name: str, line: str = "", _stack_depth: int = 1) -> object:
        return self.call_magic(magic_name, line, None, sys._getframe(1))

    def run_cell_magic(self, magic_name: str, line: str, cell: str) -> object:
        return self.call_magic(magic_name, line, cell, sys._getframe(1))

    def magic(self, text: str) -> object:
        name, _, line = text.strip().lstrip("%").partition(" ")
        return self.call_magic(name, line, None, sys._getframe(1))

    def system(self, cmd: str) -> None:
        self.call_shell(cmd, sys._getframe(1), capture=False)

    system_raw = system_piped = system

    def getoutput(self, cmd: str, split: bool = True) -> object:
        lines: Any = self.call_shell(cmd, sys._getframe(1), capture=True)
        return lines if split else lines.n

    def ev(self, expr: str) -> object:
        placed = Call(self, "", "", None, sys._getframe(1)).placed(expr)
        return self.cells.execute(*placed, self.user_ns)

    def ex(self, cmd: str) -> None:
        self.ev(cmd)

    def run_cell(self, raw_cell: str, *_arguments: object, **_options: object) -> CellResult:
        return CellResult(self.ev(raw_cell))

    def push(self, variables: dict[str, object], interactive: bool = True) -> None:
        self.user_ns.update(variables)

    def set_next_input(self, text: str, replace: bool = False) -> None:
        """A session has no next cell to fill, so the text is shown."""
        print(text)

    def register_magic_function(
        self, func: Callable[..., object], magic_kind: str = "line", magic_name: str | None = None
    ) -> None:
        marks = {"line": ["%"], "cell": ["%%"], "line_cell": ["%", "%%"]}
        if magic_kind not in marks:
            raise UsageError(f"A magic's kind is line, cell or line_cell, and not {magic_kind!r}.")
        for mark in marks[magic_kind]:
            self.registered[mark + (magic_name or func.__name__)] = func

    def register_magics(self, *classes: Any) -> None:
        with OwnImports():
            from .extensions import register_class
        for each in classes:
            register_class(self, each)


class CellResult:
    """`run_cell` raises what its code raises, so a result is always a success."""

    success = True
    error_before_exec = error_in_exec = None

    def __init__(self, result: object) -> None:
        self.result = result

    def raise_error(self) -> None:
        return None

    def __repr__(self) -> str:
        return f"<ExecutionResult result={self.result!r}>"


def call_registered(function: Callable[..., object], call: Call) -> object:
    """Calls a magic of the user's or an extension's, honouring the marks of IPython's decorators."""
    line = call.line if getattr(function, "_ipython_magic_no_var_expand", False) else call.expanded()
    options = {"local_ns": call.locals} if getattr(function, "needs_local_scope", False) else {}
    return function(line, **options) if call.body is None else function(line, call.body, **options)
