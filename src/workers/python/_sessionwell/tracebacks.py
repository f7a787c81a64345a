"""Writes a cell's traceback, without the worker's own frames."""

from __future__ import annotations

import linecache
import traceback

from .failures import OUR_FOLDER, UsageError


def format_failure(error: BaseException) -> str:
    if isinstance(error, UsageError):
        return f"UsageError: {error}\n"
    if isinstance(error, SyntaxError) and str(error.filename).startswith("<cell "):
        # The compiler finds no file to quote from, and the parser quotes a `!` line as rewritten.
        line = linecache.getline(str(error.filename), error.lineno or 0)
        if line and (error.text is None or any(call in error.text for call in ("__shell__", "magic__("))):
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
