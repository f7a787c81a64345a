"""A call that waits for the broker, and what can be read of its caller.

Everything goes through /proc, since Docker's default profile refuses pidfd_getfd.
"""

from __future__ import annotations

import ctypes
import errno
import os
import stat
import struct

from .kernel import NUMBERS, call, failure

RECEIVE, SEND, IS_WAITING, ADD_DESCRIPTOR = 0xC0502100, 0xC0182101, 0x40082102, 0x40182103
NOTIFICATION = struct.Struct("QIIiIQ6q")
CONTINUE, REPLACE_DESCRIPTOR = 1, 1
AT_FDCWD = -100
PATH_MAX, MOST_LINKS = 4096, 40
NAMES = {number: name for name, number in NUMBERS.items()}


def as_int(word: int) -> int:
    """The kernel ignores the upper half of an `int` argument."""
    return ctypes.c_int(word).value


def path_to(fd: int) -> str:
    """Leads to the very file that is open, whatever has become of its name."""
    return f"/proc/self/fd/{fd}"


class Request:
    def __init__(self, listener: int) -> None:
        received = ctypes.create_string_buffer(NOTIFICATION.size)
        call("ioctl", listener, RECEIVE, received)
        self.id, self.thread, _, number, _, _, *arguments = NOTIFICATION.unpack(received.raw)
        self.listener = listener
        self.name = NAMES[number]
        self.arguments: list[int] = arguments
        self.opened: list[int] = []

    def answer(self, value: int = 0, error: int = 0, flags: int = 0) -> None:
        call("ioctl", self.listener, SEND, struct.pack("QqiI", self.id, value, -error, flags))

    def proceed(self) -> None:
        """Lets the kernel make the call. Never after a look at memory or descriptors, which can change."""
        self.answer(flags=CONTINUE)

    def close(self) -> None:
        while self.opened:
            os.close(self.opened.pop())

    def open(self, path: str | bytes, flags: int = os.O_PATH, folder: int | None = None) -> int:
        """Opens a descriptor that is closed with the request."""
        self.opened.append(os.open(path, flags, dir_fd=folder))
        return self.opened[-1]

    def open_callers(self, name: str, flags: int = os.O_PATH) -> int:
        fd = self.open(f"/proc/{self.thread}/{name}", flags)
        # Had the caller died, its number could be another's by now.
        call("ioctl", self.listener, IS_WAITING, struct.pack("Q", self.id))
        return fd

    def field(self, file: str, name: str) -> bytes:
        text = b"\n" + os.read(self.open_callers(file, os.O_RDONLY), PATH_MAX)
        return text.partition(f"\n{name}:".encode())[2].split()[0]

    def read_up_to(self, address: int, size: int) -> bytes:
        memory = self.open_callers("mem", os.O_RDONLY)
        try:
            # The top byte of a pointer is a tag on arm64.
            return os.pread(memory, size, address & (1 << 56) - 1)
        except OSError:
            raise failure(errno.EFAULT) from None

    def read(self, address: int, size: int) -> bytes:
        data = self.read_up_to(address, size) if size else b""
        if len(data) < size:
            raise failure(errno.EFAULT)
        return data

    def text(self, address: int) -> bytes:
        text, end, _ = self.read_up_to(address, PATH_MAX).partition(b"\0")
        if not end:
            raise failure(errno.ENAMETOOLONG if len(text) == PATH_MAX else errno.EFAULT)
        return text

    def file_of(self, fd: int) -> int:
        try:
            return self.open_callers("cwd" if as_int(fd) == AT_FDCWD else f"fd/{as_int(fd)}")
        except FileNotFoundError:
            raise failure(errno.EBADF) from None

    def flags_of(self, fd: int) -> int:
        try:
            return int(self.field(f"fdinfo/{as_int(fd)}", "flags"), 8)
        except FileNotFoundError:
            raise failure(errno.EBADF) from None

    def give(self, fd: int, closes_on_exec: int, in_place_of: int | None = None) -> int:
        how, number = (0, 0) if in_place_of is None else (REPLACE_DESCRIPTOR, as_int(in_place_of))
        gift = struct.pack("QIIII", self.id, how, fd, number, os.O_CLOEXEC if closes_on_exec else 0)
        return call("ioctl", self.listener, ADD_DESCRIPTOR, gift)

    def find(self, path: bytes, folder: int = AT_FDCWD, follow: bool = True) -> int:
        """Opens a path as its caller sees it. Name by name, since /proc/self would lead to the broker."""
        if not path:
            raise failure(errno.ENOENT)
        here = self.open_callers("root") if path.startswith(b"/") else self.file_of(folder)
        ahead, links = path.split(b"/"), 0
        while ahead:
            name = ahead.pop(0) or b"."
            found = self.open(name, os.O_PATH | os.O_NOFOLLOW, here)
            facts = os.fstat(found)
            if not stat.S_ISLNK(facts.st_mode) or not (ahead or follow):
                here = found
                continue
            links += 1
            if links > MOST_LINKS:
                raise failure(errno.ELOOP)
            if facts.st_dev != os.stat("/proc/self").st_dev:
                target = os.readlink(b"", dir_fd=found)
                ahead[:0] = target.split(b"/")
                here = self.open_callers("root") if target.startswith(b"/") else here
            elif name in (b"self", b"thread-self"):
                here = self.open_callers(".")
            else:
                # A link in /proc leads to an open file, which its text may not name.
                here = self.open(name, os.O_PATH, here)
        return here
