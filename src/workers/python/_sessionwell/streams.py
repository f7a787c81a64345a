"""A run's standard streams."""

from __future__ import annotations

import io
import os
import sys
from contextlib import suppress

from .channel import write_all

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


class Streams:
    def __init__(self) -> None:
        self.spares = {fd: os.dup(fd) for fd in (0, 1, 2)}
        self.temp = os.environ["TMPDIR"]
        self.had_input = True
        # The launcher's objects know these descriptors as sockets, which cannot seek.
        sys.stdout, sys.stderr = text_output(1), text_output(2)
        vars(sys).update(__stdout__=sys.stdout, __stderr__=sys.stderr)

    def begin(self, text: str | None) -> None:
        if text or self.had_input or is_closed(vars(sys).get("stdin")):
            self.set_input(text)
        for name, fd in (("stdout", 1), ("stderr", 2)):
            if is_closed(vars(sys).get(name)) or not is_open(fd):
                os.dup2(self.spares[fd], fd)
                vars(sys)[name] = vars(sys)[f"__{name}__"] = text_output(fd)

    def set_input(self, text: str | None) -> None:
        """Stdin is a file and not a pipe, so that children can read it too and nobody can block on it."""
        self.had_input = bool(text)
        fd = self.unnamed_file() if text else os.dup(self.spares[0])
        if text:
            write_all(fd, text.encode(errors="replace"))
            os.lseek(fd, 0, os.SEEK_SET)
        if fd != 0:
            os.dup2(fd, 0)
            os.close(fd)
        sys.stdin = open(0, encoding="utf-8", closefd=False)  # noqa: SIM115
        vars(sys)["__stdin__"] = sys.stdin

    def unnamed_file(self) -> int:
        if hasattr(os, "memfd_create"):
            return os.memfd_create("stdin")
        path = os.path.join(self.temp, f"stdin-{os.urandom(8).hex()}")
        fd = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
        os.unlink(path)
        return fd


def keep_order(idle: Any, active: Any, wait_for_launcher: Callable[[], None]) -> None:
    """Two pipes have no common order, so a write to the idle stream first lets the other pipe empty.

    Only the idle stream's `write` is replaced, so that a run of prints to one stream costs nothing.
    """

    def write(data: bytes) -> object:
        vars(idle).pop("write", None)
        keep_order(active, idle, wait_for_launcher)
        wait_for_launcher()
        return io.FileIO.write(idle, data)

    idle.write = write


def flush() -> None:
    for name in ("stdout", "stderr"):
        with suppress(Exception):
            vars(sys)[name].flush()


def text_output(fd: int) -> io.TextIOWrapper:
    # The stream is unbuffered, so that prints stay in order with those of children and C libraries.
    raw = io.FileIO(fd, "w", closefd=False)
    return io.TextIOWrapper(raw, encoding="utf-8", errors="backslashreplace", write_through=True)


def is_closed(stream: object) -> bool:
    try:
        return stream is None or bool(getattr(stream, "closed", False))
    except ValueError:
        return True  # The stream was detached from its buffer.


def is_open(fd: int) -> bool:
    try:
        os.get_blocking(fd)
    except OSError:
        return False
    return True


def warn(text: str) -> None:
    """Writes past `sys.stderr`, which the code may have replaced or closed."""
    with suppress(Exception):
        sys.stderr.flush()
    with suppress(OSError):
        write_all(2, text.encode(errors="backslashreplace"))
