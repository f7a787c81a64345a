"""An exception's traceback. It keeps its files, functions and lines, but not its frames' variables."""

from __future__ import annotations

import sys
from types import CodeType, TracebackType
from typing import Any

from .scope import Loading, Recipe

Step = tuple[str, str, int]


def traceback_recipe(traceback: TracebackType | None, on_code: Any) -> Recipe:
    steps: list[Step] = []
    while traceback is not None:
        code = traceback.tb_frame.f_code
        on_code(code)
        steps.append((code.co_filename, code.co_name, traceback.tb_lineno or 0))
        traceback = traceback.tb_next
    return new_traceback, (steps,)


def new_traceback(steps: list[Step]) -> TracebackType | None:
    traceback = None
    for file, name, line in reversed(steps):
        code: CodeType = (lambda: sys._getframe()).__code__
        code = code.replace(co_filename=Loading.cell_names.get(file, file), co_name=name, co_firstlineno=line)
        # With no instruction, a traceback prints its line and marks no part of it.
        traceback = TracebackType(traceback, eval(code, {"sys": sys}), -1, line)
    return traceback
