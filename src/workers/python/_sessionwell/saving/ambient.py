"""What a session has set up besides its variables, and what it has running."""

from __future__ import annotations

import sys
from contextlib import suppress

from .scope import Scope

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Ambient:
    """What a fork would change: it reseeds `random`, and ends every other thread."""

    def __init__(self) -> None:
        self.random_state: object = None
        self.threads: list[object] = []
        self.running: dict[str, str] = {}


def prepare(scope: Scope) -> Ambient:
    scope.watch.compare()  # Here and not in the fork, so that the next save need not judge the same runs.
    ambient = Ambient()
    with suppress(KeyError, AttributeError):
        ambient.random_state = sys.modules["random"].getstate()
    if threading := sys.modules.get("threading"):
        ambient.threads = threading.enumerate()
        frames = sys._current_frames()
        for thread in threading.enumerate():
            if thread is not threading.main_thread() and is_users_work(thread, frames.get(thread.ident)):
                ambient.running[f"thread {thread.name}"] = "a running thread cannot be saved"
    if scope.cells.loop is not None:
        for task in sys.modules["asyncio"].all_tasks(scope.cells.loop.loop):
            ambient.running[f"task {task.get_name()}"] = "a pending task cannot be saved"
        for timer in getattr(scope.cells.loop.loop, "_scheduled", ()):
            # asyncio's own timers belong to the tasks above.
            if not timer.cancelled() and not is_asyncios(timer._callback):
                name = getattr(timer._callback, "__name__", "callback")
                ambient.running[f"timer {name}"] = "a pending call cannot be saved"
    return ambient


def is_asyncios(callback: object) -> bool:
    return str(getattr(callback, "__module__", "")).startswith("asyncio.")


def is_users_work(thread: Any, frame: Any) -> bool:
    """A library's own threads are daemons, or the idle workers of an executor."""
    home = getattr(getattr(thread, "_target", None) or type(thread), "__module__", None)
    is_helper = thread.daemon or str(home).startswith("concurrent.futures.")
    return not is_helper or runs_a_cell(thread, frame)


def runs_a_cell(thread: Any, frame: Any) -> bool:
    # A timer that waits, or a thread that has barely started, is in no cell yet.
    targets = (getattr(thread, name, None) for name in ("_target", "function", "run"))
    codes = [target.__code__ for target in targets if hasattr(target, "__code__")]  # type: ignore[union-attr]
    while frame is not None:
        codes.append(frame.f_code)
        frame = frame.f_back
    return any(code.co_filename.startswith("<cell ") for code in codes)
