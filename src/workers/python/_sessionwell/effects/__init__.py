"""Tells what each run read and changed, so that the history can pick the runs that made a variable.

Nothing here runs while a cell does. The cell's syntax says which names it uses and how, and a bounded look at
their values says which other names share objects with them. What is not known counts as read and changed.
"""

from __future__ import annotations

from ..own_imports import OwnImports

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..cells import Cells
    from ..protocol import RunEffects
    from .syntax import Facts
    from .tracker import Tracker

ARITHMETIC = "0123456789+-*/%(). \n"


class Effects:
    def __init__(self, cells: Cells, workdir: str) -> None:
        self.cells = cells
        self.workdir = workdir
        self.tracker: Tracker | None = None
        self.is_arithmetic = False
        self.result_before = 0

    def begin(self, source: str) -> None:
        self.cells.parsed.clear()
        self.is_arithmetic = not source.strip(ARITHMETIC)
        self.result_before = id(self.cells.namespace.get("_"))
        if self.tracker or self.is_arithmetic:
            return
        try:
            with OwnImports():
                from .tracker import Tracker
            self.tracker = Tracker(self.cells, self.workdir)
        except Exception:  # Such as a lack of memory or descriptors. `end` then says that nothing is known.
            self.tracker = None

    def end(self, *, has_succeeded: bool) -> RunEffects:
        try:
            if self.is_arithmetic and not (self.tracker and self.tracker.background):
                if self.tracker:
                    self.tracker.note_number_as_result()
                return {"binds": ["_"]} if id(self.cells.namespace.get("_")) != self.result_before else {}
            if self.tracker:
                return self.tracker.effects_of(self.cells.parsed, has_succeeded)
        except Exception:
            self.forget()
        finally:
            self.cells.parsed.clear()
        return {"reads": ["*"], "changes": ["*"], "opens": ["*"]}

    def take_code(self) -> list[Facts]:
        """The facts of the code that the last run may have run."""
        if not self.tracker:
            return []
        code, self.tracker.code = self.tracker.code, []
        return code

    def forget(self) -> None:
        """Call when the variables were replaced."""
        self.tracker = None
