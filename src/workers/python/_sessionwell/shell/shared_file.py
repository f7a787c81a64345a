"""A file with no name, which both the worker and the shell reach as /dev/fd/N.

Linux opens such a path afresh. macOS only copies the descriptor, with its position, and truncates nothing.
"""

from __future__ import annotations

import os
from contextlib import suppress

from ..channel import write_all


def place(fd: int, number: int) -> None:
    os.dup2(fd, number)
    os.close(fd)


def memory_file() -> int:
    """Returns a descriptor of a file in memory, or -1 where the system has no such files."""
    with suppress(AttributeError, ImportError, OSError):
        if hasattr(os, "memfd_create"):
            return os.memfd_create("shell")
        import ctypes  # Some builds of Python lack the function although the system has it.

        return int(ctypes.CDLL(None).memfd_create(b"shell", 0))
    return -1


class SharedFile:
    def __init__(self, *numbers: int) -> None:
        """Each descriptor gets a position of its own. The file is in memory if possible, for a full disk."""
        self.numbers = numbers
        self.path = f"/dev/fd/{numbers[0]}"
        memory = memory_file()
        path = f"/dev/fd/{memory}" if memory >= 0 else f"{os.environ['TMPDIR']}/.shell-{os.getpid()}"
        for number in numbers:
            place(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), number)
        if memory >= 0:
            os.close(memory)
        else:
            os.unlink(path)

    def rewind(self) -> None:
        for number in self.numbers:
            os.lseek(number, 0, os.SEEK_SET)

    def write(self, data: bytes) -> None:
        # The old blocks are written over, so a short cell still fits when the disk has filled up.
        self.rewind()
        write_all(self.numbers[0], data)
        os.ftruncate(self.numbers[0], len(data))
        self.rewind()

    def read(self) -> bytes:
        self.rewind()
        with open(self.numbers[0], "rb", closefd=False) as file:
            return file.read()
