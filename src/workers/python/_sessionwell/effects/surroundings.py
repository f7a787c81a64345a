"""The state that no variable holds, and that can be compared before and after a run."""

from __future__ import annotations

import os
import sys
from os import getcwd  # Bound now, since a cell may mock it.

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..cells import Cells

SETTINGS = "@settings"
GENERATORS = {"random": "@random", "numpy.random": "@numpy.random"}


def current_folder() -> str:
    try:
        return getcwd()
    except OSError:
        return ""


def surroundings() -> dict[str, object]:
    environ = dict(getattr(os.environ, "_data", os.environ))
    # Importing scikit-learn sets these.
    for name in (b"KMP_DUPLICATE_LIB_OK", b"KMP_INIT_AT_FORK"):
        environ.pop(name, None)
    states: dict[str, object] = {SETTINGS: (current_folder(), environ, list(sys.path))}
    if generator := getattr(sys.modules.get("random"), "_inst", None):
        states[GENERATORS["random"]] = generator.getstate()
    if generator := getattr(sys.modules.get("numpy.random.mtrand"), "_rand", None):
        state = generator.get_state(legacy=False)
        inner = [each.tobytes() if hasattr(each, "tobytes") else each for each in state.pop("state").values()]
        states[GENERATORS["numpy.random"]] = state, inner
    return states


def work_in_background(cells: Cells) -> set[int]:
    """The ids of the threads, tasks and timers that may run the cells' code after their run has ended."""
    work: list[object] = []
    threading: Any = sys.modules.get("threading")
    if threading and threading.active_count() > 1:
        frames = sys._current_frames()
        for thread in threading.enumerate():
            if thread is not threading.main_thread() and may_run_cells(thread, frames.get(thread.ident)):
                work.append(thread)
    if cells.loop and not cells.loop.loop.is_closed():
        work += [
            *sys.modules["asyncio"].all_tasks(cells.loop.loop),
            *getattr(cells.loop.loop, "_scheduled", ()),
        ]
    return set(map(id, work))


def may_run_cells(thread: Any, frame: Any) -> bool:
    target = getattr(thread, "_target", None) or getattr(thread, "function", None) or type(thread)
    module = str(getattr(target, "__module__", ""))
    if module == "__main__" or not (thread.daemon or module.startswith("joblib")):
        return True
    while frame and frame.f_globals.get("__name__") != "__main__":
        frame = frame.f_back
    return frame is not None
