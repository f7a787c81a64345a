"""The builtins that `magics.syntax` rewrites to, and `get_ipython`. Their first use loads the magics."""

from __future__ import annotations

import builtins
import sys

from .display import display
from .own_imports import OwnImports
from .stale import is_the_users

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

    from .cells import Cells
    from .magics.shell import Shell
    from .stale import StaleModules

# The parts of IPython that cells call, and that need no more of a shell than ours has.
SERVED = ("IPython.core.magic", "IPython.lib.backgroundjobs")


class Session:
    parts: tuple[Cells, StaleModules, str]
    shell: Shell | None = None


def install(cells: Cells, stale: StaleModules, workdir: str) -> None:
    Session.parts = cells, stale, workdir
    vars(builtins).update(
        __magic__=line_magic,
        __cell_magic__=cell_magic,
        __shell__=shell_line,
        get_ipython=get_ipython,
        __show__=show,
    )


def the_shell() -> Shell:
    if Session.shell is None:
        with OwnImports():
            from .magics.shell import Shell
        Session.shell = Shell(*Session.parts)
    return Session.shell


def line_magic(name: str, line: str) -> object:
    return the_shell().call_magic(name, line, None, sys._getframe(1))


def cell_magic(name: str, line: str, body: str) -> object:
    return the_shell().call_magic(name, line, body, sys._getframe(1))


def shell_line(command: str, *, capture: bool) -> object:
    return the_shell().call_shell(command, sys._getframe(1), capture=capture)


def show(value: object) -> None:
    if value is not None:
        display(value)


def get_ipython() -> Shell:
    if not may_see_the_shell(sys._getframe(1)):
        raise NameError("name 'get_ipython' is not defined")
    return the_shell()


def may_see_the_shell(caller: FrameType) -> bool:
    """A library that found a shell would draw widgets, or ask for the rest of IPython."""
    return caller.f_globals.get("__name__") in SERVED or is_the_users(caller.f_code.co_filename)


def adapt_get_ipython(module: Any) -> None:
    """Exported scripts also take `get_ipython` from IPython, where it gives None outside IPython's shell."""
    real = getattr(module, "get_ipython", None)

    def get_ipython() -> object:
        return (real and real()) or (the_shell() if may_see_the_shell(sys._getframe(1)) else None)

    # A checkpoint finds the function by this name.
    get_ipython.__module__, get_ipython.__qualname__ = module.__name__, "get_ipython"
    module.get_ipython = get_ipython


def adapt_magics_class(module: Any) -> None:
    """`Magics` makes the shell its parent, which traitlets allows only for IPython's own shell."""
    initialise = module.Magics.__init__

    def __init__(self: Any, shell: object = None, **options: Any) -> None:
        initialise(self, None if shell is Session.shell else shell, **options)
        self.shell = shell

    module.Magics.__init__ = __init__


AFTER_IMPORT = {
    "IPython": adapt_get_ipython,
    "IPython.core.getipython": adapt_get_ipython,
    "IPython.core.magic": adapt_magics_class,
}
