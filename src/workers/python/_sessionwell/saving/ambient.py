"""What a session has set up besides its variables, and what it has running."""

from __future__ import annotations

import gc
import os
import signal
import sys
import time
import warnings
from contextlib import suppress
from importlib import import_module

from ..own_imports import OwnImports
from .scope import LAST_RESULT, Scope

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

# The files whose `before_fork` runs in the worker, and the modules that call for them.
HANG_IN_A_FORK = {"polars.lazyframe": "polars", "xgboost.core": "xgboost"}


class Ambient:
    """What a fork or a save would change, as it was before them, and what one save has learnt so far."""

    def __init__(self, scope: Scope) -> None:
        self.pid = os.getpid()
        self.namespace = scope.namespace
        self.temp = scope.temp
        self.random_state: object = None
        self.threads: list[object] = []
        self.is_collecting = gc.isenabled()
        self.time_zone = time_zone()
        self.warning_filters = list(warnings.filters)
        self.signal_handlers = {number: signal.getsignal(number) for number in signal.Signals}
        self.running: dict[str, str] = {}
        self.subject = ""  # The variable or setting that is being saved.
        self.memory: dict[object, Any] = {}  # Each library's file has keys of its own here.
        self.postponed: list[tuple[str, Callable[[], object]]] = []

    def read_early(self, kind: type, read: Callable[[Any], object]) -> None:
        """Reads each instance in the worker, for a library whose pool of threads a fork would wait for."""
        for each in gc.get_referrers(kind):
            if type(each) is kind:
                with suppress(Exception):  # The fork meets the same error, and names the variable.
                    self.memory["early", id(each)] = read(each)

    def name(self, part: str, reason: str) -> None:
        """Names a part that is lost from a value which is otherwise saved."""
        if self.subject != LAST_RESULT:
            self.running[f"{part} of {self.subject}"] = reason

    def later(self, owner: object, name: str, read: Callable[[], object]) -> None:
        """Saves some state of `owner` after the variables, once, so that a failure costs only that state."""
        if ("later", id(owner)) not in self.memory:
            self.memory["later", id(owner)] = owner
            self.postponed.append((name, read))

    def take_postponed(self) -> Iterator[tuple[str, Callable[[], object]]]:
        """Saving one may postpone more, so each is to be saved before the next is asked for."""
        while self.postponed:
            yield self.postponed.pop(0)


def time_zone() -> tuple[object, ...]:
    return time.tzname, time.timezone, time.altzone


def prepare(scope: Scope) -> Ambient:
    scope.watch.compare()  # Here and not in the fork, so that the next save need not judge the same runs.
    ambient = Ambient(scope)
    for library in {file for sign, file in HANG_IN_A_FORK.items() if sign in sys.modules}:
        with OwnImports(), suppress(Exception):
            import_module(f"{__package__}.libraries.{library}").before_fork(ambient)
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
    is_helper = thread.daemon or str(home).startswith(("concurrent.futures.", "joblib."))
    return not is_helper or runs_a_cell(thread, frame)


def runs_a_cell(thread: Any, frame: Any) -> bool:
    # A timer that waits, or a thread that has barely started, is in no cell yet.
    targets = (getattr(thread, name, None) for name in ("_target", "function", "run"))
    codes = [target.__code__ for target in targets if hasattr(target, "__code__")]  # type: ignore[union-attr]
    while frame is not None:
        codes.append(frame.f_code)
        frame = frame.f_back
    return any(code.co_filename.startswith("<cell ") for code in codes)
