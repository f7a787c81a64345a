"""Turns an exception from a cell into a traceback and an exit code."""

from __future__ import annotations

import os
import sys
from contextlib import suppress

from .endpoints import frames_of, unreached_by
from .limits import limit_behind
from .outbox import as_printed, outbox
from .own_imports import OwnImports
from .packages import how_to_install
from .streams import warn

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .protocol import RunReply

OUR_FOLDER = os.path.dirname(__file__) + os.sep


class UsageError(Exception):
    """A cell asked for something that sessions do not have. Shown without a traceback."""


class InstallMagicError(UsageError):
    """An install that needs the network. The advice depends on the server that asked for the run."""


def report(error: BaseException, can_install: bool) -> RunReply:
    if isinstance(error, SystemExit):
        return {"exitCode": exit_code_of(error)}
    try:
        with OwnImports():
            from .tracebacks import format_failure

            text = format_failure(error)  # Formatting imports more modules as it goes.
        traceback = as_printed(text + advice_on(error, can_install))
        name, message = type(error).__name__, message_of(error)
        outbox.send({"output": "error", "name": name, "message": message, "traceback": traceback})
    except Exception:
        warn(last_resort(error))
    limit = limit_behind(error)
    if limit == "memory":
        for frame in frames_of(error):
            with suppress(RuntimeError):  # A frame that is still running cannot be cleared.
                frame.clear()
        return {"exitCode": 1, "limit": limit}
    return {"exitCode": 1, "limit": limit, "unreached": unreached_by(error)}


def message_of(error: BaseException) -> str:
    try:
        return as_printed(str(error))
    except Exception:
        return ""


def last_resort(error: BaseException) -> str:
    """A bare report, for when memory or descriptors are too short even for a traceback."""
    with suppress(Exception):
        places = [f'"{frame.f_code.co_filename}", line {frame.f_lineno}' for frame in frames_of(error)]
        lines = [f"  File {place}\n" for place in places if OUR_FOLDER not in place]
        return f"{''.join(lines)}{type(error).__name__}: {error}\n"
    return f"{type(error).__name__}\n"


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
