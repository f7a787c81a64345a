"""Notices what cells change inside modules, so that a save can carry the change or name it.

What a module holds is noted as its import ends, and compared after runs. Nothing here runs while a cell
does, apart from that note.
"""

from __future__ import annotations

from ..own_imports import OwnImports

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..effects.syntax import Facts
    from .watch import Watch


class Watching:
    """Starts the watch before the first code that could change a module, since no first result needs it."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self.namespace = namespace
        self.started: Watch | None = None

    def watch(self) -> Watch:
        if self.started is None:
            with OwnImports():
                from .watch import Watch
            self.started = Watch(self.namespace)
        return self.started

    def before_run(self) -> None:
        try:
            self.watch()
        except Exception:  # Such as a lack of memory or descriptors, which must not stop the run.
            return

    def after_run(self, cell: int, code: list[Facts], reads: list[str]) -> None:
        if self.started and code:
            try:
                self.started.after_run(cell, code, reads)
            except Exception:  # The next save compares again, and fails aloud.
                return
