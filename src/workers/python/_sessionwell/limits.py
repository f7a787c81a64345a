"""The part of a run's limits that the interpreter can turn into an exception."""

from __future__ import annotations

import errno
import resource
import sys

from .process_table import process_table

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import TypeVar

    from .protocol import SuspectedLimit

    T = TypeVar("T")

LIMIT_BY_ERRNO: dict[int, SuspectedLimit] = {
    errno.ENOMEM: "memory",
    errno.EFBIG: "disk",
    errno.ENOSPC: "device_full",
}
ROOM_TO_DELETE = 2 * 1024 * 1024
# A program that is refused memory fails a little short of its limit.
NEARLY_FULL = 0.8


class MemoryLimit:
    """Holds only while a cell runs, so that the worker has room left to report a MemoryError."""

    def __init__(self, session_bytes: int | None) -> None:
        self.session_bytes = session_bytes
        self.outside_runs = resource.getrlimit(resource.RLIMIT_DATA)
        self.ran_out = False

    def apply(self, run_bytes: int | None, work: Callable[[], T]) -> T:
        if self.session_bytes is None:
            return work()
        hard = self.outside_runs[1]
        resource.setrlimit(
            resource.RLIMIT_DATA, (min(hard, self.choose(self.session_bytes, run_bytes)), hard)
        )
        try:
            return work()
        except MemoryError:
            self.ran_out = True
            raise
        finally:
            resource.setrlimit(resource.RLIMIT_DATA, self.outside_runs)

    def choose(self, limit: int, run_bytes: int | None) -> int:
        if not self.ran_out and not run_bytes:
            return limit
        reserved, in_use = process_table.own_data_bytes()
        self.ran_out = reserved + ROOM_TO_DELETE > limit
        if self.ran_out:
            limit = reserved + ROOM_TO_DELETE
        # RLIMIT_DATA also counts thread stacks and BLAS buffers that use no memory.
        return min(limit, run_bytes + max(0, reserved - in_use)) if run_bytes else limit


def limit_behind(error: BaseException) -> SuspectedLimit | None:
    """Names the limit that an exception may stand for. The supervisor has the last word."""
    if isinstance(error, MemoryError):
        return "memory"
    if isinstance(error, BlockingIOError) or is_thread_refusal(error):
        return "processes"
    if isinstance(error, OSError):
        return LIMIT_BY_ERRNO.get(error.errno or 0)
    return None


def is_thread_refusal(error: BaseException) -> bool:
    return type(error) is RuntimeError and "start new thread" in repr(error.args[:1])


def peak_bytes_of(usage: resource.struct_rusage) -> int:
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
