"""Turns an exception from a cell into a traceback and an exit code."""

from __future__ import annotations

import linecache
import os
import sys
import traceback

from .endpoints import unreached_by
from .limits import limit_behind
from .packages import how_to_install
from .streams import warn

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

OUR_FOLDER = os.path.dirname(__file__) + os.sep


class UsageError(Exception):
    """A cell asked for something that sessions do not have. Shown without a traceback."""


class InstallMagicError(UsageError):
    """`%pip` and its like. The advice depends on the server that asked for the run."""


def report(error: BaseException, can_install: bool = False) -> dict[str, Any]:
    if isinstance(error, SystemExit):
        return {"exitCode": exit_code_of(error)}
    try:
        warn(format_failure(error) + advice_on(error, can_install))
    except Exception:
        warn(f"{type(error).__name__}\n")  # Memory can be too short even for a traceback.
    limit = limit_behind(error)
    if limit == "memory":
        traceback.clear_frames(error.__traceback__)
        return {"exitCode": 1, "limit": limit}
    return {"exitCode": 1, "limit": limit, "unreached": unreached_by(error)}


def advice_on(error: BaseException, can_install: bool) -> str:
    # Libraries such as pandas turn a missing optional package into an ImportError of their own.
    causes = [error, error.__cause__, error.__context__] if isinstance(error, ImportError) else []
    if isinstance(error, InstallMagicError) or any(map(lacks_package, causes)):
        return f"[sessionwell] {how_to_install(can_install)}\n"
    return ""


def lacks_package(error: BaseException | None) -> bool:
    if not isinstance(error, ModuleNotFoundError):
        return False
    # A namespace such as `google` has no file, and is shared by many packages.
    parent = sys.modules.get((error.name or "").rpartition(".")[0])
    return getattr(parent, "__file__", None) is None


def exit_code_of(request: SystemExit) -> int:
    if request.code is None or isinstance(request.code, int):
        return (request.code or 0) % 256
    warn(f"{request.code}\n")
    return 1


def format_failure(error: BaseException) -> str:
    if isinstance(error, UsageError):
        return f"UsageError: {error}\n"
    if isinstance(error, SyntaxError) and str(error.filename).startswith("<cell "):
        # The compiler finds no file to quote from, and the parser quotes a `!` line as rewritten.
        line = linecache.getline(str(error.filename), error.lineno or 0)
        if line and (error.text is None or "__shell__" in error.text):
            error.text = line
    failure = traceback.TracebackException.from_exception(error)
    # What leads up to the first cell is ours too, such as the event loop behind `await`.
    in_cells = [at for at, frame in enumerate(failure.stack) if frame.filename.startswith("<cell ")]
    if in_cells:
        del failure.stack[: in_cells[0]]
    elif isinstance(error, (SyntaxError, KeyboardInterrupt)):
        failure.stack.clear()
    drop_our_frames(failure)
    return "".join(failure.format())


def drop_our_frames(first: traceback.TracebackException) -> None:
    chain = [first]
    for failure in chain:
        failure.stack[:] = [frame for frame in failure.stack if not frame.filename.startswith(OUR_FOLDER)]
        linked = [failure.__cause__, failure.__context__, *(getattr(failure, "exceptions", None) or ())]
        chain.extend(other for other in linked if other is not None)
